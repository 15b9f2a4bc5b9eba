"""One command at a time in a folder, and each finds it whole."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from fedftrl.base.errors import InputError, RunError
from fedftrl.base.tables import unreadable
from fedftrl.runs.overwriting import ASIDE, settle

Note = Callable[[str], None]


class InUse(InputError):
    pass


@contextmanager
def locked(folder: Path, note: Note | None = None, resuming: bool = False) -> Iterator[None]:
    """Makes the folder, and keeps other commands out of it. A process that dies lets go."""
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InUse(f"{folder}: another fedftrl command is working in this folder") from None
    except FileExistsError:
        raise InputError(f"{folder}: this is a file, not a folder") from None
    except OSError as error:
        raise unreadable(folder, error) from None
    try:
        if settle(folder, resuming) and note:
            note(f"an interrupted --overwrite is undone: {folder} holds its earlier results again")
        try:
            yield
        except RunError:
            resuming = True  # its message says how to go on
            raise
        finally:
            settle(folder, resuming)
    finally:
        lock.release()


def mend(folder: Path, note: Note | None = None, resuming: bool = False) -> None:
    """For a command that looks into a folder without holding it."""
    if (folder / ASIDE).is_dir():
        with suppress(InUse), locked(folder, note, resuming):
            pass


def in_use(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / ".lock", blocking=False):
            return False
    except OSError as error:
        return isinstance(error, filelock.Timeout)


def why_no_result(folder: Path) -> str:
    if not folder.is_dir():
        return "this is a file, not a folder" if folder.exists() else "there is no such folder"
    if (folder / "study.json").exists():
        return "this is a study, whose page `fedftrl reproduce` makes; name one of its sweeps"
    for kind, lack in ("run", "has no result"), ("sweep", "has no finished run"):
        if (folder / f"{kind}.json").exists():
            if in_use(folder):
                return f"this {kind} is still going, and {lack} yet; try again later"
            return f"this {kind} is unfinished, and {lack}; `fedftrl resume {folder}` finishes it"
    return "this folder holds no run or sweep: it has neither summary.json nor sweep.json"
