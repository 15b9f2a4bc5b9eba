"""`switching`, `phased` and `outage`: Bernoulli losses whose means change with time."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from annotated_types import Len

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.draws import generator
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_ARMS, ArmCount, Probability, Round, Seed
from fedftrl.environments.environment import DataSizes, LossModel
from fedftrl.environments.stochastic import DEFAULT_ARMS, BernoulliLosses


@dataclass(frozen=True)
class _TwoPhases:
    arms: ArmCount = DEFAULT_ARMS
    seed: Seed | None = None

    def sizes(self) -> DataSizes:
        return DataSizes(self.arms)

    def _biased(self, means: Floats, agents: int, seed: int) -> Floats:
        """(2, V, K) from (2, K): each agent is off by up to about 0.1, and all together by 0."""
        draws = generator(seed if self.seed is None else self.seed, "offsets")
        offsets = draws.uniform(-0.1, 0.1, (agents, self.arms))
        biased: Floats = np.clip(means[:, None, :] + offsets - offsets.mean(axis=0), 0, 1)
        return biased


@dataclass(frozen=True)
class Switching(_TwoPhases):
    """Arm 0 is best for the first third of the rounds, and arm 1 after."""

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        means = np.full((2, self.arms), 0.6)
        means[0, 0] = means[1, 1] = 0.3
        phase = partial(_is_after, rounds // 3)
        return BernoulliLosses(self._biased(means, len(order), seed), phase, rounds, seed)


@dataclass(frozen=True)
class Phased(_TwoPhases):
    """All means jump between 0.3 and 0.8 in ever longer phases; arm 0 stays 0.1 lower."""

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        means = np.repeat([[0.3], [0.8]], self.arms, axis=1)
        means[:, 0] -= 0.1
        return BernoulliLosses(self._biased(means, len(order), seed), _parity, rounds, seed)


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


def _is_after(switch: int, t: int) -> int:
    return int(t > switch)


def _parity(t: int) -> int:
    return math.floor(math.log(t) / math.log(1.6)) % 2
