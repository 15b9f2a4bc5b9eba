"""Writing files so that a crash or a full disk never leaves half of one, and no other is lost."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO

from fedftrl.base.errors import InputError, RunError
from fedftrl.base.system import WINDOWS


def partial_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


@contextmanager
def trying_to(verb: str, path: Path, kind: type[Exception] = RunError) -> Iterator[None]:
    """What the operating system refuses becomes one line."""
    try:
        yield
    except OSError as error:
        raise kind(f"{path}: cannot {verb}: {error.strerror or error}") from None


def sync_folder(folder: Path) -> None:
    """A rename outlives a power cut only once its folder is on disk too."""
    if WINDOWS:  # which cannot open a folder
        return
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
        with trying_to("write", path):
            make_folder(path.parent)
            partial.unlink(missing_ok=True)  # a leftover file would keep its old permissions
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
            sync_folder(path.parent)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_whole(path: Path, *pieces: bytes | memoryview, mode: int = 0o666) -> None:
    with replacing(path, mode) as file:
        file.writelines(pieces)


def write_together(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write all the files to disk first, and only then rename them into place, in order."""
    with ExitStack() as renames:
        for name in reversed(list(files)):
            file = renames.enter_context(replacing(folder / name))
            file.write(files[name])
            file.flush()
            os.fsync(file.fileno())


def through_a_link(folder: Path, name: str) -> Path | None:
    """The symbolic link on the way to this file, if any. Nothing behind one is ever changed."""
    steps = (folder / step for step in (Path(name), *Path(name).parents[:-1]))
    return next((step for step in steps if step.is_symlink()), None)


def refuse_to_replace(folder: Path, names: Iterable[str], ours: Collection[str] = ()) -> None:
    """Refuse to overwrite a file that is not among `ours`. Call this before writing any file."""
    for name in names:
        if link := through_a_link(folder, name):
            raise InputError(
                f"{link}: this is a symbolic link, and nothing is written through one; "
                "remove it, or choose another folder"
            )
        blocking = [folder / up for up in Path(name).parents if (folder / up).is_file()]
        if blocking or (name not in ours and (folder / name).exists()):
            raise InputError(
                f"{blocking[0] if blocking else folder / name}: this would be replaced, and no "
                "record here says that fedftrl wrote it; move it, or choose another folder"
            )


def fresh_folder() -> Path:
    """Where results go when no folder is named. It is made here, so no other command gets it."""
    now = datetime.now().strftime("%Y%m%d-%H%M%S")
    for number in count(1):
        folder = Path("runs", now if number == 1 else f"{now}-{number}")
        try:
            folder.mkdir(parents=True)
        except OSError as error:
            if not os.path.lexists(folder):
                raise InputError(f"{folder}: cannot make this folder: {error.strerror}") from None
        else:
            break
    return folder
