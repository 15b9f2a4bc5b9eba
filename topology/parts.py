"""The connected parts of a graph."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from fedftrl.base.arrays import Ints

_PARTS_LISTED = 6


def part_labels(size: int, pairs: Ints, directed: bool = False) -> Ints:
    """(V,) the number of each agent's part. If `directed`, all in a part reach each other."""
    adjacency = coo_array((np.ones(len(pairs), dtype=bool), pairs.T), shape=(size, size))
    return connected_components(adjacency, directed, connection="strong")[1].astype(np.int64)


def part_sizes(size: int, pairs: Ints) -> list[int]:
    """How many agents each part has, largest first."""
    return sorted(np.bincount(part_labels(size, pairs)).tolist(), reverse=True)


def unreached(size: int, arcs: Ints) -> tuple[int, int] | None:
    """An agent, and another to which no path of arcs leads from it."""
    onward = coo_array((np.ones(len(arcs), dtype=bool), arcs.T), shape=(size, size))
    for adjacency in onward, onward.T:
        reached = breadth_first_order(adjacency.tocsr(), 0, return_predecessors=False)
        if len(reached) < size:
            other = int(np.setdiff1d(np.arange(size), reached)[0])
            return (0, other) if adjacency is onward else (other, 0)
    return None


def describe_parts(sizes: list[int]) -> str:
    """As in `2 parts (14 and 2 agents)`."""
    if len(sizes) > _PARTS_LISTED:
        return f"{len(sizes):,} parts (the largest has {sizes[0]:,} of {sum(sizes):,} agents)"
    return f"{len(sizes)} parts ({', '.join(map(str, sizes[:-1]))} and {sizes[-1]} agents)"
