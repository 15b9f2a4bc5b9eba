"""The mixing matrix P: by the max-degree or the Metropolis rule."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from fedftrl.topology.changing import peak_degrees, time_up
from fedftrl.topology.distances import diameter
from fedftrl.topology.graph import Graph
from fedftrl.topology.measures import measured
from fedftrl.topology.network import Network
from fedftrl.topology.one_way import along_the_arcs, weigh_for_push_sum


def weigh(graph: Graph, weights: Literal["max-degree", "metropolis"] | Path) -> Network:
    """The network of a connected graph. Where it changes, σ₂ is that of the mean P over time."""
    if isinstance(weights, Path):
        from fedftrl.topology.weight_files import weigh_by_file  # it loads Polars

        network = weigh_by_file(graph, weights)
        if graph.edges and graph.arcs is not None:
            return along_the_arcs(network, weights)
        if network.weights is None or graph.contacts is None:
            return network
        on_links = network.weights
    elif graph.edges and graph.arcs is not None:
        return weigh_for_push_sum(graph)
    elif graph.is_complete and (graph.contacts is None or not graph.edges):
        return Network(graph, None, diameter(graph), 0.0)
    elif weights == "max-degree":
        on_links = np.full(2 * graph.edges, 1 / (peak_degrees(graph).max() + 1))
    else:
        degrees = peak_degrees(graph)
        on_links = 1 / (1 + np.maximum(degrees[graph.owners], degrees[graph.neighbours]))
    if graph.contacts is None:
        return measured(graph, on_links)
    return replace(measured(graph, on_links * time_up(graph)), weights=on_links)
