"""How a row takes in what it heard. Message form and shortcut both call these kernels.

`heard` holds rows of values. Link i brought `heard[sources[i]]`, if `present` there; a link that
brought nothing counts as the row's own value. Links are summed in order.
"""

import numpy as np

from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel


@kernel
def average(
    value: Floats,
    pending: Floats,
    heard: Floats,
    present: Bools,
    sources: Ints,
    starts: Ints,
    weights: Floats,
) -> None:
    rows, width = value.shape
    pull = np.zeros(width)
    for row in range(rows):
        for link in range(starts[row], starts[row + 1]):
            source, weight = sources[link], weights[link]
            if present[source]:
                for k in range(width):
                    pull[k] += weight * (heard[source, k] - value[row, k])
        for k in range(width):
            value[row, k] = value[row, k] + pull[k] + pending[row, k]
            pull[k] = pending[row, k] = 0


@kernel
def maximum(
    value: Floats, pending: Floats, heard: Floats, present: Bools, sources: Ints, starts: Ints
) -> None:
    rows, width = value.shape
    for row in range(rows):
        for link in range(starts[row], starts[row + 1]):
            source = sources[link]
            if present[source]:
                for k in range(width):
                    value[row, k] = max(value[row, k], heard[source, k])
        for k in range(width):
            value[row, k] = max(value[row, k], pending[row, k])
            pending[row, k] = -np.inf


@kernel
def average_together(
    values: tuple[Floats, ...], added: tuple[Floats, ...], opened: tuple[Bools, ...],
    sources: Ints, starts: Ints, weights: Floats,
) -> None:  # fmt: skip
    """Several channels of a block that holds every agent, in one call."""
    for n, value in enumerate(values):
        average(value, added[n], value.copy(), opened[n], sources, starts, weights)
