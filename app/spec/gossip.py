"""How the agents of one run gossip, given its keys, its graph and its faults."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from fedftrl.agents.algorithm import Block
from fedftrl.agents.channels import Average, Sum
from fedftrl.agents.gossip.mixing import Messages, Mixing, RecordsScheme, Scheme
from fedftrl.base.arrays import Ints
from fedftrl.base.errors import InputError, whose
from fedftrl.base.limits import MAX_AGENTS_FLOODING, unread
from fedftrl.coordinator.plan import Plan
from fedftrl.spec import combinations as can
from fedftrl.spec.budget import cuts, on_the_budget
from fedftrl.spec.learner import AnyAlgorithm, Privacy
from fedftrl.spec.privacy import CURES_FOR_EXPOSURE, on_the_exposed, settle_privacy
from fedftrl.topology.crowds import key_pairs
from fedftrl.topology.links import split_links
from fedftrl.topology.survivors import surviving_trees

_LEAST_TIMEOUT = 16
_MOST_TREES, _MOST_BYTES_OF_HISTORY = 1000, 10**9


def settle_gossip(
    plan: Plan, algorithm: AnyAlgorithm, messages: Messages, privacy: Privacy, stored: bool
) -> tuple[Plan, list[str]]:
    """The plan with its way of gossiping, and notes on what was chosen or left aside."""
    lossy = plan.engine.deadline_ms is not None or any(fault.harms for fault in plan.faults)
    world, weights, graph = plan.world, plan.network.weights, plan.network.graph
    if weights is not None and abs(weights - weights[graph.opposites]).max(initial=0) > 1e-9:
        world = replace(world, symmetric=False)
    one_way = graph.arcs is not None
    changing = graph.contacts is not None or plan.presence is not None
    unfit_for_plain = lossy or one_way or (changing and not world.symmetric)
    # Gossip every few rounds leaves agents far apart, while one exact sum brings them together.
    rare = plan.recipe.kind.talks_every > 1 and messages.every > 1
    whole = messages.bits == 64 and messages.top is None
    averages = all(type(channel) is Average for channel in plan.declared.channels)
    in_waves = rare and whole and averages and not (unfit_for_plain or changing or plan.liars)
    auto = usual_scheme(plan.declared, in_waves or bool(privacy.masked_by), unfit_for_plain)
    mixing = Mixing(
        auto if algorithm.mixing == "auto" else algorithm.mixing,
        network="lossy" if lossy else "reliable",
        radius=algorithm.radius,
        one_way=one_way,
        changing=changing,
        **vars(messages),
    )
    mixing = replace(mixing, timeout=_timeout(plan, mixing.scheme, messages.timeout))
    plan = replace(plan, world=world, mixing=mixing)
    can.refuse_clashes(_combined(plan, algorithm, privacy))
    notes = list(on_the_budget(mixing, messages, plan.declared))
    if plan.declared.flood is None and algorithm.records != "auto":
        notes.append(unread("algorithm.records", ", since the algorithm makes no records"))
    mixing = replace(mixing, records=_records(plan, algorithm.records))
    if mixing.records == "tree" and world.diameter < (needed := _needed_by_the_tree(plan)):
        notes.append(
            f"the tree has height {plan.network.tree.height}, so agents are told D = {needed}, "
            f"not {world.diameter}, and records are applied that much later"
        )
        world = replace(world, diameter=needed)
    plan = settle_privacy(replace(plan, world=world, mixing=mixing), privacy)
    if mixing.scheme == "exact" and plan.declared.channels:
        plan, on_waves = _settle_waves(plan, privacy.may_expose, stored)
        notes += on_waves
    return plan, notes + on_the_exposed(plan, privacy)


def _timeout(plan: Plan, scheme: Scheme, asked: int | None) -> int | None:
    lag = plan.longest_lag
    if scheme == "exact":  # two waves
        return asked or max(_LEAST_TIMEOUT, 4 * plan.network.tree.height * (1 + lag))
    return (asked or _LEAST_TIMEOUT + lag) if scheme == "clipped" else None


def usual_scheme(declared: Block, in_waves: bool = False, unfit_for_plain: bool = False) -> Scheme:
    if in_waves or any(isinstance(channel, Sum) for channel in declared.channels):
        return "exact"
    return "conserving" if unfit_for_plain else "plain"


def _combined(plan: Plan, algorithm: AnyAlgorithm, privacy: Privacy) -> dict[str, str | None]:
    """All that the run has, each with the key that brings it about."""
    mixing, graph, declared = plan.mixing, plan.network.graph, plan.declared
    traffic = vars(plan.requests) | vars(plan.feedback)
    defaults = vars(type(plan.requests)()) | vars(type(plan.feedback)())
    changed = next((key for key in traffic if traffic[key] != defaults[key]), "")
    section = "requests" if hasattr(plan.requests, changed) else "feedback"
    implied = algorithm.mixing == "auto" and mixing.scheme == "exact"
    mixing_key = (privacy.masked_by or "algorithm.name") if implied else "algorithm.mixing"
    code_key = "messages.top" if mixing.top else "messages.bits"
    talks = declared.channels and not mixing.silent
    unequal = plan.rates is not None and plan.world.aim == "agents" and np.ptp(plan.rates) > 0
    things = [
        (f'"{mixing.scheme}" mixing', mixing_key, True),
        (f'"{algorithm.records}" records', "algorithm.records", talks and declared.flood),
        (can.CODE, code_key, mixing.coded and talks),
        (can.TOP, "messages.top", talks and mixing.step is None and cuts(mixing, declared)),
        (can.MASKS, privacy.masked_by, True),
        (can.SHARED_NOISE, "privacy.noise", privacy.added == "shared"),
        (can.LOCAL_NOISE, "privacy.noise", privacy.added == "local"),
        (can.BATCH_NOISE, "privacy.noise", privacy.added == "batch"),
        (can.DIRECTED, "topology.directed", mixing.one_way),
        (can.CHANGING, "topology", graph.contacts is not None),
        (can.MEMBERSHIP, "faults", plan.presence),
        (can.LIARS, "faults", plan.liars),
        (can.LOSSY, "faults", mixing.network == "lossy"),
        (can.LOPSIDED, "topology.weights", not plan.world.symmetric and not mixing.one_way),
        (can.TRAFFIC, f"{section}.{changed}", changed),
        (can.EQUAL_AGENTS, "aim", unequal),
    ]
    has = {thing: key for thing, key, there in things if there}
    return has | can.of_algorithm(declared, plan.recipe.kind)


def _records(plan: Plan, asked: Literal["auto"] | RecordsScheme) -> RecordsScheme:
    world, mixing, lossy = plan.world, plan.mixing, plan.mixing.network == "lossy"
    in_step = mixing.scheme in ("plain", "conserving") and not (mixing.changing or mixing.one_way)
    if plan.declared.flood is None:
        return "flood" if in_step else "averaged"
    whole = plan.losses_come_singly and not mixing.coded and mixing.period == 1
    if asked == "averaged" or mixing.silent or (asked == "auto" and not (in_step and whole)):
        return "averaged"
    if world.agents > MAX_AGENTS_FLOODING:
        if asked == "flood":
            raise InputError(
                f'algorithm.records: "flood" serves at most {MAX_AGENTS_FLOODING:,} agents, and '
                f'there are {world.agents:,}; use "tree"'
            )
        return "tree"
    if asked != "auto":
        return asked
    pays = world.agents > world.arms and not lossy
    return "tree" if pays and world.diameter >= _needed_by_the_tree(plan) else "flood"


def _needed_by_the_tree(plan: Plan) -> int:
    """The least D with which every agent has each sum by the round in which it is due."""
    return 2 * plan.network.tree.height - 2


def _settle_waves(plan: Plan, may_expose: bool, stored: bool) -> tuple[Plan, list[str]]:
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
        why = "it is cut off from the largest part" + (", or would be exposed" if masked else "")
        yield (
            f"exact sums go on without {whose(agents, plan.agent_names)} in up to "
            f"{alone.max():,} of {plan.world.rounds:,} rounds: an agent is left out while {why}"
        )
