"""Outcomes as arrays, with the requests for which each arm could have been chosen."""

import numpy as np
import polars as pl

from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.evaluation.outcomes import Outcomes

_NEAREST, _MISSED = 10, 7
"""An arm counts as not offered before its first or after its last row if, at the least of its 10
nearest logged probabilities, it would have been chosen more than 7 times there."""


class Record:
    def __init__(self, outcomes: Outcomes) -> None:
        rows = outcomes.rows
        lists = rows["available"].drop_nulls().unique(maintain_order=True)
        listed = lists.explode().drop_nulls()
        self.names: list[str] = pl.concat([rows["name"], listed]).unique().sort().to_list()
        arms = rows["name"].cast(pl.Enum(self.names)).to_physical()
        self.arms: Ints = arms.to_numpy().astype(int)
        self.probabilities: Floats = rows["probability"].to_numpy()
        self.values: Floats = rows["value"].to_numpy()
        # A row without a user is a user of its own.
        user = pl.col("user").rank("dense").cast(pl.Int64) + len(rows)
        self.users = rows.select(user.fill_null(pl.row_index()).rank("dense"))["user"].to_numpy()
        places = rows.select("available").join(
            lists.to_frame().with_row_index(), on="available", how="left", maintain_order="left"
        )
        self._places = places["index"].cast(pl.Int64).fill_null(-1).to_numpy()
        self._lists = np.ones((len(lists) + 1, len(self.names)), dtype=bool)
        """Which arms each distinct list has. The last stands for the rows that have no list."""
        for arm, name in enumerate(self.names):
            self._lists[:-1, arm] = lists.list.contains(name).to_numpy()
        self._starts, self._stops = np.array([self._life(arm) for arm in range(len(self.names))]).T
        self.rivals: Ints = np.full(len(rows), -1)
        """For each row, the number of arms that were available and not chosen."""
        for arm in range(len(self.names)):
            self.rivals += self.offered(arm)

    def offered(self, arm: int) -> Bools:
        """(rows,) where the arm was available."""
        offered: Bools = self._lists[self._places, arm]
        offered[: self._starts[arm]] = offered[self._stops[arm] :] = False
        return offered

    def available(self, rows: Ints) -> Bools:
        """(rows, K) the arms that were available."""
        alive = (self._starts <= rows[:, None]) & (rows[:, None] < self._stops)
        available: Bools = self._lists[self._places[rows]] & alive
        return available

    def _life(self, arm: int) -> tuple[int, int]:
        """Infer the rows at which the arm was added and removed, which a log does not state.

        An arm that is merely unlikely must keep its rows, since they are what makes its interval
        wide. So must an arm in a table that is sorted by arm. That case shows in importance weights
        that add up to more than the rows that would be left.
        """
        chosen, count = self.arms == arm, len(self.arms)
        seen = np.flatnonzero(chosen | (self._lists[self._places, arm] & (self._places >= 0)))
        chances = self.probabilities[chosen]
        start, stop = seen[0], seen[-1] + 1
        if chosen.any():
            start = start if start * chances[:_NEAREST].min() > _MISSED else 0
            stop = stop if (count - stop) * chances[-_NEAREST:].min() > _MISSED else count
        offered, total = self._lists[self._places, arm], (1 / chances).sum()
        fits = abs(offered[start:stop].sum() - total) <= abs(offered.sum() - total)
        return (start, stop) if fits else (0, count)
