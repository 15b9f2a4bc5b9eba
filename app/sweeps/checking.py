"""Checks every combination of a sweep before the first one runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedftrl.base.errors import InputError
from fedftrl.coordinator.barriers import Watcher
from fedftrl.coordinator.footprint import footprint
from fedftrl.coordinator.plan import Plan
from fedftrl.runs.folder import fingerprints
from fedftrl.spec.resolve import resolve
from fedftrl.spec.sections import parse
from fedftrl.sweeps.design import Design
from fedftrl.sweeps.plugin_keys import PluginKeys
from fedftrl.sweeps.record import Case, Record


def check(design: Design, watcher: Watcher) -> Record:
    cases, seeds = [], design.seeds
    files: dict[Path, None] = {}
    notes: dict[str, None] = {}
    drawn = set()
    plugin_keys = PluginKeys(design)
    for number, combination in enumerate(design.combinations(), 1):
        watcher.stage(f"Checking case {number:,} of {design.cases:,}")
        document, left_aside = plugin_keys.without_others(combination.document)
        with _in_case(combination.name):
            spec = parse(document.with_values({"seed": seeds[0]} if seeds else {}, "[sweep]"))
            setup = resolve(spec)
        seeds = seeds or [spec.general.seed]
        # All that another seed can spoil is a random graph, which may not connect.
        graph, agents = spec.graph.parameters, setup.plan.world.agents
        if spec.topology.seed is None and (graph, agents) not in drawn:
            drawn.add((graph, agents))
            for seed in seeds[1:]:
                with _in_case(combination.name, f"seed {seed}"), document.blamed():
                    graph.build(agents, seed)
        files |= dict.fromkeys(setup.files)
        notes |= dict.fromkeys(left_aside + setup.notes)
        cases.append(Case(combination.variant, combination.values, setup.filled, _size(setup.plan)))
    for note in notes:
        watcher.note(note)
    return Record(list(design.lists), design.variant_keys, seeds, cases, fingerprints(list(files)))


def _size(plan: Plan) -> int:
    return round(sum(size for size, _ in footprint(plan).values()))


@contextmanager
def _in_case(*names: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        name = ", ".join(filter(None, names))
        raise InputError(f"{error} (in the case {name[:200]})" if name else error) from None
