"""The sums that curious agents can work out from what passes them on the tree.

Without them the tree falls into pieces. A piece's sum is what left it at the top, less what they
sent into it from below. They take off the masks for which they hold a key. Any other mask stays
until the pieces at its two ends are added, which leaves the sums over the parts of G − c.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fedftrl.audits.view import RecordTotals, View
from fedftrl.base.arrays import Floats, Ints


class PartSums(NamedTuple):
    agents: Ints
    sums: Floats
    """(waves, width), or (T, K) for records."""


def parts(view: View) -> list[Ints]:
    """The smallest sets of agents whose sum the pool can see."""
    assert view.layout is not None
    parents, size = view.layout.tree.parents, view.world.agents
    pairs = np.concatenate([np.stack([np.arange(size), parents], axis=1), view.layout.keyed])
    pool = [member.agent for member in view.pool]
    pairs = pairs[~np.isin(pairs, [-1, *pool]).any(axis=1)]
    _, labels = connected_components(coo_array((np.ones(len(pairs)), pairs.T), shape=(size, size)))
    return [np.flatnonzero(labels == label) for label in np.setdiff1d(labels, labels[pool])]


def wave_sums(view: View, channel: int) -> Iterator[PartSums]:
    heard = [member.waves[channel] for member in view.pool]
    subtrees = {agent: sums for own in heard for agent, sums in own.subtrees.items()}
    totals = max((own.totals for own in heard), key=len)
    for agents in parts(view):
        sums = _between(view, agents, subtrees, totals)
        for own in heard:
            for neighbour in np.intersect1d(agents, list(own.masks)).tolist():
                sums += own.masks[neighbour][: len(sums)]  # the far end subtracted it
        yield PartSums(agents, sums * heard[0].resolution)


def record_sums(view: View) -> Iterator[PartSums]:
    heard = [m.records for m in view.pool if isinstance(m.records, RecordTotals)]
    subtrees = {agent: sums for own in heard for agent, sums in own.subtrees.items()}
    for agents in parts(view):
        running = _between(view, agents, subtrees, heard[0].network)
        made = np.diff(running, axis=0, prepend=0)
        yield PartSums(agents, made * (made > 1e-6))


def _between(
    view: View, agents: Ints, subtrees: dict[int, NDArray[Any]], totals: NDArray[Any]
) -> NDArray[Any]:
    assert view.layout is not None
    parents = view.layout.tree.parents
    tops = agents[~np.isin(parents[agents], agents)].tolist()
    terms = [totals if parents[top] < 0 else subtrees[top] for top in tops]
    terms += [-subtrees[m.agent] for m in view.pool if parents[m.agent] in agents]
    length = min(map(len, terms))
    summed: NDArray[Any] = np.sum([term[:length] for term in terms], axis=0)
    return summed
