"""Checks every combination of a sweep before the first one runs."""

import json
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedftrl.agents.algorithm import Algorithm
from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.base.errors import InputError, reworded
from fedftrl.base.limits import Unread
from fedftrl.base.plugins import Plugin, names_a_plugin
from fedftrl.coordinator.barriers import Watcher
from fedftrl.environments.custom import Environment
from fedftrl.environments.kinds import KINDS
from fedftrl.runs.folder import fingerprints
from fedftrl.spec.document import Document
from fedftrl.spec.fields import keys_of
from fedftrl.spec.kinds import plugin_parameters
from fedftrl.spec.learner import AnyAlgorithm
from fedftrl.spec.resolve import Setup, resolve
from fedftrl.spec.sections import AnyEnvironment, parse
from fedftrl.sweeps.design import Design
from fedftrl.sweeps.record import Case, Record
from fedftrl.sweeps.searches import Searches
from fedftrl.sweeps.waiting import SAME_REGRET, only_waiting_differs
from fedftrl.workers.tasks import memory_needed

_SECTIONS = {"algorithm": ("name", Algorithm), "environment": ("kind", Environment)}
_BUILT_IN: dict[str, list[type]] = {
    "algorithm": [AnyAlgorithm, *(algorithm.Parameters for algorithm in ALGORITHMS.values())],
    "environment": [AnyEnvironment, *KINDS.values()],
}


def check(design: Design, watcher: Watcher) -> Record:
    cases, seeds = [], design.seeds
    files: dict[Path, None] = {}
    unread: dict[Path, str] = {}
    notes: dict[str, None] = {}
    firsts: dict[str, int] = {}
    drawn: set[Any] = set()
    plugin_keys, searches = _PluginKeys(design), Searches(design)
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
    if only_waiting_differs(case.spec for case in cases):
        notes[SAME_REGRET] = None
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


def _in_case(*names: str) -> AbstractContextManager[None]:
    name = ", ".join(filter(None, names))
    return reworded(after=f" (in the case {name[:200]})" if name else "")


class _PluginKeys:
    """Lets a plug-in's keys stand in a sweep whose other cases have never heard of them."""

    def __init__(self, design: Design) -> None:
        self._keys: dict[tuple[str, str], list[str]] = {}
        documents = (combination.document for combination in design.combinations())
        for section, name in {choice for each in documents for choice in _choices(each)}:
            with suppress(InputError):  # its own case will say what is wrong with it
                if names_a_plugin(name):
                    plugin = Plugin.read(name)
                    owner = plugin_parameters(plugin, plugin.load(_SECTIONS[section][1]))
                    self._keys[section, name] = list(keys_of(owner))

    def without_others(self, document: Document) -> tuple[Document, list[str]]:
        """The case less the keys that only other cases' plug-ins have, and a note on each."""
        values, notes = dict(document.values), []
        for section, name in _choices(document):
            theirs = {key for (at, _), keys in self._keys.items() if at == section for key in keys}
            theirs -= set(self._keys.get((section, name), ()))
            theirs -= {key for owner in _BUILT_IN[section] for key in keys_of(owner)}
            idle = [key for key in values[section] if key in theirs]
            values[section] = {k: v for k, v in values[section].items() if k not in idle}
            notes += [
                f"{section}.{k} has no effect on {Path(name).name or 'the default'}" for k in idle
            ]
        return replace(document, values=values), notes


def _choices(document: Document) -> list[tuple[str, str]]:
    return [
        (section, str(table.get(selector, "")))
        for section, (selector, _) in _SECTIONS.items()
        if isinstance(table := document.values.get(section), dict)
    ]
