"""Losses that are played as recorded. Actors load these, and so need no reader of files."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedftrl.base.arrays import Floats, Ints
from fedftrl.environments.environment import EVERYONE, Among
from fedftrl.environments.traffic import Arrivals


@dataclass(frozen=True, eq=False)
class TableLosses:
    losses: Floats
    """(T, V, K), or (rows, K) until the rows are dealt."""
    agent_names: tuple[str, ...]
    """Empty where the file has none."""
    arm_names: tuple[str, ...]

    def global_losses(self, among: Among = EVERYONE) -> Floats:
        means: Floats = self.losses[:, among].mean(axis=1)
        return means

    def own_losses(self) -> Iterator[tuple[slice, Floats]]:
        yield slice(0, len(self.losses)), self.losses

    def stream(self, agents: Ints) -> "TableLosses":
        return TableLosses(self.losses.take(agents, axis=1), (), ())

    def observe(self, t: int, arms: Ints, arrivals: Arrivals) -> Floats:
        losses: Floats = self.losses[t - 1, arrivals.rows, arms]
        return losses


@dataclass(frozen=True, eq=False)
class Ratings:
    """Each user's losses in each genre, in order of (timestamp, movieId)."""

    users: tuple[str, ...]
    arm_names: tuple[str, ...]
    losses: Floats
    starts: Ints
    """(users, genres): where each sequence starts in `losses`."""
    counts: Ints
    rounds: int = 0
    """Those of the run, once it is built for one."""

    def global_losses(self, among: Among = EVERYONE) -> Floats:
        """Rating j holds from round j·max(1, ⌊T/m⌋) + 1 on, so g is a running sum of changes."""
        agents, arms = self.counts[among].shape
        totals = np.empty((self.rounds, arms))
        for arm in range(arms):
            counts = self.counts[among, arm]
            numbers = _count_up(counts)
            losses = self.losses[np.repeat(self.starts[among, arm], counts) + numbers]
            # In tenths, half-star ratings are whole numbers, whose sums are exact.
            tenths = (10 * losses).round(12)
            changes = np.where(numbers == 0, tenths, tenths - np.roll(tenths, 1))
            firsts = numbers * np.repeat(np.maximum(1, self.rounds // counts), counts)
            totals[:, arm] = np.bincount(firsts, changes, self.rounds)[: self.rounds].cumsum()
        totals /= 10 * agents
        return totals

    def own_losses(self) -> Iterator[tuple[slice, Floats]]:
        for t in range(self.rounds):
            yield slice(t, t + 1), self._after(t, self.starts, self.counts)[None]

    def observe(self, t: int, arms: Ints, arrivals: Arrivals) -> Floats:
        cells = arrivals.rows, arms
        return self._after(t - 1, self.starts[cells], self.counts[cells])

    def _after(self, t: int, starts: Ints, counts: Ints) -> Floats:
        """Each agent walks through its m ratings of an arm, dwelling ⌊T/m⌋ rounds on each."""
        dwell = np.maximum(1, self.rounds // counts)
        losses: Floats = self.losses[starts + np.minimum(t // dwell, counts - 1)]
        return losses

    def stream(self, agents: Ints) -> "Ratings":
        counts = self.counts[agents]
        flat = counts.ravel()
        own = self.losses[np.repeat(self.starts[agents].ravel(), flat) + _count_up(flat)]
        return Ratings((), (), own, starts_of(counts), counts, self.rounds)


def starts_of(counts: Ints) -> Ints:
    starts: Ints = counts.cumsum().reshape(counts.shape) - counts
    return starts


def _count_up(counts: Ints) -> Ints:
    """0…m − 1 for each m in turn."""
    numbers: Ints = np.arange(counts.sum()) - np.repeat(starts_of(counts), counts)
    return numbers
