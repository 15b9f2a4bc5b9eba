"""What a run says before it starts: how it read each file, and what in its spec has no effect."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedftrl.base.tables import name_key
from fedftrl.coordinator.plan import EngineOptions
from fedftrl.environments.environment import DataSizes
from fedftrl.environments.stochastic import Bernoulli, Gaussian
from fedftrl.spec.gossip import AnyAlgorithm
from fedftrl.spec.sections import AnyTopology, Spec
from fedftrl.topology.faults.fault import LinkFault
from fedftrl.topology.graph import Graph
from fedftrl.topology.kinds import RANDOM_KINDS

# Each engine, and the keys that it never reads.
_UNREAD = {
    "local": ("placement", "agents_per_actor", "ports", "encrypt", "max_recoveries", "timeout_s"),
    "ray": ("measure_traffic",),
}
# The keys of `[environment]` that only describe a change, each with the changes that read it.
_DETAILS = {
    "tide_period": ["tide"],
    "time_zones": ["tide"],
    "trend_rounds": ["trend"],
    "corruption_rounds": ["corruption"],
    "days_test": ["days"],
    "days_baseline": ["days"],
    "change": ["tide", "trend", "corruption"],
}
_SILENT = "independent"  # it sends nothing
_WITHOUT_DIAMETER = ("fedexp3", "gossip-ucb", "adaptive", "batched", _SILENT)


def notes_on(spec: Spec, graph: Graph, sizes: DataSizes) -> list[str]:
    return [
        *_readings(spec, graph, sizes),
        *_unused_keys(spec),
        *_on_faults(spec, graph),
        *_untimed(spec),
        *_doomed(spec),
    ]


def _readings(spec: Spec, graph: Graph, sizes: DataSizes) -> Iterator[str]:
    yield from graph.notes
    if sizes.reading:
        nodes, own = (sorted(map(name_key, n or ())) for n in (graph.names, sizes.agent_names))
        matched = f"; agents go to the graph's nodes {'by name' if nodes == own else 'in order'}"
        yield f"{Path(sizes.origin).name}: read as {sizes.reading}{matched * bool(nodes)}"
    if spec.environment.days:
        rates = spec.environment.rates()
        yield (
            f"{spec.environment.days.name}: read as {len(rates):,} days, on which "
            f"{rates.min():.2%} to {rates.max():.2%} of the visits convert"
        )
    if spec.replay.journal:
        yield f"{spec.replay.journal.name}: read as a journal of the messages that came late"


def _unused_keys(spec: Spec) -> Iterator[str]:
    random = spec.graph.name in RANDOM_KINDS or spec.topology.redraw_every
    if spec.topology.seed is not None and not random:
        yield f"topology.seed has no effect on {spec.graph.name}, which is not random"
    if spec.topology.weights == "metropolis" and getattr(spec.graph.parameters, "directed", False):
        yield "topology.weights has no effect on a directed graph, unless it names a file"
    if spec.algorithm.radius != AnyAlgorithm.radius and spec.algorithm.mixing != "clipped":
        yield 'algorithm.radius has no effect unless algorithm.mixing is "clipped"'
    own = vars(spec.losses.parameters) if spec.losses.plugin is None else {}
    if own.get("means") is not None and own.get("seed") is not None and not spec.environment.tide:
        yield "environment.seed has no effect, since environment.means are given"
    yield from _idle_details(vars(spec.environment), _DETAILS)
    if isinstance(spec.losses.parameters, Gaussian | Bernoulli) and own["gap"] is None:
        yield from _idle_details(own, {"best": ["gap"], "level": ["gap"]})
    if spec.algorithm.diameter is not None and spec.learner.name in _WITHOUT_DIAMETER:
        yield f"algorithm.diameter has no effect on {spec.learner.name}"
    if spec.learner.name == _SILENT:
        unused = {
            "topology.weights": spec.topology.weights != AnyTopology.weights,
            "algorithm.mixing": spec.algorithm.mixing not in ("auto", "central"),
        }
        yield from (f"{key} has no effect on {_SILENT}" for key, given in unused.items() if given)
    if spec.replay.journal:  # a replay keeps the keys of the run that it follows
        return
    engine = spec.engine
    for key in _UNREAD[engine.kind]:
        if getattr(engine, key) != getattr(EngineOptions, key):
            yield f"engine.{key} has no effect on the {engine.kind.replace('ray', 'Ray')} engine"
    if engine.kind == "ray" and engine.placement and spec.algorithm.mixing == "central":
        yield "engine.placement has no effect on a central learner, which is one actor"
    if engine.kind == "local" and engine.address:
        yield "engine.address has no effect on the local engine, except to spread a sweep's runs"


def _idle_details(values: dict[str, Any], details: dict[str, list[str]]) -> Iterator[str]:
    for key, needs in details.items():
        if values[key] is not None and not any(values[need] for need in needs):
            yield f"environment.{key} has no effect without environment.{' or '.join(needs)}"


def _on_faults(spec: Spec, graph: Graph) -> Iterator[str]:
    silent = _SILENT * (spec.learner.name == _SILENT)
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
    unreal = ["a kill"] * any(choice.name == "kill" for choice in spec.faults)
    waits = any(choice.parameters.timed and choice.name != "kill" for choice in spec.faults)
    unreal += ["a deadline without latency"] * (spec.engine.deadline_ms is not None and not waits)
    if unreal and spec.engine.kind == "local" and not spec.replay.journal:
        yield f"the local engine ignores {' and '.join(unreal)}; that takes the Ray engine"


def _doomed(spec: Spec) -> Iterator[str]:
    rounds = {choice.parameters.round for choice in spec.faults if choice.name == "kill"}
    if spec.engine.kind == "ray" and len(rounds) > (allowed := spec.engine.max_recoveries):
        yield (
            f"the kill in round {sorted(rounds)[allowed]} will end the run, "
            f"since engine.max_recoveries is {allowed}"
        )
