"""Plain data and NumPy arrays as msgpack. Unpacking never runs code."""

from dataclasses import dataclass
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

_ARRAY = 1


def pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_pack_array)


def unpack(data: bytes | memoryview) -> Any:
    return msgpack.unpackb(data, ext_hook=_unpack_array, strict_map_key=False)


def _pack_array(array: Any) -> msgpack.ExtType:
    if isinstance(array, Resizable):
        array = array.array
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
        raise TypeError(f"cannot pack {type(array).__name__}")
    return msgpack.ExtType(_ARRAY, pack([array.dtype.str, array.shape, array.tobytes()]))


def _unpack_array(code: int, data: bytes) -> Any:
    dtype, shape, content = unpack(data)
    return np.frombuffer(content, dtype).reshape(shape)


@dataclass
class Resizable:
    """Holds an array whose length changes, and which is therefore replaced and not updated."""

    array: NDArray[Any]


Memory = dict[str, Any]
"""An object's state, by name: arrays, lists, `Resizable` arrays and other such dicts. They are
restored in place."""


def restore(memory: Memory, saved: Memory) -> None:
    for name, container in memory.items():
        if isinstance(container, dict):
            restore(container, saved[name])
        elif isinstance(container, Resizable):
            container.array = np.array(saved[name], dtype=container.array.dtype)
        else:
            container[:] = saved[name]
