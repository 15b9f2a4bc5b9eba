"""What exact mixing comes to in one run: the trees on which it sums, and what to say of them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedftrl.agents.channels import Average
from fedftrl.base.arrays import Ints
from fedftrl.base.errors import InputError
from fedftrl.coordinator.plan import Plan
from fedftrl.spec.privacy import CURES_FOR_EXPOSURE, named
from fedftrl.topology.crowds import key_pairs
from fedftrl.topology.links import split_links
from fedftrl.topology.survivors import surviving_trees

_MOST_TREES, _MOST_BYTES_OF_HISTORY = 1000, 10**9


def settle_waves(plan: Plan, may_expose: bool, stored: bool) -> tuple[Plan, list[str]]:
    world, mixing, wired = plan.world, plan.mixing, plan.wired
    length = 2 * wired.tree.height
    notes = []
    if 2 * length > world.rounds:
        notes.append(
            f"a wave takes about {length:,} rounds on this graph, and the run has "
            f"{world.rounds:,}; agents hear nothing of each other before the first total comes"
        )
    if not any(fault.harms for fault in plan.faults) and plan.presence is None:
        return plan, notes
    (links,) = split_links(wired, plan.pairing, [plan.everyone])
    effects = plan.effects(links, wired.graph)
    keyed = key_pairs(wired) if mixing.masks and not may_expose else None
    per_tree = 32 * world.agents * sum(c.value.shape[1] for c in plan.declared.channels)
    most = min(_MOST_TREES, max(2, _MOST_BYTES_OF_HISTORY // per_tree))
    assert mixing.timeout is not None
    trees, alone = surviving_trees(
        wired, world.rounds, mixing.timeout, effects, plan.presence, keyed, most
    )
    # If a wave is given up, a share of an average is sent again, while that of a sum is dropped.
    resends = any(isinstance(channel, Average) for channel in plan.declared.channels)
    if keyed is not None and resends and len(trees) > 1 and not stored:
        raise InputError(
            f"privacy.masks: in round {trees[1].first:,} these faults make agents give up a wave "
            "and send their shares again, which can show a partial sum to the root or to an agent "
            "that cuts the graph; add noise with privacy.epsilon, or accept it with "
            "privacy.allow_exposed = true"
        )
    plan = replace(plan, network=replace(plan.network, survivors=tuple(trees)))
    lengths = np.diff([tree.first for tree in trees], append=world.rounds + 1)
    idle = sum(n for n, tree in zip(lengths, trees, strict=True) if not tree.height)
    if keyed is not None and 2 * idle > world.rounds:
        raise InputError(
            f"privacy.masks: in {idle:,} of {world.rounds:,} rounds, these faults leave no agents "
            f"who could sum with none of them exposed; {CURES_FOR_EXPOSURE}"
        )
    return plan, [*notes, *_left_out(plan, alone, 2 * mixing.timeout, masked=keyed is not None)]


def _left_out(plan: Plan, alone: Ints, usual: int, masked: bool) -> Iterator[str]:
    """Any agent that returns is left out for the `usual` rounds at most, which needs no note."""
    if agents := np.flatnonzero(alone > usual).tolist():
        why = "cut off from the largest part" + (", or would be exposed" if masked else "")
        yield (
            f"exact sums go on without {named(plan, agents)} in up to {alone.max():,} of "
            f"{plan.world.rounds:,} rounds: an agent is left out while it is {why}"
        )
