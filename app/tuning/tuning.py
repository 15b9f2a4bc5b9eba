"""A search, from its spec to `best.toml`."""

import os
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

from fedftrl.base.errors import InputError, RunError
from fedftrl.coordinator.barriers import Watcher
from fedftrl.migrations.specs import note_changed_rules
from fedftrl.runs.files import read_as, write_csv, write_json, write_toml
from fedftrl.runs.folder import fingerprints, refuse_changed
from fedftrl.runs.forks import refuse_stuck_fork
from fedftrl.runs.given import kept_in
from fedftrl.runs.locking import locked
from fedftrl.runs.overwriting import claim
from fedftrl.runs.privacy import noised_losses
from fedftrl.runs.running import Logged
from fedftrl.spec.document import Document, SpecLike
from fedftrl.spec.resolve import resolve
from fedftrl.spec.sections import parse
from fedftrl.tuning import design
from fedftrl.tuning.record import BEST, FILES, RECORD, TRIALS, Search, Tuned, with_constants
from fedftrl.workers.pool import Pool, check_jobs
from fedftrl.workers.tasks import Task, local_by_default, resumed

_PATIENCE = 8
_SAVE_EVERY_S = 2


def tune(
    spec: SpecLike,
    out: str | os.PathLike[str],
    *,
    sets: Iterable[str] = (),
    jobs: int | None = None,
    overwrite: bool = False,
    resume: bool = False,
    watcher: Watcher | None = None,
) -> Tuned:
    """Search the constants of the spec's algorithm, and write `best.toml` into the folder `out`.

    The options are those of `sweep`. Raises `InputError` for bad input, and `RunError` if no
    trial can be run.
    """
    watcher, folder = watcher or Logged(), Path(out)
    refuse_stuck_fork()
    check_jobs(jobs)
    with kept_in(folder, Document.read(spec, sets)) as document, ExitStack() as stack:
        search = _checked(local_by_default(document), watcher)
        stack.enter_context(locked(folder, watcher.note))
        if resume and not overwrite and (folder / RECORD).exists():
            asked, search = search, _reopen(folder, [])
            if search.identity() != asked.as_asked_then(search).identity():
                raise InputError(f"{folder}: this folder holds a different search; choose another")
        else:
            reads = [document.path, *map(Path, search.inputs)]
            claim(folder, "search", FILES, reads, overwrite)
            write_json(folder / RECORD, asdict(search))
        with Pool(folder, search.inputs, jobs) as pool:
            return carry_out(search, folder, pool, watcher)


def resume_search(folder: Path, sets: list[str], watcher: Watcher) -> Tuned:
    with locked(folder, watcher.note, resuming=True):
        search = _reopen(folder, sets)
        with Pool(folder, search.inputs, None) as pool:
            return carry_out(search, folder, pool, watcher)


def _checked(document: Document, watcher: Watcher) -> Search:
    watcher.stage("Reading the spec")
    options, spec = design.read_tune(document), parse(document)
    design.refuse_stray_ranges(options, document, design.tunable(spec))
    setup = resolve(spec)
    search, notes = design.plan_search(options, spec, setup)
    if search is None:
        with document.blamed():
            raise InputError(f"tune.ranges: there is nothing to tune: {design.why_no_search(spec)}")
    if "sweep" in document.values:
        notes.append("[sweep] is left aside; `fedftrl sweep` runs it")
    for note in dict.fromkeys(setup.notes + notes):
        watcher.note(note)
    return replace(search, inputs=fingerprints(setup.files) | search.inputs)


def _reopen(folder: Path, sets: list[str]) -> Search:
    search = read_as(Search, folder / RECORD)
    refuse_changed(search.inputs, f"the runs in {folder}")
    return search.with_specs(lambda spec: resumed(spec, sets, folder / RECORD, search.format))


def carry_out(search: Search, folder: Path, pool: Pool, watcher: Watcher) -> Tuned:
    """Makes the runs that `search` does not hold yet, and keeps its folder up to date."""
    if len(search.ended) < search.length and any(noised_losses(p.spec) for p in search.problems):
        watcher.note(
            "every trial draws its own privacy noise for the same losses, and the constants are "
            "chosen by regret, which is not private; tune on data that need no privacy"
        )
    if len(search.ended) < search.length:
        note_changed_rules(search.format, watcher.note)
    watcher.stage(f"Tuning {search.label}")
    while len(search.ended) < search.length:
        try:
            _make_batch(search, folder, pool, watcher)
            _refuse_to_go_on_in_vain(search)
        finally:
            write_json(folder / RECORD, asdict(search))
            write_csv(folder / TRIALS, search.table())
    if search.length < search.budget:
        watcher.note(
            f"{search.label}'s ranges hold only {search.length:,} trials, so all were made"
        )
    if failures := [trial.failure for trial in search.trials if trial.failure]:
        watcher.note(f"{len(failures):,} of {search.label}'s trials failed: {failures[0]}")
    tuned = search.outcome()
    if worse := ", ".join(tuned.worse_than_uniform):
        watcher.note(
            f"with its best constants, {search.label} is worse than uniform play on {worse}"
        )
    if not (folder / BEST).exists():  # its user may have edited it since
        write_toml(folder / BEST, tuned.spec)
    return tuned


def _make_batch(search: Search, folder: Path, pool: Pool, watcher: Watcher) -> None:
    from fedftrl.tuning.sampling import next_batch  # Optuna takes a while to load

    if len(search.ended) == len(search.trials):
        search.trials.extend(next_batch(search))
    tasks = {}
    for trial, problem, seed in product(search.trials, search.problems, search.seeds):
        if problem.run(seed) not in trial.regrets:
            spec = with_constants(problem.spec, trial.constants) | {"seed": seed}
            tasks[Task(spec, search.memory_bytes)] = trial, problem
    made = [regret for trial in search.trials for regret in trial.regrets.values()]
    failed, saved = sum(isinstance(regret, str) for regret in made), time.monotonic()
    for done, (task, outcome) in enumerate(pool.run(list(tasks)), len(made) + 1):
        trial, problem = tasks[task]
        run = problem.run(task.spec["seed"])
        if isinstance(outcome, str):
            trial.regrets[run] = f"{outcome} (on {problem.label})" if problem.label else outcome
            failed += 1
        else:
            regret, uniform = outcome.dynamic if search.environments else outcome.aimed
            trial.uniform[run], trial.regrets[run] = uniform, regret
        if time.monotonic() > saved + _SAVE_EVERY_S:
            write_json(folder / RECORD, asdict(search))
            saved = time.monotonic()
        watcher.ended(done, search.length * search.runs_per_trial, failed)


def _refuse_to_go_on_in_vain(search: Search) -> None:
    """Stop if all of the first trials failed, since the constants are then not the cause."""
    failures = [trial.failure for trial in search.trials]
    if len(failures) >= min(search.length, _PATIENCE) and all(failures):
        search.trials.clear()  # so that a resume tries them again
        raise RunError(f"every trial of {search.label} so far has failed: {failures[0]}")
