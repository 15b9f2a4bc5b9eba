"""Time and bytes on the Ray engine against V, K and degree: the tables of docs/performance.md.

A round's CPU time is modelled as a sum of counts times unit costs. The costs are fitted to one set
of runs and checked on another. The model of the bytes has nothing to fit.
"""

import os
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from regret import heading, row
from scipy.optimize import nnls
from side_by_side import medians, plan_of

import fedftrl
from fedftrl.coordinator.ray_session import ray_session

CORES = len(os.sched_getaffinity(0))
ROUNDS, TURNS = 1000, 3
UNITS = "an actor", "a frame", "an agent", "an agent's arm", "a message", "a number", "a record"


@dataclass(frozen=True)
class Case:
    agents: int = 256
    arms: int = 20
    degree: int | None = 4
    """Of a random regular graph. None is the grid."""
    actors: int = 2

    @property
    def spec(self) -> dict[str, Any]:
        graph = {"kind": "regular", "degree": self.degree} if self.degree else {"kind": "grid"}
        return {
            "rounds": ROUNDS,
            "topology": graph | {"agents": self.agents},
            "environment": {"arms": self.arms},
            "algorithm": {"records": "flood"},
            "engine": {"agents_per_actor": -(-self.agents // self.actors)},
        }


FITTED = [
    *(Case(agents=agents) for agents in (16, 64, 256, 1024)),
    *(Case(arms=arms) for arms in (5, 80, 320)),
    *(Case(degree=degree) for degree in (8, 16, None)),
    Case(agents=1024, degree=None),  # many records at a small K, which tells the two costs apart
    *(Case(agents=16, actors=actors) for actors in (4, 16)),
    Case(agents=16, degree=12, actors=16),
]
CHECKED = [
    Case(agents=12, arms=100, degree=6, actors=12),
    Case(agents=16, degree=None, actors=16),
    Case(agents=512, arms=50, degree=6, actors=4),
    Case(agents=576, arms=40, degree=None),
    Case(agents=1600, degree=None),
    Case(agents=2048, arms=10, degree=3),
]


@dataclass(frozen=True)
class Load:
    """The counts of one round."""

    actors: int
    frames: int
    agents: int
    arms: int
    messages: float
    records: float
    """Made in the whole network. Each then crosses every link."""

    @property
    def counts(self) -> list[float]:
        V, K, M = self.agents, self.arms, self.messages
        return [self.actors, self.frames, V, V * K, M, M * K, M * self.records]

    @property
    def message_bytes(self) -> float:
        return 8 * self.arms + 16 + 16 * self.records


def load_of(case: Case, summary: dict[str, Any]) -> Load:
    graph, home = plan_of(case.spec).network.graph, np.empty(case.agents, dtype=int)
    for number, actor in enumerate(summary["actors"]):
        home[actor["agents"]] = number
    pairs = set(zip(home[graph.owners], home[graph.neighbours], strict=True))
    frames = sum(one != other for one, other in pairs)
    messages, records = (summary["traffic"][name] / ROUNDS for name in ("messages", "records"))
    return Load(summary["processes"], frames, case.agents, case.arms, messages, records)


def main() -> None:
    summaries: dict[Any, dict[str, Any]] = {}

    def seconds(case: Case) -> float:
        summaries[case] = fedftrl.run(case.spec).summary
        return float(summaries[case]["timing"]["rounds_s"]) / ROUNDS

    with ray_session(None, actors=16):
        took = medians({case: partial(seconds, case) for case in FITTED + CHECKED}, TURNS)
    loads = {case: load_of(case, summaries[case]) for case in took}
    busy = {case: min(CORES, load.actors) for case, load in loads.items()}
    # Each row is divided by its own time, so that the fit weighs relative errors.
    rows = np.array([np.array(loads[case].counts) / (took[case] * busy[case]) for case in FITTED])
    costs = nnls(rows, np.ones(len(FITTED)))[0]

    heading("µs of CPU for", *UNITS)
    row("Fitted", *(f"{cost * 1e6:.3g}" for cost in costs))
    columns = "V", "K", "Degree", "Actors", "Records a round", "ms a round", "Model"
    for cases in FITTED, CHECKED:
        heading(*columns, "Bytes a message", "Model")
        for case in cases:
            load, traffic = loads[case], summaries[case]["traffic"]
            row(
                *map(str, (case.agents, case.arms, case.degree or "grid", load.actors)),
                f"{load.records:.1f}",
                f"{took[case] * 1e3:.2f}",
                f"{costs @ load.counts / busy[case] * 1e3:.2f}",
                f"{traffic['payload_bytes'] / traffic['messages']:,.0f}",
                f"{load.message_bytes:,.0f}",
            )


if __name__ == "__main__":
    main()
