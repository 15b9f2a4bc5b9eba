"""`delay`: a message arrives `lag` rounds late, plus 0 to `jitter` more."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from fedftrl.base.arrays import Bools
from fedftrl.base.draws import Draws
from fedftrl.base.limits import MAX_ROUNDS
from fedftrl.topology.faults.fault import Effect, Fate, FaultContext, LinkFault
from fedftrl.topology.graph import Graph

_Rounds = Annotated[int, Ge(0), Le(MAX_ROUNDS)]


@dataclass(frozen=True, kw_only=True)
class Delay(LinkFault):
    lag: _Rounds = 0
    jitter: _Rounds = 0

    @property
    def harms(self) -> bool:
        return self.lag + self.jitter > 0

    def why_idle(self, graph: Graph) -> str | None:
        return super().why_idle(graph) if self.harms else "its lag and jitter are 0"

    def plan(self, context: FaultContext) -> Effect:
        draws = Draws(context.link_keys())
        return _Lateness(self.window, self.touched(context.links), draws, self.lag, self.jitter)


@dataclass
class _Lateness:
    window: range
    touched: Bools
    draws: Draws
    lag: int
    jitter: int

    def apply(self, t: int, fate: Fate) -> None:
        if t in self.window:
            extra = (self.draws(t) * (self.jitter + 1)).astype(np.int64)
            fate.lag += np.where(self.touched, self.lag + extra, 0)
