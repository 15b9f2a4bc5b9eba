"""The flood of records, in message form.

An agent passes on each record that is new to it, on all its links, in its next message. Where
messages can be lost or late, it repeats them on a link until that link acknowledges a round in
which they were sent.
"""

import numpy as np

from fedftrl.agents.channels import Records
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.gossip.records.ledger import apply_due, empty_ledger, enter_unseen
from fedftrl.agents.wire.codec import RECORD
from fedftrl.agents.wire.parts import RecordsPart
from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.packing import Memory, Resizable

UNSENT = 2**62


class Flood:
    """The backlog is `part.said`, by row and then by the round in which each record first went."""

    def __init__(self, records: Records, context: CarrierContext) -> None:
        rows, width = records.into.value.shape
        links, world = context.links, context.world
        self._records = records
        records.hold()
        self._links = links
        self._lossy = context.mixing.network == "lossy"
        self._acknowledged = context.receipts.acknowledged
        self._ledger = empty_ledger(rows, width, world.diameter, world.rounds)
        self._newest = np.zeros((rows, world.agents), dtype=np.int32)
        self.part = RecordsPart(len(links))
        self._rows, self._first_sent = (Resizable(np.empty(0, dtype=np.int64)) for _ in range(2))
        self._made = np.zeros(1, dtype=np.int64)

    def compose(self, t: int, speaking: Bools) -> None:
        if len(making := self._records.weights.nonzero()[0]):
            self._take_own(t, making)
        part, rows, first_sent = self.part, self._rows, self._first_sent
        if not len(rows.array):
            return
        if not self._lossy:  # what was sent has arrived
            self._acknowledged = np.full(len(self._links), t - 1)
        part.said.array, rows.array, first_sent.array, part.going = _arrange(
            part.said.array,
            rows.array,
            first_sent.array,
            t,
            speaking,
            self._links.starts,
            self._acknowledged,
            part.spans,
        )

    def _take_own(self, t: int, rows: Ints) -> None:
        weights = self._records.weights
        own = np.empty(len(rows), dtype=RECORD)
        own["origin"], own["column"] = self._links.agents[rows], self._records.columns[rows]
        own["round"], own["weight"] = t, weights[rows]
        starts, sizes = RECORD.itemsize * np.arange(len(rows)), np.full(len(rows), RECORD.itemsize)
        self._enter(t, memoryview(own.tobytes()), rows, starts, sizes)
        self._made += len(rows)
        weights.fill(0)

    def _enter(self, t: int, data: memoryview, rows: Ints, starts: Ints, sizes: Ints) -> None:
        unseen, whose = enter_unseen(self._ledger, self._newest, t, data, rows, starts, sizes)
        if len(whose):
            said = self.part.said
            said.array = np.concatenate([said.array, unseen.view(np.int64).reshape(-1, 2)])
            self._rows.array = np.concatenate([self._rows.array, whose])
            unsent = np.full(len(whose), UNSENT)
            self._first_sent.array = np.concatenate([self._first_sent.array, unsent])

    def finish(self, t: int, up: Bools) -> None:
        if heard := self.part.heard:
            for data, links, starts, sizes in heard:
                self._enter(t, data, self._links.rows[links], starts, sizes)
            heard.clear()
        apply_due(self._ledger, t, up, self._records.into.pending)

    def memory(self) -> Memory:
        return {
            "ledger": self._ledger,
            "newest": self._newest,
            "backlog": self.part.said,
            "rows": self._rows,
            "first_sent": self._first_sent,
            "made": self._made,
        }


@kernel
def _arrange(
    backlog: Ints,
    rows: Ints,
    first_sent: Ints,
    t: int,
    speaking: Bools,
    starts: Ints,
    acknowledged: Ints,
    spans: Ints,
) -> tuple[Ints, Ints, Ints, int]:
    """Drop what every link of its row has, sort the rest by row, and say what each link lacks."""
    oldest = np.full(len(speaking), UNSENT)
    for row in range(len(speaking)):
        for link in range(starts[row], starts[row + 1]):
            oldest[row] = min(oldest[row], acknowledged[link])
    ends = np.zeros(len(speaking) + 1, dtype=np.int64)
    for old, row in enumerate(rows):
        ends[row + 1] += first_sent[old] > oldest[row]
    for row in range(len(speaking)):
        ends[row + 1] += ends[row]
    kept = np.empty((ends[-1], 2), dtype=np.int64)
    kept_rows, sent = np.empty(ends[-1], dtype=np.int64), np.empty(ends[-1], dtype=np.int64)
    for old, row in enumerate(rows):
        if first_sent[old] > oldest[row]:
            new = ends[row]
            kept[new, 0], kept[new, 1], kept_rows[new] = backlog[old, 0], backlog[old, 1], row
            sent[new] = min(t, first_sent[old]) if speaking[row] else first_sent[old]
            ends[row] += 1
    going = 0
    for row in range(len(speaking)):
        for link in range(starts[row], starts[row + 1]):
            first = ends[row - 1] if row else 0
            while first < ends[row] and sent[first] <= acknowledged[link]:
                first += 1
            spans[link, 0], spans[link, 1] = first, ends[row]
            going += ends[row] - first
    return kept, kept_rows, sent, going
