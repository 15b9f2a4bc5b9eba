"""`gaussian` and `bernoulli`: each agent has its own fixed mean for each arm."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.draws import agent_keys, generator
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_AGENTS, MAX_ARMS, ArmCount, NonNegative, Probability, Seed
from fedftrl.environments.environment import EVERYONE, Among, DataSizes, LossModel, Stream
from fedftrl.environments.streams import BernoulliStream, GaussianStream

DEFAULT_ARMS = 20


@dataclass(frozen=True)
class _FixedMeans:
    arms: ArmCount | None = None
    means: list[list[Probability]] | list[Probability] | None = None
    seed: Seed | None = None

    def __post_init__(self) -> None:
        if (rows := self._rows) is None:
            return
        if len(rows) > MAX_AGENTS or not 2 <= len(rows[0]) <= MAX_ARMS:
            raise InputError(
                f"means: give one row for all, or one row for each of up to {MAX_AGENTS:,} agents, "
                f"with 2 to {MAX_ARMS:,} arms in a row"
            )
        for agent, row in enumerate(rows):
            if len(row) != len(rows[0]):
                raise InputError(
                    f"means: row {agent} has {len(row)} arms, but row 0 has {len(rows[0])}"
                )

    @property
    def _rows(self) -> list[Any] | None:
        if self.means is None or (self.means and isinstance(self.means[0], list)):
            return self.means
        return [self.means]

    def sizes(self) -> DataSizes:
        if (rows := self._rows) is None:
            return DataSizes(self.arms or DEFAULT_ARMS)
        agents = len(rows) if len(rows) > 1 else None
        listed = len(rows) if rows is self.means else None
        return DataSizes(len(rows[0]), agents, origin="environment.means", usual_agents=listed)

    def _means(self, agents: int, seed: int) -> Floats:
        if self.means is not None:
            return np.full((agents, self.sizes().arms), self.means, dtype=np.float64)
        draws = generator(seed if self.seed is None else self.seed, "means")
        return draws.random((agents, self.sizes().arms))


@dataclass(frozen=True)
class Gaussian(_FixedMeans):
    noise: NonNegative = 0.1

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        return _GaussianLosses(self._means(len(order), seed), self.noise, rounds, seed)


@dataclass(frozen=True)
class Bernoulli(_FixedMeans):
    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        return BernoulliLosses(self._means(len(order), seed)[None], only_phase, rounds, seed)


def only_phase(t: int) -> int:
    return 0


def numbered(arms: int) -> list[str]:
    return [str(arm) for arm in range(arms)]


@dataclass(frozen=True)
class _GaussianLosses:
    means: Floats
    noise: float
    rounds: int
    seed: int

    @property
    def arm_names(self) -> list[str]:
        return numbered(self.means.shape[1])

    @cached_property
    def _clipped(self) -> Floats:
        """clip(X, 0, 1) = X⁺ − (X − 1)⁺"""
        return self._positive_part(self.means) - self._positive_part(self.means - 1)

    def global_losses(self, among: Among = EVERYONE) -> Floats:
        return np.broadcast_to(
            self._clipped[among].mean(axis=0), (self.rounds, self.means.shape[1])
        )

    def own_losses(self) -> Iterator[tuple[slice, Floats]]:
        yield slice(0, self.rounds), self._clipped[None]

    def _positive_part(self, mean: Floats) -> Floats:
        """E max(X, 0) for X normal with this mean."""
        if self.noise < 1e-100:
            return np.maximum(mean, 0)
        z = mean / self.noise
        below = 0.5 * np.vectorize(math.erfc)(-z / math.sqrt(2))
        expected: Floats = mean * below + self.noise * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        return expected

    def stream(self, agents: Ints) -> Stream:
        return GaussianStream(self.means[agents], self.noise, agent_keys(self.seed, "loss", agents))


@dataclass(frozen=True)
class BernoulliLosses:
    means: Floats
    """(phases, V, K)"""
    phase: Callable[[int], int]
    rounds: int
    seed: int
    names: tuple[str, ...] = ()

    @property
    def arm_names(self) -> list[str]:
        return list(self.names) or numbered(self.means.shape[2])

    @cached_property
    def _phases(self) -> Ints:
        return np.array([self.phase(t) for t in range(1, self.rounds + 1)])

    def global_losses(self, among: Among = EVERYONE) -> Floats:
        by_phase: Floats = self.means[:, among].mean(axis=1)
        return by_phase[self._phases]

    def own_losses(self) -> Iterator[tuple[slice, Floats]]:
        changes = np.flatnonzero(np.diff(self._phases, prepend=-1, append=-1))
        for first, stop in pairwise(changes.tolist()):
            yield slice(first, stop), self.means[self._phases[first]][None]

    def stream(self, agents: Ints) -> Stream:
        keys = agent_keys(self.seed, "loss", agents)
        return BernoulliStream(self.means[:, agents], self.phase, keys)
