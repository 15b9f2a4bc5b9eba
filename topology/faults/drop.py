"""Faults that strike messages by chance: `drop` loses them, and `duplicate` delivers them twice."""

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

    @property
    def cuts(self) -> bool:
        return self.probability == 1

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
    """Gilbert's two-state chain on each link."""

    burst: float

    def __post_init__(self) -> None:
        self._round = self.window.start
        self._in_burst = super()._losing(self._round)

    def _losing(self, t: int) -> Bools:
        """Advance the chain to round t.

        To skip many rounds, start shortly before t from both states. Once the two runs agree, the
        earlier rounds cannot matter (coupling from the past).
        """
        back = 16
        while t - back > self._round:
            either = self._follow(np.array([[False], [True]]), t - back, t)
            if np.array_equal(*either):
                self._round, self._in_burst = t, either[0]
            back *= 2
        self._round, self._in_burst = t, self._follow(self._in_burst, self._round, t)
        return self._in_burst

    def _follow(self, in_burst: Bools, start: int, stop: int) -> Bools:
        begins = self.probability / (self.burst * (1 - self.probability))
        for t in range(start + 1, stop + 1):
            in_burst = self.draws(t) < np.where(in_burst, 1 - 1 / self.burst, begins)
        return in_burst


@dataclass(frozen=True, kw_only=True)
class Duplicate(LinkFault):
    probability: Probability

    def why_idle(self, graph: Graph) -> str | None:
        return super().why_idle(graph) if self.probability else "its probability is 0"

    def plan(self, context: FaultContext) -> Effect:
        draws = Draws(context.link_keys())
        return _Copies(self.window, self.touched(context.links), draws, self.probability)


@dataclass
class _Copies:
    window: range
    touched: Bools
    draws: Draws
    probability: float

    def apply(self, t: int, fate: Fate) -> None:
        if t in self.window:
            fate.copies[self.touched & (self.draws(t) < self.probability)] += 1
