"""One dose of noise, shared among the agents (Chowdhury and Zhou 2023).

Amounts are rounded to whole grains, so that one loss moves them by at most Δ grains. To each,
agent v adds the difference of two Pólya(1/h(v), q) draws, where q = e^(−ε/Δ). Shapes that add up
to 1 make the discrete Laplace law, P(n) ∝ q^|n|, and they add up to at least 1 in every sum that
a curious agent can unmask.
"""

import itertools
import math
from hashlib import sha256
from os import urandom

import numpy as np

from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.privacy.keystream import KEY_BYTES, words
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.links import Links
from fedftrl.base.packing import Memory

GRAIN = 2.0**-10
SENSITIVITY = 1 / GRAIN + 1
"""Δ. The one more covers rounding in an agent's own sum of its losses."""


class NoiseShares:
    """A function of each agent's own secret and the wave's number, so a replay repeats it."""

    def __init__(self, links: Links, mixing: Mixing, columns: int) -> None:
        assert mixing.shared_epsilon is not None
        self._covers = links.covers
        self._columns = columns
        self._exact_replay = mixing.exact_replay
        self._secrets = [urandom(KEY_BYTES) for _ in links.agents]
        self._rate = mixing.shared_epsilon / SENSITIVITY

    def variance(self, tree: int) -> float:
        """Of the noise in one number of a total."""
        doses, rate = self._covers[tree].doses, self._rate
        return doses * 2 * math.exp(-rate) * (GRAIN / math.expm1(-rate)) ** 2

    def add(self, tree: int, wave: int, rows: Ints, amounts: Floats) -> Floats:
        secrets = [self._secrets[row] for row in rows]
        return self._noised(amounts, secrets, wave, 1 / self._covers[tree].crowds[rows])

    def add_in_full(self, t: int, rows: Ints, amounts: Floats) -> Floats:
        """For agents that sum alone in round t, with no others to share the noise."""
        secrets = [sha256(b"alone" + self._secrets[row]).digest() for row in rows]
        return self._noised(amounts, secrets, t, np.ones(len(rows)))

    def _noised(self, amounts: Floats, secrets: list[bytes], number: int, shapes: Floats) -> Floats:
        draws = polya(secrets, number, shapes, self._rate, 2 * self._columns)
        grains = np.floor(amounts[:, : self._columns] / GRAIN + 0.5)
        grains += draws[:, ::2] - draws[:, 1::2]
        return np.hstack([grains * GRAIN, amounts[:, self._columns :]])

    def memory(self) -> Memory:
        # The same noise on two different amounts would cancel in their difference.
        return {"secrets": self._secrets} if self._exact_replay else {}


def polya(secrets: list[bytes], number: int, shapes: Floats, rate: float, count: int) -> Ints:
    """(rows, count) Pólya(shape, e^−rate) draws, each row's from its own secret.

    Such a draw is the sum of Poisson(−shape·ln(1 − q)) many logarithmic ones (Quenouille 1949),
    and those are drawn as by Kemp (1981).
    """
    log_rest = math.log(-math.expm1(-rate))  # ln(1 − q)
    left = np.repeat(-log_rest * shapes[:, None], count, axis=1)
    draws = np.zeros(left.shape, dtype=np.int64)
    for step in itertools.count():
        rows = np.flatnonzero((left > 0).any(axis=1))
        if not len(rows):
            break
        bits = np.array([words(secrets[row], step, number, 3 * count) for row in rows])
        uniforms = ((bits.view(np.uint64) >> np.uint64(12)) + 0.5) * 2.0**-52
        gap, mixed, tail = uniforms.reshape(len(rows), 3, count).swapaxes(0, 1)
        left[rows] += np.log(gap)
        sizes = 1 + np.log(tail) / np.log(-np.expm1(mixed * log_rest))
        draws[rows] += np.where(left[rows] > 0, sizes.astype(np.int64), 0)
    return draws
