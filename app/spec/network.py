"""Checks of membership and liars, and notes on links that leave agents unheard."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.agents.channels import Average, Broadcast
from fedftrl.base.errors import InputError
from fedftrl.coordinator.plan import Plan
from fedftrl.topology.faults.lie import Lie
from fedftrl.topology.faults.membership import Leave
from fedftrl.topology.parts import describe_parts, part_sizes, unreached


def check_members(plan: Plan, stored: bool) -> list[str]:
    """Refuses what cannot be served or scored, and returns notes."""
    kind = ALGORITHMS.get(plan.recipe.built_in or "")
    for number, fault in enumerate(plan.faults):
        if isinstance(fault, Lie) and (fault.arm or 0) >= plan.world.arms:
            raise InputError(
                f"faults.{number}.arm: there is no arm {fault.arm}; "
                f"they are 0 to {plan.world.arms - 1}"
            )
        if isinstance(fault, Leave) and kind is not None:
            move = "join" if fault.arrives else "leave"
            if why := kind.cannot_serve.get(move):
                raise InputError(
                    f"faults.{number}: under {plan.recipe.name} no agent can {move}: {why}"
                )
    if not any(plan.weights[counted].any() for _, counted in plan.counted.stretches):
        raise InputError("requests.rate: only liars have requests, so there is no regret to count")
    if plan.mixing.silent:
        return list(_idle_lies(plan, stored))
    split = islice(_split_by_absence(plan), 1)
    return [*_idle_lies(plan, stored), *split, *_ends_early(plan), *_hardly_heard(plan)]


def _hardly_heard(plan: Plan) -> Iterator[str]:
    network = plan.network
    uneven = network.graph.arcs is not None and network.sigma2_is_estimate
    if uneven and plan.declared.channels and 1 - network.sigma2 < 1e-3 / plan.world.rounds:
        yield (
            f"so little mass reaches some agents along the arcs that 1 − σ₂ is about "
            f"{1 - network.sigma2:.1g}; expect little learning in {plan.world.rounds:,} rounds"
        )


def _ends_early(plan: Plan) -> Iterator[str]:
    contacts, rounds = plan.network.graph.contacts, plan.world.rounds
    if contacts is not None and 0 < (last := contacts[:, 3].max(initial=0)) < 0.9 * rounds:
        yield f"no link is up after round {last:,} of {rounds:,}, so agents then learn alone"


def _idle_lies(plan: Plan, stored: bool) -> Iterator[str]:
    widths = [
        c.value.shape[1] for c in plan.declared.channels if isinstance(c, Average | Broadcast)
    ]
    for number, fault in enumerate(plan.faults):
        if not isinstance(fault, Lie):
            continue
        if not widths or not plan.network.graph.edges or plan.mixing.silent:
            why = "no average or broadcast is sent"
        elif fault.how == "praise" and plan.world.arms not in widths:
            why = "praise needs an average or broadcast with one column for each arm"
            if not stored:  # the algorithm would seem to withstand them
                raise InputError(f'faults.{number}.how: {why}; try "noise" or "flip"')
        else:
            continue
        yield f"faults.{number} (lie) changes no message, only whose regret counts: {why}"


def _split_by_absence(plan: Plan) -> Iterator[str]:
    graph = plan.network.graph
    if plan.presence is None or graph.pairs is None:
        return
    for span, present in plan.presence.stretches(plan.world.rounds):
        pairs = (np.cumsum(present) - 1)[graph.pairs[present[graph.pairs].all(axis=1)]]
        if present.any() and len(sizes := part_sizes(int(present.sum()), pairs)) > 1:
            yield (
                f"in rounds {span.start + 1:,} to {span.stop:,}, the agents that are present fall "
                f"into {describe_parts(sizes)}, which cannot hear each other"
            )
        elif present.any() and graph.arcs is not None:
            arcs = (np.cumsum(present) - 1)[graph.arcs[present[graph.arcs].all(axis=1)]]
            if apart := unreached(int(present.sum()), arcs):
                sender, receiver = np.flatnonzero(present)[list(apart)]
                yield (
                    f"in rounds {span.start + 1:,} to {span.stop:,}, no path of one-way links "
                    f"leads from agent {sender} to agent {receiver} among those present"
                )
