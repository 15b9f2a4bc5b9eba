"""A block's own links: all that its agents know of the network."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedftrl.base.arrays import Bools, Floats, Ints

PARENT, CHILD = 1, 2


@dataclass(frozen=True, eq=False)
class Cover:
    """All that a block's agents know of whom masks hide them among, on one tree."""

    keyed: Bools
    """(links,) whether its two ends mask with a key."""
    crowds: Ints
    """(rows,) h(v)"""
    doses: float
    """Σ 1/h(v): how many times over a total holds the noise that ε asks for."""


@dataclass(frozen=True, eq=False)
class TreePlace:
    """All that a block's agents know of a tree. They make no use of it before its first round."""

    first: int
    height: int
    depths: Ints
    """(rows,) −1 for an agent that is left out."""
    roles: Ints
    """(links,) what the far end is: `PARENT`, `CHILD`, or 0 off the tree."""


@dataclass(frozen=True, eq=False)
class Links:
    """Link i joins `owners[i]`, in the block, to `neighbours[i]`. They go by (owner, neighbour)."""

    agents: Ints
    """(rows,) ascending."""
    starts: Ints
    """(rows + 1,): a row's links are starts[row]…starts[row + 1] − 1."""
    neighbours: Ints
    weights: Floats
    """P(neighbour, owner): the weight given to what is heard on the link."""
    shares: Floats
    """P(owner, neighbour): the weight that the far end gives to what is said on it."""
    turns: Ints
    """(n, 2) of (round, link): when a link is the one edge that averages a pair."""
    trees: tuple[TreePlace, ...] = ()
    covers: tuple[Cover, ...] = ()
    """Under masks, one for each tree."""

    def __len__(self) -> int:
        return len(self.neighbours)

    @cached_property
    def rows(self) -> Ints:
        return np.repeat(np.arange(len(self.agents)), np.diff(self.starts))

    @cached_property
    def owners(self) -> Ints:
        return self.agents[self.rows]

    @cached_property
    def by_turn(self) -> dict[int, list[int]]:
        """For each round, the links that are its one averaging edge."""
        found: dict[int, list[int]] = {}
        for t, link in self.turns.tolist():
            found.setdefault(t, []).append(link)
        return found

    def find(self, owners: Ints, neighbours: Ints) -> Ints:
        """The numbers of these links; −1 for those that are not the block's."""
        ordered, wanted = (self.owners << 32) + self.neighbours, (owners << 32) + neighbours
        places = np.searchsorted(ordered, wanted)
        return np.where(np.append(ordered, -1)[places] == wanted, places, -1)
