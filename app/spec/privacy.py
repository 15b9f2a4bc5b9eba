"""The keys of `[privacy]`, and what they ask of a run."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Gt

from fedftrl.agents.gossip.mixing import SharedNoise
from fedftrl.agents.host import Noise
from fedftrl.base.errors import InputError
from fedftrl.coordinator.plan import Plan

_EPSILONS_ON_SUMS = 1e-3, 1e3
_MOST_NAMED = 20


@dataclass(frozen=True)
class Privacy:
    epsilon: Annotated[float, Gt(0)] | bool | None = None
    noise: Literal["local", "batch", "shared"] = "local"
    masks: bool | None = None
    """None: as the noise needs."""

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

    @property
    def in_batches(self) -> bool:
        return bool(self.epsilon) and self.noise == "batch"

    @property
    def shares(self) -> bool:
        return bool(self.epsilon) and self.noise == "shared"

    @property
    def masked_by(self) -> str | None:
        """The key that asks for masks, if one does."""
        if self.shares:
            return "privacy.noise"
        return "privacy.masks" if self.masks else None


def settle_privacy(plan: Plan, privacy: Privacy) -> tuple[Plan, list[str]]:
    """The plan with its masks and its noise, and a note that names those whom masks fail."""
    own = shared = None
    if privacy.epsilon and privacy.noise == "shared":
        shared = SharedNoise(privacy.epsilon, float((1 / plan.crowds).sum()))
    elif privacy.epsilon and privacy.noise != "shared":
        own = Noise(privacy.noise, privacy.epsilon)
    if privacy.masked_by is None:
        return replace(plan, noise=own), []
    exact_replay = plan.engine.deadline_ms is None
    mixing = replace(plan.mixing, masks=True, noise=shared, exact_replay=exact_replay)
    plan = replace(plan, mixing=mixing, noise=own)
    if not (exposed := exposed_agents(plan)):
        return plan, []
    names = [plan.agent_names[v] if plan.agent_names else str(v) for v in exposed[:_MOST_NAMED]]
    more = len(exposed) - len(names)
    who = f"agent{'s' * (len(names) > 1)} {', '.join(names)}" + f" and {more:,} more" * (more > 0)
    left = "; noise alone protects those losses" if privacy.epsilon else ""
    return plan, [
        f"masks hide nothing of {who}: an agent with one neighbour is exposed to it{left}"
    ]


def exposed_agents(plan: Plan) -> list[int]:
    if plan.world.agents == 1 or not plan.declared.channels:
        return []
    return np.flatnonzero(plan.crowds == 1).tolist()
