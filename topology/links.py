"""A block's own links: all that its agents know of the network."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.draws import agent_keys, uniforms
from fedftrl.topology.graph import Graph
from fedftrl.topology.network import Network
from fedftrl.topology.tree import Tree

PARENT, CHILD = 1, 2


@dataclass(frozen=True, eq=False)
class Cover:
    """All that a block's agents know of whom masks hide them among, on one tree."""

    keyed: Bools
    """(links,) whether its two ends mask with a key."""
    crowds: Ints
    """(rows,) h(v)"""
    doses: float
    """Σ 1/h(v): how many full doses of shared noise are in a total."""


@dataclass(frozen=True, eq=False)
class TreePlace:
    """All that a block's agents know of a tree. They make no use of it before its first round."""

    first: int
    height: int
    depths: Ints
    """(rows,) −1 for an agent that is left out."""
    roles: Ints
    """(links,) what the far end is: `PARENT`, `CHILD`, or 0 off the tree."""


@dataclass(frozen=True, eq=False)
class Links:
    """Link i joins `owners[i]`, in the block, to `neighbours[i]`. They go by (owner, neighbour)."""

    agents: Ints
    """(rows,) ascending."""
    starts: Ints
    """(rows + 1,): a row's links are starts[row]…starts[row + 1] − 1."""
    neighbours: Ints
    weights: Floats
    """P(neighbour, owner): the weight given to what is heard on the link."""
    shares: Floats
    """P(owner, neighbour): the weight that the far end gives to what is said on it."""
    turns: Ints
    """(n, 2) of (round, link): when a link is the one edge that averages a pair."""
    trees: tuple[TreePlace, ...] = ()
    covers: tuple[Cover, ...] = ()
    """Under masks, one for each tree."""

    def __len__(self) -> int:
        return len(self.neighbours)

    @cached_property
    def rows(self) -> Ints:
        return np.repeat(np.arange(len(self.agents)), np.diff(self.starts))

    @cached_property
    def owners(self) -> Ints:
        return self.agents[self.rows]

    def find(self, owners: Ints, neighbours: Ints) -> Ints:
        """The numbers of these links; −1 for those that are not the block's."""
        return _find(_codes(self.owners, self.neighbours), _codes(owners, neighbours))


def split_links(
    network: Network, pairing: Ints, blocks: list[Ints], with_tree: bool = False
) -> list[Links]:
    graph = network.graph
    weights = link_weights(network)
    shares = weights[graph.opposites]
    owners = graph.owners
    rounds = np.repeat(np.arange(1, len(pairing) + 1), 2)
    paired = _codes(pairing.ravel(), pairing[:, ::-1].ravel())
    trees, split = network.trees if with_tree else (), []
    for agents in blocks:
        own = np.concatenate([np.arange(graph.starts[v], graph.starts[v + 1]) for v in agents])
        turn = _find(_codes(owners[own], graph.neighbours[own]), paired)
        split.append(
            Links(
                agents=agents,
                starts=np.concatenate([[0], np.cumsum(graph.degrees[agents])]),
                neighbours=graph.neighbours[own],
                weights=weights[own],
                shares=shares[own],
                turns=np.stack([rounds, turn], axis=1)[turn >= 0],
                trees=tuple(_place(t, agents, owners[own], graph.neighbours[own]) for t in trees),
            )
        )
    return split


def _place(tree: Tree, agents: Ints, owners: Ints, neighbours: Ints) -> TreePlace:
    up, down = tree.parents[owners] == neighbours, tree.parents[neighbours] == owners
    return TreePlace(tree.first, tree.height, tree.depths[agents], PARENT * up + CHILD * down)


def link_weights(network: Network) -> Floats:
    if network.weights is None:
        return np.full(2 * network.graph.edges, 1 / network.graph.size)
    return network.weights


def draw_pairing(graph: Graph, rounds: int, seed: int) -> Ints:
    """(T, 2): the ends of one uniformly random edge for each round. (0, 2) without edges."""
    if graph.edges == 0:
        return np.empty((0, 2), dtype=np.int64)
    draws = uniforms(agent_keys(seed, "pairing", range(2)), np.arange(1, rounds + 1))
    if graph.pairs is not None:
        return graph.pairs[(draws[:, 0] * graph.edges).astype(np.int64)]
    one = (draws[:, 0] * graph.size).astype(np.int64)
    other = (one + 1 + (draws[:, 1] * (graph.size - 1)).astype(np.int64)) % graph.size
    return np.stack([one, other], axis=1)


def _codes(owners: Ints, neighbours: Ints) -> Ints:
    return (owners << 32) + neighbours


def _find(ordered: Ints, wanted: Ints) -> Ints:
    places = np.searchsorted(ordered, wanted)
    return np.where(np.append(ordered, -1)[places] == wanted, places, -1)
