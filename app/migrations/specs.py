"""Specs that an earlier release stored, as they must be written today to be accepted.

A run that was begun then goes on under today's rules.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fedftrl.agents.algorithms.thompson import Thompson
from fedftrl.base.errors import InputError
from fedftrl.base.tables import headed, read_sheet
from fedftrl.environments.clicks import Clicks
from fedftrl.environments.labelled import Labelled
from fedftrl.environments.table import Table
from fedftrl.spec.document import Document
from fedftrl.spec.sections import Spec, parse
from fedftrl.topology.given import GraphFile


def upgraded(document: Document, format: int) -> Spec:
    messages = document.values.get("messages", {})
    if endless := format <= 3 and messages.get("timeout") is False:
        kept = {key: value for key, value in messages.items() if key != "timeout"}
        document = replace(document, values=document.values | {"messages": kept})
    spec = parse(document)
    if format == 3 and spec.privacy.masks and spec.faults:
        spec = replace(spec, general=replace(spec.general, format=3))
    if format <= 3:
        spec = _as_tables_were_read(spec)
    if format <= 2:
        spec = _from_format_2(spec)
    if format == 1:
        spec = _from_format_1(spec)
    exact = spec.algorithm.mixing == "exact" or spec.privacy.masked_by
    in_waves = exact or spec.learner.name == "batched" or spec.learner.plugin
    waited = endless or (format == 2 and in_waves)  # its waves know one tree, and wait for ever
    if waited and spec.faults and spec.algorithm.mixing != "clipped":
        spec = replace(spec, messages=replace(spec.messages, timeout=spec.general.rounds))
    return spec


def _as_tables_were_read(spec: Spec) -> Spec:
    """Up to format 3, a log's times were ignored, and any first row of words was a header. Each
    spelling of a label was a class, and so was a gap, so a table may now be smaller."""
    source = spec.losses.parameters
    if isinstance(source, Clicks):
        source = replace(source, time=False)
    elif isinstance(source, Labelled):
        try:
            sizes = source.sizes()
        except InputError:
            sizes = (source := replace(source, header=True)).sizes()
        most = math.ceil(sizes.rows / (spec.topology.agents or 1)) if sizes.rows else sizes.rounds
        general = replace(spec.general, rounds=min(filter(None, [most, spec.general.rounds])))
        spec = replace(
            spec, general=general, environment=replace(spec.environment, arms=sizes.arms)
        )
    return replace(spec, losses=replace(spec.losses, parameters=source))


def _from_format_2(spec: Spec) -> Spec:
    """Files that may be read in two ways, exposure, replays and `top` were not yet refused."""
    if isinstance(table := spec.losses.parameters, Table):
        spec = replace(spec, losses=replace(spec.losses, parameters=_as_losses(table)))
    if isinstance(file := spec.graph.parameters, GraphFile):
        spec = replace(spec, graph=replace(spec.graph, parameters=_as_first_read(file)))
    messages, replays = spec.messages, spec.engine.deadline_ms is not None
    lossy = replays or any(fault.parameters.harms for fault in spec.faults)
    if lossy and messages.top and not messages.step:
        messages = replace(messages, step=min(1.0, messages.top / 2 / (spec.environment.arms or 1)))
    privacy = replace(spec.privacy, allow_exposed=bool(spec.privacy.masks), allow_replay=replays)
    return replace(
        spec, general=replace(spec.general, format=2), messages=messages, privacy=privacy
    )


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


def as_asked_then(spec: dict[str, Any], format: int) -> dict[str, Any]:
    """A spec that is asked for today, with the defaults that `thompson` had up to format 3. By it,
    a sweep or a search recognises its own folder."""
    keys = spec["algorithm"]
    if format > 3 or keys["name"] != "thompson":
        return spec
    caution = 0.75 if keys["caution"] == Thompson.Parameters.caution else keys["caution"]
    return spec | {"algorithm": keys | {"floor": keys["floor"] or 0.005, "caution": caution}}


def note_changed_rules(format: int, note: Callable[[str], None]) -> None:
    if format <= 3:
        note(
            "an earlier release began this, and what is left follows today's rules, which may "
            "play other actions; to compare like with like, start again with --overwrite"
        )
