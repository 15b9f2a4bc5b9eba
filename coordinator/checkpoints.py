"""Checkpoints: one file each, renamed into place whole.

    b"fedftrl checkpoint\\n" | format (u32) | SHA-256 of the rest | msgpack

The blocks' states inside are opaque bytes. Loading a checkpoint never runs code.
"""

import hashlib
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedftrl.base.arrays import Actions, Floats, Ints
from fedftrl.base.errors import InputError
from fedftrl.base.files import trying_to, write_whole
from fedftrl.base.packing import pack_in_place, unpack

FORMAT = 4
_MAGIC = b"fedftrl checkpoint\n"
_HEADER = struct.Struct(f"<{len(_MAGIC)}sI32s")


@dataclass(frozen=True)
class Checkpoint:
    round: int
    blocks: list[Ints]
    states: list[bytes]
    actions: Actions
    seconds: Floats
    x: Floats | None
    metrics: Floats
    format: int = FORMAT


class Damaged(Exception):
    pass


def encode(checkpoint: Checkpoint) -> list[bytes | memoryview]:
    states = [np.frombuffer(state, np.uint8) for state in checkpoint.states]  # of any length
    body = pack_in_place(vars(checkpoint) | {"states": states})
    return [_HEADER.pack(_MAGIC, FORMAT, hashlib.sha256(body).digest()), body]


def read(path: Path) -> Checkpoint:
    data = memoryview(path.read_bytes())
    if len(data) < _HEADER.size:
        raise Damaged("it is cut short")
    magic, version, digest = _HEADER.unpack_from(data)
    if magic != _MAGIC or hashlib.sha256(data[_HEADER.size :]).digest() != digest:
        raise Damaged("its checksum is wrong")
    if not 1 <= version <= FORMAT:
        raise Damaged(f"it has format {version}, and this fedftrl reads formats 1 to {FORMAT}")
    fields = unpack(data[_HEADER.size :])
    fields["metrics"] = fields.get("metrics", np.empty((fields["round"], 0)))  # new in format 3
    return Checkpoint(**fields | {"states": [*map(bytes, fields["states"])], "format": version})


class CheckpointStore:
    """A run's checkpoints on disk. It keeps the last two, and that of round 0."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def paths(self) -> list[Path]:
        return sorted(self._folder.glob(f"round-{'[0-9]' * 8}.ckpt"))

    def store(self, checkpoint: Checkpoint) -> None:
        path = self._folder / f"round-{checkpoint.round:08}.ckpt"
        write_whole(path, *encode(checkpoint), mode=0o600)  # states hold the agents' secrets
        for old in [other for other in self.paths() if other < path][1:-1]:
            with trying_to("remove", old):
                old.unlink()

    def latest(self, note: Callable[[str], None]) -> Checkpoint | None:
        """The newest checkpoint that is whole. None starts the run again from round 1."""
        paths = self.paths()
        for number, path in reversed(list(enumerate(paths))):
            try:
                return read(path)
            except Damaged as cause:
                then = "using the one before it" if number else "starting again from round 1"
                note(f"{path} is damaged: {cause}; {then}")
            except OSError as error:
                raise InputError(f"{path}: {error.strerror}") from None
        return None
