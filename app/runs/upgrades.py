"""Specs that were stored earlier, as they must be written today to mean the same."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from fedftrl.base.errors import InputError
from fedftrl.base.tables import headed, read_sheet
from fedftrl.environments.table import Table
from fedftrl.spec.sections import Spec
from fedftrl.topology.given import GraphFile


def upgraded(spec: Spec, format: int) -> Spec:
    """A run that was stored in that format goes on as it began."""
    if format <= 2 and isinstance(table := spec.losses.parameters, Table):
        spec = replace(spec, losses=replace(spec.losses, parameters=_as_losses(table)))
    if format <= 2 and isinstance(file := spec.graph.parameters, GraphFile):
        spec = replace(spec, graph=replace(spec.graph, parameters=_as_first_read(file)))
    if format <= 2:
        spec = replace(spec, general=replace(spec.general, format=1 if format == 1 else 2))
    engine = spec.engine
    if format <= 2 and engine.kind == "local" and engine.deadline_ms is not None:  # none was late
        spec = replace(spec, engine=replace(engine, deadline_ms=600_000))
    spec = _from_format_1(spec) if format == 1 else spec
    return _without_allowance_for_faults(spec) if format < 3 else spec


def _without_allowance_for_faults(spec: Spec) -> Spec:
    """Before format 3 there were no timeouts, and exposure, replays and `top` were not refused."""
    messages, privacy = spec.messages, spec.privacy
    lossy = spec.engine.deadline_ms or any(fault.parameters.harms for fault in spec.faults)
    if lossy:
        messages = replace(messages, timeout=False)
    if lossy and messages.top and not messages.step:
        messages = replace(messages, step=min(1.0, messages.top / 2 / (spec.environment.arms or 1)))
    replays = spec.engine.deadline_ms is not None
    privacy = replace(privacy, allow_exposed=bool(privacy.masks), allow_replay=replays)
    return replace(spec, messages=messages, privacy=privacy)


def _as_losses(table: Table) -> Table:
    """Up to format 2, every column of numbers beside round and agent held an arm's losses."""
    with suppress(InputError):
        if table.sizes().scale.values == "losses":
            return table
    with suppress(InputError):
        (table := replace(table, values="losses")).sizes()
        return table
    found = headed(read_sheet(table.path), ["round", "agent"])
    others = {found.column("round"), found.column("agent"), *found.body.columns_of_words()}
    return replace(table, columns=[name for name, c in found.columns.items() if c not in others])


def _as_first_read(file: GraphFile) -> GraphFile:
    """Up to format 2, some edge lists that may mean two graphs were read in the likelier way."""
    for reading in file, replace(file, columns=[0, 1]), replace(file, format="csv"):
        with suppress(InputError):
            reading.read()
            return reading
    return file


def _from_format_1(spec: Spec) -> Spec:
    """Format 1 knew only the flood, and DRRB's Q was always 1."""
    learner = spec.learner
    if learner.name == "drrb":
        learner = replace(learner, parameters=replace(learner.parameters, q="one"))
    if learner.name != "fedftrl" and learner.plugin is None:  # the others make no records
        return replace(spec, learner=learner)
    return replace(spec, algorithm=replace(spec.algorithm, records="flood"))


def refilled(spec: Spec) -> dict[str, Any]:
    """A stored spec, with the defaults of the keys that have come since. It reads no data."""
    return spec.filled(
        spec.topology.agents or 0, spec.environment.arms or 0, spec.general.rounds or 0
    )
