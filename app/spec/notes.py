"""What a run says before it starts: how it read each file, and what in its spec has no effect."""

from collections.abc import Iterator
from pathlib import Path

from fedftrl.base.limits import unread
from fedftrl.base.names import name_key
from fedftrl.coordinator.plan import Plan
from fedftrl.environments.environment import DataSizes
from fedftrl.spec.fields import unmet_needs
from fedftrl.spec.sections import AnyTopology, Spec
from fedftrl.topology.faults.fault import LinkFault
from fedftrl.topology.graph import Graph
from fedftrl.topology.kinds import RANDOM_KINDS


def notes_on(spec: Spec, plan: Plan, sizes: DataSizes) -> list[str]:
    graph, sends = plan.network.graph, bool(plan.declared.channels)
    return [
        *_readings(spec, graph, sizes),
        *_unread_keys(spec, sends),
        *_on_faults(spec, graph, sends),
        *_untimed(spec),
        *_doomed(spec),
    ]


def _readings(spec: Spec, graph: Graph, sizes: DataSizes) -> Iterator[str]:
    yield from graph.notes
    if sizes.reading:
        nodes, own = (sorted(map(name_key, n or ())) for n in (graph.names, sizes.agent_names))
        matched = f"; agents go to the graph's nodes {'by name' if nodes == own else 'in order'}"
        yield f"{Path(sizes.origin).name}: read as {sizes.reading}{matched if nodes else ''}"
    if spec.environment.days:
        rates = spec.environment.rates()
        yield (
            f"{spec.environment.days.name}: read as {len(rates):,} days, on which "
            f"{rates.min():.2%} to {rates.max():.2%} of the visits convert"
        )
    if spec.replay.journal:
        yield f"{spec.replay.journal.name}: read as a journal of the messages that came late"


def _unread_keys(spec: Spec, sends: bool) -> Iterator[str]:
    topology, algorithm, name = spec.topology, spec.algorithm, spec.learner.label
    if topology.seed is not None and not (spec.graph.name in RANDOM_KINDS or topology.redraw_every):
        yield unread("topology.seed", f" on {spec.graph.name}, which is not random")
    if topology.weights == "metropolis" and getattr(spec.graph.parameters, "directed", False):
        yield unread("topology.weights", " on a directed graph, unless it names a file")
    yield from unmet_needs("algorithm", algorithm)
    own = vars(spec.losses.parameters) if spec.losses.plugin is None else {}
    if own.get("means") is not None and own.get("seed") is not None and not spec.environment.tide:
        yield unread("environment.seed", ", since environment.means are given")
    yield from unmet_needs("environment", spec.environment)
    yield from unmet_needs("environment", spec.losses.parameters)
    if algorithm.diameter is not None and not spec.recipe.kind.reads_diameter:
        yield unread("algorithm.diameter", f" on {name}")
    if not sends and not spec.learner.plugin:  # a plug-in may read σ₂, and send nothing
        if topology.weights != AnyTopology.weights:
            yield unread("topology.weights", f" on {name}")
        if algorithm.mixing not in ("auto", "central"):
            yield unread("algorithm.mixing", f" on {name}")
    if spec.replay.journal:  # a replay keeps the keys of the run that it follows
        return
    engine = spec.engine
    yield from unmet_needs("engine", engine)
    if engine.kind == "ray" and engine.placement and algorithm.mixing == "central":
        yield unread("engine.placement", " on a central learner, which is one actor")
    if engine.kind == "local" and engine.address:
        yield "engine.address has no effect on the local engine, except to spread a sweep's runs"


def _on_faults(spec: Spec, graph: Graph, sends: bool) -> Iterator[str]:
    silent = None if sends else spec.learner.label
    if spec.algorithm.mixing in ("none", "central"):
        silent = f'"{spec.algorithm.mixing}" mixing'
    for number, choice in enumerate(spec.faults):
        yield from choice.parameters.notes(graph)
        why = choice.parameters.why_idle(graph)
        if silent and isinstance(choice.parameters, LinkFault):
            why = f"{silent} sends no messages"
        if why:
            yield f"faults.{number} ({choice.name}) does nothing: {why}"


def _untimed(spec: Spec) -> Iterator[str]:
    unreal = ["a kill"] if any(choice.name == "kill" for choice in spec.faults) else []
    waits = any(choice.parameters.timed and choice.name != "kill" for choice in spec.faults)
    if spec.engine.deadline_ms is not None and not waits:
        unreal.append("a deadline without latency")
    if unreal and spec.engine.kind == "local" and not spec.replay.journal:
        yield f"the local engine ignores {' and '.join(unreal)}; that takes the Ray engine"


def _doomed(spec: Spec) -> Iterator[str]:
    rounds = {choice.parameters.round for choice in spec.faults if choice.name == "kill"}
    if spec.engine.kind == "ray" and len(rounds) > (allowed := spec.engine.max_recoveries):
        yield (
            f"the kill in round {sorted(rounds)[allowed]} will end the run, "
            f"since engine.max_recoveries is {allowed}"
        )
