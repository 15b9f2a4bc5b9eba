"""What a run's summary says was private and from whom, and when noise is drawn twice."""

import json
from typing import Any

from fedftrl.base.errors import quantity
from fedftrl.coordinator.barriers import Outcome
from fedftrl.coordinator.plan import Plan
from fedftrl.spec.privacy import exposed_agents, replays_spend_again

SPENT_AGAIN = "which spends ε again against anyone who sees the messages of both"


def privacy_summary(plan: Plan, outcome: Outcome) -> dict[str, Any]:
    masks, shared = plan.mixing.masks, plan.mixing.shared_epsilon
    epsilon = shared or plan.epsilon
    on_contexts = plan.noise.on_contexts if plan.noise else None
    return {
        "statement": _statement(plan),
        "masks": masks,
        "noise": None if epsilon is None else plan.noise.kind if plan.noise else "shared",
        "epsilon": epsilon,
        "delta": on_contexts.delta if on_contexts else None,
        "crowd": int(plan.crowds.min()) if masks else None,
        "exposed": exposed_agents(plan) if masks else None,
        "handshake_bytes": outcome.accounts.tally.handshake_bytes,
    }


def _statement(plan: Plan) -> str:
    mixing = plan.mixing
    if plan.world.agents > 1 and mixing.scheme == "central":
        return "none: the central learner gets every agent's losses"
    if plan.world.agents == 1 or not plan.declared.channels or mixing.silent:
        return "nothing passed between agents"
    claims = []
    if epsilon := mixing.shared_epsilon or plan.epsilon:
        whom = "all other agents together" if plan.epsilon else "any one other agent"
        claim = f"each loss is private (ε = {epsilon:g})"
        if plan.noise and (size := plan.noise.on_contexts):
            claim = f"each context and its loss are private (ε = {epsilon:g}, δ = {size.delta:g})"
        claim += f" from {whom}"
        if replays_spend_again(plan):
            claim += ", but each recovery or resume under deadlines can spend ε again"
        claims.append(claim)
    if mixing.masks:
        crowds = plan.crowds
        hidden, exposed = crowds[crowds > 1], int((crowds == 1).sum())
        if not len(hidden):
            claims.append("masks hide nothing on this graph")
        else:
            claim = f"an agent sees only sums over {hidden.min():,} or more others"
            if exposed:
                claim += f", apart from the numbers of {quantity(exposed, 'exposed agent')}"
            claims.append(claim)
    seen = "losses and contexts" if plan.features and plan.recipe.kind.takes_contexts else "losses"
    exposure = f"none: a neighbour may work out an agent's {seen} from its messages"
    return "; ".join(claims) or exposure


def noised_losses(spec: dict[str, Any]) -> str | None:
    """A key that is equal for private runs on the same losses. None for a run without noise."""
    if not isinstance(privacy := spec.get("privacy"), dict) or privacy.get("epsilon") is None:
        return None
    environment = spec.get("environment")
    if isinstance(environment, dict) and "path" in environment:  # data, whatever the seed
        return str(environment["path"])
    return json.dumps([environment, spec.get("seed")], sort_keys=True, default=str)
