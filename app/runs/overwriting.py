"""Replacing a run or sweep so that a kill at any moment loses neither the old nor the new.

The old one waits in `.replaced/` until the new one has work worth keeping. Its record is the first
file to leave and the last to come back, and the new record is written only after the move. So where
the two records are says how far a command got, and `settle` can go on from there.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from fedftrl.base.errors import InputError, RunError
from fedftrl.runs import contents

ASIDE = ".replaced"


def set_aside(folder: Path, names: list[str], reads: Collection[Path]) -> None:
    """`names` are those of `contents.owned`, and `reads` the files that the new work reads."""
    moved = {folder.resolve() / name for name in names}
    for file in reads:
        if file.resolve() in moved:
            raise InputError(f"{file}: this is read, and would be replaced; choose another folder")
    if (folder / ASIDE).exists():
        raise InputError(
            f"{folder / ASIDE}: no record says that fedftrl wrote what is in here; "
            "move it, or choose another folder"
        )
    _move(names[::-1], folder, folder / ASIDE)


def settle(folder: Path, keep_new: bool = False) -> bool:
    """Finish or undo a replacement. Returns whether the old run or sweep came back.

    With `keep_new`, a new one that has no work yet stays, and the old one goes on waiting.
    """
    aside = folder / ASIDE
    if not aside.is_dir():
        return False
    try:
        if contents.has_record(folder) and contents.has_record(aside):
            if has_work(folder):
                contents.remove(aside, contents.owned(aside))
            elif keep_new:
                return False
            else:
                contents.remove(folder, contents.owned(folder))
        restored = contents.has_record(aside)
        left = [str(path.relative_to(aside)) for path in aside.rglob("*") if not path.is_dir()]
        free = [name for name in left if not (folder / name).exists()]
        _move(sorted(free, key=lambda name: name in contents.RECORDS), aside, folder)
        for empty in [*sorted(aside.rglob("*"), reverse=True), aside]:
            with suppress(OSError):
                empty.rmdir()
    except OSError as error:
        raise RunError(f"{error.filename}: cannot remove: {error.strerror}") from None
    return restored


def has_work(folder: Path) -> bool:
    """Whether the run or sweep here has got further than starting it again would."""
    if sweep := contents.record(folder, "sweep.json"):
        ended = (f"{place}/summary.json" for place, _ in contents.sweep_runs(sweep))
        return any((folder / name).exists() for name in ("failures.csv", *ended))
    whole = (name for name in contents.checkpoints(folder) if name.endswith(".ckpt"))
    played = any(not name.endswith("-00000000.ckpt") for name in whole)
    return played or (folder / "summary.json").exists()


def _move(names: list[str], source: Path, target: Path) -> None:
    for name in names:
        try:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).replace(target / name)
        except OSError as error:
            raise RunError(f"{source / name}: cannot move: {error.strerror}") from None
    contents.prune(source, names)
