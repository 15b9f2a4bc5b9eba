"""Where records would be on a reliable network, from who made one when: (T, V) `made`."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.kernels import kernel
from fedftrl.topology.distances import distances_from
from fedftrl.topology.graph import Graph
from fedftrl.topology.network import Tree

_SPARSE = 16
"""An origin with records in fewer than one round of this many has them listed."""


def flooded(made: Bools, graph: Graph) -> Iterator[Ints]:
    """For each agent in turn, (T,) how many records it sends on each of its links."""
    by_origin = np.ascontiguousarray(made.T).view(np.uint8)
    starts = np.concatenate([[0], np.cumsum(np.count_nonzero(by_origin, axis=1))])
    rounds = np.nonzero(by_origin)[1].astype(np.int32)
    for agent in range(graph.size):
        yield _passing(by_origin, starts, rounds, distances_from(graph, agent)).astype(np.int64)


@kernel
def _passing(
    made: NDArray[np.uint8], starts: Ints, rounds: NDArray[np.int32], hops: Ints
) -> NDArray[np.uint16]:
    """An agent h hops from a record's origin passes it on h rounds after it was made."""
    length = made.shape[1]
    passing = np.zeros(length + hops.max(), dtype=np.uint16)
    for origin, hop in enumerate(hops):
        if (starts[origin + 1] - starts[origin]) * _SPARSE < length:
            for place in range(starts[origin], starts[origin + 1]):
                passing[rounds[place] + hop] += 1
        else:
            later, own = passing[hop:], made[origin]
            for t in range(length):
                later[t] += own[t]
    return passing[:length]


def on_the_tree(made: Bools, tree: Tree, rounds: Ints) -> tuple[Bools, Bools]:
    """(rounds, V) whether an agent sends its parent a sum, and whether it gets one from it."""
    deepest_first = np.argsort(-tree.depths, kind="stable")
    return _news(made, tree.parents, tree.depths, tree.height, deepest_first, rounds)


@kernel
def _news(
    made: Bools, parents: Ints, depths: Ints, height: int, deepest_first: Ints, rounds: Ints
) -> tuple[Bools, Bools]:
    up = np.zeros((len(rounds), len(parents)), dtype=np.bool_)
    down = np.zeros_like(up)
    for s in range(max(0, rounds[0] - 2 * height), rounds[-1] + 1):
        if not made[s].any():
            continue
        below = made[s].copy()
        for agent in deepest_first[:-1]:
            below[parents[agent]] |= below[agent]
            rising, falling = s + height - depths[agent], s + height + depths[agent] - 1
            if rounds[0] <= rising <= rounds[-1]:
                up[rising - rounds[0], agent] = below[agent]
            if rounds[0] <= falling <= rounds[-1]:
                down[falling - rounds[0], agent] = True
    return up, down
