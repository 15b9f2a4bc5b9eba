"""Cuts a network into the links of each block of agents."""

from dataclasses import replace

import numpy as np

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.draws import agent_keys, uniforms
from fedftrl.base.links import CHILD, PARENT, Links, TreePlace
from fedftrl.topology.graph import Graph
from fedftrl.topology.network import Network, Tree


def split_links(
    network: Network, pairing: Ints, blocks: list[Ints], with_tree: bool = False
) -> list[Links]:
    graph = network.graph
    weights = link_weights(network)
    shares = weights[graph.opposites]
    owners = graph.owners
    rounds = np.repeat(np.arange(1, len(pairing) + 1), 2)
    trees, split = network.trees if with_tree else (), []
    for agents in blocks:
        own = np.concatenate([np.arange(graph.starts[v], graph.starts[v + 1]) for v in agents])
        links = Links(
            agents=agents,
            starts=np.concatenate([[0], np.cumsum(graph.degrees[agents])]),
            neighbours=graph.neighbours[own],
            weights=weights[own],
            shares=shares[own],
            turns=pairing[:0],
            trees=tuple(_place(t, agents, owners[own], graph.neighbours[own]) for t in trees),
        )
        turn = links.find(pairing.ravel(), pairing[:, ::-1].ravel())
        split.append(replace(links, turns=np.stack([rounds, turn], axis=1)[turn >= 0]))
    return split


def _place(tree: Tree, agents: Ints, owners: Ints, neighbours: Ints) -> TreePlace:
    up, down = tree.parents[owners] == neighbours, tree.parents[neighbours] == owners
    roles = np.select([up, down], [PARENT, CHILD])
    return TreePlace(tree.first, tree.height, tree.depths[agents], roles)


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
