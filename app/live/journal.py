"""A journal: entries, each under a checksum, and then a mark that shows the end."""

import os
import struct
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedftrl.base.system import write_at

OUTCOME, TICK, CHANGE = 1, 2, 16
"""A report is a `CHANGE`, plus its event's number, or an `OUTCOME` if its choice is uncounted."""
END = b"\0end"
_HEAD = struct.Struct("<BQQddd")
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
    delay: float = 0.0
    """The seconds from a choice to its report."""
    rest: bytes = b""
    """A report's context as float64, or a tick's choices as `Events` holds them."""


Reader = Callable[[bytes], tuple[list[Entry], str | None]]


def packed(
    kind: int, number: int, arm: int, chance: float, value: float, delay: float, rest: bytes
) -> bytes:
    body = _HEAD.pack(kind, number, arm, chance, value, delay) + rest
    return body + zlib.crc32(body).to_bytes(4)


def as_entries(outcomes: Iterable[Sequence[float]]) -> bytes:
    """Each outcome is an arm's key, its probability, the loss and a context."""
    return b"".join(
        packed(OUTCOME, 0, int(arm), chance, loss, 0, struct.pack(f"<{len(context)}d", *context))
        for arm, chance, loss, *context in outcomes
    )


class Events(NamedTuple):
    """Of one tick. They are many, so they are read in place. An arm is a key with a group."""

    choices: NDArray[np.void]
    """The bodies of their tickets, each with its context, in the order of their serials."""
    reports: NDArray[np.void]
    """Their entries, as `packed` makes them."""

    @classmethod
    def of(cls, features: int, choices: bytes = b"", reports: bytes = b"") -> "Events":
        body = [("number", ">q"), ("arm", ">q"), ("probability", ">d"), ("time", ">d")]
        head = zip(Entry._fields[:-1], ("B", "<q", "<q", "<d", "<d", "<d"), strict=True)
        context = "context", "<f8", (features,)
        return cls(
            np.frombuffer(choices, [*body, context]),
            np.frombuffer(reports, [*head, context, ("checksum", "V4")]),
        )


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


def read(
    data: bytes, features: int = 0, head: struct.Struct = _HEAD
) -> tuple[list[Entry], str | None]:
    """The entries that are sound, and what is wrong with the rest."""
    entries, place, unsound = [], 0, len(data) - len(END)
    while place < len(data):
        choices = int.from_bytes(data[place + 9 : place + 17], "little")
        numbers = choices * (4 + features) if data[place] == TICK else features
        end = place + head.size + 8 * numbers + 4
        body = data[place : end - 4] if end <= len(data) else b""
        if body and zlib.crc32(body).to_bytes(4) == data[end - 4 : end]:
            entries.append(Entry(*head.unpack_from(body))._replace(rest=body[head.size :]))
            place, unsound = end, unsound - (end - place)
        else:
            place += 1
    if not data.endswith(END):
        return entries, "has lost its end"
    return entries, f"is damaged in {unsound:,} bytes" if unsound else None
