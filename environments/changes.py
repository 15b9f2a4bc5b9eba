"""Non-stationarity that can be added to any environment with mean losses.

A tide (a sine wave), a linear trend and an early corruption of the best arm add up to one shift. It
is added to the mean loss, or taken off the mean reward as a share of it, so a positive shift is
always for the worse. `days` multiplies rewards by daily conversion rates from a table.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

import numpy as np
from annotated_types import Ge, Le

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.contents import stamp
from fedftrl.base.draws import generator
from fedftrl.base.errors import InputError
from fedftrl.base.kernels import kernel
from fedftrl.base.limits import MAX_ROUNDS, Needs, Probability, Round
from fedftrl.environments.clicks import Clicks, daily_rates
from fedftrl.environments.custom import CustomSource
from fedftrl.environments.environment import DataSizes, LossModel, Source
from fedftrl.environments.movielens import MovieLens
from fedftrl.environments.streams import MeanStream, RoundByRound
from fedftrl.environments.table import Table

_RARE = 0.15
"""Rewards count as rare if even the best arm's mean reward is below this."""


_Period = Annotated[float, Ge(2), Le(10 * MAX_ROUNDS)]
_Rate = Annotated[float, Ge(1e-9), Le(1)]


@dataclass(frozen=True)
class Changes:
    tide: Probability | None = None
    tide_period: Annotated[_Period | None, Needs("tide")] = None
    time_zones: Annotated[bool | None, Needs("tide")] = None
    trend: Annotated[float, Ge(-100), Le(1)] | None = None
    trend_rounds: Annotated[Round | None, Needs("trend")] = None
    corruption: Probability | None = None
    corruption_rounds: Annotated[Round | None, Needs("corruption")] = None
    days: Path | None = None
    days_test: Annotated[str | int | None, Needs("days")] = None
    days_baseline: Annotated[_Rate | None, Needs("days")] = None
    change: Annotated[Literal["auto", "add", "scale"] | None, Needs("tide trend corruption")] = None

    @property
    def asked(self) -> list[str]:
        """The keys that make the world change."""
        return [key for key in ("tide", "trend", "corruption", "days") if getattr(self, key)]

    def with_defaults(self, rounds: int) -> Self:
        """Fill in defaults only for the changes in use, so that a stored spec omits the others."""
        usual: dict[str, Any] = {"change": "auto"} if set(self.asked) - {"days"} else {}
        if self.tide:
            usual |= {"tide_period": 600.0, "time_zones": False}
        if self.trend:
            usual |= {"trend_rounds": max(1, rounds)}
        if self.corruption:
            usual |= {"corruption_rounds": max(1, rounds // 20)}
        return replace(self, **{k: v for k, v in usual.items() if getattr(self, k) is None})

    def rates(self) -> Floats:
        """The rate of conversion on each of the days."""
        assert self.days is not None
        test = None if self.days_test is None else str(self.days_test)
        return daily_rates(self.days, stamp(self.days), test)


@dataclass(frozen=True)
class Changed:
    """A source, with changes laid over it."""

    source: Source
    changes: Changes
    seed: int | None = None
    """If given, it decides the tides' phases in place of the run's seed."""

    def sizes(self) -> DataSizes:
        sizes, key = self.source.sizes(), self.changes.asked[0]
        if sizes.features:
            why = "depend on each request's context"
        elif isinstance(self.source, Table | MovieLens):
            why = "are played as recorded"
        elif isinstance(self.source, CustomSource) and self.source.gives("losses"):
            why = "come from its own method `losses`"
        else:
            return sizes
        raise InputError(
            f"environment.{key}: this moves the arms' means, but the losses of this "
            f"environment {why}; remove the key, or choose a kind such as bernoulli or clicks"
        )

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        keys, world = self.changes.with_defaults(rounds), self.source.build(order, rounds, seed)
        best, scales = 0, keys.change == "scale"
        if keys.corruption or keys.change == "auto":
            usual = world.global_losses().mean(axis=0)
            rare = isinstance(self.source, Clicks) or 1 - usual.min() < _RARE
            best, scales = int(usual.argmin()), scales or (keys.change == "auto" and bool(rare))
        phases = generator(seed if self.seed is None else self.seed, "tides").random(len(order))
        phases = phases if keys.time_zones else np.full(len(order), phases[0])
        factors = np.ones(1)
        if keys.days:
            factors = keys.rates() / (keys.days_baseline or keys.rates().mean())
        stream = partial(_changed, world, _Change(keys, rounds, phases, factors, best, scales))
        reacts = isinstance(world, RoundByRound) and world.reacts
        return RoundByRound(len(order), world.arm_names, rounds, stream, reacts)


@dataclass(frozen=True)
class _Change:
    """Moves the (rows, K) means of a round."""

    keys: Changes
    rounds: int
    phases: Floats
    """(rows,) in periods."""
    factors: Floats
    """What each day multiplies the rewards by. The days share the rounds equally."""
    corrupted_arm: int
    scales: bool

    def __call__(self, t: int, means: Floats) -> Floats:
        keys = self.keys
        by_arm = np.full(means.shape[1], (keys.trend or 0.0) * min(1, t / (keys.trend_rounds or 1)))
        if keys.corruption and t <= (keys.corruption_rounds or 0):
            by_arm[self.corrupted_arm] += keys.corruption
        factor = self.factors[(t - 1) * len(self.factors) // self.rounds]
        phases = self.phases + t / (keys.tide_period or 1)
        means = np.ascontiguousarray(means)
        return _moved(means, factor, by_arm, float(keys.tide or 0), phases, self.scales)


@kernel
def _moved(
    means: Floats, factor: float, by_arm: Floats, tide: float, phases: Floats, scales: bool
) -> Floats:
    moved = np.empty(means.shape)
    for row, phase in enumerate(phases):
        height = tide * math.sin(2 * math.pi * phase)
        for arm in range(len(by_arm)):
            reward, shift = (1 - means[row, arm]) * factor, height + by_arm[arm]
            reward = reward * (1 - shift) if scales else reward - shift
            moved[row, arm] = min(1.0, max(0.0, 1 - reward))
    return moved


def _changed(world: LossModel, change: _Change, agents: Ints) -> MeanStream:
    stream = cast(MeanStream, world.stream(agents))
    stream.change = replace(change, phases=change.phases[agents])
    return stream
