"""The receiving end of a block's links, where fates are carried out and counted."""

import heapq
from collections.abc import Callable
from typing import Any

import numpy as np

from fedftrl.agents.wire.codec import select, spoken
from fedftrl.agents.wire.parts import Batch
from fedftrl.base.arrays import Ints
from fedftrl.base.links import Links
from fedftrl.base.packing import Memory
from fedftrl.topology.faults.fault import Fate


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
