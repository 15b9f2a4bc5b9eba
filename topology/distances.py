"""Hop counts: from one agent to all, the diameter, a centre, and a layout that keeps them."""

import numpy as np

from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.limits import MAX_AGENTS_MEASURED_EXACTLY
from fedftrl.topology.graph import Graph

_BOTTOM_UP_SAVING = 14  # Beamer, Asanović and Patterson's α
_WORD = 64
_PIVOTS = 16


def distances_from(graph: Graph, origin: int) -> Ints:
    """(V,) hops from `origin`; −1 where there is no path."""
    if graph.is_complete:
        distances = np.ones(graph.size, dtype=np.int64)
        distances[origin] = 0
        return distances
    return search(graph.starts, graph.neighbours, origin)


def diameter(graph: Graph) -> int:
    """The diameter of a connected graph. For a very large one it may be an upper bound."""
    return diameter_range(graph)[1]


def diameter_range(graph: Graph) -> tuple[int, int]:
    """The least and the most that D can be. They differ only in a very large graph."""
    if graph.is_complete:
        return min(1, graph.size - 1), min(1, graph.size - 1)
    if (graph.degrees == 2).all():
        return graph.size // 2, graph.size // 2
    bounds = _Eccentricities(graph)
    while (unsettled := bounds.upper > bounds.lower.max()).any() and not bounds.given_up:
        bounds.tighten(unsettled)
    return int(bounds.lower.max()), int(bounds.upper.max())


def centre(graph: Graph) -> int:
    """An agent of least eccentricity; in a very large graph, the best of those tried."""
    if graph.is_complete or (graph.degrees == 2).all():
        return 0
    bounds = _Eccentricities(graph)
    while (unsettled := bounds.lower < bounds.upper.min()).any() and not bounds.given_up:
        bounds.tighten(unsettled)
    return int(bounds.upper.argmin())


def pivot_layout(starts: Ints, neighbours: Ints) -> Floats:
    """(n, 2): the two main axes of the distances from remote pivots (Brandes and Pich 2006)."""
    size = len(starts) - 1
    nearest = np.full(size, size + 1)
    columns = []
    for _ in range(min(_PIVOTS, size)):
        distances = search(starts, neighbours, int(nearest.argmax()))
        distances[distances < 0] = distances.max() + 1
        nearest = np.minimum(nearest, distances)
        columns.append(distances)
    squares = np.stack(columns, axis=1).astype(float) ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    layout: Floats = np.linalg.svd(squares, full_matrices=False).U[:, :2]
    return layout


class _Eccentricities:
    """Bounds on e(v), the distance from each agent to its farthest other.

    A search from o gives max(d, e(o) − d) ≤ e(v) ≤ e(o) + d, with d the distance from o to v
    (Takes and Kosters 2011). Origins are in turn remote and central.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        # Only an agent that is linked to all others has them within one hop.
        self.lower = np.where(graph.degrees == graph.size - 1, 1, 2)
        self.upper = np.full(graph.size, graph.size)
        self.searches = 0

    @property
    def given_up(self) -> bool:
        return self.searches >= _WORD and self.graph.size > MAX_AGENTS_MEASURED_EXACTLY

    def tighten(self, unsettled: Bools) -> None:
        graph, lower, upper = self.graph, self.lower, self.upper
        # The bounds say little where all agents are alike, as in a random graph.
        if self.searches >= _WORD and lower.max() < _WORD // 2 and graph.edges < 128 * graph.size:
            origins = np.flatnonzero(unsettled)
            lower[origins] = upper[origins] = _from_many(graph.starts, graph.neighbours, origins)
            return
        merit = graph.degrees - lower * graph.size if self.searches % 2 else upper
        useful = unsettled if self.searches >= _WORD else lower < upper
        distances = distances_from(graph, int(np.where(useful, merit, -(2**62)).argmax()))
        eccentricity = int(distances.max())
        np.maximum(lower, np.maximum(distances, eccentricity - distances), out=lower)
        np.minimum(upper, eccentricity + distances, out=upper)
        self.searches += 1


@kernel
def _from_many(starts: Ints, neighbours: Ints, origins: Ints) -> Ints:
    """Each origin's eccentricity. It searches from 64 at once, with one bit of a word for each."""
    size = len(starts) - 1
    eccentricities = np.zeros(len(origins), dtype=np.int64)
    for first in range(0, len(origins), _WORD):
        count = min(_WORD, len(origins) - first)
        reached, after = np.zeros(size, dtype=np.int64), np.empty(size, dtype=np.int64)
        for bit in range(count):
            reached[origins[first + bit]] = 1 << bit
        spreading = -1
        while spreading:
            spreading = 0
            for agent in range(size):
                word = reached[agent]
                for link in range(starts[agent], starts[agent + 1]):
                    word |= reached[neighbours[link]]
                after[agent] = word
                spreading |= word ^ reached[agent]
            reached, after = after, reached
            for bit in range(count):
                eccentricities[first + bit] += (spreading >> bit) & 1
    return eccentricities


@kernel
def search(starts: Ints, neighbours: Ints, origin: int) -> Ints:
    """Breadth-first search over lists of neighbours.

    While the frontier has many links, it is cheaper for each unreached agent to look for one
    neighbour in it than for the frontier to follow them all.
    """
    size = len(starts) - 1
    distances = np.full(size, -1, dtype=np.int64)
    queue = np.empty(size, dtype=np.int64)
    distances[origin] = 0
    queue[0] = origin
    first, last, hops = 0, 1, 0
    unreached_links = starts[size]
    while first < last < size:
        frontier_links = 0
        for place in range(first, last):
            frontier_links += starts[queue[place] + 1] - starts[queue[place]]
        unreached_links -= frontier_links
        end = last
        if frontier_links > size and frontier_links * _BOTTOM_UP_SAVING > unreached_links:
            for agent in range(size):
                if distances[agent] < 0:
                    for link in range(starts[agent], starts[agent + 1]):
                        if distances[neighbours[link]] == hops:
                            distances[agent] = hops + 1
                            queue[end] = agent
                            end += 1
                            break
        else:
            for place in range(first, last):
                for link in range(starts[queue[place]], starts[queue[place] + 1]):
                    if distances[neighbours[link]] < 0:
                        distances[neighbours[link]] = hops + 1
                        queue[end] = neighbours[link]
                        end += 1
        first, last, hops = last, end, hops + 1
    return distances
