"""A sweep's folder: claiming it, and opening it again. Use these while it is `locked`."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

from fedftrl.base.errors import InputError
from fedftrl.runs.files import outputs, write_json
from fedftrl.runs.folder import fingerprints
from fedftrl.runs.overwriting import claim
from fedftrl.runs.running import FREE_ON_RESUME
from fedftrl.runs.upgrades import from_format_1, refilled
from fedftrl.spec.document import Document
from fedftrl.spec.sections import parse
from fedftrl.sweeps.record import RECORD, Job, Record, read_as


def begin(folder: Path, record: Record, spec_file: Path | None, overwrite: bool) -> None:
    writes = [RECORD, "results.csv", "failures.csv", *files_of(folder, record.jobs())]
    claim(folder, "sweep", writes, [spec_file, *map(Path, record.inputs)], overwrite)
    write_json(folder / RECORD, asdict(record))


def files_of(folder: Path, jobs: Iterable[Job]) -> Iterator[str]:
    """What these runs write. Where a run has no folder yet, its summary stands for all."""
    for job in jobs:
        others = outputs(job.case.spec, plot=False) if (folder / job.place).exists() else []
        yield from (f"{job.place}/{name}" for name in ("summary.json", *others))


def same_sweep(folder: Path, record: Record) -> Record:
    """The stored sweep, if it is this one. Runs of two sweeps must never end up in one folder."""
    stored = reopen(folder, ())
    if stored.format == 1:
        record = _brought_up_to_date(replace(record, format=1), folder, [])
    if _identity(stored) != _identity(record):
        raise InputError(f"{folder}: this folder holds a different sweep; choose another")
    return stored


def reopen(folder: Path, sets: Iterable[str]) -> Record:
    record, sets = read_as(Record, folder / RECORD), list(sets)
    _refuse_changed_inputs(folder, record)
    for key in Document.read(None, sets).overridden:
        if key not in (f"engine.{free}" for free in FREE_ON_RESUME):
            raise InputError(
                f"--set {key}: a sweep that has begun can change only these keys of [engine]: "
                + ", ".join(FREE_ON_RESUME)
            )
    return _brought_up_to_date(record, folder, sets)


def _brought_up_to_date(record: Record, folder: Path, sets: list[str]) -> Record:
    cases = []
    for case in record.cases:
        spec = parse(replace(Document.read(case.spec, sets), path=folder / RECORD))
        cases.append(
            replace(case, spec=refilled(from_format_1(spec) if record.format == 1 else spec))
        )
    return replace(record, cases=cases)


def _refuse_changed_inputs(folder: Path, record: Record) -> None:
    for name, digest in fingerprints([Path(name) for name in record.inputs]).items():
        if record.inputs.get(name) != digest:
            raise InputError(f"{name}: this has changed since the sweep in {folder} began")


def _identity(record: Record) -> str:
    cases = [(case.variant, case.values, case.spec | {"report": None}) for case in record.cases]
    return json.dumps([record.seeds, cases], sort_keys=True)
