"""The keys of `[privacy]`, and what they ask of a run."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Gt, Le

from fedftrl.agents.host import Noise
from fedftrl.agents.privacy.contexts import OnContexts
from fedftrl.agents.recipe import Recipe
from fedftrl.base.errors import InputError
from fedftrl.base.features import Features
from fedftrl.coordinator.plan import Plan

_EPSILONS_ON_SUMS = 1e-3, 1e3
_MOST_NAMED = 20
CURES_FOR_EXPOSURE = (
    "use a graph with more links, add noise with privacy.epsilon, or accept it with "
    "privacy.allow_exposed = true"
)


@dataclass(frozen=True)
class Privacy:
    epsilon: Annotated[float, Gt(0)] | bool | None = None
    noise: Literal["local", "batch", "shared"] = "local"
    delta: Annotated[float, Ge(1e-15), Le(0.01)] = 1e-6
    """Of batch noise on contexts."""
    masks: bool | None = None
    """None: as the noise needs."""
    allow_exposed: bool = False
    allow_replay: bool = False

    def __post_init__(self) -> None:
        if self.epsilon is True:
            raise InputError("epsilon: must be a number such as 1.0, or false, not true")
        if self.noise == "local" or self.epsilon is False:
            return
        if self.epsilon is None:
            raise InputError(f"noise: {self.noise} noise needs privacy.epsilon, such as 1.0")
        if self.masks is False and self.noise == "shared":
            raise InputError("masks: shared noise protects nobody without masks; remove this key")
        least, most = _EPSILONS_ON_SUMS
        if not least <= self.epsilon <= most:
            raise InputError(
                f"epsilon: with {self.noise} noise it must be from {least:g} to {most:g}, "
                f"not {self.epsilon:g}"
            )

    def own_noise(self, recipe: Recipe, features: Features | None) -> Noise | None:
        """That which each agent adds by itself."""
        if not self.epsilon or self.noise == "shared":
            return None
        if not (features and recipe.kind.takes_contexts):
            return Noise(self.noise, self.epsilon)
        size = OnContexts.calibrated(self.epsilon, self.delta, len(features))
        return Noise(self.noise, self.epsilon, size)

    @property
    def is_local(self) -> bool:
        return bool(self.epsilon) and self.noise == "local"

    @property
    def in_batches(self) -> bool:
        return bool(self.epsilon) and self.noise == "batch"

    @property
    def shares(self) -> bool:
        return bool(self.epsilon) and self.noise == "shared"

    @property
    def may_expose(self) -> bool:
        return bool(self.epsilon) or self.allow_exposed

    @property
    def masked_by(self) -> str | None:
        """The key that asks for masks, if one does."""
        if self.shares:
            return "privacy.noise"
        return "privacy.masks" if self.masks else None


def settle_privacy(plan: Plan, privacy: Privacy) -> Plan:
    """The plan with its masks and its noise."""
    epsilon, engine = privacy.epsilon or None, plan.engine
    exact_replay = engine.deadline_ms is None
    own = privacy.own_noise(plan.recipe, plan.features)
    masks, shared = privacy.masked_by is not None, epsilon if privacy.shares else None
    mixing = replace(plan.mixing, masks=masks, shared_epsilon=shared, exact_replay=exact_replay)
    plan = replace(plan, mixing=mixing, noise=own)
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
    who = named(plan, exposed)
    return f"masks hide nothing of {who}: an agent with one neighbour is exposed to it"


def named(plan: Plan, agents: list[int]) -> str:
    names = [plan.agent_names[v] if plan.agent_names else str(v) for v in agents[:_MOST_NAMED]]
    more = len(agents) - len(names)
    return f"agent{'s' * (len(names) > 1)} {', '.join(names)}" + f" and {more:,} more" * (more > 0)


def exposed_agents(plan: Plan) -> list[int]:
    if not plan.mixing.masks or plan.world.agents == 1 or not plan.declared.channels:
        return []
    return np.flatnonzero(plan.crowds == 1).tolist()
