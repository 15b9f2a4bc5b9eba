"""An agent's status, for Prometheus."""

from collections.abc import Iterator
from typing import Any

from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from fedftrl.live.agent import Agent


class AgentMetrics(Collector):
    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    def collect(self) -> Iterator[Metric]:
        status = self._agent.status()
        yield Counter("fedftrl_reports", "Reports accepted.", status["reports"])
        yield Counter("fedftrl_loss", "The sum of their losses.", status["total_loss"])
        yield Counter("fedftrl_rejected_frames", "Unlisted or unsound.", status["rejected_frames"])
        yield Gauge("fedftrl_age_ticks", "For how long the network has learnt.", status["age"])
        yield Gauge("fedftrl_sites", "Sites in the network, as far as is known.", status["sites"])
        yield Gauge("fedftrl_counts", "1 while this site's losses count.", status["counts"])
        yield Gauge("fedftrl_troubles", "Failures in the background.", len(status["troubles"]))
        rows = {
            "arm": [arm | _renamed(arm) for arm in status["arms"]],
            "neighbour": [n | {"linked": n["state"] == "linked"} for n in status["neighbours"]],
        }
        for kind, key, label, about in (
            (Counter, "choices", "arm", "Choices made."),
            (Gauge, "probability", "arm", "The chance of each arm now."),
            (Gauge, "estimate", "arm", "Each arm's estimated mean loss."),
            (Gauge, "estimate_low", "arm", "The low end of its 95% interval."),
            (Gauge, "estimate_high", "arm", "The high end of its 95% interval."),
            (Gauge, "chance_best", "arm", "The chance that each arm is the best."),
            (Counter, "arm_reports", "arm", "Reports accepted for each arm."),
            (Gauge, "linked", "neighbour", "1 while a neighbour is linked."),
            (Counter, "bytes_sent", "neighbour", "Frames handed to the socket."),
            (Counter, "bytes_received", "neighbour", "Frames taken from the socket."),
        ):
            family = kind(f"fedftrl_{key}", about, labels=[label])
            for row in rows[label]:
                family.add_metric([row["name"]], row[key])
            yield family


def _renamed(arm: dict[str, Any]) -> dict[str, float]:
    low, high = arm["interval"]
    return {"estimate_low": low, "estimate_high": high, "arm_reports": arm["reports"]}
