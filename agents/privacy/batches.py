"""Batch noise: an agent's algorithm sees its losses only as noisy sums.

Each arm's losses are held back until they fill a batch. Their sum, in whole grains, then gets one
dose of discrete Laplace noise. A loss enters one batch, once, and the sizes of batches follow from
earlier noisy sums alone. So whatever the agent does next is ε-differentially private in each loss.
"""

import hashlib
import itertools
import math
import os
import struct

import numpy as np

from fedftrl.agents.algorithm import Block, Feedback
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.packing import Memory

GRAINS = 1024
"""In a loss of 1."""
_COUNT, _SUM, _INVERSE_CHANCES, _SIZE, _RELEASED = range(5)
_REWARD_IN_A_BATCH = 40
"""At most, in units of 1/ε: an arm that stops paying shows in one batch."""


class BatchNoise:
    """The same outcomes in the same order give the same releases, so a replay reveals nothing."""

    def __init__(self, block: Block, epsilon: float) -> None:
        rows = len(block.agents)
        self._epsilon = epsilon
        rate = epsilon / GRAINS
        self.variance = 2 * math.exp(-rate) / (GRAINS * math.expm1(-rate)) ** 2
        """Of one dose."""
        self._secrets = [os.urandom(32) for _ in range(rows)]
        self._held = np.zeros((rows, 5, block.world.arms))
        self._totals = np.zeros((rows, 3))
        """Of all that was released: batches, losses, and their noisy sum."""

    @property
    def releases(self) -> int:
        return int(self._totals[:, 0].sum())

    def hide(self, t: int, feedback: Feedback) -> Feedback:
        """The batches that these outcomes fill. A probability is the harmonic mean of a batch's."""
        held, released, place = self._held, [], 0
        while (place := _fill(held, place, *feedback[:4])) < len(feedback.rows):
            row, arm = feedback.rows[place], feedback.arms[place]
            if held[row, _SIZE, arm]:
                released.append(self._release(row, arm))
                place += 1
            else:
                held[row, _SIZE, arm] = self._size(row, arm)
        return self._as_feedback(released)

    def close(self) -> Feedback:
        """Every batch that is open, however small."""
        return self._as_feedback([self._release(*at) for at in np.argwhere(self._held[:, _COUNT])])

    def _as_feedback(self, released: list[tuple[float, ...]]) -> Feedback:
        rows, arms, chances, means, counts = np.array(released).reshape(-1, 5).T.copy()
        places = rows.astype(np.int64), arms.astype(np.int64)
        waiting = self._held[:, _COUNT].copy()
        return Feedback(*places, chances, means, counts=counts, noise=self.variance, held=waiting)

    def _release(self, row: int, arm: int) -> tuple[float, ...]:
        batch, totals = self._held[row, :, arm], self._totals[row]
        count, grains, inverse_chances = batch[:_SIZE].tolist()
        # One dose on two different sums would show their difference, so the sum picks the dose.
        label = struct.pack("<3d", totals[0], count, grains)
        total = (grains + laplace(self._secrets[row], label, self._epsilon / GRAINS)) / GRAINS
        batch[:_RELEASED] = 0
        batch[_RELEASED] += count
        totals += 1, count, total
        return row, arm, count / inverse_chances, total / count, count

    def _size(self, row: int, arm: int) -> int:
        """A third of the arm's pulls so far, and enough that the dose is within sampling error."""
        batches, count, total = self._totals[row].tolist()
        doubt = min(0.5, math.sqrt(self.variance * (batches + 1) + 1) / (count + 1))
        mean = min(1 - doubt, max(doubt, total / max(1, count)))
        wanted = max(self.variance / (mean * (1 - mean)), self._held[row, _RELEASED, arm] / 3)
        return max(1, math.ceil(min(wanted, _REWARD_IN_A_BATCH / (self._epsilon * (1 - mean)))))

    def memory(self) -> Memory:
        return {"secrets": self._secrets, "held": self._held, "totals": self._totals}


def laplace(secret: bytes, label: bytes, rate: float) -> int:
    """P(n) ∝ e^(−rate·|n|), by the method of Canonne, Kamath and Steinke (2020).

    It works in whole numbers, so that no rounding cuts the tails or bends the guarantee.
    """
    draws = itertools.count()

    def below(limit: int) -> int:
        bits = (limit - 1).bit_length()
        while True:
            stream = hashlib.shake_256(secret + label + next(draws).to_bytes(8))
            if (number := int.from_bytes(stream.digest(bits // 8 + 1)) % (1 << bits)) < limit:
                return number

    def survives(numerator: int, denominator: int) -> bool:
        """True with the chance e^(−fraction), for a fraction of at most 1."""
        return next(k for k in itertools.count(1) if below(denominator * k) >= numerator) % 2 == 1

    numerator, denominator = rate.as_integer_ratio()
    while True:
        if survives(part := below(denominator), denominator):
            wholes = next(n for n in itertools.count() if not survives(1, 1))
            size, negative = (part + denominator * wholes) // numerator, below(2)
            if size or not negative:
                return -size if negative else size


@kernel
def _fill(held: Floats, first: int, rows: Ints, arms: Ints, chances: Floats, losses: Floats) -> int:
    """Stops before an outcome whose batch has no size yet, or at one that has filled its batch."""
    for i in range(first, len(rows)):
        batch = held[rows[i], :, arms[i]]
        if not batch[_SIZE]:
            return i
        batch[_COUNT] += 1
        batch[_SUM] += np.rint(losses[i] * GRAINS)
        batch[_INVERSE_CHANCES] += 1 / chances[i]
        if batch[_COUNT] >= batch[_SIZE]:
            return i
    return len(rows)
