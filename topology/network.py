"""A connected graph with its mixing matrix P, its tree, and the scalars that agents are told."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.topology.distances import centre, distances_from
from fedftrl.topology.graph import Graph


@dataclass(frozen=True, eq=False)
class Tree:
    """The spanning tree on which agents add up exact sums."""

    parents: Ints
    """(V,): −1 for the root, and for an agent that is left out."""
    depths: Ints
    """(V,): hops from the root, in the tree and in the graph alike; −1 if it is left out."""
    height: int
    first: int = 1
    """The first round in which this tree is used."""

    @property
    def members(self) -> Bools:
        return self.depths >= 0

    @property
    def edges(self) -> Ints:
        """(n, 2) of (child, parent)."""
        children = np.flatnonzero(self.parents >= 0)
        return np.stack([children, self.parents[children]], axis=1)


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


def breadth_first_tree(graph: Graph) -> Tree:
    """Rooted at a centre of a connected graph, so that it is as low as can be."""
    depths = distances_from(graph, centre(graph))
    # The complete graph's tree is a star at agent 0, and needs no list of links.
    parents = depths - 1 if graph.is_complete else _parents(graph.starts, graph.neighbours, depths)
    return Tree(parents, depths, int(depths.max()))


@kernel
def _parents(starts: Ints, neighbours: Ints, depths: Ints) -> Ints:
    """Each agent takes, of its neighbours one level up, the first with the fewest children."""
    parents = np.full(len(depths), -1, dtype=np.int64)
    children = np.zeros(len(depths), dtype=np.int64)
    for agent in range(len(depths)):
        parent = -1
        for other in neighbours[starts[agent] : starts[agent + 1]]:
            if depths[other] < depths[agent] and (parent < 0 or children[other] < children[parent]):
                parent = other
        if parent >= 0:
            parents[agent] = parent
            children[parent] += 1
    return parents
