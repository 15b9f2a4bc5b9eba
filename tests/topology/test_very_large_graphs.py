"""Above 20,000 agents, D and σ₂ are exact where that is cheap, and marked where they are not."""

import numpy as np
import pytest

from fedftrl.topology.distances import distances_from
from fedftrl.topology.graph import Graph, simple_pairs
from fedftrl.topology.kinds import KINDS
from fedftrl.topology.weights import weigh


def test_a_path_of_100_000_agents_is_measured_exactly():
    network = weigh(KINDS["path"]().build(100_000, 0), "max-degree")
    assert (network.diameter, network.tree.height) == (99_999, 50_000)
    assert 1 - network.sigma2 == pytest.approx(4 / 3 * np.sin(np.pi / 200_000) ** 2, 1e-5, 0)
    assert not network.diameter_is_bound
    assert not network.sigma2_is_estimate


def test_a_random_graph_gets_a_bound_on_its_diameter():
    graph = KINDS["regular"]().build(20_002, 0)
    network = weigh(graph, "max-degree")
    farthest = max(distances_from(graph, origin).max() for origin in range(50))
    assert network.diameter_is_bound
    assert farthest <= network.diameter <= 2 * network.tree.height
    # Friedman's theorem: the adjacency matrix's second eigenvalue is near 2√3.
    assert network.sigma2 == pytest.approx((1 + 2 * np.sqrt(3)) / 5, abs=1e-3)


def test_a_slow_graph_that_would_not_factorise_gets_an_estimate_of_sigma2():
    core, size = KINDS["regular"](degree=6).build(30_000, 0), 32_000
    tail = np.stack([np.arange(29_999, size - 1), np.arange(30_000, size)], axis=1)
    network = weigh(Graph(size, simple_pairs(size, np.vstack([core.pairs, tail]))), "max-degree")
    assert network.sigma2_is_estimate
    assert 1 - 1e-4 < network.sigma2 < 1
