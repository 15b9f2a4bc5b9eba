"""An audit, from its spec to `audit.json`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.audits.estimators import ESTIMATORS, estimate
from fedftrl.audits.guessing import TOLERANCE
from fedftrl.audits.recording import record
from fedftrl.audits.scoring import Scoreboard
from fedftrl.base.errors import InputError
from fedftrl.base.plugins import names_a_plugin
from fedftrl.coordinator.barriers import Watcher
from fedftrl.runs.files import write_json
from fedftrl.runs.folder import locked
from fedftrl.runs.results import FORMAT
from fedftrl.runs.running import Logged
from fedftrl.spec.document import Document, SpecLike
from fedftrl.spec.fields import keys_of
from fedftrl.spec.resolve import Setup, resolve
from fedftrl.spec.sections import parse

_IN_PROCESS = {"engine.kind": "local", "engine.measure_traffic": True, "output.trace": False}


def audit(
    spec: SpecLike = None,
    out: str | os.PathLike[str] | None = None,
    *,
    sets: Iterable[str] = (),
    compare: bool = True,
    overwrite: bool = False,
    watcher: Watcher | None = None,
) -> dict[str, Any]:
    """Measure what curious agents can recover in a run of the spec. Returns `audit.json`'s content.

    With `compare`, each built-in algorithm that sends messages is audited on the same problem.
    Raises `InputError` for bad input.
    """
    watcher = watcher or Logged()
    watcher.stage("Reading the spec")
    document = Document.read(spec, sets)
    parse(document)  # the keys that are replaced below must be sound too
    in_process = document.with_values(_IN_PROCESS, "the audit's")
    document = replace(in_process, overridden=document.overridden)
    setup = resolve(parse(document))
    if "sweep" in document.values:
        setup.notes.append("[sweep] is left aside; an audit is of one run")
    with document.blamed():
        if setup.plan.world.agents == 1:
            raise InputError("topology.agents: an audit needs at least 2 agents")
        if out is None:
            return _audit(document, setup, compare, watcher)
        path = Path(out, "audit.json")
        with locked(path.parent):
            if path.exists() and not overwrite:
                raise InputError(
                    f"{out}: this folder holds an audit; choose another, or pass --overwrite"
                )
            findings = _audit(document, setup, compare, watcher)
            write_json(path, findings)
    return findings


def _audit(document: Document, setup: Setup, compare: bool, watcher: Watcher) -> dict[str, Any]:
    for note in setup.notes:
        watcher.note(note)
    label, world = setup.labels["algorithm"], setup.plan.world
    algorithms = {label: _measure(setup, watcher)}
    for name in ESTIMATORS if compare else ():
        if name != label:
            algorithms[name] = _measure(_with_algorithm(document, name), watcher)
    neighbour = algorithms[label]["neighbour"]
    return {
        "format": FORMAT,
        "algorithm": label,
        "recovered": neighbour["losses"] if neighbour else 0.0,
        "tolerance": TOLERANCE,
        "epsilon": setup.plan.epsilon,
        "agents": world.agents,
        "arms": world.arms,
        "rounds": world.rounds,
        "topology": setup.labels["topology"],
        "environment": setup.labels["environment"],
        "algorithms": algorithms,
        "spec": setup.filled,
    }


def _with_algorithm(document: Document, name: str) -> Setup:
    """The same problem for a built-in algorithm, with those of the spec's keys that it has."""
    own = {"mixing", "diameter", *keys_of(ALGORITHMS[name].Parameters)}
    table = document.values.get("algorithm", {})
    if names_a_plugin(table.get("name", "")):
        own = {"mixing", "diameter"}  # a plug-in's keys may share a name and mean something else
    kept = {key: value for key, value in table.items() if key in own} | {"name": name}
    return resolve(parse(replace(document, values=document.values | {"algorithm": kept})))


def _measure(setup: Setup, watcher: Watcher) -> dict[str, Any]:
    label, plan = setup.labels["algorithm"], setup.plan
    oracle = plan.global_losses
    views, truth = record(plan, lambda t: watcher.stage(f"{label}: recording round {t:,}"))
    if len(views) < plan.world.agents:
        watcher.note(
            f"{label}: only the {len(views):,} agents with most neighbours are curious; "
            "more would not fit in memory"
        )
    board = Scoreboard(truth)
    for view in views:
        watcher.stage(f"{label}: agent {view.agent} is estimating")
        board.enter(view, *estimate(view))
    regret = plan.counted.regret(oracle, truth.arms.astype(np.int16))
    return board.result() | {"regret": float(regret.mean[-1])}
