import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedftrl.topology.distances import distances_from
from fedftrl.topology.graph import Graph, simple_pairs
from fedftrl.topology.kinds import KINDS
from fedftrl.topology.network import breadth_first_tree
from fedftrl.topology.weights import weigh


def radius(graph):
    return min(distances_from(graph, origin).max() for origin in range(graph.size))


@given(size=st.integers(2, 40), density=st.floats(0, 8), seed=st.integers(0, 999))
def test_the_tree_is_breadth_first_from_a_centre(size, density, seed):
    draws = np.random.default_rng(seed)
    spanning = [(draws.integers(node), node) for node in range(1, size)]
    extra = draws.integers(size, size=(int(density * size), 2))
    graph = Graph(size, simple_pairs(size, np.concatenate([spanning, extra])))
    tree = breadth_first_tree(graph)
    (root,) = np.flatnonzero(tree.parents == -1)
    assert np.array_equal(tree.depths, distances_from(graph, root))
    assert tree.height == radius(graph)
    for child in np.flatnonzero(tree.parents >= 0):
        assert sorted([child, tree.parents[child]]) in graph.pairs.tolist()
        assert tree.depths[tree.parents[child]] == tree.depths[child] - 1


@pytest.mark.parametrize("seed", range(3))
def test_the_root_is_a_centre_where_all_agents_are_alike(seed):
    graph = KINDS["regular"](degree=3).build(600, seed)
    assert breadth_first_tree(graph).height == radius(graph)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_the_complete_graph_has_a_star_and_lists_no_links(size):
    network = weigh(Graph(size, None), "max-degree")
    assert network.tree.parents.tolist() == [-1] + [0] * (size - 1)
    assert network.tree.height == min(1, size - 1)
    assert "neighbours" not in vars(network.graph)
