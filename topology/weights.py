"""The mixing matrix P: by the max-degree or the Metropolis rule, or for one-way links."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import shortest_path
from scipy.sparse.linalg import spsolve

from fedftrl.base.arrays import Bools, Floats
from fedftrl.base.errors import InputError
from fedftrl.topology.changing import peak_degrees, time_up
from fedftrl.topology.distances import diameter
from fedftrl.topology.graph import Graph
from fedftrl.topology.measures import measured
from fedftrl.topology.network import Network

_LARGEST_SEARCHED_WHOLE = 2_000
_POWER_STEPS = 1_000
_LEAST_MASS = 1e-9
"""A floor on an agent's stationary mass, relative to the largest. Mass can halve at every hop, and
a flow that rounded to 0 would disconnect the graph."""


def weigh(graph: Graph, weights: Literal["max-degree", "metropolis"] | Path) -> Network:
    """The network of a connected graph. Where it changes, σ₂ is that of the mean P over time."""
    if isinstance(weights, Path):
        from fedftrl.topology.weight_files import weigh_by_file  # it loads Polars

        network = weigh_by_file(graph, weights)
        if graph.edges and graph.arcs is not None:
            return _along_the_arcs(network, weights)
        if network.weights is None or graph.contacts is None:
            return network
        on_links = network.weights
    elif graph.edges and graph.arcs is not None:
        return _weigh_for_push_sum(graph)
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


def heard_on(graph: Graph) -> Bools:
    """(links,) whether a link's owner hears its neighbour there."""
    if graph.arcs is None:
        return np.ones(2 * graph.edges, dtype=bool)
    return np.isin(graph.neighbours * graph.size + graph.owners, graph.arcs @ [graph.size, 1])


def _weigh_for_push_sum(graph: Graph) -> Network:
    """Push-sum weights: each agent splits its mass equally among itself and its out-neighbours.

    This P is not doubly stochastic. σ₂ is therefore taken from the doubly stochastic matrix whose
    links carry P's stationary flows.
    """
    heard = heard_on(graph)
    shares = 1 / (1 + np.bincount(graph.neighbours[heard], minlength=graph.size))
    on_links = np.where(heard, shares[graph.neighbours], 0)
    held = _steady_mass(_matrix(graph, on_links) + diags_array(shares))
    balanced = measured(graph, on_links * (held / held.max()).clip(_LEAST_MASS)[graph.neighbours])
    network = replace(
        balanced,
        weights=on_links,
        sigma2=min(balanced.sigma2, 1 - 1e-12),
        sigma2_is_estimate=balanced.sigma2_is_estimate or not np.allclose(held, held[0]),
    )
    return _with_directed_diameter(network)


def _along_the_arcs(network: Network, path: Path) -> Network:
    """Check that weights from a file follow the graph's directions, and set the diameter."""
    graph = network.graph
    assert network.weights is not None
    if (wrong_way := (network.weights > 0) & ~heard_on(graph)).any():
        link = wrong_way.argmax()
        raise InputError(
            f"{path}: it gives weight from agent {graph.neighbours[link]} to agent "
            f"{graph.owners[link]}, but no link leads that way; rows send and columns hear"
        )
    return _with_directed_diameter(network)


def _matrix(graph: Graph, on_links: Floats) -> csr_array:
    matrix = csr_array((on_links, (graph.owners, graph.neighbours)), shape=(graph.size,) * 2)
    matrix.eliminate_zeros()
    return matrix


def _steady_mass(step: csr_array) -> Floats:
    """The stationary distribution up to scale, by power iteration or, if that is slow, directly."""
    mass: Floats = np.ones(step.shape[0])
    for _ in range(_POWER_STEPS):
        before = mass
        mass = np.asarray(step @ before)
        if np.allclose(mass, before, rtol=1e-13, atol=0):
            return mass
    balance = csr_array(diags_array(np.ones(len(mass))) - step)
    mass[1:] = spsolve(balance[1:, 1:], -mass[0] * balance[1:, [0]].toarray())
    return mass


def _with_directed_diameter(network: Network) -> Network:
    graph = network.graph
    arcs = _matrix(graph, heard_on(graph).astype(float))
    if graph.size <= _LARGEST_SEARCHED_WHOLE:
        return replace(network, diameter=int(shortest_path(arcs, unweighted=True).max()))
    through_0 = sum(shortest_path(way, unweighted=True, indices=0).max() for way in (arcs, arcs.T))
    return replace(network, diameter=int(min(through_0, graph.size - 1)), diameter_is_bound=True)
