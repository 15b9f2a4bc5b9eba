"""What agents are told when others fail, join or leave: the tree on which exact sums go on, or
how many agents their gossip still reaches.

This stands for a membership service. It watches the run's seeded faults, and what it announces
depends only on who is present and on what happened in earlier rounds.
"""

from dataclasses import dataclass, replace

import numpy as np

from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.errors import InputError
from fedftrl.base.links import Links
from fedftrl.topology.faults.fault import Effect, Fate
from fedftrl.topology.faults.membership import Presence
from fedftrl.topology.graph import Graph
from fedftrl.topology.network import Network, Tree, breadth_first_tree
from fedftrl.topology.parts import part_labels

_TOLD_AFTER = 24
"""Rounds from a crash, a cut or its end until agents are told the new size of their part."""


@dataclass(frozen=True)
class PartSizes:
    """The effect that tells each agent how many agents are in its connected part."""

    firsts: Ints
    sizes: Ints
    """(n, rows), each from its first round on."""

    @classmethod
    def of(cls, graph: Graph, links: Links, effects: list[Effect], rounds: Ints) -> "PartSizes":
        """The `effects` are those of one block with all agents, and change only in `rounds`."""
        sizes = [np.full(graph.size, graph.size)]
        for t in rounds.tolist():
            fate = Fate.of(t, effects, graph.size, len(links))
            works = (links.weights > 0) & ~(fate.lost | fate.down[links.owners])
            if graph.arcs is None:  # such a link carries mass only while answers come
                works &= works[graph.opposites]
            arcs = np.stack([links.owners[works], links.neighbours[works]], axis=1)
            labels = part_labels(graph.size, arcs, directed=True)
            sizes.append(np.bincount(labels)[labels])
        return cls(np.append(1, rounds + _TOLD_AFTER), np.array(sizes))

    def apply(self, t: int, fate: Fate) -> None:
        fate.reach = self.sizes[self.firsts.searchsorted(t, side="right") - 1]


def surviving_trees(
    network: Network,
    rounds: int,
    timeout: int,
    effects: list[Effect],
    presence: Presence | None,
    keyed: Ints | None,
    most: int,
) -> tuple[list[Tree], Ints]:
    """The trees, and for each agent the rounds that it plays while it is left out.

    The `effects` are those of one block with all agents. With `keyed`, the pairs that have a key,
    no tree has an agent whom masks would not hide.
    """
    graph, size = network.graph, network.graph.size
    moves: dict[int, Bools] = {}
    if presence is not None:
        moves = dict(zip(presence.firsts.tolist(), presence.present, strict=True))
    ends, opposites = np.stack([graph.owners, graph.neighbours], axis=1), graph.opposites
    (down_for, alone), lost_for = np.zeros((2, size), np.int64), np.zeros(len(ends), np.int64)
    trees, present = [network.tree], moves.get(1, np.ones(size, dtype=bool))
    if not present.all():
        trees = [_largest_tree(present, ends, keyed, 1)]
    on_tree, tried = _carries(trees[0], ends), np.append(present, lost_for == 0)
    for t in range(1, rounds + 1):
        tree, present = trees[-1], moves.get(t, present)
        up, carrying = present & (down_for == 0), lost_for < timeout
        broken = (down_for[tree.members] >= timeout).any() or not carrying[on_tree].all()
        broken |= not present[tree.members].all()
        # A return waits until the tree has had time for a wave, or churn would allow none.
        due = t - tree.first >= timeout or t in moves
        working = np.append(up, carrying)
        if broken or (due and (up & ~tree.members).any() and (working & ~tried).any()):
            grown = _largest_tree(up, ends[carrying & carrying[opposites]], keyed, t)
            tried = working
            if broken or grown.members.sum() > (tree.members & up).sum():
                trees.append(grown)
                on_tree = _carries(grown, ends)
        tried &= working
        if len(trees) > most:
            raise InputError(
                f"messages.timeout: by round {t:,} these faults would change the tree of exact "
                f"sums over {most:,} times; raise it from {timeout:,}"
            )
        fate = Fate.of(t, effects, size, len(ends))
        down_for = np.where(fate.down & present, down_for + 1, 0)
        lost_for = np.where(fate.lost, lost_for + 1, 0)
        alone += present & ~fate.down & ~trees[-1].members
    return trees, alone


def _carries(tree: Tree, ends: Ints) -> Bools:
    on_tree: Bools = (tree.parents[ends] == ends[:, ::-1]).any(axis=1)
    return on_tree


def _largest_tree(up: Bools, ends: Ints, keyed: Ints | None, first: int) -> Tree:
    """Over the largest part that the links join. It may have nobody."""
    size, members = len(up), up
    parents, depths = np.full((2, size), -1)
    while members.sum() > 1:
        pairs = ends[members[ends].all(axis=1) & (ends[:, 0] < ends[:, 1])]
        labels = part_labels(size, pairs)
        kept = members & (labels == np.bincount(labels[members]).argmax())
        if keyed is not None:
            kept &= np.bincount(keyed[kept[keyed].all(axis=1)].ravel(), minlength=size) > 1
        if (kept == members).all():
            agents = np.flatnonzero(members)
            own = breadth_first_tree(Graph(len(agents), agents.searchsorted(pairs)))
            parents[agents], depths[agents] = np.append(agents, -1)[own.parents], own.depths
            return replace(own, parents=parents, depths=depths, first=first)
        members = kept
    return Tree(parents, depths, 0, first)
