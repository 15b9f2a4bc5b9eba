"""Which waves count, where exact sums pass from one tree to another.

A *history* is the sum of all totals so far, and then for each tree the last wave that is in that
sum. The first wave on a new tree carries the agents' histories up, and the latest one down. Each
agent then knows just how much of what it has sent is in the sum, so nothing counts twice or is
lost, and a share is sent again only if no agent of the new tree has had its total.
"""

import numpy as np

from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.packing import Memory

_MARKS = 4
"""Agents are at most a wave apart, one more may be under way, and one may be kept back."""


class History:
    def __init__(self, trees: int, rows: int, width: int) -> None:
        self._width = width
        self.held, self.offered, self._before_last = np.zeros((3, rows, width + trees), np.int64)
        self._marks = np.zeros((rows, trees, _MARKS, 1 + width), dtype=np.int64)
        """A wave's number, and the agent's shares on that tree up to it. The last mark is for the
        wave under way, and the others for the last totals that came."""

    def opening(self, tree: int) -> Bools:
        """(rows,) whether it has yet to learn which history this tree goes on from."""
        unsettled: Bools = (self.held[:, self._width + tree] == 0) & (tree > 0)
        return unsettled

    def leave_out(self, rows: Ints) -> None:
        """The others may give up the last wave that these saw, so its total must never travel."""
        self.offered[rows] = self._before_last[rows]

    def note_shares(self, tree: int, wave: int, rows: Ints, shares: Ints) -> None:
        marks = self._marks[:, tree]
        marks[rows, -1, 0], marks[rows, -1, 1:] = wave, marks[rows, -2, 1:] + shares

    def note_totals(self, tree: int, rows: Ints, totals: Ints) -> None:
        marks = self._marks[:, tree]
        self._before_last[rows] = self.held[rows]
        self.held[rows, : self._width] += totals
        self.held[rows, self._width + tree] = marks[rows, -1, 0]
        self.offered[rows] = self.held[rows]
        marks[rows, :-1], marks[rows, -1] = marks[rows, 1:], 0

    def own_part(self, rows: Ints) -> Ints:
        """(rows, width) of the sum that each holds."""
        marks = self._marks[rows]
        reached = marks[..., :1] == self.held[rows, self._width :, None, None]
        own: Ints = marks[..., 1:].sum(axis=(1, 2), where=reached)
        return own

    def is_later(self, history: Ints, than: Ints) -> bool:
        """Waves are numbered from their tree's first round, so numbers only rise."""
        return bool(history[self._width :].max() > than[self._width :].max())

    def memory(self) -> Memory:
        histories = {"held": self.held, "offered": self.offered, "before_last": self._before_last}
        return histories | {"marks": self._marks}
