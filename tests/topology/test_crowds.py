import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedftrl.topology.crowds import crowds, key_pairs
from fedftrl.topology.graph import Graph, simple_pairs
from fedftrl.topology.kinds import KINDS
from fedftrl.topology.weights import weigh


def clumps(sizes, density, chords, seed):
    """Random graphs, each sharing one agent with those before it, and a few chords."""
    draws = np.random.default_rng(seed)
    ends, size = [], 1
    for count in sizes:
        members = np.append(draws.integers(size), size + np.arange(count))
        ends += [(draws.choice(members[:place]), members[place]) for place in range(1, count + 1)]
        ends += list(draws.choice(members, size=(int(density * count**2), 2)))
        size += count
    ends += list(draws.integers(size, size=(chords, 2)))
    return Graph(size, simple_pairs(size, draws.permutation(size)[np.array(ends)]))


def graphs(sizes, density):
    return st.builds(clumps, sizes, density, st.integers(0, 3), st.integers(0, 9999))


def parts_without_each(size, pairs):
    whole = nx.Graph(pairs.tolist())
    return [
        sorted(map(sorted, nx.connected_components(whole.subgraph(set(whole) - {curious}))))
        for curious in range(size)
    ]


@given(graphs(st.lists(st.integers(1, 6), min_size=1, max_size=8), st.floats(0, 1)))
def test_a_crowd_is_the_smallest_part_that_an_agent_is_ever_in(graph):
    parts = [part for each in parts_without_each(graph.size, graph.pairs) for part in each]
    expected = [min(len(part) for part in parts if agent in part) for agent in range(graph.size)]
    assert crowds(graph).tolist() == expected


@pytest.mark.parametrize(("size", "crowd"), [(1, 1), (2, 1), (3, 2), (100_000, 99_999)])
def test_the_complete_graph_hides_each_agent_among_all_but_one(size, crowd):
    assert np.array_equal(crowds(Graph(size, None)), np.full(size, crowd))


def test_a_long_path_hides_an_agent_among_those_toward_the_nearer_end():
    each = np.arange(100_000)
    assert np.array_equal(crowds(KINDS["path"]().build(100_000, 0)), 1 + each.clip(max=each[::-1]))


@given(graphs(st.lists(st.sampled_from([1, 2, 14, 18]), min_size=1, max_size=4), st.floats(0.5, 2)))
def test_keyed_edges_hold_the_tree_and_fall_into_the_graphs_parts(graph):
    network = weigh(graph, "max-degree")
    keyed = key_pairs(network)
    tree = {(min(pair), max(pair)) for pair in enumerate(network.tree.parents) if pair[1] >= 0}
    assert tree <= set(map(tuple, keyed)) <= set(map(tuple, graph.pairs))
    assert len(keyed) <= 4 * graph.size
    assert parts_without_each(graph.size, keyed) == parts_without_each(graph.size, graph.pairs)


@pytest.mark.parametrize(("kind", "size"), [("grid", 30), ("complete", 9), ("complete", 1)])
def test_every_edge_of_a_sparse_graph_has_a_key(kind, size):
    graph = KINDS[kind]().build(size, 0)
    assert key_pairs(weigh(graph, "max-degree")).shape == (graph.edges, 2)


@pytest.mark.parametrize("size", [10, 25])
def test_six_agents_cannot_split_the_keys_of_the_complete_graph(size):
    network = weigh(Graph(size, None), "max-degree")
    assert nx.node_connectivity(nx.Graph(key_pairs(network).tolist())) == 7
    assert "neighbours" not in vars(network.graph)


@pytest.mark.parametrize("kind", ["rgg", "erdos_renyi"])
def test_keys_beyond_the_tree_are_spread_over_a_dense_graph(kind):
    network = weigh(KINDS[kind]().build(400, 0), "max-degree")
    keys = np.bincount(key_pairs(network).ravel())
    children = np.bincount(network.tree.parents + 1, minlength=401)[1:]
    assert keys.min() >= 4
    assert (keys - children).max() <= 20
