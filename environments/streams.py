"""Streams: what a block of agents is handed so that it can observe its own losses.

Noise is drawn once for each request, whatever the arm. Only one arm is ever seen, so
this changes no distribution, and two algorithms under one seed meet the same luck.
"""

from collections.abc import Callable

import numpy as np

from fedftrl.base.arrays import Floats, Ints, Keys
from fedftrl.base.draws import Draws, normals
from fedftrl.base.kernels import kernel
from fedftrl.environments.traffic import Arrivals


class GaussianStream:
    def __init__(self, means: Floats, noise: float, keys: Keys) -> None:
        """`means` is (rows, K)."""
        self._means = means
        self._noise = noise
        self._keys, self._normals = keys, Draws(keys, normals)
        self._rows = np.arange(len(keys))

    def observe(self, t: int, arms: Ints, arrivals: Arrivals | None = None) -> Floats:
        if arrivals is None:
            return _clipped(self._means, self._rows, arms, self._noise, self._normals(t))
        return _clipped(self._means, arrivals.rows, arms, self._noise, arrivals.normals(self._keys))


@kernel
def _clipped(means: Floats, rows: Ints, arms: Ints, noise: float, normals: Floats) -> Floats:
    losses = np.empty(len(arms))
    for i, row in enumerate(rows):
        losses[i] = min(1.0, max(0.0, means[row, arms[i]] + noise * normals[i]))
    return losses


class BernoulliStream:
    def __init__(self, means: Floats, phase: Callable[[int], int], keys: Keys) -> None:
        """`means` is (phases, rows, K), and round t uses `means[phase(t)]`."""
        self._means = means
        self._phase = phase
        self._keys, self._uniforms = keys, Draws(keys)
        self._rows = np.arange(len(keys))

    def observe(self, t: int, arms: Ints, arrivals: Arrivals | None = None) -> Floats:
        means = self._means[self._phase(t)][arrivals.rows if arrivals else self._rows, arms]
        draws = arrivals.uniforms(self._keys) if arrivals else self._uniforms(t)
        return np.asarray(draws < means, dtype=np.float64)


class TableStream:
    def __init__(self, losses: Floats) -> None:
        """`losses` is (T, rows, K)."""
        self._losses = losses
        self._rows = np.arange(losses.shape[1])

    def observe(self, t: int, arms: Ints, arrivals: Arrivals | None = None) -> Floats:
        losses: Floats = self._losses[t - 1, arrivals.rows if arrivals else self._rows, arms]
        return losses


class RatingStream:
    """Each agent walks through its m ratings of an arm, dwelling ⌊T/m⌋ rounds on each."""

    def __init__(self, losses: Floats, starts: Ints, counts: Ints, rounds: int) -> None:
        """`starts` and `counts` are (rows, K), and point into the flat `losses`."""
        self._losses = losses
        self._starts = starts
        self._last = counts - 1
        self._dwell = np.maximum(1, rounds // counts)
        self._rows = np.arange(len(starts))

    def observe(self, t: int, arms: Ints, arrivals: Arrivals | None = None) -> Floats:
        cells = arrivals.rows if arrivals else self._rows, arms
        rating = np.minimum((t - 1) // self._dwell[cells], self._last[cells])
        losses: Floats = self._losses[self._starts[cells] + rating]
        return losses
