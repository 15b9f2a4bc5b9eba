"""A sweep's folder: claiming it, and opening it again. Use these while it is `locked`."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from fedftrl.base.errors import InputError
from fedftrl.runs.files import write_json
from fedftrl.runs.folder import fingerprints
from fedftrl.runs.running import FREE_ON_RESUME
from fedftrl.spec.document import Document
from fedftrl.spec.sections import parse
from fedftrl.sweeps.record import RECORD, Record, read_as

_RUN_MARKS = "summary.json", "run.json"
_CONTENTS = "runs", "results.csv", "failures.csv"


def begin(folder: Path, record: Record, overwrite: bool) -> None:
    if any((folder / name).exists() for name in _RUN_MARKS):
        raise InputError(f"{folder}: this folder holds a run; choose another")
    taken = [folder / name for name in _CONTENTS if (folder / name).exists()]
    if not (folder / RECORD).exists():
        if taken:
            raise InputError(f"{folder}: this folder already holds {taken[0].name}; choose another")
    elif not overwrite:
        raise InputError(
            f"{folder}: this folder already holds a sweep; choose another, pass --overwrite, "
            f"or finish it with `fedftrl resume {folder}`"
        )
    for name in record.inputs:
        if any(Path(name).resolve().is_relative_to(old.resolve()) for old in taken):
            raise InputError(f"{name}: the sweep reads this and would replace it")
    for old in taken:
        shutil.rmtree(old) if old.is_dir() else old.unlink()
    write_json(folder / RECORD, asdict(record))


def refuse_another(folder: Path, record: Record) -> None:
    """Runs of two different sweeps must never end up in one folder."""
    stored = read_as(Record, folder / RECORD)
    _refuse_changed_inputs(folder, stored)
    if _identity(stored) != _identity(record):
        raise InputError(f"{folder}: this folder holds a different sweep; choose another")


def reopen(folder: Path, sets: Iterable[str]) -> Record:
    record, sets = read_as(Record, folder / RECORD), list(sets)
    _refuse_changed_inputs(folder, record)
    for key in Document.read(None, sets).overridden:
        if key not in (f"engine.{free}" for free in FREE_ON_RESUME):
            raise InputError(
                f"--set {key}: a sweep that has begun can change only these keys of [engine]: "
                + ", ".join(FREE_ON_RESUME)
            )
    cases = []
    for case in record.cases:
        spec = parse(replace(Document.read(case.spec, sets), path=folder / RECORD))
        cases.append(replace(case, spec=spec.document.values))
    return replace(record, cases=cases)


def _refuse_changed_inputs(folder: Path, record: Record) -> None:
    for name, digest in fingerprints([Path(name) for name in record.inputs]).items():
        if record.inputs.get(name) != digest:
            raise InputError(f"{name}: this has changed since the sweep in {folder} began")


def _identity(record: Record) -> str:
    cases = [(case.variant, case.values, case.spec) for case in record.cases]
    return json.dumps([record.seeds, cases], sort_keys=True)
