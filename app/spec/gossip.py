"""The keys that say how agents gossip, and what they come to in one run."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

from fedftrl.agents.gossip.exchange import Mixing
from fedftrl.base.limits import MAX_AGENTS
from fedftrl.coordinator.plan import Plan


@dataclass(frozen=True)
class AnyAlgorithm:
    diameter: Annotated[int, Ge(0), Le(MAX_AGENTS)] | None = None
    mixing: Literal["auto", "plain", "conserving"] = "auto"
    records: Literal["auto", "flood", "tree"] = "auto"


RESERVED = ("diameter", "mixing")
"""A plug-in may have a field named as any other key above, and that key is then its own."""


@dataclass(frozen=True)
class Messages:
    pass


@dataclass(frozen=True)
class Privacy:
    epsilon: Annotated[float, Gt(0)] | None = None


def settle_gossip(
    plan: Plan, algorithm: AnyAlgorithm, messages: Messages, privacy: Privacy
) -> tuple[Plan, list[str]]:
    """The plan with its way of gossiping, and notes on what was chosen or left aside."""
    unreliable = plan.engine.deadline_ms is not None or any(fault.harms for fault in plan.faults)
    conserving = algorithm.mixing == "conserving" or (algorithm.mixing == "auto" and unreliable)
    weights, graph = plan.network.weights, plan.network.graph
    if weights is not None and abs(weights - weights[graph.opposites]).max(initial=0) > 1e-9:
        plan = replace(plan, world=replace(plan.world, symmetric=False))
    return replace(plan, mixing=Mixing(conserving, unreliable), epsilon=privacy.epsilon), []
