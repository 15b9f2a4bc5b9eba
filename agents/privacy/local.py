"""Local differential privacy: randomised response on one Bernoulli draw of each loss.

A loss ℓ becomes 1 with probability (1 + ℓ·(e^ε − 1)) / (e^ε + 1), and 0 otherwise. That chance
lies between 1/(e^ε + 1) and e^ε/(e^ε + 1), so either output is at most e^ε times likelier under
one loss than under another. It rises linearly with ℓ, so the arms' means keep their order.
"""

import hashlib
import math
import os

import numpy as np

from fedftrl.agents.algorithm import Block, Feedback
from fedftrl.agents.privacy.keystream import words
from fedftrl.base.arrays import Ints, Keys
from fedftrl.base.draws import branch
from fedftrl.base.kernels import kernel
from fedftrl.base.packing import Memory

_GRAIN = 2.0**-53


def flip_chance(epsilon: float) -> float:
    """1/(e^ε + 1), rounded up to the grain of the draws and never 0, so that the bound holds in
    floating point too."""
    flip = math.exp(-epsilon) / (1 + math.exp(-epsilon))
    return max(1, math.ceil(flip / _GRAIN)) * _GRAIN


class LocalNoise:
    """The noise is a keyed hash of each agent's own secret, so a replayed round repeats it."""

    def __init__(self, block: Block, epsilon: float) -> None:
        rows = len(block.agents)
        self._heard = np.zeros(rows, dtype=np.int64)
        self._flip = flip_chance(epsilon)
        self._secrets = [os.urandom(32) for _ in range(rows)]
        self._roundings = np.zeros(1, dtype=np.int64)
        self._memory: Memory = {"secrets": self._secrets, "heard": self._heard}
        if block.world.silence is not None:
            self._memory["roundings"] = self._roundings
        self.arm_runs: Memory = {}
        self._keys: tuple[list[bytes], Keys] = [], np.empty(0, dtype=np.uint64)

    @property
    def releases(self) -> int:
        return int(self._heard.sum())

    def hide(self, t: int, feedback: Feedback) -> Feedback:
        keys = branch(self._row_keys()[feedback.rows], _numbered(feedback.rows, self._heard))
        # With deadlines, a round that is replayed may pull another arm. One draw for both would
        # show which of the two losses is the larger.
        draws = (branch(keys, feedback.arms) >> np.uint64(11)) * _GRAIN
        chance = self._flip + (1 - 2 * self._flip) * feedback.losses
        return feedback._replace(losses=(draws < chance).astype(np.float64))

    def rounded(self, feedback: Feedback) -> Feedback:
        """Each loss goes up or down to a whole number, at random and with the same mean."""
        self._roundings += 1
        bits = words(self._secrets[0], *divmod(int(self._roundings[0]), 2**32), len(feedback.rows))
        draws = (bits.view(np.uint64) >> np.uint64(11)) * _GRAIN
        return feedback._replace(losses=np.floor(feedback.losses + draws))

    def drop(self) -> None:
        """It holds nothing back."""

    def _row_keys(self) -> Keys:
        if self._keys[0] != self._secrets:  # a checkpoint replaces the secrets in place
            hashed = b"".join(hashlib.shake_256(s + bytes(8)).digest(8) for s in self._secrets)
            self._keys = list(self._secrets), np.frombuffer(hashed, "<u8")
        return self._keys[1]

    def memory(self) -> Memory:
        return self._memory.copy()


@kernel
def _numbered(rows: Ints, counts: Ints) -> Ints:
    """Each of a row's outcomes gets a number of its own, which goes on from its count."""
    numbers = np.empty_like(rows)
    for i, row in enumerate(rows):
        numbers[i] = counts[row]
        counts[row] += 1
    return numbers
