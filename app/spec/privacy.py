"""What `[privacy]` comes to in one run, and whom its masks would not hide."""

from dataclasses import replace

import numpy as np

from fedftrl.base.errors import InputError, whose
from fedftrl.coordinator.plan import Plan
from fedftrl.spec.learner import Privacy

CURES_FOR_EXPOSURE = (
    "use a graph with more links, add noise with privacy.epsilon, or accept it with "
    "privacy.allow_exposed = true"
)


def settle_privacy(plan: Plan, privacy: Privacy) -> Plan:
    """The plan with its masks and its noise."""
    epsilon, engine = privacy.epsilon or None, plan.engine
    exact_replay = engine.deadline_ms is None
    masks, shared = privacy.masked_by is not None, epsilon if privacy.added == "shared" else None
    mixing = replace(plan.mixing, masks=masks, shared_epsilon=shared, exact_replay=exact_replay)
    plan = replace(plan, mixing=mixing)
    if replays_spend_again(plan) and not privacy.allow_replay:
        raise InputError(
            "engine.deadline_ms: under deadlines, rounds that a recovery or a resume plays again "
            "may come out otherwise, and spend ε again on their losses; remove the deadline, or "
            "accept that with privacy.allow_replay = true"
        )
    if not privacy.may_expose and (exposed := exposed_agents(plan)):
        raise InputError(f"privacy.masks: {_hide_nothing(plan, exposed)}; {CURES_FOR_EXPOSURE}")
    return plan


def replays_spend_again(plan: Plan) -> bool:
    """Simulated deadlines replay exactly, but shared noise is drawn anew under any."""
    own = plan.noise is not None and plan.engine.kind == "ray"
    return not plan.mixing.exact_replay and (own or plan.mixing.shared_epsilon is not None)


def on_the_exposed(plan: Plan, privacy: Privacy) -> list[str]:
    left = "; noise alone protects those losses" if privacy.epsilon else ""
    return [_hide_nothing(plan, exposed) + left] if (exposed := exposed_agents(plan)) else []


def _hide_nothing(plan: Plan, exposed: list[int]) -> str:
    who = whose(exposed, plan.agent_names, most=20)
    return f"masks hide nothing of {who}: an agent with one neighbour is exposed to it"


def exposed_agents(plan: Plan) -> list[int]:
    if not plan.mixing.masks or plan.world.agents == 1 or not plan.declared.channels:
        return []
    return np.flatnonzero(plan.crowds == 1).tolist()
