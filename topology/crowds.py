"""How well masks hide each agent.

A curious agent c learns the sum over each connected part of the graph without c. An agent's *crowd*
is the size of the smallest such part that it can be in.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from fedftrl.base.arrays import Ints
from fedftrl.base.draws import generator
from fedftrl.base.kernels import kernel
from fedftrl.base.links import Cover, Links
from fedftrl.topology.graph import Graph, simple_pairs
from fedftrl.topology.network import Network, Tree

_FORESTS = 3  # spanning forests whose edges get keys, in addition to the tree's


def crowds(graph: Graph) -> Ints:
    """(V,) h(v): the size of the smallest part of G − c that v is in, over all c ≠ v.

    An agent with h(v) = 1 hides nothing. A lone agent has 1 too.
    """
    if graph.is_complete:
        return np.full(graph.size, max(1, graph.size - 1))
    return _smallest_parts(*_cuts(graph.starts, graph.neighbours))


def key_pairs(network: Network) -> Ints:
    """(n, 2) the edges whose ends agree on a key for masks: at most 4V, the tree's among them.

    Removing any one agent splits these edges into the same parts as it splits the graph. A
    breadth-first tree and a spanning forest of the other edges ensure that (Cong and Bader 2005).
    More forests guard against colluding agents: each cut keeps four of its edges, or all it has.
    """
    graph, size = network.graph, network.graph.size
    if graph.edges <= (1 + _FORESTS) * size:
        return simple_pairs(size, np.stack([graph.owners, graph.neighbours], axis=1))
    chosen, children = [network.tree.edges], network.tree.edges[:, 0]
    if graph.pairs is None:
        # Rings around the star: Harary's graph, which has the most connectivity for its edges.
        rings = [np.roll(children, stride + 1) for stride in range(_FORESTS)]
        chosen += [np.stack([children, ring], axis=1) for ring in rings]
    else:
        chosen += _spread_forests(graph, graph.pairs, network.tree.parents)
    return simple_pairs(size, np.concatenate(chosen))


def crowds_on(tree: Tree, keyed: Ints) -> Ints:
    """(V,) each agent's crowd in sums over this tree; V for an agent that is not in the tree."""
    agents, sizes = np.flatnonzero(tree.members), np.full(len(tree.depths), len(tree.depths))
    if len(agents):
        ends = agents.searchsorted(np.vstack([keyed[tree.members[keyed].all(axis=1)], tree.edges]))
        sizes[agents] = crowds(Graph(len(agents), simple_pairs(len(agents), ends)))
    return sizes


def with_cover(network: Network, split: list[Links]) -> list[Links]:
    """Add to each block's links which of them have keys, and its agents' crowds, for each tree."""
    pairs, covered = key_pairs(network), []
    crowded = [(tree.members, crowds_on(tree, pairs)) for tree in network.trees]
    doses = [float((1 / sizes[members]).sum()) for members, sizes in crowded]
    for links in split:
        keyed = np.isin(np.arange(len(links)), links.find(pairs.ravel(), pairs[:, ::-1].ravel()))
        covers = [
            Cover(keyed & members[links.owners] & members[links.neighbours], sizes[links.agents], n)
            for (members, sizes), n in zip(crowded, doses, strict=True)
        ]
        covered.append(replace(links, covers=tuple(covers)))
    return covered


def _spread_forests(graph: Graph, pairs: Ints, parents: Ints) -> list[Ints]:
    """Spanning forests, each of the edges that the tree and the earlier forests left unused."""
    low, high = pairs.T
    left = (parents[low] != high) & (parents[high] != low)
    # Edges of high-degree agents cost more, so that keys are spread evenly over the agents.
    busier = np.maximum(graph.degrees[low], graph.degrees[high])
    costs = 1 + busier * generator(0, "key pairs").random(len(pairs))
    codes = low * graph.size + high
    forests = []
    for _ in range(_FORESTS):
        rest = coo_array((costs[left], pairs[left].T.astype(np.int32)), shape=(graph.size,) * 2)
        forest = simple_pairs(graph.size, np.stack(minimum_spanning_tree(rest).nonzero(), axis=1))
        left[np.searchsorted(codes, forest @ [graph.size, 1])] = False
        forests.append(forest)
    return forests


@kernel
def _cuts(starts: Ints, neighbours: Ints) -> tuple[Ints, Ints, Ints]:
    """Hopcroft and Tarjan's depth-first search from agent 0.

    It gives the agents in the order found, their parents, and for each agent the size of its
    subtree if that is a part of the graph without its parent, or else 0.
    """
    size = len(starts) - 1
    order, parents = np.zeros(size, dtype=np.int64), np.full(size, -1)
    found, earliest = np.full(size, -1), np.zeros(size, dtype=np.int64)
    cut_off, next_link = np.zeros(size, dtype=np.int64), starts.copy()
    agent = found[0] = 0
    count = 1
    while agent >= 0:
        if next_link[agent] < starts[agent + 1]:
            other = neighbours[next_link[agent]]
            next_link[agent] += 1
            if found[other] < 0:
                order[count] = other
                parents[other] = agent
                found[other] = earliest[other] = count
                count += 1
                agent = other
            else:
                earliest[agent] = min(earliest[agent], found[other])
            continue
        parent = parents[agent]
        if parent >= 0:
            earliest[parent] = min(earliest[parent], earliest[agent])
            if earliest[agent] >= found[parent]:
                cut_off[agent] = count - found[agent]
        agent = parent
    return order, parents, cut_off


@kernel
def _smallest_parts(order: Ints, parents: Ints, cut_off: Ints) -> Ints:
    """Each agent's crowd, from the result of `_cuts`.

    Without c, an agent is either in a subtree that c cuts off, or among all the rest. Call c with
    all that it cuts off c's *branch*, and call the nearest other agent whose branch holds v its
    *gate*. For v, "all the rest" is smallest when the largest branch without v is removed.
    """
    size = len(order)
    gates, branches = np.zeros(size, dtype=np.int64), np.ones(size, dtype=np.int64)
    parts = cut_off.copy()  # the agent's part, without its gate
    for agent in order[1:]:
        gates[agent] = parent = parents[agent]
        branches[parent] += cut_off[agent]
        if not cut_off[agent]:
            gates[agent], parts[agent] = gates[parent], parts[parent]
    largest, second = np.zeros(size, dtype=np.int64), np.zeros(size, dtype=np.int64)
    for agent in order[1:]:
        gate = gates[agent]
        second[gate] = max(second[gate], min(largest[gate], branches[agent]))
        largest[gate] = max(largest[gate], branches[agent])
    from_outside = np.full(size, size)  # the least over all c that are not in the agent's branch
    for agent in order[1:]:
        gate = gates[agent]
        beside = second[gate] if branches[agent] == largest[gate] else largest[gate]
        from_outside[agent] = min(from_outside[gate], parts[agent], size - beside)
    smallest: Ints = np.minimum(from_outside, size - largest)
    return smallest
