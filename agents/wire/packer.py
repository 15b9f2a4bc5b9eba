"""The codec's compiled loops, which write and read msgpack.

An algorithm may have any number of parts, of any types, and numba would compile anew for each
mix. So the loops are given a table of the arrays' addresses, which `layout` checks and draws up.
Every read of a received byte is checked against the end of its message.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from fedftrl.agents.wire.parts import Part, Receipts, RecordsPart
from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.kernels import kernel

Bytes = NDArray[np.uint8]

SENDER, NEIGHBOUR, MESSAGES, BYTES, RECORDS_AT, RECORDS_SIZE, LINK_COLUMNS = range(7)
LARGEST, MALFORMED, FLOOD_BYTES, COUNTS = range(4)
# The first row of a layout, and then one row for each part.
_LINKS, _BY_LINK, _COUNTS, _RECEIPTS, _SPANS = range(5)
_SAID, _SOURCES, _SPEAKS, _SIZES, _HEARD, _HEARD_SIZES, _SENT_IN, _FRESH = range(8)
_ROW_BYTES, _FLOATS, _TIMELY, _COLUMNS = range(8, 12)
_RECORD_BYTES = 16
_NIL, _BIN8, _BIN32, _UINT8, _UINT64 = 0xC0, 0xC4, 0xC6, 0xCC, 0xCF
_FIXARRAY, _ARRAY16 = 0x90, 0xDC
_BROKEN = -2
_signed: Any = np.int64  # numba would make a float of a signed plus an unsigned number


def layout(
    parts: list[Part],
    records: RecordsPart | None,
    receipts: Receipts | None,
    by_link: Ints,
    counts: Ints,
) -> Ints:
    def address(array: NDArray[Any] | None, dtype: type | None = np.int64) -> int:
        if array is None:
            return 0
        assert array.flags.c_contiguous
        assert dtype is None or array.dtype == dtype
        return int(array.ctypes.data)

    table = np.zeros((1 + len(parts), _COLUMNS), dtype=np.int64)
    shared = (
        by_link,
        counts,
        receipts.table if receipts else None,
        records.spans if records else None,
    )
    table[0, : _SPANS + 1] = by_link.shape[1], *(address(array) for array in shared)
    for row, part in zip(table[1:], parts, strict=True):
        assert len(part.sources) == by_link.shape[1]
        row[:] = (
            *(address(part.said, None), address(part.sources), address(part.speaks, bool)),
            *(address(part.sizes), address(part.heard, None), address(part.heard_sizes)),
            *(address(part.sent_in), address(part.fresh, bool)),
            *(part.said.shape[1] * part.said.itemsize, part.said.dtype == np.float64, part.timely),
        )
    return table


def _pointer_to(kind: Any) -> Any:
    def typed(_: Any, address: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

        return types.CPointer(kind)(types.int64), build

    return intrinsic(typed)


_bytes_at, _words_at = _pointer_to(types.uint8), _pointer_to(types.int64)


def _memcpy(_: Any, target: Any, source: Any, size: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, source = (builder.inttoptr(value, cgutils.voidptr_t) for value in arguments[:2])
        cgutils.raw_memcpy(builder, target, source, arguments[2], 1)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), build


_copy: Any = intrinsic(_memcpy)


@kernel
def _put(at: int, marker: int, value: int, size: int) -> int:
    """Write a marker and a big-endian number. Like all below, it returns the address after."""
    out = _bytes_at(at)
    out[0] = marker
    for place in range(size):
        out[size - place] = (value >> (8 * place)) & 0xFF
    return at + 1 + size


@kernel
def _integer_size(value: int) -> int:
    return 1 if value < 2**7 else 2 if value < 2**8 else 3 if value < 2**16 else 5


@kernel
def _put_integer(at: int, value: int) -> int:
    size = _integer_size(value) - 1
    return _put(at, _UINT8 + size // 2 if size else value, value, size)


@kernel
def _header_size(size: int) -> int:
    return 2 if size < 2**8 else 3 if size < 2**16 else 5


@kernel
def _put_header(at: int, size: int) -> int:
    width = _header_size(size) - 1
    return _put(at, _BIN8 + width // 2, size, width)


@kernel
def _said(part: int, link: int) -> tuple[int, int]:
    """The address and the size of what a part says on a link; −1 for the size of a `nil`."""
    row = _words_at(part)
    source = _words_at(row[_SOURCES])[link]
    if source < 0 or not _bytes_at(row[_SPEAKS])[source]:
        return 0, -1
    size = _words_at(row[_SIZES])[source] if row[_SIZES] else row[_ROW_BYTES]
    return row[_SAID] + source * row[_ROW_BYTES], size


@kernel
def encode(
    table: Ints, t: int, live: Bools, order: Ints, bounds: Ints, said: int, out: Bytes, ends: Ints
) -> int:
    """Write a `bin` or `nil` for each link of each route, and return the payload's size."""
    links, by_link, counts = table[0, _LINKS], _words_at(table[0, _BY_LINK]), table[0, _COUNTS]
    receipts, spans = _words_at(table[0, _RECEIPTS]), _words_at(table[0, _SPANS])
    acknowledging, floods = table[0, _RECEIPTS] != 0, table[0, _SPANS] != 0
    first = _signed(table.ctypes.data) + 8 * _COLUMNS
    parts = range(first, first + 8 * _COLUMNS * (len(table) - 1), 8 * _COLUMNS)
    for part in parts:
        for link in range(links):
            _bytes_at(_words_at(part)[_FRESH])[link] = 0
    length = 2 + len(table) + floods
    at = start = _signed(out.ctypes.data)
    payload = largest = 0
    for route in range(len(bounds) - 1):
        for place in range(bounds[route], bounds[route + 1]):
            link = order[place]
            sender = by_link[SENDER * links + link]
            acknowledges = receipts[link] if acknowledging else 0
            size = 1 if length < 16 else 3
            size += _integer_size(sender) + _integer_size(t) + _integer_size(acknowledges)
            speaks = floods
            for part in parts:
                content = _said(part, link)[1]
                speaks |= content >= 0
                size += 1 if content < 0 else _header_size(content) + content
            if not (speaks and live[link]):
                at = _put(at, _NIL, 0, 0)
                continue
            records = _RECORD_BYTES * (spans[2 * link + 1] - spans[2 * link]) if said else 0
            size += 5 + records if floods else 0

            at = _put_header(at, size)
            at = (
                _put(at, _FIXARRAY + length, 0, 0) if length < 16 else _put(at, _ARRAY16, length, 2)
            )
            at = _put_integer(_put_integer(_put_integer(at, sender), t), acknowledges)
            for part in parts:
                source, content = _said(part, link)
                if content < 0:
                    at = _put(at, _NIL, 0, 0)
                else:
                    at = _put_header(at, content)
                    _copy(at, source, content)
                    at += content
            if floods:
                at = _put(at, _BIN32, records, 4)
                if records:
                    _copy(at, said + _RECORD_BYTES * spans[2 * link], records)
                    at += records
                    _words_at(counts)[FLOOD_BYTES] += records

            by_link[MESSAGES * links + link] += 1
            by_link[BYTES * links + link] += size
            payload, largest = payload + size, max(largest, size)
            if acknowledging:
                receipts[2 * links + link] += 1
        ends[route + 1] = at - start
    _words_at(counts)[LARGEST] = max(_words_at(counts)[LARGEST], largest)
    return payload


@kernel
def _number(at: int, size: int, end: int) -> tuple[int, int]:
    """The big-endian number after the marker at `at`, and the address after it."""
    if at + 1 + size > end:
        return _BROKEN, end
    value = 0
    for place in range(size):
        value = (value << 8) | _bytes_at(at)[1 + place]
    return value, at + 1 + size


@kernel
def _integer(at: int, end: int) -> tuple[int, int]:
    marker = _signed(_bytes_at(at)[0]) if at < end else _NIL
    if marker < 2**7:
        return int(marker), at + 1
    if _UINT8 <= marker <= _UINT64:
        return _number(at, 1 << (marker - _UINT8), end)
    return _BROKEN, end


@kernel
def _bin(at: int, end: int) -> tuple[int, int]:
    """The size and the address of a `bin`'s content. The size of a `nil` is −1."""
    marker = _signed(_bytes_at(at)[0]) if at < end else 0
    if marker == _NIL:
        return -1, at + 1
    if _BIN8 <= marker <= _BIN32:
        size, at = _number(at, 1 << (marker - _BIN8), end)
        if 0 <= size <= end - at:
            return size, at
    return _BROKEN, end


@kernel
def _finite(at: int, size: int) -> bool:
    """Of little-endian float64s, which need not be aligned."""
    data, sound = _bytes_at(at), True
    for place in range(0, size - 7, 8):
        sound &= (data[place + 7] & 0x7F) != 0x7F or data[place + 6] < 0xF0
    return sound


@kernel
def _take(head: int, parts: int, t: int, link: int, at: int, end: int) -> int:
    """Check one message whole, then file it. Returns its records' bytes, or −1 if malformed."""
    shared = _words_at(head)
    links, by_link, floods = shared[_LINKS], _words_at(shared[_BY_LINK]), shared[_SPANS] != 0
    rows = range(head + 8 * _COLUMNS, head + 8 * _COLUMNS * (parts + 1), 8 * _COLUMNS)
    marker = _signed(_bytes_at(at)[0]) if at < end else 0
    length, at = _number(at, 2, end) if marker == _ARRAY16 else (marker - _FIXARRAY, at + 1)
    if length != 3 + parts + floods or (marker != _ARRAY16 and length > 15):
        return -1
    sender, at = _integer(at, end)
    sent, at = _integer(at, end)
    acknowledges, at = _integer(at, end)
    if sender != by_link[NEIGHBOUR * links + link] or not (
        0 <= acknowledges <= t and 0 < sent <= t
    ):
        return -1
    first = at
    for part in rows:
        row = _words_at(part)
        size, at = _bin(at, end)
        if size == -1:
            continue
        fits = 0 <= size <= row[_ROW_BYTES] if row[_SIZES] else size == row[_ROW_BYTES]
        if not fits or (row[_FLOATS] and not _finite(at, size)):
            return -1
        at += size
    records, at = _bin(at, end) if floods else (0, at)
    if records < 0 or records % _RECORD_BYTES or at + records != end:
        return -1

    by_link[RECORDS_AT * links + link], by_link[RECORDS_SIZE * links + link] = at, records
    at = first
    for part in rows:
        row = _words_at(part)
        size, at = _bin(at, end)
        if size >= 0 and sent > _words_at(row[_SENT_IN])[link] and (sent == t or not row[_TIMELY]):
            _copy(row[_HEARD] + link * row[_ROW_BYTES], at, size)
            _words_at(row[_HEARD_SIZES])[link], _words_at(row[_SENT_IN])[link] = size, sent
            _bytes_at(row[_FRESH])[link] = 1
        at += max(size, 0)
    if shared[_RECEIPTS]:
        receipts = _words_at(shared[_RECEIPTS])
        receipts[link] = max(receipts[link], sent)
        if acknowledges > receipts[links + link]:
            receipts[links + link], receipts[2 * links + link] = acknowledges, 0
    return records


@kernel
def _extent(data: memoryview) -> tuple[int, int]:
    at = _signed(np.frombuffer(data, np.uint8).ctypes.data)
    return at, at + len(data)


@kernel
def decode(table: Ints, t: int, data: memoryview, links: Ints, copies: Ints) -> int:
    """File a batch's messages in the parts, and return how many records they brought."""
    by_link, counts = _words_at(table[0, _BY_LINK]), _words_at(table[0, _COUNTS])
    head, (at, end) = _signed(table.ctypes.data), _extent(data)
    start, total = at, 0
    for place, link in enumerate(links):
        size, at = _bin(at, end)
        by_link[RECORDS_SIZE * table[0, _LINKS] + link] = records = 0
        for _ in range(copies[place] * (size != -1)):
            records = -1 if size < 0 else _take(head, len(table) - 1, t, link, at, at + size)
            counts[MALFORMED] += records < 0
        by_link[RECORDS_AT * table[0, _LINKS] + link] -= start if records > 0 else 0
        total += max(records, 0)
        at += max(size, 0)
    return total // _RECORD_BYTES


@kernel
def sizes(data: memoryview, count: int) -> Ints:
    (at, end), found = _extent(data), np.empty(count, dtype=np.int64)
    for place in range(count):
        size, at = _bin(at, end)
        found[place] = size
        at += max(size, 0)
    return found


@kernel
def select(data: memoryview, chosen: Bools) -> Bytes:
    (at, end), out, done = _extent(data), np.empty(len(data), dtype=np.uint8), 0
    for wanted in chosen:
        size, content = _bin(at, end)
        after = content + max(size, 0)
        if wanted:
            _copy(_signed(out.ctypes.data) + done, at, after - at)
            done += after - at
        at = after
    return out[:done]
