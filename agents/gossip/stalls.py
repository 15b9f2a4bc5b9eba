"""The stretches in which a link carried nothing of the averages, for the run's summary."""

import numpy as np

from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.packing import Memory

_SHORTEST = 20
"""Rounds. Any lossy link has shorter stalls all the time."""


class StallLog:
    def __init__(self, senders: Ints, receivers: Ints) -> None:
        self._ends = np.stack([senders, receivers], axis=1)
        self._rounds = np.zeros(len(senders), dtype=np.int64)
        self._over: list[list[int]] = []

    def note(self, t: int, stalled: Bools) -> None:
        ended = (self._rounds >= _SHORTEST) & ~stalled
        if ended.any():
            self._over += self._stretches(ended, t - 1).tolist()
        self._rounds += 1
        self._rounds *= stalled

    def stretches(self, last: int) -> Ints:
        """(n, 4): sender, receiver, first round and last round."""
        over = np.array(self._over, dtype=np.int64).reshape(-1, 4)
        return np.vstack([over, self._stretches(self._rounds >= _SHORTEST, last)])

    def _stretches(self, links: Bools, last: int) -> Ints:
        first = last + 1 - self._rounds[links]
        return np.column_stack([self._ends[links], first, np.full_like(first, last)])

    def memory(self) -> Memory:
        return {"rounds": self._rounds, "over": self._over}
