"""A sweep's folder: claiming it, and opening it again. Use these while it is `locked`."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from fedftrl.base.errors import InputError
from fedftrl.migrations.specs import as_asked_then
from fedftrl.runs.files import outputs, write_json
from fedftrl.runs.overwriting import claim
from fedftrl.runs.typed_json import read_as
from fedftrl.sweeps.record import RECORD, Job, Record
from fedftrl.tuning.record import FILES, with_constants
from fedftrl.workers.resuming import refuse_changed_inputs, resumed


def begin(folder: Path, record: Record, spec_file: Path | None, overwrite: bool) -> None:
    writes = [RECORD, "results.csv", "failures.csv", *files_of(folder, record.jobs())]
    writes += [f"{place}/{name}" for place in record.searches for name in FILES]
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
    if stored.format < record.format:
        own, then = record.searches, stored.searches
        record = replace(
            _with_specs(record, partial(as_asked_then, format=stored.format)),
            searches={at: own[at].as_asked_then(then.get(at, own[at])) for at in own},
        )
        record = _brought_up_to_date(replace(record, format=stored.format), folder, [])
    if _identity(stored) != _identity(record):
        raise InputError(f"{folder}: this folder holds a different sweep; choose another")
    return stored


def reopen(folder: Path, sets: Iterable[str]) -> Record:
    record = read_as(Record, folder / RECORD)
    refuse_changed_inputs(folder, record.inputs)
    return _brought_up_to_date(record, folder, list(sets))


def _brought_up_to_date(record: Record, folder: Path, sets: list[str]) -> Record:
    today = partial(resumed, sets=sets, record=folder / RECORD, format=record.format)
    return _with_specs(record, today)


def _with_specs(record: Record, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Record:
    return replace(
        record,
        cases=[replace(case, spec=change(case.spec)) for case in record.cases],
        searches={at: own.with_specs(change) for at, own in record.searches.items()},
    )


def _identity(record: Record) -> str:
    """It is the same before tuning and after."""
    cases = []
    for case in record.cases:
        searched = dict.fromkeys(record.searches[case.search].ranges if case.search else ())
        spec = with_constants(case.spec, searched) | {"report": None}
        cases.append((case.variant, case.values, spec))
    searches = [search.identity() for search in record.searches.values()]
    return json.dumps([record.seeds, cases, searches], sort_keys=True)
