"""Graphs whose edges come and go. `Graph.contacts` says when each is up."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.draws import derive_key
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_EDGES
from fedftrl.topology.graph import Graph, simple_pairs
from fedftrl.topology.parts import describe_parts, part_sizes

MAX_REDRAWS = 100_000


def redrawn(draw: Callable[[int], Graph], seed: int, every: int, rounds: int) -> Graph:
    """`draw` makes a graph from a seed. It need not be connected."""
    count = math.ceil(rounds / every)
    first = draw(derive_key(seed, "redraw", 0))
    if count > MAX_REDRAWS or count * first.edges > MAX_EDGES:
        raise InputError(
            f"topology.redraw_every: that is {count:,} graphs of about {first.edges:,} edges, and "
            f"the limits are {MAX_REDRAWS:,} graphs and {MAX_EDGES:,} edges in all; raise it"
        )
    contacts = []
    for number in range(count):
        graph = draw(derive_key(seed, "redraw", number))
        pairs = np.transpose(np.triu_indices(graph.size, 1)) if graph.pairs is None else graph.pairs
        span = np.broadcast_to([number * every + 1, (number + 1) * every], pairs.shape)
        contacts.append(np.hstack([pairs, span]))
    return Graph(first.size, None, contacts=np.vstack(contacts))


def within(graph: Graph, rounds: int, place: str) -> Graph:
    """With only the contacts of rounds 1 to T, each edge's merged where they touch."""
    assert graph.contacts is not None
    contacts = np.unique(graph.contacts[graph.contacts[:, 2] <= rounds], axis=0)
    pairs = simple_pairs(graph.size, contacts[:, :2])
    if len(sizes := part_sizes(graph.size, pairs)) > 1:
        raise InputError(
            f"{place}: all the edges of rounds 1 to {rounds:,} together leave "
            f"{describe_parts(sizes)}; over time, agents must all be connected"
        )
    # On one time line, on which each edge has a stretch of its own.
    shift = _edges_of(contacts, pairs, graph.size) * (rounds + 2)
    reach = np.maximum.accumulate(shift + contacts[:, 3].clip(max=rounds))
    begins = shift + contacts[:, 2] > np.append(-1, reach[:-1]) + 1
    merged = contacts[begins]
    merged[:, 3] = reach[np.roll(begins, -1)] - shift[begins]
    return replace(graph, pairs=pairs, contacts=merged)


def peak_degrees(graph: Graph) -> Ints:
    """(V,) the most links that each agent has in any one round."""
    if graph.contacts is None:
        return graph.degrees
    agents = np.tile(graph.contacts[:, :2].ravel(), 2)
    rounds = np.repeat(np.append(graph.contacts[:, 2], graph.contacts[:, 3] + 1), 2)
    changes = np.repeat([1, -1], len(agents) // 2)
    order = np.lexsort([changes, rounds, agents])
    peaks = np.zeros(graph.size, dtype=np.int64)
    np.maximum.at(peaks, agents[order], changes[order].cumsum())
    return peaks


def time_up(graph: Graph) -> Floats:
    """(links,) the share of the rounds in which each is up."""
    assert graph.contacts is not None
    assert graph.pairs is not None
    edges = _edges_of(graph.contacts, graph.pairs, graph.size)
    firsts, lasts = graph.contacts[:, 2:].T
    shares = np.bincount(edges, lasts - firsts + 1) / lasts.max(initial=1)
    ends = np.sort([graph.owners, graph.neighbours], axis=0).T
    on_links: Floats = shares[_edges_of(ends, graph.pairs, graph.size)]
    return on_links


def _edges_of(ends: Ints, pairs: Ints, size: int) -> Ints:
    return np.searchsorted(pairs @ [size, 1], ends[:, :2] @ [size, 1])
