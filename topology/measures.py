"""D and σ₂ of a connected graph with doubly stochastic weights."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from fedftrl.base.arrays import Floats
from fedftrl.base.limits import MAX_AGENTS_MEASURED_EXACTLY
from fedftrl.topology.distances import diameter, diameter_range
from fedftrl.topology.graph import Graph
from fedftrl.topology.network import Network
from fedftrl.topology.spectrum import estimate_second_singular_value, second_singular_value


def measured(graph: Graph, on_links: Floats) -> Network:
    if graph.size <= MAX_AGENTS_MEASURED_EXACTLY:
        return Network(graph, on_links, diameter(graph), sigma2_of(graph, on_links))
    least, most = diameter_range(graph)
    sigma2, exact = estimate_second_singular_value(_mixing_matrix(graph, on_links))
    return Network(
        graph, on_links, most, sigma2, diameter_is_bound=least < most, sigma2_is_estimate=not exact
    )


def sigma2_of(graph: Graph, on_links: Floats) -> float:
    return second_singular_value(_mixing_matrix(graph, on_links))


def _mixing_matrix(graph: Graph, on_links: Floats) -> csr_array:
    """Each agent keeps for itself whatever weight it does not give to a link."""
    lists = graph.neighbours.astype(np.int32), graph.starts.astype(np.int32)
    heard = csr_array((on_links, *lists), shape=(graph.size, graph.size))
    kept = np.maximum(1 - heard.sum(axis=1), 0)
    return csr_array(heard + diags_array(kept))
