"""One draw of an Erdős–Rényi or a regular graph, as `Graph.pairs`. A draw may be disconnected."""

import numpy as np
from numpy.typing import NDArray

from fedftrl.base.arrays import Ints
from fedftrl.base.kernels import kernel
from fedftrl.topology.graph import simple_pairs

_SWAPS_AN_EDGE = 10
_SWAPS_AT_ONCE = 1_000_000


def pairs_by_chance(size: int, probability: float, draws: np.random.Generator) -> Ints:
    """An Erdős–Rényi graph. Drawing the gaps between chosen pairs avoids visiting all pairs."""
    firsts = np.concatenate([[0], np.cumsum(np.arange(size - 1, 0, -1))])
    total = int(firsts[-1])
    batches = [np.array([-1])]
    while probability > 0 and batches[-1][-1] < total:
        gaps = draws.geometric(probability, int(total * probability / 4) + 16)
        batches.append(batches[-1][-1] + np.cumsum(np.minimum(gaps, total + 1)))
    chosen = np.concatenate(batches)[1:]
    chosen = chosen[chosen < total]
    low = np.searchsorted(firsts, chosen, side="right") - 1
    return np.stack([low, chosen - firsts[low] + low + 1], axis=1)


def regular_pairs(size: int, degree: int, draws: np.random.Generator) -> Ints:
    """A circulant graph, shuffled by swaps that keep every degree. size · degree must be even."""
    if 2 * degree > size:
        # Most swaps fail in a dense graph, so its complement is drawn.
        absent = regular_pairs(size, size - 1 - degree, draws)
        present = ~np.tri(size, dtype=bool)
        present[absent[:, 0], absent[:, 1]] = False
        return np.argwhere(present)
    near = np.tile(np.arange(size), degree // 2)
    far = (near + np.repeat(np.arange(1, degree // 2 + 1), size)) % size
    across = np.arange(size // 2 if degree % 2 else 0)
    ends = np.stack([np.append(near, across), np.append(far, across + size // 2)], axis=1)
    ends = draws.permutation(size)[ends]
    # A connected graph of degree 2 is a ring, which swaps would only break.
    if degree > 2:
        linked = np.zeros((size, 2 << degree.bit_length()), dtype=np.int32)
        _link_all(linked, ends)
        for left in range(_SWAPS_AN_EDGE * len(ends), 0, -_SWAPS_AT_ONCE):
            picks = draws.integers(2 * len(ends), size=(min(left, _SWAPS_AT_ONCE), 2))
            _swap_ends(linked, ends.reshape(-1), picks)
    return simple_pairs(size, ends)


@kernel
def _slot(linked: NDArray[np.int32], one: int, other: int) -> tuple[int, int]:
    """Where an edge is kept, or else where it would go.

    Each row of `linked` is a hash table of an agent's higher neighbours, with 0 in a free slot.
    Its length is a power of two.
    """
    low, high = min(one, other), max(one, other)
    slot = high & (linked.shape[1] - 1)
    while linked[low, slot] and linked[low, slot] != high:
        slot = (slot + 1) & (linked.shape[1] - 1)
    return low, slot


@kernel
def _is_free(linked: NDArray[np.int32], one: int, other: int) -> bool:
    return one != other and not linked[_slot(linked, one, other)]


@kernel
def _link(linked: NDArray[np.int32], one: int, other: int) -> None:
    linked[_slot(linked, one, other)] = max(one, other)


@kernel
def _unlink(linked: NDArray[np.int32], one: int, other: int) -> None:
    low, slot = _slot(linked, one, other)
    linked[low, slot] = 0
    # The entries after it may have been pushed past it, so they are placed anew.
    for step in range(1, linked.shape[1]):
        later = (slot + step) & (linked.shape[1] - 1)
        high = linked[low, later]
        if not high:
            break
        linked[low, later] = 0
        _link(linked, low, high)


@kernel
def _link_all(linked: NDArray[np.int32], ends: Ints) -> None:
    for edge in range(len(ends)):
        _link(linked, ends[edge, 0], ends[edge, 1])


@kernel
def _swap_ends(linked: NDArray[np.int32], ends: Ints, picks: Ints) -> None:
    """Turns a–b and c–d into c–b and a–d, where the graph stays simple."""
    for swap in range(len(picks)):
        first, second = picks[swap, 0], picks[swap, 1]
        a, b, c, d = ends[first], ends[first ^ 1], ends[second], ends[second ^ 1]
        if _is_free(linked, c, b) and _is_free(linked, a, d):
            _unlink(linked, a, b)
            _unlink(linked, c, d)
            _link(linked, c, b)
            _link(linked, a, d)
            ends[first], ends[second] = c, a
