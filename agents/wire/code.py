"""A row of changes in few bytes.

    code = [columns] numbers

Columns come only where `top` leaves some out. Numbers of 32 and 64 bits are floats. Shorter ones
are points of an even grid, after its two ends; where floats like those ends take no more room,
they go instead. All is little-endian, and a float of two bytes is the high half of a float32.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedftrl.base.arrays import Bools, Floats
from fedftrl.base.kernels import kernel

Bytes = NDArray[np.uint8]
_LARGEST_FLOAT32 = 3e38
_signed: Any = np.int64  # numba would make a float of a signed plus an unsigned number


class Code(NamedTuple):
    width: int
    kept: int
    """How many of the row's numbers go."""
    column_bytes: int
    float_bytes: int
    grid_bits: int
    """0 where the numbers are floats."""
    size: int

    @classmethod
    def of(cls, width: int, bits: int, top: int | None) -> "Code":
        """It keeps all the numbers if naming the largest would take more room."""
        whole = cls._keeping(width, width, bits)
        part = cls._keeping(width, min(top or width, width), bits)
        return part if part.size < whole.size else whole

    @classmethod
    def _keeping(cls, width: int, kept: int, bits: int) -> "Code":
        columns = column_bytes(width) if kept < width else 0
        float_bytes = {4: 2, 8: 2, 16: 4, 32: 4, 64: 8}[bits]
        floats, grid = kept * float_bytes, 2 * float_bytes + math.ceil(kept * bits / 8)
        size = kept * columns + min(floats, grid)
        return cls(width, kept, columns, float_bytes, bits if grid < floats else 0, size)


def column_bytes(width: int) -> int:
    return 1 if width <= 2**8 else 2 if width <= 2**16 else 4


@kernel
def _put_integer(out: Bytes, at: int, size: int, value: int) -> None:
    for place in range(size):
        out[at + place] = (value >> (8 * place)) & 0xFF


@kernel
def _get_integer(data: Bytes, at: int, size: int) -> int:
    value = 0
    for place in range(size):
        value |= _signed(data[at + place]) << (8 * place)
    return value


@kernel
def _put_float(out: Bytes, at: int, size: int, value: float) -> None:
    if size == 8:
        word = _signed(np.float64(value).view(np.int64))
    else:
        single = np.float32(min(max(value, -_LARGEST_FLOAT32), _LARGEST_FLOAT32))
        word = _signed(np.float32(single).view(np.int32))
        word = (word + 0x8000) >> 16 if size == 2 else word
    _put_integer(out, at, size, word)


@kernel
def _get_float(data: Bytes, at: int, size: int) -> float:
    """0 for one that is not finite, which no sound sender writes."""
    word = _get_integer(data, at, size)
    if size == 8:
        value = float(np.int64(word).view(np.float64))
    else:
        value = float(np.int32(word << (32 - 8 * size)).view(np.float32))
    return value if math.isfinite(value) else 0.0


@kernel
def _grid(code: Code, data: Bytes, at: int) -> tuple[float, float]:
    """Its first point and its spacing."""
    low = _get_float(data, at, code.float_bytes)
    high = _get_float(data, at + code.float_bytes, code.float_bytes)
    return low, (high - low) / ((1 << code.grid_bits) - 1)


@kernel
def _keep_largest(code: Code, change: Floats, out: Bytes) -> None:
    """Write their columns, and move them to the front. Of equals, the first columns go."""
    sizes = np.abs(change)
    least = np.sort(sizes)[code.width - code.kept]  # `partition` takes 5 s to compile
    ties, count = code.kept - np.count_nonzero(sizes > least), 0
    for column in range(code.width):
        if sizes[column] > least or (sizes[column] == least and ties > 0):
            ties -= sizes[column] == least
            _put_integer(out, count * code.column_bytes, code.column_bytes, column)
            change[count] = change[column]
            count += 1


@kernel
def _encode(code: Code, change: Floats, out: Bytes) -> None:
    if code.column_bytes:
        _keep_largest(code, change, out)
    at, floats, bits = code.kept * code.column_bytes, code.float_bytes, code.grid_bits
    if not bits:
        for i in range(code.kept):
            _put_float(out, at + i * floats, floats, change[i])
        return
    _put_float(out, at, floats, change[: code.kept].min())
    _put_float(out, at + floats, floats, change[: code.kept].max())
    low, spacing = _grid(code, out, at)
    at += 2 * floats
    for i in range(code.kept):
        nearest = (change[i] - low) / spacing + 0.5 if spacing > 0 else 0.0
        point = int(min(max(nearest, 0.0), (1 << bits) - 1))
        if bits == 4 and i % 2:
            out[at + i // 2] |= point << 4
        else:
            _put_integer(out, at + i * bits // 8, (bits + 7) // 8, point)


@kernel
def _add_decoded(code: Code, data: Bytes, row: Floats) -> None:
    at, floats, bits = code.kept * code.column_bytes, code.float_bytes, code.grid_bits
    low, spacing = _grid(code, data, at) if bits else (0.0, 0.0)
    for i in range(code.kept):
        if bits:
            point = _get_integer(data, at + 2 * floats + i * bits // 8, (bits + 7) // 8)
            number = low + spacing * ((point >> (i * bits % 8)) & ((1 << bits) - 1))
        else:
            number = _get_float(data, at + i * floats, floats)
        size = code.column_bytes
        column = _get_integer(data, i * size, size) if size else i
        if column < code.width:
            row[column] += number


@kernel
def encode(code: Code, changes: Floats, chosen: Bools, out: Bytes) -> None:
    """Write the chosen rows of (n, width) `changes`, which are used up, to (n, size) `out`."""
    for i in range(len(chosen)):
        if chosen[i]:
            _encode(code, changes[i], out[i])


@kernel
def add_decoded(code: Code, data: Bytes, chosen: Bools, rows: Floats) -> None:
    """Any bytes are safe: a column past a row's end is passed over."""
    for i in range(len(chosen)):
        if chosen[i]:
            _add_decoded(code, data[i], rows[i])
