"""Graphs whose edges come and go. `Graph.contacts` says when each is up."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.draws import derive_key
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_EDGES
from fedftrl.base.links import Links
from fedftrl.topology.graph import Graph, simple_pairs
from fedftrl.topology.network import Network
from fedftrl.topology.parts import describe_parts, part_sizes

MAX_REDRAWS = 100_000


def redrawn(draw: Callable[[int], Graph], seed: int, every: int, rounds: int) -> Graph:
    """A graph that is drawn anew `every` few rounds. A single draw need not be connected."""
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
    """The graph cut to rounds 1 to T, with the overlapping contacts of each edge merged."""
    assert graph.contacts is not None
    order = np.lexsort(graph.contacts.T[::-1])
    contacts = graph.contacts[order[graph.contacts[order, 2] <= rounds]]
    pairs = simple_pairs(graph.size, contacts[:, :2])
    if len(sizes := part_sizes(graph.size, pairs)) > 1:
        raise InputError(
            f"{place}: all the edges of rounds 1 to {rounds:,} together leave "
            f"{describe_parts(sizes)}; over time, agents must all be connected"
        )
    # Shifting each edge's rounds into a range of their own lets one running maximum merge all
    # edges.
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
    # Count open contacts in one sweep over sorted events. Each agent's events are shifted into a
    # range of their own. Starts are odd and ends even, so an end sorts before a start in the next
    # round.
    length = 2 * int(graph.contacts[:, 3].max(initial=0)) + 4
    moments = 2 * graph.contacts[:, 2:] + [1, 2]
    events = (graph.contacts[:, :2, None] * length + moments[:, None]).ravel()
    events.sort()
    open_now = (2 * (events.astype(np.int8) & 1) - 1).cumsum(dtype=np.int32)
    starts = events.searchsorted(np.arange(graph.size) * length)
    peaks: Ints = np.maximum.reduceat(np.append(open_now, np.int32(0)), starts).astype(np.int64)
    return peaks


def most_at_once(contacts: Ints, rounds: int) -> int:
    """The most contacts that overlap any span of this many rounds."""
    firsts, lasts = np.sort(contacts[:, 2]), np.sort(contacts[:, 3])
    return int((np.arange(1, len(firsts) + 1) - lasts.searchsorted(firsts - rounds + 1)).max())


def time_up(graph: Graph) -> Floats:
    """(links,) the share of the rounds in which each is up."""
    assert graph.contacts is not None
    assert graph.pairs is not None
    edges = _edges_of(graph.contacts, graph.pairs, graph.size)
    firsts, lasts = graph.contacts[:, 2:].T
    shares = np.bincount(edges, lasts - firsts + 1) / lasts.max(initial=1)
    on_links = np.empty(2 * len(shares))
    upwards = graph.owners < graph.neighbours  # these links are in the order of the edges
    on_links[upwards] = on_links[graph.opposites[upwards]] = shares
    return on_links


class Timetable:
    """Extracts the edges that are up during a range of rounds, without scanning all contacts."""

    def __init__(self, network: Network) -> None:
        graph = network.graph
        assert graph.contacts is not None
        self._network, self._contacts = network, graph.contacts
        self._order = np.argsort(graph.contacts[:, 2], kind="stable")
        self._firsts = graph.contacts[self._order, 2]
        self._reach = np.maximum.accumulate(graph.contacts[self._order, 3])
        self._codes = graph.owners * graph.size + graph.neighbours
        self.usual_length = int(np.median(graph.contacts[:, 3] - graph.contacts[:, 2])) + 1

    def during(self, first: int, last: int) -> Network:
        near = slice(self._reach.searchsorted(first), self._firsts.searchsorted(last, "right"))
        contacts, size = self._contacts[self._order[near]], self._network.graph.size
        contacts = contacts[contacts[:, 3] >= first]
        graph = Graph(size, simple_pairs(size, contacts[:, :2]), contacts=contacts)
        assert self._network.weights is not None
        weights = self._network.weights[self._places(graph.owners, graph.neighbours)]
        return replace(self._network, graph=graph, weights=weights)

    def numbers(self, links: Links) -> Ints:
        """Each link's index among all the links that its block has during the run."""
        graph = self._network.graph
        degrees = graph.degrees[links.agents]
        shifts = graph.starts[links.agents] - (degrees.cumsum() - degrees)
        numbers: Ints = self._places(links.owners, links.neighbours) - shifts[links.rows]
        return numbers

    def _places(self, owners: Ints, neighbours: Ints) -> Ints:
        return self._codes.searchsorted(owners * self._network.graph.size + neighbours)


def _edges_of(ends: Ints, pairs: Ints, size: int) -> Ints:
    return np.searchsorted(pairs @ [size, 1], ends[:, :2] @ [size, 1])
