"""The wire format: messages between agents, and the frames that carry them between actors.

    message = [sender, round, acknowledges, part, part, …]
    frame   = [version, run, epoch, round, token, [message or nil, …]]

Both are msgpack arrays. A part is one channel's bytes, or nil; records come last. A frame has one
entry for each link between the two actors, in order of (sender, receiver).
"""

import struct
from typing import Any

import msgpack
import numpy as np

from fedftrl.base.arrays import Ints

VERSION = 1

Part = bytes | None
Message = bytes | None
"""None is a tick: the link has nothing to say this round."""

_BIN32 = struct.Struct(">BI")
RECORDS_HEADER = _BIN32.size
NIL = 1
_pack = msgpack.Packer().pack  # `packb` would allocate a new buffer for each call


class Malformed(ValueError):
    """Bytes that are not what the wire format allows here."""


class MessageCodec:
    def __init__(self, parts: int, floods: bool) -> None:
        self._length = 3 + parts
        self._floods = floods

    def encode(self, fields: tuple[Any, ...]) -> bytes:
        if not self._floods:
            return _pack(fields)
        # Records always take the widest bin header. A message's size is then linear in its
        # records, which lets the in-process shortcut compute it exactly.
        records: bytes = fields[-1]
        head = _pack((*fields[:-1], None))[:-NIL]
        return b"".join((head, _BIN32.pack(0xC6, len(records)), records))

    def decode(self, message: bytes) -> list[Any]:
        fields = _array(message, self._length)
        if not (type(fields[0]) is type(fields[1]) is type(fields[2]) is int):
            raise Malformed
        return fields


def encode_frame(run: int, epoch: int, t: int, token: bytes, messages: list[Message]) -> bytes:
    return _pack((VERSION, run, epoch, t, token, messages))


def decode_frame(frame: bytes) -> tuple[int, int, int, bytes, list[Message]]:
    version, run, epoch, t, token, messages = _array(frame, 6)
    if not (
        version == VERSION
        and type(run) is type(epoch) is type(t) is int
        and type(token) is bytes
        and type(messages) is list
    ):
        raise Malformed
    for message in messages:
        if type(message) is not bytes and message is not None:
            raise Malformed
    return run, epoch, t, token, messages


def _array(data: bytes, length: int) -> list[Any]:
    try:
        fields = msgpack.unpackb(data)
    except (ValueError, TypeError) as error:
        raise Malformed from error
    if type(fields) is not list or len(fields) != length:
        raise Malformed
    return fields


def integer_sizes(values: Ints) -> Ints:
    """The bytes that msgpack spends on each of these non-negative integers."""
    return np.array([1, 2, 3, 5])[np.searchsorted([2**7, 2**8, 2**16], values, side="right")]


def part_size(width: int) -> int:
    return len(msgpack.packb(bytes(8 * width)))


def bare_size(parts: int) -> int:
    """A message's bytes besides its sender, round and parts, when it acknowledges nothing."""
    return len(msgpack.packb([None] * (3 + parts))) - NIL * (2 + parts)
