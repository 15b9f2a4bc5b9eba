"""A sweep, from its spec to `results.csv`."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from fedftrl.base.errors import InputError, RunError
from fedftrl.base.files import refuse_to_replace, trying_to
from fedftrl.coordinator.barriers import Watcher
from fedftrl.migrations.specs import as_asked_then, note_changed_rules
from fedftrl.runs.files import outputs, read_as, write_csv, write_json
from fedftrl.runs.folder import refuse_changed
from fedftrl.runs.forks import refuse_stuck_fork
from fedftrl.runs.given import kept_in
from fedftrl.runs.locking import locked
from fedftrl.runs.overwriting import claim
from fedftrl.runs.privacy import SPENT_AGAIN, noised_losses
from fedftrl.runs.running import Logged
from fedftrl.spec.document import Document, SpecLike
from fedftrl.sweeps.checking import check
from fedftrl.sweeps.design import read_design
from fedftrl.sweeps.naming import case_name
from fedftrl.sweeps.record import RECORD, Job, Record, finished
from fedftrl.sweeps.results_table import results_table
from fedftrl.sweeps.searches import tuned
from fedftrl.tuning.record import FILES, with_constants
from fedftrl.workers.pool import Pool, check_jobs
from fedftrl.workers.tasks import Task, resumed

_FAILURES_SHOWN = 5


def sweep(
    spec: SpecLike,
    out: str | os.PathLike[str],
    *,
    sets: Iterable[str] = (),
    jobs: int | None = None,
    overwrite: bool = False,
    resume: bool = False,
    watcher: Watcher | None = None,
) -> pl.DataFrame:
    """Run every combination under `[sweep]` into the folder `out`, and return `results.csv`.

    `jobs` limits how many runs go at once. With `resume`, a folder that holds this same sweep is
    finished. Raises `InputError` for bad input, and `RunError` at the end if any run failed.
    """
    watcher, folder = watcher or Logged(), Path(out)
    refuse_stuck_fork()
    check_jobs(jobs)
    with kept_in(folder, Document.read(spec, sets)) as document, ExitStack() as stack:
        record = check(read_design(document), watcher)
        stack.enter_context(locked(folder, watcher.note))
        earlier = None
        with suppress(InputError):
            earlier = read_as(Record, folder / RECORD)
        if resume and not overwrite and (folder / RECORD).exists():
            record = _same_sweep(folder, record)
        else:
            _begin(folder, record, document.path, overwrite)
        return _complete(folder, record, earlier, jobs, watcher)


def resume_sweep(folder: Path, sets: Iterable[str], watcher: Watcher) -> pl.DataFrame:
    """Make the runs that have not finished, the failed ones among them."""
    with locked(folder, watcher.note, resuming=True):
        record = _reopen(folder, sets)
        return _complete(folder, record, record, None, watcher)


def _complete(
    folder: Path, record: Record, earlier: Record | None, most: int | None, watcher: Watcher
) -> pl.DataFrame:
    """`earlier` is the sweep that the folder held before this command."""
    with Pool(folder, record.inputs, most) as pool:
        return _compare(folder, tuned(record, folder, pool, watcher), earlier, pool, watcher)


def _compare(
    folder: Path, record: Record, earlier: Record | None, pool: Pool, watcher: Watcher
) -> pl.DataFrame:
    own = [job for job in record.jobs() if not job.shared]
    total, left = len(own), [job for job in own if not job.summary(folder)]
    writes = {"results.csv", "failures.csv", *_files_of(folder, left)}
    strays = {f"{job.place}/summary.json" for job in left if finished(folder / job.place)}
    refuse_to_replace(folder, sorted(writes), ours=writes - strays)
    if before := total - len(left):
        watcher.note(f"{before:,} of the {total:,} runs in {folder} are already finished")
        note_changed_rules(record.format, watcher.note)
    for job in left:
        if (summary := folder / job.place / "summary.json").exists():
            watcher.note(f"{summary} is damaged, so that run is made again")
    for note in _on_noise(record, earlier, left):
        watcher.note(note)
    failures: list[tuple[str, int, str]] = []
    tasks: dict[Task, Job] = {}
    for job in left:
        spec = job.case.spec | {"seed": job.seed}
        tasks[Task(spec, job.case.memory_bytes, folder.absolute() / job.place)] = job
    watcher.stage("Starting")
    watcher.ended(before, total, 0)
    try:
        for done, (task, outcome) in enumerate(pool.run(list(tasks)), before + 1):
            if isinstance(outcome, str):
                job = tasks[task]
                name = case_name(job.case.variant, job.case.values)
                failures.append((name, job.seed, outcome))
                if len(failures) <= _FAILURES_SHOWN:
                    watcher.note(f"seed {job.seed} of {name or 'the spec'} failed: {outcome}")
            watcher.ended(done, total, len(failures))
    finally:
        pool.close()  # so that no run is stored after the table is made
        results = results_table(folder, record)
        write_csv(folder / "results.csv", results)
        with trying_to("remove", stale := folder / "failures.csv"):
            stale.unlink(missing_ok=True)
        if failures:
            table = pl.DataFrame(sorted(failures), ["case", "seed", "cause"], orient="row")
            write_csv(folder / "failures.csv", table)
    if len(failures) == total:
        raise RunError(f"all {total:,} runs failed, the first with: {failures[0][2]}")
    if failures:
        raise RunError(
            f"{len(failures):,} of {total:,} runs failed (see {folder / 'failures.csv'}); the "
            f"others are in results.csv, and `fedftrl resume {folder}` tries these again"
        )
    return results


def _on_noise(record: Record, earlier: Record | None, left: list[Job]) -> Iterator[str]:
    def uses(jobs: Iterable[Job]) -> Counter[str]:
        return Counter(filter(None, (noised_losses(j.case.spec | {"seed": j.seed}) for j in jobs)))

    most = max(uses(job for job in record.jobs() if not job.shared).values(), default=0)
    if left and most > 1:
        yield (
            f"up to {most:,} of these runs draw their own privacy noise for the same losses; "
            "against anyone who sees the messages of several, their ε add up"
        )
    if earlier and uses(earlier.jobs()) & uses(left):
        yield (
            "a run that was begun in this folder before draws new privacy noise for the same "
            f"losses, {SPENT_AGAIN}"
        )


def _begin(folder: Path, record: Record, spec_file: Path | None, overwrite: bool) -> None:
    writes = [RECORD, "results.csv", "failures.csv", *_files_of(folder, record.jobs())]
    writes += [f"{place}/{name}" for place in record.searches for name in FILES]
    claim(folder, "sweep", writes, [spec_file, *map(Path, record.inputs)], overwrite)
    write_json(folder / RECORD, asdict(record))


def _files_of(folder: Path, jobs: Iterable[Job]) -> Iterator[str]:
    """What these runs write. Where a run has no folder yet, its summary stands for all."""
    for job in jobs:
        others = outputs(job.case.spec, plot=False) if (folder / job.place).exists() else []
        yield from (f"{job.place}/{name}" for name in ("summary.json", *others))


def _same_sweep(folder: Path, record: Record) -> Record:
    """The stored sweep, if it is this one. Runs of two sweeps must never end up in one folder."""
    stored = _reopen(folder, ())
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


def _reopen(folder: Path, sets: Iterable[str]) -> Record:
    record = read_as(Record, folder / RECORD)
    refuse_changed(record.inputs, f"the runs in {folder}")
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
