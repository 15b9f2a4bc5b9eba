"""A site's state folder: the last save, and a journal of the reports and ticks since.

A report is handed to the operating system before it is accepted, so it outlives the process. Each
save names the place in the journals up to which it holds, so a kill at any moment leaves every
entry in just one of the two.
"""

import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from fedftrl.base.errors import InputError, RunError
from fedftrl.base.files import trying_to, write_whole
from fedftrl.base.packing import pack_in_place, unpack
from fedftrl.live.journal import Entry, Journal, Reader

FORMAT = 3
_BOOT_S = 5


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._seals = 0
        self.file = folder / "saved"
        self._lock = filelock.FileLock(folder / ".lock", blocking=False, thread_local=False)
        self._journal: Journal | None = None
        self._named = False
        """Whether the last save that was tried names the open journal."""
        self._accepting = False
        """Until a save of this start is on disk, a later start could not read its reports."""
        self.damage: list[str] = []
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{folder}: another agent is using this state") from None
        except OSError as error:
            raise InputError(f"{folder}: cannot keep state here: {error.strerror}") from None
        self._number = max(self._journals(), default=0)

    def load(self) -> dict[str, Any] | None:
        if not self.file.exists():
            if self._number > 1 or any(p.stat().st_size > 4 for p in self._journals().values()):
                self.damage.append(f"{self.file} is missing, so the site has started afresh")
            return None
        data = self._read(self.file)
        if len(data) < 5 or zlib.crc32(data[4:]).to_bytes(4) != data[:4]:
            raise InputError(
                f"{self.file}: this state is damaged; remove its folder to start afresh and learn "
                "from the neighbours"
            )
        state: dict[str, Any] = unpack(data[4:])
        if state["format"] > FORMAT:
            raise InputError(f"{self.file}: a newer fedftrl saved this state")
        self._number = max(self._number, state["journal"])
        self._seals = state.get("seal", [0])[0]
        return state

    def is_a_copy(self, saved: dict[str, Any]) -> bool:
        """Whether the site may have gone on from this state already, elsewhere or earlier.

        Each save names a new empty file, its *seal*. A copy of that has another inode or time of
        change. A snapshot of a disk has the same, but was not closed and comes after another boot.
        """
        if "seal" not in saved:
            return False
        number, *marks, booted = saved["seal"]
        seal = self._folder / f"seal-{number}"
        rebooted = abs(booted - _booted()) > _BOOT_S and not saved["closed"]
        return rebooted or not seal.exists() or marks != _marks(seal)

    def _new_seal(self) -> list[float]:
        seal = self._folder / f"seal-{self._seals + 1}"
        with trying_to("write", self._folder):
            seal.touch(0o600)
            return [self._seals + 1, *_marks(seal), _booted()]

    def entries(self, saved: dict[str, Any], read: Reader) -> Iterator[Entry]:
        """What came after that save, as far as it is sound. The rest is named in `damage`."""
        first, there = saved["journal"], self._journals().keys()
        # Of a run of missing journals, as after a backup was copied in, only the first is named.
        for number in sorted({first, *there, *(n + 1 for n in there if n < self._number)}):
            if number < first:
                continue
            path, start = self._path(number), saved.get("place", 0) if number == first else 0
            entries, damage = (
                read(self._read(path)[start:]) if path.exists() else ([], "is missing")
            )
            if damage:
                self.damage.append(f"{path} {damage}, so reports may be lost; the rest is kept")
            yield from entries

    def note(self, entries: bytes) -> None:
        if self._journal is None or not self._accepting:
            raise RunError(f"{self._folder}: cannot write: no save has succeeded since the start")
        try:
            self._journal.add(entries)
        except OSError as error:
            raise RunError(f"{self._folder}: cannot write: {error.strerror or error}") from None

    def place(self) -> dict[str, int]:
        """For `save`. Call it at the moment at which the state is taken."""
        if self._journal is None or (self._named and self._journal.size):
            with trying_to("write", self._folder):
                journal = Journal(self._path(self._number + 1))
            if self._journal is not None:
                self._journal.close()
            self._journal, self._number = journal, self._number + 1
        self._named = False
        return {"journal": self._number, "place": self._journal.size}

    def save(self, state: dict[str, Any], sealed: bool, closed: bool) -> None:
        seal = {"seal": self._new_seal()} if sealed else {}
        data = pack_in_place(state | seal | {"format": FORMAT, "closed": closed})
        write_whole(self.file, zlib.crc32(data).to_bytes(4), data, mode=0o600)
        self._seals += 1
        for path in self._folder.glob("seal-*"):
            if path.name != f"seal-{self._seals}":
                path.unlink()
        self._named = self._accepting = True
        for number, path in self._journals().items():
            if number < self._number:
                path.unlink()

    def close(self) -> None:
        if self._journal is not None:
            self._journal.close()
            if not self._accepting:
                self._path(self._number).unlink()
        self._lock.release()

    def _path(self, number: int) -> Path:
        return self._folder / f"journal-{number}"

    def _journals(self) -> dict[int, Path]:
        named = {path.name.partition("-")[2]: path for path in self._folder.glob("journal-*")}
        return {int(number): path for number, path in named.items() if number.isdecimal()}

    @staticmethod
    def _read(path: Path) -> bytes:
        with trying_to("read", path, InputError):
            return path.read_bytes()


def _marks(path: Path) -> list[int]:
    found = path.stat()
    return [found.st_ino, found.st_ctime_ns]


def _booted() -> float:
    return time.time() - time.monotonic()
