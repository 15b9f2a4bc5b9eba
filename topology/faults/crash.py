"""`crash`: an agent neither plays nor talks, then returns with its state."""

from dataclasses import dataclass

import numpy as np

from fedftrl.base.arrays import Bools
from fedftrl.base.draws import Draws
from fedftrl.base.errors import InputError
from fedftrl.base.limits import Probability, Round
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
class Crash(WindowedFault):
    """With `probability`, churn: each round, an agent that is up goes down for `downtime`."""

    agents: Agents | None = None
    probability: Probability | None = None
    downtime: Round | None = None

    def __post_init__(self) -> None:
        if (self.probability is None) != (self.downtime is None):
            missing = "downtime" if self.downtime is None else "probability"
            raise InputError(f"{missing}: churn needs both probability and downtime")
        if self.probability is None and self.agents is None:
            raise InputError("agents: say who crashes, or give probability and downtime for churn")

    @property
    def harms(self) -> bool:
        return self.probability != 0

    @property
    def cuts(self) -> bool:
        return self.probability is None

    def check(self, graph: Graph, rounds: int) -> None:
        super().check(graph, rounds)
        check_agents("agents", self.agents, graph)

    def why_idle(self, graph: Graph) -> str | None:
        return None if self.harms else "its probability is 0"

    def plan(self, context: FaultContext) -> Effect:
        chosen = among(context.links.agents, self.agents)
        if self.probability is None or self.downtime is None:
            return _Outage(self.window, chosen)
        draws = Draws(context.agent_keys())
        return _Churn(self.window, chosen, draws, self.probability, self.downtime)


@dataclass
class _Outage:
    window: range
    chosen: Bools

    def apply(self, t: int, fate: Fate) -> None:
        if t in self.window:
            fate.down |= self.chosen & self._down(t)

    def _down(self, t: int) -> Bools | bool:
        return True


@dataclass
class _Churn(_Outage):
    """Random crashes. After a recovery, it replays its draws from the start of its window."""

    draws: Draws
    probability: float
    downtime: int

    def __post_init__(self) -> None:
        self._round = self.window.start - 1
        self._back_in = np.zeros(len(self.chosen), dtype=np.int64)

    def _down(self, t: int) -> Bools:
        while self._round < t:
            self._round += 1
            falls = (self._back_in <= self._round) & (self.draws(self._round) < self.probability)
            self._back_in[falls] = self._round + self.downtime
        return self._back_in > t
