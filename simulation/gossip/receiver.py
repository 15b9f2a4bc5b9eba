"""The receiving end of a block's links, where fates are carried out and counted."""

import heapq
from collections.abc import Callable
from typing import Any

import numpy as np

from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.gossip.carriers.conserving import PATIENCE
from fedftrl.agents.wire.codec import select, spoken
from fedftrl.agents.wire.parts import Batch
from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.links import Links
from fedftrl.base.packing import Memory
from fedftrl.topology.faults.fault import Fate

_SHORTEST = 20
"""Rounds. Any lossy link has shorter stalls all the time."""


class Receiver:
    def __init__(self, links: Links, rounds: int) -> None:
        self._rows = links.rows
        self._rounds = rounds
        self._now: list[Batch] = []
        self.held: list[list[Any]] = []
        """A heap of [round due, round sent, and a batch's three fields as bytes]."""
        self.lost, self.late, self.repeated = np.zeros((3, len(links)), dtype=np.int64)
        self.missed = np.zeros(len(links), dtype=bool)
        """Whether each link's newest message was lost or late."""

    def post(self, batch: Batch, sent: int, arrived: int, fate: Fate) -> None:
        """Take messages that came off their links in round `arrived`, with their round's fate."""
        links, present = batch.links, spoken(batch)
        lost = present & fate.lost[links]
        self.lost[links] += lost
        self.missed[links[present]] = (lost | (fate.lag[links] > sent - arrived))[present]
        present &= ~lost
        lags, copies = fate.lag[links], np.where(present, fate.copies[links], 0)
        if arrived == sent:
            self._now.append(Batch(batch.data, links, np.where(lags == 0, copies, 0)))
            present &= lags > 0
        if present.any():
            self.late[links] += present
            for lag in np.unique(lags[present]).tolist():
                if arrived + lag <= self._rounds:
                    late = select(Batch(batch.data, links, copies), present & (lags == lag))
                    fields = (field.tobytes() for field in late)
                    heapq.heappush(self.held, [arrived + lag, sent, *fields])

    def collect(self, t: int, fate: Fate) -> list[Batch]:
        """The messages due in round t, oldest first."""
        batches = []
        while self.held and self.held[0][0] <= t:
            data, *arrays = heapq.heappop(self.held)[2:]
            links, copies = (np.frombuffer(array, np.int64).copy() for array in arrays)
            batches.append(Batch(memoryview(data), links, copies))
        batches, self._now = batches + self._now, []
        for _, links, copies in batches:
            unheard = fate.down[self._rows[links]] & (copies > 0)
            self.lost[links] += unheard
            copies[unheard] = 0
            self.repeated[links] += np.maximum(copies - 1, 0)
        return batches

    def renumber(self, new: Callable[[Ints], Ints]) -> None:
        """The links of the messages that are held."""
        self.held[:] = [
            [*head, new(np.frombuffer(links, np.int64)).tobytes(), copies]
            for *head, links, copies in self.held
        ]
        heapq.heapify(self.held)

    def memory(self) -> Memory:
        counts = {"lost": self.lost, "late": self.late, "repeated": self.repeated}
        return {"held": self.held, "missed": self.missed} | counts


class StallLog:
    """The stretches in which a link carried no mass. Gossip that waits for answers stalls at the
    sending end; any other, at the receiving end, for as long as messages are lost or late."""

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
