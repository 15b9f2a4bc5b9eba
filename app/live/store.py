"""A site's state folder: the last save, and a journal of the reports and ticks since.

A report is handed to the operating system before it is accepted, so it outlives the process. Each
save begins a new journal and names it, so a kill at any moment leaves every entry in just one of
the two.
"""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from fedftrl.base.errors import InputError, RunError
from fedftrl.base.files import write_whole
from fedftrl.base.packing import pack, unpack

FORMAT = 1
REPORT, TICK = 1, 2
_ENTRY = struct.Struct("<BQHdd")
"""REPORT, serial, arm, probability, loss; or TICK, and the tick that took the reports before it."""


def open_private(path: Path) -> io.FileIO:
    """For appending, with no buffer."""
    return io.FileIO(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600))


def append_whole(file: io.FileIO, data: bytes) -> None:
    """All of it, or an `OSError` and none."""
    written = file.write(data)
    if written < len(data):
        file.truncate(file.tell() - written)
        raise OSError("the disk is full")


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.file = folder / "saved"
        self._lock = filelock.FileLock(folder / ".lock", blocking=False, thread_local=False)
        self._journal: io.FileIO | None = None
        self._named = 0
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{folder}: another agent is using this state") from None
        except OSError as error:
            raise InputError(f"{folder}: cannot keep state here: {error.strerror}") from None
        self._number = max(self._journals(), default=0)

    def load(self) -> dict[str, Any] | None:
        try:
            data = self.file.read_bytes()
        except FileNotFoundError:
            self._named = self._number + 1  # journals mean nothing without their save
            return None
        except OSError as error:
            raise InputError(f"{self.file}: cannot read: {error.strerror}") from None
        if len(data) < 5 or zlib.crc32(data[4:]).to_bytes(4) != data[:4]:
            raise InputError(
                f"{self.file}: this state is damaged; remove its folder to start afresh and learn "
                "from the neighbours"
            )
        state: dict[str, Any] = unpack(data[4:])
        if state["format"] > FORMAT:
            raise InputError(f"{self.file}: a newer fedftrl saved this state")
        self._named = state["journal"]
        self._number = max(self._number, self._named)
        return state

    def entries(self) -> Iterator[tuple[Any, ...]]:
        """What came after the save that was loaded. A power cut can leave a torn end."""
        for number, path in sorted(self._journals().items()):
            if number >= self._named:
                data = path.read_bytes()
                yield from _ENTRY.iter_unpack(data[: len(data) - len(data) % _ENTRY.size])

    def note(
        self, kind: int, number: int, arm: int = 0, chance: float = 0, loss: float = 0
    ) -> None:
        assert self._journal is not None
        try:
            append_whole(self._journal, _ENTRY.pack(kind, number, arm, chance, loss))
        except OSError as error:
            raise self._failure(error) from None

    def begin_journal(self) -> None:
        """Call it at the moment at which the state for `save` is taken."""
        try:
            journal = open_private(self._folder / f"journal-{self._number + 1}")
        except OSError as error:
            raise self._failure(error) from None
        if self._journal is not None:
            self._journal.close()
        self._journal, self._number = journal, self._number + 1

    def save(self, state: dict[str, Any]) -> None:
        data = pack(state | {"format": FORMAT, "journal": self._number})
        write_whole(self.file, zlib.crc32(data).to_bytes(4), data, mode=0o600)
        for number, path in self._journals().items():
            if number < self._number:
                path.unlink()

    def close(self) -> None:
        if self._journal is not None:
            self._journal.close()
        self._lock.release()

    def _journals(self) -> dict[int, Path]:
        named = {path.name.partition("-")[2]: path for path in self._folder.glob("journal-*")}
        return {int(number): path for number, path in named.items() if number.isdecimal()}

    def _failure(self, error: OSError) -> RunError:
        return RunError(f"{self._folder}: cannot write: {error.strerror or error}")
