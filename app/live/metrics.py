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
        if "total_reward" in status:
            yield Counter("fedftrl_reward", "The sum of their rewards.", status["total_reward"])
        yield Counter("fedftrl_expired_reports", "Refused as too late.", status["expired"])
        yield Counter("fedftrl_clipped_reports", "Outside the range.", status["clipped"])
        yield Gauge("fedftrl_wait_seconds", "How long silence is given.", status["wait_s"])
        if (holdout := status["holdout"]) and holdout["gain"] is not None:
            gains = holdout["gain"], *holdout["gain_interval"]
            for end, gain in zip(("", "_low", "_high"), gains, strict=True):
                yield Gauge(f"fedftrl_gain{end}", "For each request, over the holdout.", gain)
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
            (Gauge, "estimate", "arm", "Each arm's estimated mean outcome."),
            (Gauge, "estimate_low", "arm", "The low end of its 95% interval."),
            (Gauge, "estimate_high", "arm", "The high end of its 95% interval."),
            (Gauge, "lift", "arm", "How much better each arm is than the control."),
            (Gauge, "lift_low", "arm", "The low end of the lift's 95% interval."),
            (Gauge, "lift_high", "arm", "The high end of the lift's 95% interval."),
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
    names = "estimate_low", "estimate_high", "lift_low", "lift_high", "arm_reports"
    return dict(zip(names, (*arm["interval"], *arm["lift_interval"], arm["reports"]), strict=True))
