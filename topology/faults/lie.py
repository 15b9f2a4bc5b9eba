"""`lie`: agents send false values. It is the one fault at the sending end of a link."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge

from fedftrl.base.arrays import Bools, Floats, Keys
from fedftrl.base.draws import normals
from fedftrl.base.errors import InputError
from fedftrl.base.limits import Agents, Positive
from fedftrl.topology.faults.fault import AgentFault, During, Fate, FaultContext
from fedftrl.topology.graph import Graph

How = Literal["noise", "flip", "praise"]


@dataclass(frozen=True, kw_only=True)
class Lie(AgentFault):
    agents: Agents
    how: How
    arm: Annotated[int, Ge(0)] | None = None
    strength: Positive = 1e6
    """How far noise and praise are from the truth, in units of V."""

    def __post_init__(self) -> None:
        if self.how == "praise" and self.arm is None:
            raise InputError("arm: say which arm the liars praise")

    def notes(self, graph: Graph) -> list[str]:
        unused = []
        if self.arm is not None and self.how != "praise":
            unused.append("arm")
        if self.strength != Lie.strength and self.how == "flip":
            unused.append("strength")
        return [f'{key} has no effect on a lie with how = "{self.how}"' for key in unused]

    def plan(self, context: FaultContext) -> During:
        liars, keys = self.touched(context.links), context.agent_keys()
        size = self.strength * context.graph.size
        return During(self.window, _Lies(liars, self.how, self.arm or 0, size, keys))


@dataclass
class _Lies:
    liars: Bools
    how: How
    arm: int
    size: float
    keys: Keys

    def __call__(self, t: int, fate: Fate) -> None:
        if self.liars.any():
            fate.lies.append(self.error)

    def error(self, t: int, value: Floats, better: int) -> Floats:
        error = np.zeros_like(value)
        if self.how == "flip":
            error[self.liars] = -2 * value[self.liars]
        elif self.how == "noise":
            width = value.shape[1]
            draws = normals(self.keys[self.liars], t * width + np.arange(width))
            error[self.liars] = self.size * draws.T
        elif better:
            error[self.liars] = -better * self.size
            error[self.liars, self.arm] = better * self.size
        return error
