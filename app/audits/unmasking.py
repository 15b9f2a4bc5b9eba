"""The partial sums that curious agents can work out from the messages on a tree.

Without those agents the tree falls into pieces. A piece's sum is what left it at the top, less what
they sent into it from below. They remove the masks whose keys they hold. Any other mask cancels
only when the pieces at both its ends are added, which leaves the sums over the parts of G − c.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import groupby, pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedftrl.audits.view import RecordTotals, View
from fedftrl.base.arrays import Floats, Ints
from fedftrl.topology.network import Tree
from fedftrl.topology.parts import part_labels

_Numbers = NDArray[Any]


class PartSums(NamedTuple):
    tree: int
    agents: Ints
    waves: Ints
    """(T, agents) the line of `sums` that holds each round's additions, or −1."""
    sums: list[Floats]
    """(lines, width) for each channel."""


def parts(view: View, tree: Tree) -> list[Ints]:
    """The smallest sets of agents whose sum the pool can see."""
    assert view.layout is not None
    others, pairs = tree.members, np.vstack([tree.edges, view.layout.keyed])
    others[[member.agent for member in view.pool]] = False
    labels = part_labels(len(others), pairs[others[pairs].all(axis=1)])
    return [np.flatnonzero(labels == label) for label in np.unique(labels[others])]


def wave_sums(view: View) -> Iterator[PartSums]:
    """Each part's sum in every wave that reveals it, including waves that were abandoned."""
    assert view.layout is not None
    timetable, channels = view.waves[0].timetable, range(len(view.waves))
    for number, tree in enumerate(view.layout.trees):
        if not any(tree.depths[member.agent] >= 0 for member in view.pool):
            continue
        on_tree = np.flatnonzero(timetable.trees == number)
        for agents in parts(view, tree):
            sums = [_unmasked(view, channel, tree, agents, on_tree) for channel in channels]
            read = ~np.any([np.ma.getmaskarray(own)[:, 0] for own in sums], axis=0)
            lines = np.full(len(timetable.numbers) + 1, -1)
            lines[on_tree[read]] = np.arange(read.sum())
            waves = np.maximum(lines[timetable.first[:, agents]], lines[timetable.last[:, agents]])
            if read.any():
                yield PartSums(number, agents, waves, [np.asarray(own)[read] for own in sums])


def differences(seen: list[PartSums], line: int) -> Iterator[PartSums]:
    """At each change of tree, a part's last sum less an early sum of the part that remains.

    If the remaining agents sent the same numbers again, this would expose the agents that left.
    """
    trees = [list(own) for _, own in groupby(seen, lambda part: part.tree)]
    for before, after in (pair for step in pairwise(trees) for pair in product(*step)):
        gone = ~np.isin(before.agents, after.agents)
        if gone.any() and np.isin(after.agents, before.agents).all() and line < len(after.sums[0]):
            waves = np.where(before.waves[:, gone] == len(before.sums[0]) - 1, 0, -1)
            sums = [old[-1:] - new[line] for old, new in zip(before.sums, after.sums, strict=True)]
            yield PartSums(before.tree, before.agents[gone], waves, sums)


def record_sums(view: View) -> Iterator[tuple[Ints, Floats]]:
    """A part, and the (T, K) sums of its records."""
    assert view.layout is not None
    heard = [m.records for m in view.pool if isinstance(m.records, RecordTotals)]
    subtrees = {agent: sums for own in heard for agent, sums in own.subtrees.items()}
    (tree,) = view.layout.trees
    for agents in parts(view, tree):
        made = np.diff(_between(view, tree, agents, subtrees, heard[0].network), axis=0, prepend=0)
        yield agents, np.where(made > 1e-6, made, 0)


def _unmasked(view: View, channel: int, tree: Tree, agents: Ints, waves: Ints) -> Floats:
    heard = {member.agent: member.waves[channel] for member in view.pool}
    subtrees = {
        agent: sums[waves]
        for ear, own in heard.items()
        for agent, sums in own.subtrees.items()
        if ear in (agent, tree.parents[agent])
    }
    totals = max((own.totals[waves] for own in heard.values()), key=np.ma.count)
    sums = _between(view, tree, agents, subtrees, totals)
    for own in heard.values():
        for neighbour in np.intersect1d(agents, list(own.masks)).tolist():
            sums = sums + own.masks[neighbour][waves]  # the far end subtracted it
    return sums * view.waves[channel].resolution


def _between(
    view: View, tree: Tree, agents: Ints, subtrees: dict[int, _Numbers], totals: _Numbers
) -> _Numbers:
    tops = agents[~np.isin(tree.parents[agents], agents)].tolist()
    terms = [totals if tree.parents[top] < 0 else subtrees[top] for top in tops]
    terms += [-subtrees[m.agent] for m in view.pool if tree.parents[m.agent] in agents]
    return reduce(np.add, terms)
