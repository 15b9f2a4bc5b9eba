"""Refuses a run that cannot fit in memory, before it allocates any.

That includes the flood of records, whose messages repeat all that a link has not acknowledged. They
grow with the round trip on a slow link, and all through a silence on a cut one.
"""

import math
from dataclasses import dataclass

import numpy as np

from fedftrl.agents.algorithms.fedftrl import FedFTRL
from fedftrl.agents.maths import ridge
from fedftrl.agents.maths.rates import Rates
from fedftrl.agents.wire.codec import RECORD
from fedftrl.base.errors import InputError
from fedftrl.base.system import shortage
from fedftrl.coordinator.plan import Plan
from fedftrl.topology.distances import distances_from
from fedftrl.topology.faults.fault import Fate

WORTH_A_WARNING = 1e9
"""Bytes of repeats."""
_SAMPLES, _ROUNDS_A_SAMPLE = 32, 8
ACTOR_BYTES = 110e6
_RAY_BYTES = 500e6


@dataclass(frozen=True)
class Backlog:
    """Rough, in bytes."""

    message: float = 0
    memory: float = 0
    traffic: float = 0


def foresee_backlog(plan: Plan) -> Backlog:
    world, graph, mixing = plan.world, plan.network.graph, plan.mixing
    if plan.declared.flood is None or mixing.records != "flood" or mixing.network == "reliable":
        return Backlog()
    a_round = RECORD.itemsize * world.agents * _share_with_a_record(plan)
    if a_round * world.rounds**2 * graph.edges < WORTH_A_WARNING:
        return Backlog()
    (briefing,) = plan.briefings([plan.everyone])
    owners, opposites, hops = graph.owners, graph.opposites, distances_from(graph, 0)
    step = math.ceil(world.rounds / _SAMPLES)
    silence, slow_for = np.zeros((2, len(owners)))
    message = memory = traffic = 0.0
    for t in range(step, world.rounds + 1, step):
        silent, lag = np.ones(len(owners), dtype=bool), np.full(len(owners), world.rounds)
        for then in range(max(t - step, t - _ROUNDS_A_SAMPLE) + 1, t + 1):
            fate = Fate.of(then, briefing.effects, world.agents, len(owners))
            cut = fate.lost | fate.down[owners]
            silent &= cut | cut[opposites]
            lag = np.minimum(lag, fate.lag)
        silence = np.where(silent, silence + step, 0)
        trip = lag + lag[opposites]
        slow_for = np.where(trip > 0, slow_for + step, 0)
        # On slow links, only the records of near agents have had the time to arrive.
        near = (hops <= t / (1 + lag.mean())).mean()
        sizes = a_round * near * np.maximum(silence - step, np.minimum(trip, slow_for))
        in_flight = np.where(t + lag <= world.rounds, np.minimum(lag, slow_for), 0)
        message = max(message, sizes.max())
        memory = max(memory, sizes @ (in_flight + 2))
        traffic += step * sizes.sum()
    return Backlog(message, memory, traffic)


def _share_with_a_record(plan: Plan) -> float:
    """Of the pulls. FedFTRL makes a record when an arm's chance is under its floor, which happens
    in between `floor` and K·`floor` of them. A plug-in is taken to make one each time."""
    if plan.recipe.built_in != "fedftrl":
        return 1.0
    keys = FedFTRL.Parameters(**plan.recipe.values)
    floor = Rates(plan.world, keys.rates, keys.delay_scale).at(plan.world.rounds)[2]
    return min(1.0, floor * math.sqrt(plan.world.arms))


def footprint(plan: Plan) -> dict[str, tuple[float, str]]:
    """The bytes that a run takes on this machine, by the key to blame, each with its cure.

    Flooded records in flight are left out: `refuse_too_large` sees to them.
    """
    world, engine, links = plan.world, plan.engine, plan.links_with_messages
    V, K, T = world.agents, world.arms, world.rounds
    actors = math.ceil(V / engine.agents_per_actor) if engine.kind == "ray" else 0
    here = 1 if engine.kind == "local" or engine.address is None else 0  # the share of the agents
    waiting = K * (min(world.diameter, T) + 2)
    held = {"flood": 16 * waiting + 4 * V, "tree": 6 * waiting}.get(plan.mixing.records, 0)
    ledgers = held if links and plan.declared.flood else 0
    state = V * (100 * K + ledgers) + links * (50 * K + 400)
    state += V * sum(array.nbytes for array in plan.declared.memory() if array.ndim > 2)
    if plan.mixing.way == "coded conserving":  # copies, and the codes that may become a base
        state += links * K * (32 + 2 * plan.mixing.bits)
    if plan.mixing.masks:
        state += V * len(plan.declared.channels) * 4096
    span = min(engine.barrier_every, T)
    lag = min(T, plan.longest_lag)
    requests = V if plan.rates is None else float(plan.rates.sum())
    feedback = plan.feedback
    spread = feedback.jitter + max(np.max(feedback.success_delay), np.max(feedback.failure_delay))
    awaited = min(T, feedback.delay + spread + (feedback.wait or 0))
    numbers = K * ridge.width(world.features) if plan.recipe.kind.takes_contexts else 0
    return {
        "environment": (
            here * 8 * numbers * (12 * V + links * (6 + lag))
            + 8 * world.features * requests * (2 + awaited),
            "use fewer features, arms, agents or links",
        ),
        "requests.rate": (
            0 if plan.rates is None else requests * (6 * T + 24 * K + 40 * span) + 48 * T * V,
            "lower the rates or the rounds",
        ),
        "feedback.delay": (
            here * awaited * (requests * (100 + K) + 600 * min(requests, spread + 1)),
            "shorten the delay or its jitter",
        ),
        "faults": (here * lag * links * (8 * K + 150), "shorten the delay"),
        "rounds": (T * (9 * V + 16 * K + 16 * actors + 200), "lower the rounds, agents or arms"),
        "output.trace": (
            32 * T * V * K if plan.trace else 0,
            "turn the trace off, or shorten the run",
        ),
        "topology.agents": ((1 + 2 * here) * state, "lower the agents, their links or the arms"),
        "engine.barrier_every": (here * span * (48 * links + 40 * V), "lower it"),
        "engine.agents_per_actor": (
            here * (actors and _RAY_BYTES + actors * ACTOR_BYTES),
            f"raise it, so that the agents share fewer than {actors:,} actors",
        ),
    }


def refuse_too_large(plan: Plan) -> list[str]:
    """Returns warnings for a run that fits, but will swell."""
    parts = footprint(plan)
    needed = sum(size for size, _ in parts.values())
    own = "rounds", "output.trace"  # what the coordinator holds
    in_actors = sum(parts[key][0] for key in parts.keys() - own) if plan.engine.kind == "ray" else 0
    if lack := shortage(needed, in_actors):
        key = max(parts, key=lambda key: parts[key][0])
        raise InputError(f"{key}: the run needs {lack}; {parts[key][1]}")
    backlog = foresee_backlog(plan)
    swelling = (
        "under these faults the flood repeats unacknowledged records, in messages of up to about "
        f"{backlog.message / 1e3:,.0f} kB: some {backlog.traffic / 1e9:,.0f} GB of traffic and "
        f"{backlog.memory / 1e9:,.1f} GB of memory"
    )
    cure = 'set algorithm.records = "tree", whose messages never grow'
    more = backlog.memory
    lack = shortage(needed + more, in_actors and in_actors + more) if more else None
    if lack and plan.recipe.built_in and plan.engine.address is None:
        raise InputError(f"faults: {swelling}, so the run needs {lack}; {cure}")
    return [f"{swelling}; {cure}"] if backlog.traffic >= WORTH_A_WARNING else []
