"""Reads the data that a spec names, checks that it all fits together, and makes the plan."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fedftrl.agents.algorithm import World
from fedftrl.agents.maths.ridge import refuse_too_wide
from fedftrl.base.arrays import Ints
from fedftrl.base.errors import InputError, reworded, shown
from fedftrl.base.limits import MAX_LINKS_WITH_MESSAGES, MAX_ROUNDS
from fedftrl.base.names import name_key, stray_name
from fedftrl.coordinator.footprint import refuse_too_large
from fedftrl.coordinator.plan import Plan
from fedftrl.coordinator.waiting import why_unpredicted
from fedftrl.environments.environment import DataSizes
from fedftrl.spec.agent_names import AgentNames
from fedftrl.spec.budget import cuts
from fedftrl.spec.gossip import settle_gossip
from fedftrl.spec.network import check_members
from fedftrl.spec.notes import notes_on
from fedftrl.spec.sections import Spec
from fedftrl.topology.changing import redrawn, within
from fedftrl.topology.faults.fault import Fault, WindowedFault, check_agents
from fedftrl.topology.faults.journal import read_journal
from fedftrl.topology.faults.membership import Leave
from fedftrl.topology.given import GivenGraph
from fedftrl.topology.graph import Graph
from fedftrl.topology.kinds import Redrawable
from fedftrl.topology.network import Network
from fedftrl.topology.weights import weigh

DEFAULT_AGENTS = 16
DEFAULT_ROUNDS = 3000


@dataclass(frozen=True)
class Setup:
    """A run that is ready to start."""

    plan: Plan
    filled: dict[str, Any]
    """The spec with every default written out."""
    labels: dict[str, str]
    """Short names of the algorithm, the environment and the topology."""
    files: list[Path]
    notes: list[str]


def resolve(spec: Spec) -> Setup:
    with spec.document.blamed():
        sizes = spec.source.sizes()
        network, world = resolve_network(spec, sizes)
        order = _order(spec, network.graph, sizes)
        named = sizes.agent_names
        names = tuple(named[place] for place in order) if named else network.graph.names
        spec = spec.numbered(AgentNames(network.graph.names, names).number_of)
        faults = _faults(spec, network.graph, world.rounds)
        _check_engine(spec, network.graph)
        plan = Plan(
            world=_under_traffic(spec, world, faults),
            seed=spec.general.seed,
            network=network,
            source=spec.source,
            order=order,
            agent_names=names,
            recipe=spec.recipe,
            faults=faults,
            trace=spec.output.trace,
            engine=spec.engine,
            requests=spec.requests,
            feedback=spec.feedback,
            scale=sizes.scale,
            features=sizes.features,
            noise=spec.privacy.own_noise(spec.recipe, sizes.features),
        )
        stored = spec.general.format is not None
        plan, chosen = _with_gossip(spec, plan, stored)
        chosen += check_members(replace(plan, faults=faults), stored)
        chosen += _check_size(plan) + why_unpredicted(plan)
    return Setup(
        plan,
        spec.filled(world.agents, world.arms, world.rounds),
        {
            "algorithm": spec.learner.label,
            "environment": spec.losses.label,
            "topology": spec.graph.name,
        },
        spec.files(),
        [*spec.notes, *notes_on(spec, plan, sizes), *chosen],
    )


def _with_gossip(spec: Spec, plan: Plan, stored: bool) -> tuple[Plan, list[str]]:
    """Faults and keys that have no effect are first taken out, lest they change the mixing."""
    plan = replace(plan, faults=[each for each in plan.faults if each.selects(plan.network.graph)])
    if plan.engine.kind == "local" and not (plan.waits or plan.replays):
        plan = replace(plan, engine=replace(plan.engine, deadline_ms=None))
    settle = partial(settle_gossip, plan, spec.algorithm, privacy=spec.privacy, stored=stored)
    settled, notes = settle(spec.messages)
    if spec.messages.top and not cuts(settled.mixing, settled.declared):
        settled, _ = settle(replace(spec.messages, top=None))
    return settled, notes


def resolve_network(spec: Spec, sizes: DataSizes) -> tuple[Network, World]:
    for why in spec.unread.values():
        raise InputError(why)
    kind, topology = spec.graph.parameters, spec.topology
    claims = {"topology.agents": topology.agents, sizes.origin: sizes.agents}
    if isinstance(kind, GivenGraph):
        claims[str(kind.place)] = kind.read().size
    agents = (
        _agreed("agents", claims)
        or sizes.usual_agents
        or min(DEFAULT_AGENTS, sizes.rows or DEFAULT_AGENTS)
    )
    if sizes.rows:
        if sizes.rows < agents:
            raise InputError(f"{sizes.origin}: {sizes.rows:,} rows, too few for {agents:,} agents")
        left_over = bool(sizes.features and sizes.rows % agents)  # labelled rows are all played
        sizes = replace(sizes, rounds=min(sizes.rows // agents + left_over, MAX_ROUNDS))
    _agreed("arms", {"environment.arms": spec.environment.arms, sizes.origin: sizes.arms})
    rounds = spec.general.rounds or sizes.rounds or DEFAULT_ROUNDS
    if sizes.rounds and rounds > sizes.rounds:
        raise InputError(f"rounds: {rounds} are asked for, but {sizes.origin} has {sizes.rounds}")
    features = sizes.features.width if sizes.features else 0
    world = World(agents, sizes.arms, rounds, 0, 0.0, features=features)
    graph = _graph(spec, agents, rounds)
    network = weigh(graph, topology.weights)
    diameter = network.diameter if spec.algorithm.diameter is None else spec.algorithm.diameter
    degree = int(graph.degrees.max())
    return network, replace(world, diameter=diameter, sigma2=network.sigma2, degree=degree)


def _under_traffic(spec: Spec, world: World, faults: list[Fault]) -> World:
    rate = spec.requests.rate
    if isinstance(rate, list) and len(rate) != world.agents:
        raise InputError(
            f"requests.rate: this gives {len(rate):,} rates, but there are {world.agents:,} agents"
        )
    if rate is not None and not np.any(rate):
        raise InputError("requests.rate: no agent would ever have a request")
    for key in "success_delay", "failure_delay":
        if isinstance(means := getattr(spec.feedback, key), list) and len(means) != world.arms:
            raise InputError(
                f"feedback.{key}: this gives {len(means):,} delays, but there are "
                f"{world.arms:,} arms"
            )
    central = spec.algorithm.mixing == "central"
    if world.features and spec.recipe.kind.takes_contexts:
        refuse_too_wide("environment", world.arms, world.features)
    return replace(
        world,
        period=1 if central or spec.algorithm.mixing == "none" else spec.messages.every,
        # Without rates the aims are the same, but for `linear`, which weighs each arm's outcomes.
        aim="agents" if rate is None and spec.learner.name != "linear" else spec.general.aim,
        silence=spec.feedback.loss_of_silence,
        wait=spec.feedback.wait,
        leavers=any(_takes_agents_away(fault) for fault in faults),
    )


def _takes_agents_away(fault: Fault) -> bool:
    if isinstance(fault, Leave):
        return not fault.arrives
    return isinstance(fault, WindowedFault) and fault.cuts


def _graph(spec: Spec, agents: int, rounds: int) -> Graph:
    kind, topology = spec.graph.parameters, spec.topology
    seed = spec.general.seed if topology.seed is None else topology.seed
    if topology.redraw_every is None:
        graph: Graph = kind.build(agents, seed)
        return graph if graph.contacts is None else within(graph, rounds, str(kind.place))
    if not isinstance(kind, Redrawable) or getattr(kind, "directed", False):
        raise InputError(
            "topology.redraw_every: only rgg, erdos_renyi, regular and a two-way ring can be "
            "redrawn; in an edge list, give each edge its first and last round"
        )
    graph = redrawn(partial(kind.draw, agents), seed, topology.redraw_every, rounds)
    return within(graph, rounds, "topology.redraw_every")


def _agreed(what: str, claims: dict[str, int | None]) -> int | None:
    made = [(place, count) for place, count in claims.items() if count is not None]
    for place, count in made[1:]:
        if count != made[0][1]:
            raise InputError(
                f"{made[0][0]}: this gives {made[0][1]} {what}, but {place} has {count}"
            )
    return made[0][1] if made else None


def _order(spec: Spec, graph: Graph, sizes: DataSizes) -> Ints:
    """Each node's place among the environment's agents: by name where both use the same names."""
    if graph.names and sizes.agent_names:
        places = {name_key(name): place for place, name in enumerate(sizes.agent_names)}
        keys = [name_key(name) for name in graph.names]
        if sorted(keys) == sorted(places):
            return np.array([places[key] for key in keys])
        if (stray := stray_name(graph.names, sizes.agent_names)) and not spec.general.format:
            spare = stray_name(sizes.agent_names, graph.names) or ""
            raise InputError(
                f"{spec.graph.parameters.place}: the node {shown(stray)} is no agent of "
                f"{sizes.origin}, whose {shown(spare)} is no node; spell them alike"
            )
    return np.arange(graph.size)


def _faults(spec: Spec, graph: Graph, rounds: int) -> list[Fault]:
    faults: list[Fault] = [choice.parameters for choice in spec.faults]
    for number, fault in enumerate(faults):
        with reworded(f"faults.{number}."):
            fault.check(graph, rounds)
    if spec.replay.journal:
        faults.append(read_journal(spec.replay.journal, graph, rounds))
    return faults


def _check_engine(spec: Spec, graph: Graph) -> None:
    engine = spec.engine
    sites: dict[int, str] = {}
    for site, agents in (engine.placement or {}).items():
        check_agents(f"engine.placement.{site}", agents, graph)
        for agent in agents:
            if agent in sites:
                raise InputError(
                    f"engine.placement.{site}: agent {agent} is already at {sites[agent]}"
                )
            sites[agent] = site
    if engine.kind == "local":
        return
    for plugin in filter(None, [spec.learner.plugin, spec.losses.plugin]):
        plugin.packed()
    if spec.replay.journal:
        raise InputError('engine.journal: a journal is replayed with engine.kind = "local"')
    clocked = [c.name for c in spec.faults if c.parameters.timed and c.name != "kill"]
    if engine.deadline_ms is not None:
        clocked.append("deadline")
    if clocked and min(engine.agents_per_actor, graph.size) > 1:
        raise InputError(f"engine.agents_per_actor: a real {clocked[0]} needs one agent an actor")


def _check_size(plan: Plan) -> list[str]:
    if (links := plan.links_with_messages) > MAX_LINKS_WITH_MESSAGES:
        raise InputError(
            f"topology: the graph has {links:,} links, and at most {MAX_LINKS_WITH_MESSAGES:,} can "
            "carry real messages; use a sparser graph, or the local engine without faults"
        )
    return refuse_too_large(plan)
