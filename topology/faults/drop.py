"""Faults that strike single messages: `drop`, `duplicate` and `delay`."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from fedftrl.base.arrays import Bools
from fedftrl.base.draws import Draws
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_ROUNDS, Positive, Probability
from fedftrl.topology.faults.fault import During, Fate, FaultContext, LinkFault
from fedftrl.topology.graph import Graph

_Rounds = Annotated[int, Ge(0), Le(MAX_ROUNDS)]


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

    def plan(self, context: FaultContext) -> During:
        window, touched = self.window, self.touched(context.links)
        draws = Draws(context.link_keys())
        if self.burst is None:
            return During(window, partial(_lose, touched, draws, self.probability))
        return During(window, _Bursts(touched, draws, self.probability, self.burst, window.start))


def _lose(touched: Bools, draws: Draws, probability: float, t: int, fate: Fate) -> None:
    fate.lost |= touched & (draws(t) < probability)


@dataclass
class _Bursts:
    """Gilbert's two-state chain on each link."""

    touched: Bools
    draws: Draws
    probability: float
    burst: float
    round: int

    def __post_init__(self) -> None:
        self._in_burst = self.draws(self.round) < self.probability

    def __call__(self, t: int, fate: Fate) -> None:
        """Advance the chain to round t.

        To skip many rounds, start shortly before t from both states. Once the two runs agree, the
        earlier rounds cannot matter (coupling from the past).
        """
        back = 16
        while t - back > self.round:
            either = self._follow(np.array([[False], [True]]), t - back, t)
            if np.array_equal(*either):
                self.round, self._in_burst = t, either[0]
            back *= 2
        self.round, self._in_burst = t, self._follow(self._in_burst, self.round, t)
        fate.lost |= self.touched & self._in_burst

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

    def plan(self, context: FaultContext) -> During:
        touched, draws = self.touched(context.links), Draws(context.link_keys())
        return During(self.window, partial(_repeat, touched, draws, self.probability))


def _repeat(touched: Bools, draws: Draws, probability: float, t: int, fate: Fate) -> None:
    fate.copies[touched & (draws(t) < probability)] += 1


@dataclass(frozen=True, kw_only=True)
class Delay(LinkFault):
    """A message arrives `lag` rounds late, plus 0 to `jitter` more."""

    lag: _Rounds = 0
    jitter: _Rounds = 0

    @property
    def harms(self) -> bool:
        return self.lag + self.jitter > 0

    def why_idle(self, graph: Graph) -> str | None:
        return super().why_idle(graph) if self.harms else "its lag and jitter are 0"

    def plan(self, context: FaultContext) -> During:
        touched, draws = self.touched(context.links), Draws(context.link_keys())
        return During(self.window, partial(_delay, touched, draws, self.lag, self.jitter))


def _delay(touched: Bools, draws: Draws, lag: int, jitter: int, t: int, fate: Fate) -> None:
    extra = (draws(t) * (jitter + 1)).astype(np.int64)
    fate.lag += np.where(touched, lag + extra, 0)
