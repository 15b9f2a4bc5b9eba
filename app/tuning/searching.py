"""Makes a search's trials, and keeps its folder up to date."""

import time
from dataclasses import asdict
from itertools import product
from pathlib import Path

from fedftrl.base.errors import RunError
from fedftrl.coordinator.barriers import Watcher
from fedftrl.migrations.specs import note_changed_rules
from fedftrl.runs.files import write_csv, write_json, write_toml
from fedftrl.runs.noise import noised_losses
from fedftrl.tuning.record import BEST, RECORD, TRIALS, Search, Tuned, with_constants
from fedftrl.workers.pool import Pool
from fedftrl.workers.tasks import Task

_PATIENCE = 8
_SAVE_EVERY_S = 2


def carry_out(search: Search, folder: Path, pool: Pool, watcher: Watcher) -> Tuned:
    """Makes the runs that `search` does not hold yet."""
    if len(search.ended) < search.budget and any(noised_losses(p.spec) for p in search.problems):
        watcher.note(
            "every trial draws its own privacy noise for the same losses, and the constants are "
            "chosen by regret, which is not private; tune on data that need no privacy"
        )
    if len(search.ended) < search.budget:
        note_changed_rules(search.format, watcher.note)
    watcher.stage(f"Tuning {search.label}")
    while len(search.ended) < search.budget:
        try:
            _make_batch(search, folder, pool, watcher)
            _refuse_to_go_on_in_vain(search)
        finally:
            write_json(folder / RECORD, asdict(search))
            write_csv(folder / TRIALS, search.table())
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
        watcher.ended(done, search.budget * search.runs_per_trial, failed)


def _refuse_to_go_on_in_vain(search: Search) -> None:
    """Stop if all of the first trials failed, since the constants are then not the cause."""
    failures = [trial.failure for trial in search.trials]
    if len(failures) >= min(search.budget, _PATIENCE) and all(failures):
        search.trials.clear()  # so that a resume tries them again
        raise RunError(f"every trial of {search.label} so far has failed: {failures[0]}")
