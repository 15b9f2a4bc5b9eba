"""`switching` and `phased`: Bernoulli losses whose means change with time."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.draws import generator
from fedftrl.base.limits import ArmCount, Seed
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


def _is_after(switch: int, t: int) -> int:
    return int(t > switch)


def _parity(t: int) -> int:
    return math.floor(math.log(t) / math.log(1.6)) % 2
