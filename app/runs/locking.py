"""Lets one command at a time work in a folder, and first repairs any interrupted overwrite."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from fedftrl.base.contents import unreadable
from fedftrl.base.errors import InputError, RunError
from fedftrl.base.files import make_folder, refuse_to_replace
from fedftrl.runs.contents import has_record, progress
from fedftrl.runs.overwriting import settle, waiting

Note = Callable[[str], None]


def _lock(folder: Path) -> filelock.BaseFileLock:
    """Locking empties the file, so a `.lock` with content is another program's and is refused."""
    file = folder / ".lock"
    theirs = file.exists() and file.stat().st_size > 0
    refuse_to_replace(folder, [file.name], ours=[] if theirs else [file.name])
    return filelock.FileLock(file, blocking=False)


@contextmanager
def locked(folder: Path, note: Note | None = None, resuming: bool = False) -> Iterator[None]:
    """Makes the folder, and keeps other commands out of it. A process that dies lets go.

    A `RunError` from inside gains what became of the folder, and how to go on.
    """
    try:
        make_folder(folder)
        holding = _lock(folder).acquire()
    except filelock.Timeout:
        raise InputError(f"{folder}: another fedftrl command is working in this folder") from None
    except FileExistsError:
        raise InputError(f"{folder}: this is a file, not a folder") from None
    except OSError as error:
        raise unreadable(folder, error) from None
    with holding:
        if settle(folder, resuming) and note:
            note(f"an interrupted --overwrite is undone: {folder} holds its earlier results again")
        try:
            yield
        except RunError as error:
            raise RunError("; ".join([str(error), *_aftermath(folder, str(error))])) from None
        finally:
            settle(folder, resuming)


def _aftermath(folder: Path, said: str) -> Iterator[str]:
    if settle(folder):
        yield f"{folder} holds its earlier results again"
    elif has_record(folder) and not all(progress(folder)):
        if "`fedftrl resume" not in said:
            yield f"`fedftrl resume {folder}` goes on from there"
        yield from (f"the earlier results wait in {aside}" for aside in waiting(folder)[-1:])


def mend(folder: Path, note: Note | None = None, resuming: bool = False) -> None:
    """Repair an interrupted overwrite, for a command that only reads the folder."""
    if waiting(folder):
        with suppress(InputError), locked(folder, note, resuming):
            pass


def in_use(folder: Path) -> bool:
    try:
        with _lock(folder):
            return False
    except (OSError, InputError) as error:
        return isinstance(error, filelock.Timeout)


def why_no_result(folder: Path) -> str:
    if not folder.is_dir():
        return "this is a file, not a folder" if folder.exists() else "there is no such folder"
    if (folder / "study.json").exists():
        return "this is a study, whose page `fedftrl reproduce` makes; name one of its sweeps"
    if (folder / "tune.json").exists():
        if (folder / "best.toml").exists():
            return "this is a search, which keeps no runs; run or sweep its best.toml"
        return f"this search is unfinished; `fedftrl resume {folder}` finishes it"
    for kind, lack in ("run", "has no result"), ("sweep", "has no finished run"):
        if (folder / f"{kind}.json").exists():
            if in_use(folder):
                return f"this {kind} is still going, and {lack} yet; try again later"
            return f"this {kind} is unfinished, and {lack}; `fedftrl resume {folder}` finishes it"
    return "this folder holds no run or sweep: it has neither summary.json nor sweep.json"
