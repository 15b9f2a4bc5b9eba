"""Batch noise for contexts: an agent's algorithm sees its outcomes only as noisy moments.

The arm that was played depends on the context, so an arm's count would give it away. A batch
therefore holds all arms, closes after a number of outcomes that no data affect, and every number
of every arm gets Gaussian noise. An outcome enters one batch, once. So whatever the agent does next
is (ε, δ)-differentially private in each outcome's context, arm and loss together.
"""

import hashlib
import math
import os
from dataclasses import dataclass

import numpy as np

from fedftrl.agents.algorithm import Block, Feedback
from fedftrl.agents.maths import ridge
from fedftrl.agents.privacy.keystream import KEY_BYTES, words
from fedftrl.base.arrays import Floats
from fedftrl.base.errors import InputError
from fedftrl.base.packing import Memory

SENSITIVITY = math.sqrt(4.5)
"""In units of L², the most that xᵀx can be. Weigh G's entries above the diagonal by √2 and b's by
2L. Two outcomes of one arm, with u = xᵀx′, are then at a squared distance of at most
4L⁴ − 2(u² − L²|u|) ≤ 4.5L⁴. Two of different arms are at most 4L⁴ apart.

A late reward adds at most 4L⁴ to the batch that is open when it comes, so whether it came has the
same bound. Its request is then in two batches, at a squared distance of under 20L⁴ from another."""
_FIRST, _LARGEST = 3, 64
"""The outcomes for each arm in a batch, in standard deviations of the noise in G."""
_MOST_EPSILON = 100
_GRAINS = 16
"""In one standard deviation. Rounding to them leaves nothing to read in a float's last bits."""


@dataclass(frozen=True)
class OnContexts:
    delta: float
    reach: int
    """L², which is 1 and the number of features."""
    deviation: float
    """Of the noise on G's diagonal."""

    @classmethod
    def calibrated(cls, epsilon: float, delta: float, features: int) -> "OnContexts":
        if epsilon > _MOST_EPSILON:
            raise InputError(f"privacy.epsilon: with contexts it must be at most {_MOST_EPSILON}")
        reach = features + 1
        return cls(delta, reach, SENSITIVITY * reach * gaussian_deviation(epsilon, delta))


def gaussian_deviation(epsilon: float, delta: float) -> float:
    """The least noise that makes a sensitivity of 1 (ε, δ)-private, rounded up by at most 0.1%."""

    def suffices(deviation: float) -> bool:
        """The exact condition of Balle and Wang (2018), Theorem 8."""
        shift, half = epsilon * deviation / math.sqrt(2), 1 / (deviation * math.sqrt(8))
        return math.erfc(shift - half) - math.exp(epsilon) * math.erfc(shift + half) <= 2 * delta

    low, high = 0.0, 1.0
    while not suffices(high):
        low, high = high, 2 * high
    while high - low > 1e-3 * low:
        middle = (low + high) / 2
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high


class ContextNoise:
    """The same outcomes in the same order give the same releases, so a replay reveals nothing."""

    def __init__(self, block: Block, size: OnContexts) -> None:
        world, rows = block.world, len(block.agents)
        i, j = ridge.places(world.features)
        weights = np.where(j > world.features, 2 * math.sqrt(size.reach), np.sqrt(2 - (i == j)))
        self.deviations = size.deviation / weights
        self._usual = size.deviation / math.sqrt(2)
        self._secrets = [os.urandom(KEY_BYTES) for _ in range(rows)]
        self._held = np.zeros((rows, world.arms, ridge.width(world.features)))
        self.arm_runs = {"held": (0, 1, 0)}
        self._counts = np.zeros((rows, 3), dtype=np.int64)
        """The batches and the outcomes that were released, and the outcomes that are held."""

    @property
    def releases(self) -> int:
        return int(self._counts[:, 0].sum())

    def hide(self, t: int, feedback: Feedback) -> Feedback:
        """No outcomes, and the moments of any batches that these fill."""
        released, rest = None, feedback
        while True:
            room = self._sizes() - self._counts[:, 2]
            coming = np.bincount(rest.rows, minlength=len(room))
            if (coming < room).all():
                break
            order, fits = rest.rows.argsort(kind="stable"), np.empty(len(rest.rows), dtype=bool)
            fits[order] = np.arange(len(order)) < (coming.cumsum() - coming + room).repeat(coming)
            self._hold(rest.where(fits))
            rest = rest.where(~fits)
            released = np.zeros_like(self._held) if released is None else released
            for row in np.flatnonzero(coming >= room).tolist():
                released[row] += self._release(row)
        self._hold(rest)
        return feedback.where(np.zeros(len(feedback.rows), dtype=bool))._replace(moments=released)

    def hold_late(self, late: Feedback) -> None:
        late.add_late_to(self._held)

    def close(self) -> Feedback:
        """The moments of each open batch, however small. It may hold only late rewards."""
        released, none = np.zeros_like(self._held), np.zeros(0, dtype=np.int64)
        for row in np.flatnonzero(self._counts[:, 1:].any(axis=1)).tolist():
            released[row] = self._release(row)
        return Feedback(none, none, np.zeros(0), np.zeros(0), moments=released)

    def drop(self) -> None:
        self._held[:] = self._counts[:, 2] = 0

    def _hold(self, feedback: Feedback) -> None:
        """An outcome of arm −1, which has been removed, adds nothing. It still takes its place in
        the batch, or the time at which that closes would tell its arm."""
        feedback.where(feedback.arms >= 0).add_to(self._held)
        self._counts[:, 2] += np.bincount(feedback.rows, minlength=len(self._counts))

    def _sizes(self) -> Floats:
        """Half the outcomes so far, and enough that the sums outweigh the noise."""
        unit = self._held.shape[1] * self._usual
        sizes: Floats = np.ceil((self._counts[:, 1] / 2).clip(_FIRST * unit, _LARGEST * unit))
        return sizes

    def _release(self, row: int) -> Floats:
        held, counts = self._held[row], self._counts[row]
        # One dose on two different sums would show their difference, so the sums pick the dose.
        label = counts.tobytes() + held.tobytes()
        key = hashlib.blake2b(label, key=self._secrets[row], digest_size=KEY_BYTES).digest()
        bits = words(key, 0, 0, 2 * held[:, :-1].size).view(np.uint64)
        far, turn = (bits.reshape(2, len(held), -1) + 0.5) * 2.0**-64
        normals = np.sqrt(-2 * np.log(far)) * np.cos(2 * np.pi * turn)
        noisy: Floats = np.full_like(held, self._usual**2)
        grains = np.rint((held[:, :-1] / self.deviations + normals) * _GRAINS)
        noisy[:, :-1] = grains * self.deviations / _GRAINS
        held[:], counts[:] = 0, (counts[0] + 1, counts[1] + counts[2], 0)
        return noisy

    def memory(self) -> Memory:
        return {"secrets": self._secrets, "held": self._held, "counts": self._counts}
