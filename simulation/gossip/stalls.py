"""The stretches in which a link carried nothing of the averages, for the run's summary."""

import numpy as np

from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.gossip.carriers.conserving import PATIENCE
from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.packing import Memory
from fedftrl.topology.faults.fault import Fate

_SHORTEST = 20
"""Rounds. Any lossy link has shorter stalls all the time."""


class StallLog:
    """Gossip that waits for answers stalls at a link's sending end; any other, at its receiving
    end, for as long as messages are lost or late."""

    def __init__(self, context: CarrierContext) -> None:
        links, mixing = context.links, context.mixing
        self._receipts = context.receipts
        self._waits = mixing.conserves and mixing.acknowledges
        ends = links.owners, links.neighbours
        self._ends = np.stack(ends if self._waits else ends[::-1], axis=1)
        self._rows = links.rows
        self._rounds = np.zeros(len(links), dtype=np.int64)
        self._over: list[list[int]] = []

    def note(self, t: int, fate: Fate, missed: Bools) -> None:
        if self._waits:
            missed = self._receipts.unanswered > PATIENCE
        stalled = (missed | fate.down[self._rows]) & ~fate.absent
        ended = (self._rounds >= _SHORTEST) & ~stalled
        if ended.any():
            self._over += self._stretches(ended, t - 1).tolist()
        self._rounds[:] = np.where(stalled, self._rounds + 1, 0)

    def stretches(self, last: int) -> Ints:
        """(n, 4): sender, receiver, first round and last round."""
        over = np.array(self._over, dtype=np.int64).reshape(-1, 4)
        return np.vstack([over, self._stretches(self._rounds >= _SHORTEST, last)])

    def _stretches(self, links: Bools, last: int) -> Ints:
        first = last + 1 - self._rounds[links]
        return np.column_stack([self._ends[links], first, np.full_like(first, last)])

    def memory(self) -> Memory:
        return {"rounds": self._rounds, "over": self._over}
