"""All of a block's messages as bytes, and back. Only this knows their layout and their size.

    message = [sender, round, acknowledges, part, part, …]

That is a msgpack array, and a part is a `bin` or `nil`. Records come last, and always take the
widest `bin` header, which makes a message's size linear in them. A message all of whose parts are
`nil` is not sent.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import msgpack
import numpy as np

from fedftrl.agents.wire import packer
from fedftrl.agents.wire.parts import Batch, Part, Receipts, RecordsHeard, RecordsPart, Routes
from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.packing import Memory

RECORD = np.dtype([("origin", "<u2"), ("column", "<u2"), ("round", "<u4"), ("weight", "<f8")])
_NIL, _WIDEST_HEADER = 1, 5


class Codec:
    """Traffic is counted here, where the bytes leave."""

    def __init__(
        self,
        senders: Ints,
        neighbours: Ints,
        parts: list[Part],
        records: RecordsPart | None,
        receipts: Receipts | None,
    ) -> None:
        """Without `receipts`, messages acknowledge nothing."""
        links = len(senders)
        self._records = records
        self._by_link = np.zeros((packer.LINK_COLUMNS, links), dtype=np.int64)
        self._by_link[packer.SENDER], self._by_link[packer.NEIGHBOUR] = senders, neighbours
        self.messages: Ints = self._by_link[packer.MESSAGES]
        self.payload_bytes: Ints = self._by_link[packer.BYTES]
        self._counts = np.zeros(packer.COUNTS, dtype=np.int64)
        self.last_bytes = 0
        """The payload of the last round."""
        self._kept = parts, receipts  # the tables below hold their arrays' addresses
        self._layout = packer.layout(parts, records, receipts, self._by_link, self._counts)
        widths = sum(p.heard.shape[1] * p.heard.itemsize for p in parts)
        self.room_a_link = 4 + widths + (5 + len(parts)) * _WIDEST_HEADER
        self.room = links * self.room_a_link
        """The most that a round's messages take, without their records."""
        self._allocate(self.room)
        self._ends = np.zeros(links + 3, dtype=np.int64)

    def _allocate(self, size: int) -> None:
        self._buffer = np.empty(size, dtype=np.uint8)
        self._bytes = self._buffer.data.toreadonly()

    @property
    def largest(self) -> int:
        return int(self._counts[packer.LARGEST])

    @property
    def malformed(self) -> int:
        return int(self._counts[packer.MALFORMED])

    @property
    def flood_bytes(self) -> int:
        return int(self._counts[packer.FLOOD_BYTES])

    def encode(self, t: int, live: Bools, routes: Routes) -> list[memoryview]:
        """The bytes of each route, good until the next call. Only `live` links send."""
        records, said = self._records, 0
        if records is not None and records.going:
            said = records.said.array.ctypes.data
            if (room := self.room + RECORD.itemsize * records.going) > len(self._buffer):
                self._allocate(2 * room)
        self.last_bytes = packer.encode(
            self._layout, t, live, routes.links, routes.bounds, said, self._buffer, self._ends
        )
        ends = self._ends[: len(routes.bounds)].tolist()
        return [self._bytes[start:end] for start, end in pairwise(ends)]

    def decode(self, t: int, batch: Batch) -> None:
        """Put what a batch says into the parts. What breaks the format is counted and dropped."""
        data, links, copies = batch
        if packer.decode(self._layout, t, data, links, copies) and self._records is not None:
            starts, sizes = self._by_link[packer.RECORDS_AT : packer.RECORDS_SIZE + 1, links]
            self._records.heard.append(RecordsHeard(data, links, starts.copy(), sizes.copy()))

    def memory(self) -> Memory:
        return {
            "messages": self.messages,
            "payload_bytes": self.payload_bytes,
            "largest": self._counts[packer.LARGEST : packer.LARGEST + 1],
            "malformed": self._counts[packer.MALFORMED : packer.MALFORMED + 1],
            "flood_bytes": self._counts[packer.FLOOD_BYTES : packer.FLOOD_BYTES + 1],
        }


def sizes(batch: Batch) -> Ints:
    """The payload that each of a batch's links brought, or −1 where it brought no message."""
    return packer.sizes(batch.data, len(batch.links))


def spoken(batch: Batch) -> Bools:
    """Which of a batch's links brought a message."""
    found: Bools = sizes(batch) != -1
    return found


def select(batch: Batch, chosen: Bools) -> Batch:
    """A copy with only these links."""
    data = packer.select(batch.data, chosen).tobytes()
    return Batch(memoryview(data), batch.links[chosen], batch.copies[chosen])


def fields(batch: Batch) -> Iterator[tuple[int, list[Any]]]:
    """(link, the message's fields) for each message that is delivered. It is slow."""
    entries = msgpack.Unpacker(max_buffer_size=max(1, len(batch.data)))
    entries.feed(batch.data)
    for link, copies, message in zip(batch.links.tolist(), batch.copies, entries, strict=True):
        if copies and message is not None:
            yield link, msgpack.unpackb(message)


def bare_sizes(rounds: Ints, senders: Ints, parts: int, floods: bool) -> Ints:
    """(rounds, senders): a message with no records, whose other `parts` are all `nil`, and which
    acknowledges nothing."""
    fixed = len(msgpack.packb([0] * (3 + parts + floods))) - 2
    fixed += _WIDEST_HEADER - _NIL if floods else 0
    bare: Ints = np.add.outer(_integer_sizes(rounds) + fixed, _integer_sizes(senders))
    return bare


def part_size(width: int) -> int:
    """What a part of `width` eight-byte numbers adds to a message, over a `nil`."""
    return len(msgpack.packb(bytes(8 * width))) - _NIL


def _integer_sizes(values: Ints) -> Ints:
    return np.array([1, 2, 3, 5])[np.searchsorted([2**7, 2**8, 2**16], values, side="right")]
