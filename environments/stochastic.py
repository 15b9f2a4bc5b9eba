"""`gaussian` and `bernoulli`: each agent has its own fixed mean for each arm."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge

from fedftrl.base import limits
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.draws import agent_keys, generator
from fedftrl.base.errors import InputError
from fedftrl.base.limits import ArmCount, Needs, NonNegative, Probability, Seed
from fedftrl.environments.environment import EVERYONE, Among, DataSizes, LossModel, Stream
from fedftrl.environments.streams import BernoulliStream, GaussianStream, clipped_means

DEFAULT_ARMS = 20
TASTE = 0.1
"""The most by which an agent's mean differs from that of all agents, in a world with a gap."""
Best = Annotated[int, Ge(0)] | Literal["random"] | None


def check_best(best: Best, arms: int) -> None:
    if isinstance(best, int) and best >= arms:
        raise InputError(f"best: there is no arm {best}; the arms are 0 to {arms - 1}")


def check_gap(gap: float, level: float) -> None:
    if gap > level:
        raise InputError(
            f"gap: the other arms lose {level:g}, so the best cannot lose {gap:g} less than they do"
        )


def best_arm(best: Best, arms: int, seed: int) -> int:
    return int(generator(seed, "best arm").integers(arms)) if best == "random" else best or 0


def with_gap(level: float, gap: float, best: Best, agents: int, arms: int, seed: int) -> Floats:
    """(V, K) means of `level`, less `gap` for the best arm, plus offsets that cancel over agents.

    The offsets (`tastes`) are narrower where a mean would otherwise leave [0, 1].
    """
    tastes = generator(seed, "tastes").uniform(-1, 1, (agents, arms))
    tastes -= tastes.mean(axis=0)
    tastes *= min(TASTE, level - gap, 1 - level) / np.abs(tastes).max(axis=0).clip(1)
    means: Floats = level + tastes
    means[:, best_arm(best, arms, seed)] -= gap
    return means.clip(0, 1)


@dataclass(frozen=True)
class _FixedMeans:
    arms: ArmCount | None = None
    means: list[list[Probability]] | list[Probability] | None = None
    seed: Seed | None = None
    gap: Probability | None = None
    best: Annotated[Best, Needs("gap")] = None
    level: Annotated[Probability | None, Needs("gap")] = None

    @property
    def _level(self) -> float:
        return 0.5 if self.level is None else self.level

    def __post_init__(self) -> None:
        if self.gap is not None:
            if self.means is not None:
                raise InputError("gap: the means are given too; remove one of the two keys")
            check_gap(self.gap, self._level)
            check_best(self.best, self.sizes().arms)
        if (rows := self._rows) is None:
            return
        if len(rows) > limits.MAX_AGENTS or not 2 <= len(rows[0]) <= limits.MAX_ARMS:
            raise InputError(
                f"means: give one row for all, or one row for each of up to {limits.MAX_AGENTS:,} "
                f"agents, with 2 to {limits.MAX_ARMS:,} arms in a row"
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
        seed, arms = seed if self.seed is None else self.seed, self.sizes().arms
        if self.gap is None:
            return generator(seed, "means").random((agents, arms))
        return with_gap(self._level, self.gap, self.best, agents, arms, seed)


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
        return clipped_means(self.means, self.noise)

    def global_losses(self, among: Among = EVERYONE) -> Floats:
        means = self._clipped[among].mean(axis=0)
        return np.broadcast_to(means, (self.rounds, len(means)))

    def own_losses(self) -> Iterator[tuple[slice, Floats]]:
        yield slice(0, self.rounds), self._clipped[None]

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
