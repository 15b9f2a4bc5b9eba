"""Safe overwriting: users' files never change, and an old result stays until the new one is done.

`claim` moves the old result into a subfolder, where it waits. Its record (such as `summary.json`)
is the first file to leave and the last to come back, and the new record is written only after the
move. So where the records are shows how far a command got, and `settle` can go on from there.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from fedftrl.base.errors import InputError
from fedftrl.base.files import refuse_to_replace, sync_folder, trying_to, write_together
from fedftrl.runs import contents

_ASIDE = ".fedftrl-replaced-"


def claim(
    folder: Path, kind: str, writes: Iterable[str], reads: Iterable[Path | None], overwrite: bool
) -> None:
    """Make room in a `locked` folder for a new run, sweep or search. Write its record next."""
    for name, (other, _) in contents.RECORDS.items():
        if other != kind and contents.record(folder, name):
            raise InputError(f"{folder}: this folder holds a {other}; choose another")
    _refuse_a_sweeps_place(folder)
    if (old := contents.owned(folder)) and not overwrite:
        unfinished = f"an unfinished {kind} (see `fedftrl resume`)"
        held = f"a {kind}" if all(contents.progress(folder)) else unfinished
        raise InputError(
            f"{folder}: this folder already holds {held}; choose another, or pass --overwrite"
        )
    refuse_to_replace(folder, writes, set(old))
    moved = {folder.resolve() / name for name in old}
    for file in filter(None, reads):
        if file.resolve() in moved:
            raise InputError(f"{file}: this is read, and would be replaced; choose another folder")
    if old:
        _move(old[::-1], folder, folder / f"{_ASIDE}{len(waiting(folder)) + 1:03}")


def _refuse_a_sweeps_place(folder: Path) -> None:
    for above in folder.resolve().parents[1:3]:
        sweep = contents.record(above, "sweep.json") or {}
        places = dict.fromkeys(dict(contents.sweep_runs(sweep)), "run")
        places |= dict.fromkeys(contents.sweep_searches(sweep), "search")
        if kind := places.get(str(folder.resolve().relative_to(above))):
            raise InputError(
                f"{folder}: this is a {kind} of the sweep {above}; choose another folder"
            )


def replace_report(folder: Path, files: Mapping[str, bytes]) -> None:
    """A report needs no lock, so that it can be made while a run goes. `files` has the page."""
    old = contents.report_files(folder)
    refuse_to_replace(folder, files, old)
    write_together(folder, {contents.PAGE: b"", **files})  # the record comes first
    contents.remove(folder, [name for name in old if name not in files])


def waiting(folder: Path) -> list[Path]:
    """Where replaced results wait, the latest last. Formats 1 and 2 kept one in `.replaced`."""
    earlier = (contents.record(folder / ".replaced", name) for name in contents.RECORDS)
    ours = any(found and found["format"] <= 2 for found in earlier)
    found = [folder / ".replaced"] if ours else []
    found += sorted(folder.glob(f"{_ASIDE}{'[0-9]' * 3}"))
    return [aside for aside in found if not aside.is_symlink()]


def settle(folder: Path, keep_new: bool = False) -> bool:
    """Finish or undo a replacement. Returns whether the old result came back.

    The old result keeps waiting while the new work is partly done or, with `keep_new`, just begun.
    """
    if not (asides := waiting(folder)):
        return False
    steps = contents.progress(folder) if contents.has_record(folder) else []
    undo = not any(steps) and not (steps and keep_new) and contents.has_record(asides[-1])
    if undo:
        contents.remove(folder, contents.owned(folder))
        _bring_back(asides[-1], folder)
    for aside in asides if undo else (each for each in asides if each.name.startswith(_ASIDE)):
        if steps and all(steps):
            contents.remove(aside, contents.owned(aside))
        for empty in *sorted(aside.rglob("*"), reverse=True), aside:
            with suppress(OSError):
                empty.rmdir()
    return undo


def _bring_back(aside: Path, folder: Path) -> None:
    left = [str(path.relative_to(aside)) for path in aside.rglob("*") if path.is_file()]
    free = [name for name in left if not (folder / name).exists()]
    _move(sorted(free, key=lambda name: name in contents.RECORDS), aside, folder)


def _move(names: Collection[str], source: Path, target: Path) -> None:
    for name in names:
        with trying_to("move", source / name):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).replace(target / name)
            if name in contents.RECORDS:
                sync_folder(target)
    contents.prune(source, names)
