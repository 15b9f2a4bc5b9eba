"""An audit, from its spec to `audit.json`."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.audits.estimators import SENDERS, estimate
from fedftrl.audits.guessing import TOLERANCE
from fedftrl.audits.recording import check_readable, record
from fedftrl.audits.scoring import Scoreboard
from fedftrl.audits.unmasking import wave_sums
from fedftrl.base.errors import InputError, reworded
from fedftrl.base.files import refuse_to_replace
from fedftrl.base.plugins import names_a_plugin
from fedftrl.coordinator.barriers import Watcher
from fedftrl.coordinator.plan import Plan
from fedftrl.runs import contents
from fedftrl.runs.files import write_json
from fedftrl.runs.locking import locked
from fedftrl.runs.results import FORMAT
from fedftrl.runs.running import Logged
from fedftrl.spec.agent_names import AgentNames
from fedftrl.spec.document import Document, SpecLike
from fedftrl.spec.fields import keys_of
from fedftrl.spec.kinds import RESERVED
from fedftrl.spec.learner import AnyAlgorithm
from fedftrl.spec.resolve import Setup, resolve
from fedftrl.spec.sections import parse

_IN_PROCESS = {"engine.kind": "local", "engine.measure_traffic": True, "output.trace": False}


def audit(
    spec: SpecLike = None,
    out: str | os.PathLike[str] | None = None,
    *,
    sets: Iterable[str] = (),
    compare: bool = True,
    curious: Iterable[int | str] | None = None,
    overwrite: bool = False,
    watcher: Watcher | None = None,
) -> dict[str, Any]:
    """Measure what curious agents can recover in a run of the spec. Returns `audit.json`'s content.

    With `compare`, each built-in algorithm that sends messages is audited on the same problem.
    The `curious` agents, by number or by name, pool what they see. Without them, each agent in
    turn is curious on its own. Raises `InputError` for bad input.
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
        check_readable(setup.plan)
        pool = None if curious is None else _pool(setup.plan, curious)
        if out is None:
            return _audit(document, setup, compare, pool, watcher)
        path = Path(out, "audit.json")
        with locked(path.parent):
            ours = contents.record(path.parent, path.name, "recovered")
            refuse_to_replace(path.parent, [path.name], [path.name] if ours else [])
            if ours and not overwrite:
                raise InputError(
                    f"{out}: this folder holds an audit; choose another, or pass --overwrite"
                )
            findings = _audit(document, setup, compare, pool, watcher)
            write_json(path, findings)
    return findings


def _pool(plan: Plan, curious: Iterable[int | str]) -> list[int]:
    size, names = plan.world.agents, AgentNames(plan.network.graph.names, plan.agent_names)
    pool = set()
    for agent in curious.split(",") if isinstance(curious, str) else curious:
        word = str(agent).strip()
        with reworded("--curious: "):
            number = int(word) if re.fullmatch(r"-?\d{1,18}", word) else names.number_of(word)
        if not 0 <= number < size:
            raise InputError(f"--curious: there is no agent {number}; they are 0 to {size - 1}")
        if number in plan.liars:
            raise InputError(f"--curious: agent {word} lies, and the curious follow the protocol")
        pool.add(number)
    if not 0 < len(pool) < size - len(plan.liars):
        raise InputError("--curious: name at least one agent, and leave at least one to audit")
    return sorted(pool)


def _audit(
    document: Document, setup: Setup, compare: bool, pool: list[int] | None, watcher: Watcher
) -> dict[str, Any]:
    for note in setup.notes:
        watcher.note(note)
    if setup.plan.liars:
        watcher.note("agents that lie are neither curious nor scored")
    label, world, mixing = setup.labels["algorithm"], setup.plan.world, setup.plan.mixing
    algorithms, left_out = {label: _measure(setup, pool, watcher)}, {}
    rivals = [name for name in SENDERS if name != label] if compare else []
    for name in rivals:
        try:
            algorithms[name] = _measure(_with_algorithm(document, name), pool, watcher)
        except InputError as refusal:
            left_out[name] = str(refusal)
    for reason in dict.fromkeys(left_out.values()):
        names = ", ".join(name for name in left_out if left_out[name] == reason)
        watcher.note(f"left out of the comparison: {names} ({reason})")
    neighbour = algorithms[label]["neighbour"]
    local_noise = setup.plan.noise.kind if setup.plan.noise else None
    return {
        "format": FORMAT,
        "algorithm": label,
        "recovered": neighbour["losses"] if neighbour else 0.0,
        "tolerance": TOLERANCE,
        "epsilon": mixing.shared_epsilon or setup.plan.epsilon,
        "noise": "shared" if mixing.shared_epsilon else local_noise,
        "masks": mixing.masks,
        "curious": pool,
        "agents": world.agents,
        "arms": world.arms,
        "rounds": world.rounds,
        "topology": setup.labels["topology"],
        "environment": setup.labels["environment"],
        "algorithms": algorithms,
        "left_out": left_out,
        "spec": setup.filled,
    }


def _with_algorithm(document: Document, name: str) -> Setup:
    """The same problem for a built-in algorithm, with those of the spec's keys that it has."""
    own = {*keys_of(AnyAlgorithm), *keys_of(ALGORITHMS[name].Parameters)}
    table = document.values.get("algorithm", {})
    if names_a_plugin(table.get("name", "")):
        own = set(RESERVED)  # a plug-in's keys may share a name and mean something else
    kept = {key: value for key, value in table.items() if key in own} | {"name": name}
    return resolve(parse(replace(document, values=document.values | {"algorithm": kept})))


def _measure(setup: Setup, pool: list[int] | None, watcher: Watcher) -> dict[str, Any]:
    label, plan = setup.labels["algorithm"], setup.plan
    check_readable(plan)
    views, truth = record(plan, lambda t: watcher.stage(f"{label}: recording round {t:,}"), pool)
    if pool is None and len(views) < plan.world.agents - len(plan.liars):
        watcher.note(
            f"{label}: only the {len(views):,} agents with most neighbours are curious; "
            "more would not fit in memory"
        )
    board = Scoreboard(truth, plan.liars)
    if pool is not None:
        together = replace(views[0], allies=tuple(views[1:]))
        board = Scoreboard(truth, plan.liars + pool, together.earshot)
        if len(pool) > 1:
            views.append(together)  # the single views stay, since a pool can use those too
    for view in views:
        watcher.stage(f"{label}: agent {view.agent} is estimating")
        board.enter(view, *estimate(view))
    played = truth.arms.astype(np.int16), plan.world.rounds
    regret = plan.after(*played).regret(*played)
    seen = (part.agents for view in views if view.waves for part in wave_sums(view))
    alone = {int(agents[0]) for agents in seen if len(agents) == 1}
    trees = len(plan.network.trees) if plan.mixing.scheme == "exact" else None
    return board.result(sorted(alone)) | {"regret": float(regret.mean[-1]), "trees": trees}
