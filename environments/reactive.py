"""`reactive`: an adversary that raises the loss of the arms that an agent has lately played."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.draws import agent_keys
from fedftrl.base.limits import ArmCount, Probability, Round, Seed
from fedftrl.base.packing import Memory
from fedftrl.environments import stochastic
from fedftrl.environments.environment import DataSizes, LossModel
from fedftrl.environments.streams import MeanStream, RoundByRound


@dataclass(frozen=True)
class Reactive:
    arms: ArmCount = stochastic.DEFAULT_ARMS
    seed: Seed | None = None
    gap: Probability = 0.2
    best: stochastic.Best = None
    level: Probability = 0.5
    strength: Probability = 0.3
    """How much more an arm loses once it has had all of an agent's recent choices."""
    memory: Round = 100
    """About how many rounds count as recent."""

    def __post_init__(self) -> None:
        stochastic.check_gap(self.gap, self.level)
        stochastic.check_best(self.best, self.arms)

    def sizes(self) -> DataSizes:
        return DataSizes(self.arms)

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        own_seed = seed if self.seed is None else self.seed
        means = stochastic.with_gap(
            self.level, self.gap, self.best, len(order), self.arms, own_seed
        )
        stream = partial(_Adversary, self, means, seed)
        return RoundByRound(len(order), stochastic.numbered(self.arms), rounds, stream, reacts=True)


class _Adversary(MeanStream):
    reacts = True

    def __init__(self, source: Reactive, means: Floats, seed: int, agents: Ints) -> None:
        super().__init__(agent_keys(seed, "loss", agents))
        self._means, self._strength, self._step = means[agents], source.strength, 1 / source.memory

    @cached_property
    def _recent(self) -> Floats:
        """Each arm's share of an agent's recent choices.

        It is made where it is used, because an array that Ray has delivered is read-only.
        """
        return np.zeros(self._means.shape)

    def unchanged(self, t: int) -> Floats:
        return np.minimum(1, self._means + self._strength * self._recent)

    def react(self, t: int, pulls: Ints) -> None:
        shares = pulls / np.maximum(1, pulls.sum(axis=1, keepdims=True))
        self._recent[:] += self._step * (shares - self._recent)

    def memory(self) -> Memory:
        return {"recent": self._recent}
