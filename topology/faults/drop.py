"""`drop`: a message is lost, on its own or in a burst."""

from dataclasses import dataclass

import numpy as np

from fedftrl.base.arrays import Bools
from fedftrl.base.draws import Draws
from fedftrl.base.errors import InputError
from fedftrl.base.limits import Positive, Probability
from fedftrl.topology.faults.fault import Effect, Fate, FaultContext, LinkFault
from fedftrl.topology.graph import Graph


@dataclass(frozen=True, kw_only=True)
class Drop(LinkFault):
    probability: Probability
    burst: Positive | None = None

    def __post_init__(self) -> None:
        if self.burst is None:
            return
        if self.probability == 1:
            raise InputError("burst: at probability 1 a burst never ends; leave burst out")
        shortest = max(1, self.probability / (1 - self.probability))
        if self.burst < shortest * (1 - 1e-12):
            raise InputError(
                f"burst: losing a share of {self.probability:g} takes bursts of at least "
                f"{shortest:.6g} messages on average, not {self.burst:g}"
            )

    @property
    def harms(self) -> bool:
        return self.probability > 0

    def why_idle(self, graph: Graph) -> str | None:
        return super().why_idle(graph) if self.probability else "its probability is 0"

    def plan(self, context: FaultContext) -> Effect:
        draws, touched = Draws(context.link_keys()), self.touched(context.links)
        if self.burst is None:
            return _Losses(self.window, touched, draws, self.probability)
        return _Bursts(self.window, touched, draws, self.probability, self.burst)


@dataclass
class _Losses:
    window: range
    touched: Bools
    draws: Draws
    probability: float

    def apply(self, t: int, fate: Fate) -> None:
        if t in self.window:
            fate.lost |= self.touched & self._losing(t)

    def _losing(self, t: int) -> Bools:
        return self.draws(t) < self.probability


@dataclass
class _Bursts(_Losses):
    """Gilbert's two-state chain on each link. It catches up from the start after a recovery."""

    burst: float

    def __post_init__(self) -> None:
        self._round = self.window.start
        self._in_burst = super()._losing(self._round)

    def _losing(self, t: int) -> Bools:
        begins = self.probability / (self.burst * (1 - self.probability))
        while self._round < t:
            self._round += 1
            chance = np.where(self._in_burst, 1 - 1 / self.burst, begins)
            self._in_burst = self.draws(self._round) < chance
        return self._in_burst
