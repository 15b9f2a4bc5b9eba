"""Checks every combination of a sweep before the first one runs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedftrl.base.errors import InputError
from fedftrl.base.unread import Unread
from fedftrl.coordinator.barriers import Watcher
from fedftrl.runs.folder import fingerprints
from fedftrl.spec.document import Document
from fedftrl.spec.resolve import Setup, resolve
from fedftrl.spec.sections import parse
from fedftrl.sweeps.design import Design
from fedftrl.sweeps.plugin_keys import PluginKeys
from fedftrl.sweeps.record import Case, Record
from fedftrl.sweeps.searches import Searches
from fedftrl.workers.tasks import memory_needed


def check(design: Design, watcher: Watcher) -> Record:
    cases, seeds = [], design.seeds
    files: dict[Path, None] = {}
    unread: dict[Path, str] = {}
    notes: dict[str, None] = {}
    firsts: dict[str, int] = {}
    drawn: set[Any] = set()
    plugin_keys, searches = PluginKeys(design), Searches(design)
    for number, combination in enumerate(design.combinations()):
        watcher.stage(f"Checking case {number + 1:,} of {design.cases:,}")
        document, left_aside = plugin_keys.without_others(combination.document)
        with _in_case(combination.name):
            spec = parse(document.with_values({"seed": seeds[0]} if seeds else {}, "[sweep]"))
            setup = resolve(replace(spec, unread={}))  # its files may be for other cases
            read = as_read(setup)
            search = searches.place(number, combination, spec, replace(setup, filled=read))
        seeds = seeds or [spec.general.seed]
        # All that another seed can spoil is a random graph, which may not connect.
        graph, agents = spec.graph.parameters, setup.plan.world.agents
        if spec.topology.seed is None and (graph, agents) not in drawn:
            drawn.add((graph, agents))
            for seed in seeds[1:]:
                with _in_case(combination.name, f"seed {seed}"), document.blamed():
                    graph.build(agents, seed)
        files |= dict.fromkeys(setup.files)
        unread |= spec.unread
        notes |= dict.fromkeys(left_aside + setup.notes)
        first = firsts.setdefault(json.dumps([read, search], sort_keys=True), number)
        case = Case(combination.variant, combination.values, setup.filled, memory_needed(setup))
        cases.append(replace(case, search=search, same_as=None if first == number else first))
    for path, why in unread.items():
        if not any(file.is_relative_to(path) for file in files):  # MovieLens may be a folder
            with document.blamed():
                raise InputError(why)
    searches.check(seeds)
    if twins := len(cases) - len(firsts):
        notes[f"{twins:,} cases share another's runs, since no key that they read differs"] = None
    for note in [*notes, *searches.notes]:
        watcher.note(note)
    inputs = fingerprints(list(files))
    for planned_search in searches.planned.values():
        inputs |= planned_search.inputs
    planned = {place: replace(search, inputs=inputs) for place, search in searches.planned.items()}
    return Record(list(design.lists), design.variant_keys, seeds, cases, inputs, planned)


def as_read(setup: Setup) -> dict[str, Any]:
    """The filled spec, with defaults for the keys and tables that the run does not read."""
    spec = dict(setup.filled)
    for note in setup.notes:
        if isinstance(note, Unread):
            table, _, key = note.key.partition(".")
            spec[table] = {own: value for own, value in spec[table].items() if key and own != key}
    return spec if spec == setup.filled else parse(Document.read(spec)).refilled()


@contextmanager
def _in_case(*names: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        name = ", ".join(filter(None, names))
        raise InputError(f"{error} (in the case {name[:200]})" if name else error) from None
