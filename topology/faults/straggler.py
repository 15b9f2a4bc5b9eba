"""`straggler`: an agent really takes `ms` longer over each round."""

from dataclasses import dataclass
from typing import ClassVar

from fedftrl.base.arrays import Floats
from fedftrl.base.limits import Milliseconds
from fedftrl.topology.faults.fault import (
    Agents,
    Effect,
    Fate,
    FaultContext,
    WindowedFault,
    among,
    check_agents,
)
from fedftrl.topology.graph import Graph


@dataclass(frozen=True, kw_only=True)
class Straggler(WindowedFault):
    timed: ClassVar[bool] = True

    agents: Agents
    ms: Milliseconds

    @property
    def longest_wait_s(self) -> float:
        return self.ms / 1e3

    def check(self, graph: Graph, rounds: int) -> None:
        super().check(graph, rounds)
        check_agents("agents", self.agents, graph)

    def why_idle(self, graph: Graph) -> str | None:
        return None if self.ms else "its ms is 0"

    def plan(self, context: FaultContext) -> Effect | None:
        slow = among(context.links.agents, self.agents)
        return _Stall(self.window, slow * self.ms / 1e3) if slow.any() else None


@dataclass
class _Stall:
    window: range
    seconds: Floats

    def apply(self, t: int, fate: Fate) -> None:
        if t in self.window:
            fate.stall_s += self.seconds
