"""Foresees how far the flood of records will swell under a run's faults.

A message repeats every record that its link has not acknowledged. So it grows with the round trip
on a slow link, and all through a silence on a cut one.
"""

import math
from dataclasses import dataclass

import numpy as np

from fedftrl.agents.algorithms.fedftrl import FedFTRL
from fedftrl.agents.maths.rates import Rates
from fedftrl.agents.wire.codec import RECORD
from fedftrl.coordinator.plan import Plan
from fedftrl.topology.distances import distances_from
from fedftrl.topology.faults.fault import Fate

WORTH_A_WARNING = 1e9
"""Bytes of repeats."""
_SAMPLES, _ROUNDS_A_SAMPLE = 32, 8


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
