"""Plain data and NumPy arrays as msgpack. Unpacking never runs code."""

from dataclasses import dataclass
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

_ARRAY = 1
_PIECES = "array in pieces"
_PIECE_BYTES = 1 << 16  # msgpack holds no value of 4 GiB, and copies a whole array twice


def pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_pack_array)


def pack_in_place(value: Any) -> memoryview:
    """As `pack`, without a last copy of what may be gigabytes."""
    packer = msgpack.Packer(default=_pack_array, autoreset=False)
    packer.pack(value)
    return packer.getbuffer()


def unpack(data: bytes | memoryview) -> Any:
    return msgpack.unpackb(data, ext_hook=_unpack_array, object_hook=_join, strict_map_key=False)


def _pack_array(array: Any) -> Any:
    if isinstance(array, Resizable):
        array = array.array
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
        raise TypeError(f"cannot pack {type(array).__name__}")
    if array.nbytes > _PIECE_BYTES:
        content = np.ascontiguousarray(array).data.cast("B")
        pieces = [content[at : at + _PIECE_BYTES] for at in range(0, len(content), _PIECE_BYTES)]
        return {_PIECES: [array.dtype.str, array.shape, pieces]}
    return msgpack.ExtType(_ARRAY, pack([array.dtype.str, array.shape, array.tobytes()]))


def _unpack_array(code: int, data: bytes) -> Any:
    dtype, shape, content = unpack(data)
    return np.frombuffer(content, dtype).reshape(shape)


def _join(found: Any) -> Any:
    if _PIECES not in found:
        return found
    dtype, shape, pieces = found[_PIECES]
    return np.frombuffer(b"".join(pieces), dtype).reshape(shape)


@dataclass
class Resizable:
    """Holds an array whose length changes, and which is therefore replaced and not updated."""

    array: NDArray[Any]


Memory = dict[str, Any]
"""An object's state, by name: arrays, lists, `Resizable` arrays and other such dicts. They are
restored in place."""


class Unfit(ValueError):
    """What was saved lacks a part of the memory, or has it in another shape."""


def restore(memory: Memory, saved: Memory, place: str = "") -> None:
    for name, container in memory.items():
        if name not in saved:
            raise Unfit(f"it lacks the part {place}{name}")
        part = saved[name].array if isinstance(saved[name], Resizable) else saved[name]
        if isinstance(container, dict):
            restore(container, part, f"{place}{name}.")
        elif isinstance(container, Resizable):
            container.array = np.array(part, dtype=container.array.dtype)
        elif isinstance(container, np.ndarray) and container.shape != np.shape(part):
            raise Unfit(f"its part {place}{name} has another shape")
        else:
            container[:] = part
