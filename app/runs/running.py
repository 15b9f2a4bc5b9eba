"""One run, from its spec to its result."""

import logging
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedftrl.base.errors import InputError, printable
from fedftrl.coordinator.barriers import Coordinator, RecoveryLog, Watcher
from fedftrl.coordinator.checkpoints import Checkpoint
from fedftrl.coordinator.engine import Engine
from fedftrl.coordinator.local_engine import LocalEngine
from fedftrl.coordinator.plan import Plan
from fedftrl.migrations import checkpoints, specs
from fedftrl.runs.contents import has_record, stored_spec
from fedftrl.runs.files import read_run
from fedftrl.runs.folder import RunFolder, fingerprints
from fedftrl.runs.forks import refuse_stuck_fork
from fedftrl.runs.given import kept_in
from fedftrl.runs.locking import locked, mend
from fedftrl.runs.privacy import SPENT_AGAIN, noised_losses
from fedftrl.runs.results import Result
from fedftrl.runs.summary import assemble
from fedftrl.spec.document import Document, SpecLike
from fedftrl.spec.resolve import Setup, resolve
from fedftrl.spec.sections import parse

FREE_ON_RESUME = "address", "ports", "encrypt", "max_recoveries", "timeout_s", "checkpoint_every_s"


class Logged(Watcher):
    def note(self, text: str) -> None:
        logging.getLogger("fedftrl").warning(printable(text))


def run(
    spec: SpecLike = None,
    out: str | os.PathLike[str] | None = None,
    *,
    sets: Iterable[str] = (),
    overwrite: bool = False,
    watcher: Watcher | None = None,
) -> Result:
    """Run a spec: the path of a TOML file, a dict of the same shape, or None for the defaults.

    In a dict, `algorithm.name` and `environment.kind` may be classes, `topology` a NetworkX graph,
    and any table an array or a data frame. With `out`, the run is stored in that folder and can be
    resumed. `sets` are overrides such as `"topology.agents=25"`, and the `watcher` is told how the
    run goes.

    Raises `InputError` for bad input and `RunError` for a failed run.
    """
    watcher = watcher or Logged()
    refuse_stuck_fork()
    watcher.stage("Reading the spec")
    document = Document.read(spec, sets)
    with nullcontext(document) if out is None else kept_in(Path(out), document) as document:
        return _run(document, out, overwrite, watcher)


def _run(
    document: Document, out: str | os.PathLike[str] | None, overwrite: bool, watcher: Watcher
) -> Result:
    setup = resolve(parse(document))
    for table in sorted(document.values.keys() & {"sweep", "tune"}):
        setup.notes.append(f"[{table}] is left aside; `fedftrl {table}` runs it")
    with document.blamed():
        if out is None:
            inputs = fingerprints(setup.files)
            return with_inputs(execute(setup, watcher), inputs)
        folder = RunFolder(Path(out))
        with locked(folder.path, watcher.note):
            noised = noised_losses(stored_spec(folder.path)) if has_record(folder.path) else None
            if noised and noised == noised_losses(setup.filled):
                setup.notes.append(
                    "this run draws new privacy noise for the same losses as the run that it "
                    f"replaces, {SPENT_AGAIN}"
                )
            folder.begin(setup, document.path, overwrite)
            try:
                return execute(setup, watcher, folder)
            except InputError:
                folder.abandon()
                raise


def resume(
    folder: str | os.PathLike[str], *, sets: Iterable[str] = (), watcher: Watcher | None = None
) -> Result:
    """Finish an interrupted run. A finished one is only read."""
    watcher, run_folder = watcher or Logged(), RunFolder(Path(folder))
    mend(run_folder.path, watcher.note, resuming=True)
    if not (run_folder.path / "run.json").exists() and not run_folder.finished:
        raise InputError(f"{folder}: there is no run or sweep here to resume")
    with locked(run_folder.path, resuming=True):
        if run_folder.finished:
            result = read_run(run_folder.path)
            run_folder.tidy()
            watcher.note(f"the run in {folder} is already finished")
            return result
        state = run_folder.reopen()
        document = reopened(state.spec, sets, run_folder.path / "run.json")
        setup = resolve(specs.upgraded(document, state.format))
        plan = replace(setup.plan, world=replace(setup.plan.world, sigma2=state.sigma2))
        resumed = run_folder.checkpoints.latest(watcher.note)
        specs.note_changed_rules(state.format, watcher.note)
        resumed = resumed and checkpoints.upgraded(resumed, plan, watcher.note)
        if resumed is None and state.actors and noised_losses(setup.filled):
            raise InputError(
                f"{folder}: no checkpoint is whole, so the agents' secrets are lost. Starting anew "
                f"draws new noise for the same losses, {SPENT_AGAIN}; to do so, run the spec again "
                "with --overwrite"
            )
        recovery_log = RecoveryLog(state.recoveries, state.kills_fired)
        run_folder.go_on(setup := replace(setup, plan=plan))
        return execute(setup, watcher, run_folder, resumed, recovery_log)


def reopened(spec: dict[str, Any], sets: Iterable[str], record: Path) -> Document:
    """The spec that is stored in `record`, with those overrides that a resume allows."""
    document = replace(Document.read(spec, sets), path=record)
    for key in document.overridden:
        if key not in (f"engine.{free}" for free in FREE_ON_RESUME):
            raise InputError(
                f"--set {key}: a run that has begun can change only these keys of [engine]: "
                + ", ".join(FREE_ON_RESUME)
            )
    return document


def with_inputs(result: Result, inputs: dict[str, str]) -> Result:
    return replace(result, summary=result.summary | {"inputs": inputs})


def execute(
    setup: Setup,
    watcher: Watcher,
    folder: RunFolder | None = None,
    resumed: Checkpoint | None = None,
    recovery_log: RecoveryLog | None = None,
) -> Result:
    plan = setup.plan
    for note in setup.notes:
        watcher.note(note)
    if not plan.reacts:
        _ = plan.best_arm  # a plug-in's bad means show before any actor starts
    started = time.monotonic()
    with _engine(plan, watcher, resumed) as engine:
        outcome = Coordinator(plan, engine, watcher, folder, resumed, recovery_log).run(started)
    result = assemble(setup, outcome)
    for note in result.summary["notes"][len(setup.notes) :]:
        watcher.note(note)
    if folder is None:
        return result
    watcher.stage("Writing the results")
    return folder.finish(with_inputs(result, folder.inputs))


@contextmanager
def _engine(plan: Plan, watcher: Watcher, resumed: Checkpoint | None) -> Iterator[Engine]:
    if plan.engine.kind == "local":
        watcher.stage("Starting")
        yield LocalEngine(plan)
        return
    from fedftrl.coordinator.ray_engine import ray_engine  # Ray takes a while to load

    with ray_engine(plan, watcher, resumed.blocks if resumed else None) as engine:
        yield engine
