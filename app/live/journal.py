"""A journal: entries, each under a checksum, and then a mark that shows the end."""

import os
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

from fedftrl.base.system import write_at

OUTCOME, TICK, CHANGE = 1, 2, 16
"""A report is a `CHANGE`, plus its event's number, or an `OUTCOME` if its choice is uncounted."""
END = b"\0end"
_BODY = struct.Struct("<BQQdd")
_BINARY = getattr(os, "O_BINARY", 0)  # Windows would otherwise change line endings


class Entry(NamedTuple):
    kind: int
    number: int
    """A ticket's serial, or the tick that took the entries before it."""
    arm: int
    """For a tick, the number of its choices."""
    probability: float
    value: float
    """An outcome's loss, a change to the loss of silence, or the time of a tick."""
    rest: bytes = b""
    """A report's context as float64, or a tick's choices as `Events` holds them."""


def packed(kind: int, number: int, arm: int, chance: float, value: float, rest: bytes) -> bytes:
    body = _BODY.pack(kind, number, arm, chance, value) + rest
    return body + zlib.crc32(body).to_bytes(4)


class Journal:
    """A new one, for writing. A failure is an `OSError`, and leaves it as it was."""

    def __init__(self, path: Path) -> None:
        self.size = 0
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | _BINARY, 0o600)
        try:
            if os.write(self._file, END) < len(END):
                raise OSError("the disk is full")
        except OSError:
            self.close()
            path.unlink()
            raise

    def add(self, entries: bytes) -> None:
        data = entries + END
        try:
            if write_at(self._file, data, self.size) < len(data):
                raise OSError("the disk is full")
        except OSError:
            os.ftruncate(self._file, self.size + len(END))
            write_at(self._file, END, self.size)
            raise
        self.size += len(entries)

    def close(self) -> None:
        os.close(self._file)


def read(data: bytes, features: int = 0) -> tuple[list[Entry], str | None]:
    """The entries that are sound, and what is wrong with the rest."""
    entries, place, unsound = [], 0, len(data) - len(END)
    while place < len(data):
        choices = int.from_bytes(data[place + 9 : place + 17], "little")
        numbers = choices * (4 + features) if data[place] == TICK else features
        end = place + _BODY.size + 8 * numbers + 4
        body = data[place : end - 4] if end <= len(data) else b""
        if body and zlib.crc32(body).to_bytes(4) == data[end - 4 : end]:
            entries.append(Entry._make((*_BODY.unpack_from(body), body[_BODY.size :])))
            place, unsound = end, unsound - (end - place)
        else:
            place += 1
    if not data.endswith(END):
        return entries, "has lost its end"
    return entries, f"is damaged in {unsound:,} bytes" if unsound else None
