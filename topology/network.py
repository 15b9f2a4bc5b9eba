"""A connected graph with its mixing matrix P, and the scalars that agents are told."""

from dataclasses import dataclass
from functools import cached_property

from fedftrl.base.arrays import Floats
from fedftrl.topology.graph import Graph
from fedftrl.topology.tree import Tree, breadth_first_tree


@dataclass(frozen=True, eq=False)
class Network:
    graph: Graph
    weights: Floats | None
    """(links,): P(neighbour, owner), the weight that a link's owner gives to what it hears there.
    None means 1/V everywhere on the complete graph, which then needs no V × V array."""
    diameter: int
    sigma2: float
    diameter_is_bound: bool = False
    """`diameter` may be more than the true D."""
    sigma2_is_estimate: bool = False
    """`sigma2` may be a little less than the true σ₂."""
    survivors: tuple[Tree, ...] = ()
    """The trees of exact sums, one after another, where faults make them differ from `tree`."""

    @cached_property
    def tree(self) -> Tree:
        return breadth_first_tree(self.graph)

    @property
    def trees(self) -> tuple[Tree, ...]:
        return self.survivors or (self.tree,)
