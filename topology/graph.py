"""A simple graph on agents 0…V−1: undirected, unless it has `arcs`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedftrl.base.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Graph:
    """Each edge is two links. Links are numbered in order of (agent, neighbour)."""

    size: int
    pairs: Ints | None
    """(edges, 2), each edge once with the lower end first, sorted. None is the complete graph,
    whose links are listed only if someone asks for `neighbours`."""
    names: tuple[str, ...] | None = None
    """A graph file's node names, one for each agent and all different."""
    positions: Floats | None = None
    """(V, 2) places for a drawing, where the graph has natural ones."""
    coordinates: Floats | None = None
    """(V, 2) latitude and longitude in degrees from a graph file; NaN where it gives none."""
    arcs: Ints | None = None
    """(n, 2) of (sender, receiver), sorted: the links that a directed graph has, by which every
    agent reaches every other. `pairs`, and the numbering of links, ignore their directions."""
    contacts: Ints | None = None
    """(n, 4) of (lower end, higher end, first round, last round), sorted: when the edges of a
    changing graph are up. An edge may have many rows, and `pairs` is their union."""
    notes: tuple[str, ...] = ()
    """How its file was read."""

    @property
    def edges(self) -> int:
        return self.size * (self.size - 1) // 2 if self.pairs is None else len(self.pairs)

    @property
    def is_complete(self) -> bool:
        return self.edges == self.size * (self.size - 1) // 2

    @property
    def is_fixed_and_two_way(self) -> bool:
        return self.arcs is None and self.contacts is None

    @cached_property
    def degrees(self) -> Ints:
        if self.pairs is None:
            return np.full(self.size, self.size - 1)
        return np.bincount(self.pairs.ravel(), minlength=self.size)

    @cached_property
    def starts(self) -> Ints:
        """(V + 1,): agent v's links are starts[v]…starts[v + 1] − 1."""
        return np.concatenate([[0], np.cumsum(self.degrees)])

    @cached_property
    def neighbours(self) -> Ints:
        """(links,): the agent at the far end of each link."""
        if self.pairs is None:
            return np.nonzero(~np.eye(self.size, dtype=bool))[1].copy()
        low, high = self.pairs.T
        codes = np.concatenate([low * self.size + high, high * self.size + low])
        codes.sort()
        far_ends: Ints = codes % self.size
        return far_ends

    @property
    def owners(self) -> Ints:
        """(links,): the agent at the near end of each link."""
        return np.repeat(np.arange(self.size), self.degrees)

    @property
    def opposites(self) -> Ints:
        """(links,): the number of the same edge's other link."""
        return np.argsort(self.neighbours, kind="stable")


def simple_pairs(size: int, ends: Ints) -> Ints:
    """`Graph.pairs` from any (n, 2) list of edges: parallel edges merge and self-loops go."""
    ends = np.asarray(ends, dtype=np.int64).reshape(-1, 2)
    return _distinct(size, ends.min(axis=1), ends.max(axis=1))


def simple_arcs(size: int, ends: Ints) -> Ints:
    """`Graph.arcs` from any (n, 2) list of (sender, receiver), in the same way."""
    return _distinct(size, ends[:, 0], ends[:, 1])


def _distinct(size: int, ones: Ints, others: Ints) -> Ints:
    codes = np.sort((ones * size + others)[ones != others])
    codes = codes[np.diff(codes, prepend=-1) != 0]
    return np.stack(np.divmod(codes, size), axis=1)
