"""Carrying what was learnt of one list of arms over to another."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedftrl.base.arrays import Ints
from fedftrl.base.errors import InputError
from fedftrl.base.packing import Memory
from fedftrl.live.holdings import Columns


class Move:
    def __init__(self, before: list[int], after: list[int], chances: ArrayLike) -> None:
        """The arms' keys, and the chances that the arms had before."""
        places = {key: place for place, key in enumerate(before)}
        self._before, self._after = len(before), len(after)
        sources = np.array([places.get(key, -1) for key in after])
        kept = np.flatnonzero(sources >= 0)
        self._kept = self._levelled = sources[kept], kept
        if len(kept):
            best = sources[kept][np.asarray(chances)[sources[kept]].argmax()]
            self._levelled = np.where(sources < 0, best, sources), np.arange(len(after))

    def carry(self, old: Memory, new: Memory, runs: Memory, sums: list[NDArray[Any]]) -> None:
        """`runs` says where the arms are, as `Host.arm_runs` does.

        A new arm starts from nothing. In `sums` of losses that would be a long lead, so there it
        starts level with the best.
        """
        for name in new.keys() & old.keys():
            if isinstance(array := new[name], dict):
                self.carry(old[name], array, runs.get(name, {}), sums)
                continue
            blocks = np.array(runs.get(name, [0] * array.ndim))
            if old[name].shape != tuple(array.shape + blocks * (self._before - self._after)):
                raise InputError(f"the algorithm's {name} had another shape; remove the state")
            sources, arms = self._levelled if any(array is one for one in sums) else self._kept
            taken = old[name][_places(old[name], blocks, self._before, sources)]
            array[_places(array, blocks, self._after, arms)] = taken


def _places(array: NDArray[Any], blocks: Ints, count: int, arms: Ints) -> tuple[Ints, ...]:
    axes = zip(array.shape, blocks, strict=True)
    return np.ix_(*(Columns.of(width, blocks, count, arms).carried for width, blocks in axes))
