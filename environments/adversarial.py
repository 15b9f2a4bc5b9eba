"""`switching`, `phased` and `outage`: Bernoulli losses whose means change with time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Len

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.draws import generator
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_ARMS, MAX_ROUNDS, ArmCount, Probability, Round, Seed
from fedftrl.environments import stochastic
from fedftrl.environments.environment import DataSizes, LossModel
from fedftrl.environments.stochastic import TASTE, BernoulliLosses, Best


@dataclass(frozen=True)
class _TwoPhases:
    arms: ArmCount = stochastic.DEFAULT_ARMS
    seed: Seed | None = None
    gap: Probability | None = None
    best: Best = None
    period: Round | None = None
    """If given, the two phases take turns, and each lasts this many rounds."""

    _LOWEST_LEVEL: ClassVar[float]

    def __post_init__(self) -> None:
        stochastic.check_gap(self.gap or 0, self._LOWEST_LEVEL)
        stochastic.check_best(self.best, self.arms)

    def sizes(self) -> DataSizes:
        return DataSizes(self.arms)

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        """Each agent's means are offset by up to about 0.1, and the offsets cancel over agents."""
        own_seed = seed if self.seed is None else self.seed
        means, phase = self._phases(stochastic.best_arm(self.best, self.arms, own_seed), rounds)
        offsets = generator(own_seed, "offsets").uniform(-TASTE, TASTE, (len(order), self.arms))
        biased = np.clip(means[:, None, :] + offsets - offsets.mean(axis=0), 0, 1)
        phase = partial(_in_turn, self.period) if self.period else phase
        return BernoulliLosses(biased, phase, rounds, seed)

    def _phases(self, best: int, rounds: int) -> tuple[Floats, Callable[[int], int]]:
        """The (2, K) means, and which of them holds in each round if there is no period."""
        raise NotImplementedError


@dataclass(frozen=True)
class Switching(_TwoPhases):
    """One arm is best for the first third of the rounds, and the next arm after."""

    _LOWEST_LEVEL = 0.6

    def _phases(self, best: int, rounds: int) -> tuple[Floats, Callable[[int], int]]:
        means = np.full((2, self.arms), 0.6)
        means[[0, 1], [best, (best + 1) % self.arms]] -= 0.3 if self.gap is None else self.gap
        return means, partial(_is_within, rounds // 3 + 1, MAX_ROUNDS)


@dataclass(frozen=True)
class Phased(_TwoPhases):
    """All means jump between 0.3 and 0.8 in ever longer phases; one arm stays lower."""

    _LOWEST_LEVEL = 0.3

    def _phases(self, best: int, rounds: int) -> tuple[Floats, Callable[[int], int]]:
        means = np.repeat([[0.3], [0.8]], self.arms, axis=1)
        means[:, best] -= 0.1 if self.gap is None else self.gap
        return means, _parity


@dataclass(frozen=True)
class Outage:
    """All agents have the same means, and for a while the best arm loses every time."""

    losses: Annotated[list[Probability], Len(2, MAX_ARMS)] | None = None
    down: Annotated[list[Round], Len(2, 2)] | None = None
    """The first and last round of the outage. By default, from a quarter to five eighths of T."""

    def __post_init__(self) -> None:
        if self.down and self.down[0] > self.down[1]:
            raise InputError(f"down: {self.down} ends before it starts; give [first, last]")

    @property
    def _means(self) -> list[float]:
        return self.losses or [0.1, 0.3, 0.4]

    def sizes(self) -> DataSizes:
        return DataSizes(len(self._means), origin="environment.losses")

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        means = np.tile(self._means, (2, len(order), 1))
        means[1, :, np.argmin(self._means)] = 1
        first, last = self.down or (rounds // 4, 5 * rounds // 8 - 1)
        if first > rounds:
            raise InputError(f"environment.down: the run ends before round {first:,}")
        return BernoulliLosses(means, partial(_is_within, first, last), rounds, seed)


def _is_within(first: int, last: int, t: int) -> int:
    return int(first <= t <= last)


def _in_turn(period: int, t: int) -> int:
    return (t - 1) // period % 2


def _parity(t: int) -> int:
    return math.floor(math.log(t) / math.log(1.6)) % 2
