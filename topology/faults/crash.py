"""`crash`: an agent neither plays nor talks, then returns with its state. And `kill`."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from fedftrl.base.arrays import Bools
from fedftrl.base.draws import Draws
from fedftrl.base.errors import InputError
from fedftrl.base.limits import Agents, Probability, Round
from fedftrl.topology.faults.fault import AgentFault, During, Fate, FaultContext, SuddenFault
from fedftrl.topology.graph import Graph


@dataclass(frozen=True, kw_only=True)
class Crash(AgentFault):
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

    def why_idle(self, graph: Graph) -> str | None:
        return None if self.harms else "its probability is 0"

    def plan(self, context: FaultContext) -> During:
        chosen = self.touched(context.links)
        if self.probability is None or self.downtime is None:
            return During(self.window, partial(_take_down, chosen))
        draws, before = Draws(context.agent_keys()), self.window.start - 1
        return During(self.window, _Churn(chosen, draws, self.probability, self.downtime, before))


def _take_down(chosen: Bools, t: int, fate: Fate) -> None:
    fate.down |= chosen


@dataclass
class _Churn:
    """Random crashes. After a recovery, it replays its draws from the start of its window."""

    chosen: Bools
    draws: Draws
    probability: float
    downtime: int
    round: int

    def __post_init__(self) -> None:
        self._back_in = np.zeros(len(self.chosen), dtype=np.int64)

    def __call__(self, t: int, fate: Fate) -> None:
        while self.round < t:
            self.round += 1
            falls = (self._back_in <= self.round) & (self.draws(self.round) < self.probability)
            self._back_in[falls] = self.round + self.downtime
        fate.down |= self.chosen & (self._back_in > t)


@dataclass(frozen=True, kw_only=True)
class Kill(SuddenFault):
    """A real SIGKILL, once. It has no effect on links; the coordinator carries it out."""

    timed: ClassVar[bool] = True
