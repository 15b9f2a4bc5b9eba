"""The keys that say how agents gossip, and what they come to in one run."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from annotated_types import Ge, Le

from fedftrl.agents.gossip.mixing import Mixing, RecordsScheme
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_AGENTS, MAX_AGENTS_FLOODING, Positive
from fedftrl.coordinator.plan import Plan
from fedftrl.spec.budget import Messages, within_budget
from fedftrl.spec.network import fit_to_the_links
from fedftrl.spec.privacy import Privacy, settle_privacy
from fedftrl.spec.schemes import choose_scheme


@dataclass(frozen=True)
class AnyAlgorithm:
    diameter: Annotated[int, Ge(0), Le(MAX_AGENTS)] | None = None
    mixing: Literal["auto", "plain", "conserving", "clipped", "exact"] = "auto"
    radius: Positive = 1.0
    records: Literal["auto", "flood", "tree", "averaged"] = "auto"


RESERVED = ("diameter", "mixing")
"""A plug-in may have a field named as any other key above, and that key is then its own."""


def settle_gossip(
    plan: Plan, algorithm: AnyAlgorithm, messages: Messages, privacy: Privacy
) -> tuple[Plan, list[str]]:
    """The plan with its way of gossiping, and notes on what was chosen or left aside."""
    lossy = plan.engine.deadline_ms is not None or any(fault.harms for fault in plan.faults)
    world, weights, graph = plan.world, plan.network.weights, plan.network.graph
    if weights is not None and abs(weights - weights[graph.opposites]).max(initial=0) > 1e-9:
        world = replace(world, symmetric=False)
    scheme = choose_scheme(plan.declared, algorithm.mixing, privacy.masked_by, lossy)
    mixing = Mixing(scheme, network="lossy" if lossy else "reliable", radius=algorithm.radius)
    mixing = fit_to_the_links(
        replace(plan, world=world), mixing, algorithm.mixing, algorithm.records
    )
    mixing, notes = within_budget(mixing, messages, plan.declared)
    if plan.declared.flood is None and algorithm.records != "auto":
        notes.append("algorithm.records has no effect, since the algorithm makes no records")
    elif plan.declared.flood is not None and mixing.records != "averaged":
        mixing = replace(mixing, records=_records(plan, algorithm.records, mixing))
    if mixing.records == "tree" and world.diameter < (needed := _needed_by_the_tree(plan)):
        notes.append(
            f"the tree has height {plan.network.tree.height}, so agents are told D = {needed}, "
            f"not {world.diameter}, and records are applied that much later"
        )
        world = replace(world, diameter=needed)
    if mixing.scheme == "exact" and plan.declared.channels:
        notes += _on_slow_waves(plan)
    plan, exposed = settle_privacy(replace(plan, world=world, mixing=mixing), privacy)
    return plan, notes + exposed


def _records(plan: Plan, asked: Literal["auto"] | RecordsScheme, mixing: Mixing) -> RecordsScheme:
    world, lossy = plan.world, mixing.network == "lossy"
    if asked == "averaged" or (asked == "auto" and (mixing.coded or mixing.period > 1)):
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


def _on_slow_waves(plan: Plan) -> list[str]:
    length, rounds = 2 * plan.network.tree.height, plan.world.rounds
    if 2 * length <= rounds:
        return []
    return [
        f"a wave takes about {length:,} rounds on this graph, and the run has {rounds:,}; "
        "agents hear nothing of each other before the first total comes"
    ]
