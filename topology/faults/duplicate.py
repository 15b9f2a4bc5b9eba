"""`duplicate`: a message arrives twice."""

from dataclasses import dataclass

from fedftrl.base.arrays import Bools
from fedftrl.base.draws import Draws
from fedftrl.base.limits import Probability
from fedftrl.topology.faults.fault import Effect, Fate, FaultContext, LinkFault
from fedftrl.topology.graph import Graph


@dataclass(frozen=True, kw_only=True)
class Duplicate(LinkFault):
    probability: Probability

    def why_idle(self, graph: Graph) -> str | None:
        return super().why_idle(graph) if self.probability else "its probability is 0"

    def plan(self, context: FaultContext) -> Effect:
        draws = Draws(context.link_keys())
        return _Copies(self.window, self.touched(context.links), draws, self.probability)


@dataclass
class _Copies:
    window: range
    touched: Bools
    draws: Draws
    probability: float

    def apply(self, t: int, fate: Fate) -> None:
        if t in self.window:
            fate.copies += self.touched & (self.draws(t) < self.probability)
