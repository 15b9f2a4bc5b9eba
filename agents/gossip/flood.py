"""The flood of records, in message form.

An agent passes on each record that is new to it, on all its links, in its next message. Where
messages can be lost or late, it repeats them on a link until that link acknowledges a round in
which they were sent.
"""

import struct

import numpy as np

from fedftrl.agents.algorithm import World
from fedftrl.agents.channels import Records
from fedftrl.agents.gossip.ledger import RECORD, apply_due, empty_ledger, enter_unseen
from fedftrl.agents.gossip.receipts import Receipts
from fedftrl.agents.wire.messages import Part
from fedftrl.base.arrays import Bools
from fedftrl.base.packing import Memory
from fedftrl.topology.links import Links

_RECORD = struct.Struct("<HHId")


class Flood:
    sizes = range(0, 2**32, RECORD.itemsize)

    def __init__(
        self, records: Records, links: Links, world: World, receipts: Receipts | None
    ) -> None:
        rows, width = records.into.value.shape
        self._records = records
        self._links = links
        self._rows: list[int] = links.rows.tolist()
        self._receipts = receipts
        self._ledger = empty_ledger(rows, width, world.diameter, world.rounds)
        self._newest = np.zeros((rows, world.agents), dtype=np.int32)
        self._unsent: dict[int, list[bytes]] = {}
        self._no_news: list[Part] = [b""] * len(links)
        self.unacknowledged: list[list[tuple[int, bytes]]] = [[] for _ in range(rows)]
        """For each row: (round first sent, records)."""
        self.made = np.zeros(1, dtype=np.int64)

    def parts(self, t: int, up: Bools) -> list[Part]:
        self._take_own(t)
        if not self._unsent and self._receipts is None:
            return self._no_news
        fresh = {row: b"".join(self._unsent.pop(row)) for row in list(self._unsent) if up[row]}
        if self._receipts is None:
            return [fresh.get(row, b"") for row in self._rows]
        for row, records in fresh.items():
            self.unacknowledged[row].append((t, records))
        return self._repeats(self._receipts.acknowledged)

    def _take_own(self, t: int) -> None:
        columns, weights = self._records.columns, self._records.weights
        for row in weights.nonzero()[0].tolist():
            self._enter(
                t, row, _RECORD.pack(self._links.agents[row], columns[row], t, weights[row])
            )
            self.made += 1
            weights[row] = 0

    def _repeats(self, acknowledged: list[int]) -> list[Part]:
        parts: list[Part] = []
        starts = self._links.starts.tolist()
        for row, backlog in enumerate(self.unacknowledged):
            known = acknowledged[starts[row] : starts[row + 1]]
            oldest = min(known, default=None)
            backlog[:] = [entry for entry in backlog if oldest is not None and entry[0] > oldest]
            since = {r: b"".join(records for s, records in backlog if s > r) for r in set(known)}
            parts += [since[r] for r in known]
        return parts

    def accept(self, t: int, link: int, sent: int, part: bytes) -> None:
        self._enter(t, self._rows[link], part)

    def _enter(self, t: int, row: int, records: bytes) -> None:
        unseen = enter_unseen(self._ledger, self._newest, row, t, np.frombuffer(records, "<i8"))
        if len(unseen):
            self._unsent.setdefault(row, []).append(unseen.tobytes())

    def finish(self, t: int, up: Bools) -> int:
        apply_due(self._ledger, t, up, self._records.into.pending)
        return 0

    def memory(self) -> Memory:
        return [self._ledger, self._newest, self._unsent, self.unacknowledged, self.made]
