"""`plain.average` for all the agents of a network, several times faster on a dense graph.

The sums are the same to the bit, since each row still takes its links in order. But all rows hear
one band of sources, which fits the fastest cache, before any hears the next; a row's columns stay
in vector registers, which numba cannot arrange by itself; and threads share the rows.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from fedftrl.agents.channels import Channel
from fedftrl.agents.gossip.carriers import plain
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.kernels import threaded
from fedftrl.topology.graph import Graph
from fedftrl.topology.links import link_weights
from fedftrl.topology.network import Network

_FEWEST_LINKS = 50_000  # that repay compiling a kernel for each width
_LINKS_A_THREAD = 500_000
_BAND = 128  # sources
_FEWEST_IN_A_BAND = 16  # of a row's links, on average
_VECTOR = 8  # columns in a register, and in a line of the cache
_MOST_LANES = 32  # columns in registers at once


def averager(network: Network, channels: Sequence[Channel]) -> Callable[[], None]:
    """One round of gossip on these channels, in place."""
    graph, weights = network.graph, link_weights(network)
    values, added, opened = zip(*((c.value, c.pending, c.open) for c in channels), strict=True)
    links = graph.neighbours, graph.starts, weights
    plainly = partial(plain.average_together, values, added, opened, *links)
    if len(weights) < max(_FEWEST_LINKS, _FEWEST_IN_A_BAND * graph.size):
        return plainly
    banded = _BandedLinks(graph, weights)

    def average() -> None:
        if not all(channel.open.all() for channel in channels):
            plainly()
            return
        for channel in channels:
            for first in range(0, channel.value.shape[1], _MOST_LANES):
                columns = channel.value[:, first : first + _MOST_LANES]
                columns += banded.pulls(columns)
            channel.value += channel.pending
            channel.pending.fill(0)

    return average


class _BandedLinks:
    """The links in order of (band, row, source)."""

    def __init__(self, graph: Graph, weights: Floats) -> None:
        size = graph.size
        bands = min(math.ceil(size / _BAND), len(weights) // (_FEWEST_IN_A_BAND * size))
        band_of = (np.arange(size) * bands // size).astype(np.uint16)[graph.neighbours]
        order = np.argsort(band_of, kind="stable")
        self._sources = graph.neighbours.astype(np.min_scalar_type(size))[order]
        # Equal weights then take no memory, nor the time to read it.
        equal = (weights == weights[0]).all()
        self._weights = np.broadcast_to(weights[0], weights.shape) if equal else weights[order]
        counts = np.bincount(graph.owners + size * band_of.astype(np.int64), minlength=bands * size)
        self._starts = np.concatenate([[0], np.cumsum(counts)])
        threads = min(numba.config.NUMBA_NUM_THREADS, math.ceil(len(weights) / _LINKS_A_THREAD))
        self._shares = np.searchsorted(graph.starts, np.linspace(0, len(weights), threads + 1))

    def pulls(self, value: Floats) -> Floats:
        rows, width = value.shape
        pulls, heard = _aligned_zeros(2, rows, _VECTOR * math.ceil(width / _VECTOR))
        heard[:, :width] = value
        lanes = (0,) * (width + -width % (_VECTOR // 2))
        pull = partial(
            _pull_rows, (pulls, heard, self._sources, self._weights), self._starts, lanes
        )
        with ThreadPoolExecutor(len(self._shares) - 1) as threads:
            list(threads.map(pull, self._shares[:-1], self._shares[1:]))
        return cast(Floats, pulls[:, :width])


def _aligned_zeros(*shape: int) -> Floats:
    """No register's load then spans two lines of the cache."""
    spare = np.zeros(math.prod(shape) + _VECTOR)
    first = -(spare.ctypes.data // spare.itemsize) % _VECTOR
    return spare[first : first - _VECTOR].reshape(shape)


@threaded
def _pull_rows(
    arrays: tuple[NDArray[Any], ...], starts: Ints, lanes: tuple[int, ...], first: int, last: int
) -> None:
    """`starts` goes by (band, row). `lanes` tells the compiler the width, by its length."""
    for band in range(0, len(starts) - 1, len(arrays[0])):
        for row in range(first, last):
            _pull(arrays, row, starts[band + row], starts[band + row + 1], lanes)


@intrinsic  # type: ignore[untyped-decorator]
def _pull(_: Any, arrays: Any, row: Any, start: Any, stop: Any, lanes: Any) -> Any:
    """pulls[row] += weights[link] · (heard[sources[link]] − heard[row]), link after link."""
    # The last register may be half as wide.
    widths = {k: min(_VECTOR, len(lanes) - k) for k in range(0, len(lanes), _VECTOR)}

    def emit(context: Any, code: Any, _: Any, values: Any) -> None:
        pulls, heard, sources, weights = zip(
            arrays, cgutils.unpack_tuple(code, values[0]), strict=True
        )

        def address(array: Any, *index: Any) -> Any:
            fields = context.make_array(array[0])(context, code, array[1])
            return cgutils.get_item_pointer(context, code, array[0], fields, index)

        def vectors(array: Any, row: Any) -> list[Any]:
            return [
                code.bitcast(
                    address(array, row, cgutils.intp_t(k)),
                    ir.VectorType(ir.DoubleType(), width).as_pointer(),
                )
                for k, width in widths.items()
            ]

        owns = [code.load(own, align=8) for own in vectors(heard, values[1])]
        places = vectors(pulls, values[1])
        totals = [cgutils.alloca_once_value(code, code.load(place, align=8)) for place in places]
        with cgutils.for_range(code, values[3], start=values[2]) as link:
            source = code.zext(code.load(address(sources, link.index)), cgutils.intp_t)
            weight = code.load(address(weights, link.index))
            for total, said, own in zip(totals, vectors(heard, source), owns, strict=True):
                spread = own.type(None)
                for lane in range(own.type.count):
                    spread = code.insert_element(spread, weight, cgutils.int32_t(lane))
                change = code.fsub(code.load(said, align=8), own)
                code.store(code.fadd(code.load(total), code.fmul(spread, change)), total)
        for total, place in zip(totals, places, strict=True):
            code.store(code.load(total), place, align=8)

    return types.void(arrays, row, start, stop, lanes), emit
