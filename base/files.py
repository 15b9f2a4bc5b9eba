"""Writing files so that a crash or a full disk never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO

from fedftrl.base.errors import RunError


def partial_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def sync_folder(folder: Path) -> None:
    """A rename outlives a power cut only once its folder is on disk too."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for each in missing:
        sync_folder(each.parent)


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on disk."""
    partial = partial_of(path)
    try:
        make_folder(path.parent)
        partial.unlink(missing_ok=True)  # one that a kill left behind would keep its own mode
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        raise RunError(f"{path}: cannot write: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write_whole(path: Path, *pieces: bytes, mode: int = 0o666) -> None:
    with replacing(path, mode) as file:
        file.writelines(pieces)


def fresh_folder() -> Path:
    """Where results go when no folder is named."""
    now = datetime.now().strftime("%Y%m%d-%H%M%S")
    names = (Path("runs", now + (f"-{n}" if n > 1 else "")) for n in count(1))
    return next(name for name in names if not name.exists())
