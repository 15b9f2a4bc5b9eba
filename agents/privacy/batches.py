"""Batch noise: an agent's algorithm sees its losses only as noisy sums.

Each arm's losses are held back until they fill a batch. Their sum, in whole grains, then gets one
dose of discrete Laplace noise. A loss enters one batch, once, and the sizes of batches follow from
earlier noisy sums alone. So whatever the agent does next is ε-differentially private in each loss.

Where silence counts, every choice is an outcome, so batches close on choices and not on reports. A
late reward joins the batch that is open when it comes.
"""

import math
import os
import struct

import numpy as np

from fedftrl.agents.algorithm import Block, Feedback
from fedftrl.agents.privacy.keystream import laplace
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.packing import Memory

GRAINS = 1024
"""In a loss of 1."""
_COUNT, _SUM, _INVERSE_CHANCES, _SIZE, _RELEASED = range(5)
_HIDDEN, _SHOWN, _LOOKS, _OPENED, _NEXT_LOOK = range(5)
"""Of late rewards: the grains that are still exact, the noisy sum of the rest and its doses; and
the agent's outcomes when the batch opened, and when it is next looked at."""
_FIRST_LOOK, _SIGNIFICANT = 4, 2
"""A batch is first looked at when even play would have filled it this often."""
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
        """Of all that was released: doses, losses, and their noisy sum."""
        self._silence = block.world.silence
        self.first_look = _FIRST_LOOK
        self._late = np.zeros((rows, 5, block.world.arms))
        self.arm_runs = {"held": (0, 0, 1), "late": (0, 0, 1)}

    @property
    def releases(self) -> int:
        return int(self._totals[:, 0].sum())

    def hide(self, t: int, feedback: Feedback) -> Feedback:
        """The batches that these outcomes fill. A probability is the harmonic mean of a batch's."""
        given = self._held, self._totals, self.variance, self._epsilon, *feedback[:4]
        released, place = [], -1
        while (place := _fill(place + 1, *given)) < len(feedback.rows):
            released.append(self._release(feedback.rows.item(place), feedback.arms.item(place)))
        return self._as_feedback(released)

    def hold_late(self, late: Feedback) -> None:
        np.add.at(self._late[:, _HIDDEN], (late.rows, late.arms), np.rint(late.losses * GRAINS))

    def overdue(self) -> Floats:
        """For `Feedback.unseen`. An arm that is no longer played fills no batch, so its late
        rewards get their noise each time that the batch has doubled in age. They stay in it."""
        held, late = self._held, self._late
        unseen = np.zeros_like(held[:, _COUNT])
        outcomes = self._totals[:, 1] + held[:, _COUNT].sum(axis=1)
        due = (outcomes[:, None] >= late[:, _NEXT_LOOK]) & (held[:, _RELEASED] > 0)
        for row, arm in np.argwhere(due).tolist():
            own, (_, count, total) = late[row, :, arm], self._totals[row]
            own[_SHOWN] += self._noisy(row, -1, own[_HIDDEN])
            own[_HIDDEN], own[_LOOKS] = 0, own[_LOOKS] + 1
            own[_NEXT_LOOK] = 2 * outcomes[row] - own[_OPENED]
            reward = total / count - self._silence
            usual = abs(reward) * held[row, _COUNT, arm]
            excess = math.copysign(1, reward) * own[_SHOWN] - usual
            if excess > _SIGNIFICANT * math.sqrt(own[_LOOKS] * self.variance + usual):
                unseen[row, arm] = excess / max(excess, abs(reward) * held[row, _RELEASED, arm])
        return unseen

    def hasten(self, overdue: Bools) -> None:
        """Those arms' batches close with their next outcome."""
        self._held[:, _SIZE][overdue] = 1

    def close_late(self) -> Floats:
        """(rows, K) each arm's late rewards, which then leave its batch."""
        late = self._late
        for row, arm in np.argwhere(self._held[:, _COUNT] + self._held[:, _RELEASED]).tolist():
            late[row, _SHOWN, arm] += self._noisy(row, -1, late[row, _HIDDEN, arm])
            late[row, _HIDDEN, arm] = 0
        shown, late[:, _SHOWN], late[:, _LOOKS] = late[:, _SHOWN].copy(), 0, 0
        self._totals[:, 2] += shown.sum(axis=1)
        return shown

    def _noisy(self, row: int, count: float, grains: float) -> float:
        # One dose on two different sums would show their difference, so the sum picks the dose.
        label = struct.pack("<3d", doses := self._totals.item(row, 0), count, grains)
        self._totals[row, 0] = doses + 1
        return (grains + laplace(self._secrets[row], label, self._epsilon / GRAINS)) / GRAINS

    def close(self) -> Feedback:
        """Every batch that is open, however small."""
        return self._as_feedback([self._release(*at) for at in np.argwhere(self._held[:, _COUNT])])

    def drop(self) -> None:
        self._held[:, :_SIZE] = self._late[:, :_OPENED] = 0

    def _as_feedback(self, released: list[tuple[float, ...]]) -> Feedback:
        rows, arms, chances, means, counts = np.array(released).reshape(-1, 5).T.copy()
        places = rows.astype(np.int64), arms.astype(np.int64)
        waiting = self._held[:, _COUNT].copy()
        return Feedback(*places, chances, means, counts=counts, noise=self.variance, held=waiting)

    def _release(self, row: int, arm: int) -> tuple[float, ...]:
        held, late, totals = self._held, self._late, self._totals
        count, grains, inverse_chances = held[row, :_SIZE, arm].tolist()
        total = self._noisy(row, count, grains + late.item(row, _HIDDEN, arm))
        total += late.item(row, _SHOWN, arm)
        _reopen(held, late, totals, row, arm, total, self.variance, self._epsilon, self.first_look)
        return row, arm, count / inverse_chances, total / count, count

    def memory(self) -> Memory:
        late = {} if self._silence is None else {"late": self._late}
        return {"secrets": self._secrets, "held": self._held, "totals": self._totals} | late


@kernel
def _fill(
    first: int, held: Floats, totals: Floats, variance: float, epsilon: float,
    rows: Ints, arms: Ints, chances: Floats, losses: Floats,
) -> int:  # fmt: skip
    """Stops at an outcome that has filled its batch."""
    for i in range(first, len(rows)):
        batch = held[rows[i], :, arms[i]]
        if not batch[_SIZE]:
            batch[_SIZE] = _size(totals[rows[i]], batch[_RELEASED], variance, epsilon)
        batch[_COUNT] += 1
        batch[_SUM] += np.rint(losses[i] * GRAINS)
        batch[_INVERSE_CHANCES] += 1 / chances[i]
        if batch[_COUNT] >= batch[_SIZE]:
            return i
    return len(rows)


@kernel
def _reopen(
    held: Floats, late: Floats, totals: Floats, row: int, arm: int, noisy_sum: float,
    variance: float, epsilon: float, first_look: int,
) -> None:  # fmt: skip
    """Count a batch as released, and begin the arm's next."""
    batch, own = held[row, :, arm], late[row, :, arm]
    totals[row, 1] += batch[_COUNT]
    totals[row, 2] += noisy_sum
    batch[_RELEASED] += batch[_COUNT]
    batch[:_RELEASED] = own[:_OPENED] = 0
    own[_OPENED] = totals[row, 1] + held[row, _COUNT].sum()
    size = _size(totals[row], batch[_RELEASED], variance, epsilon)
    own[_NEXT_LOOK] = own[_OPENED] + first_look * held.shape[2] * size


@kernel
def _size(totals: Floats, pulls: float, variance: float, epsilon: float) -> int:
    """A third of the arm's pulls so far, and enough that the dose is within sampling error."""
    batches, count, total = totals
    doubt = min(0.5, math.sqrt(variance * (batches + 1) + 1) / (count + 1))
    mean = min(1 - doubt, max(doubt, total / max(1, count)))
    wanted = max(variance / (mean * (1 - mean)), pulls / 3)
    return max(1, math.ceil(min(wanted, _REWARD_IN_A_BATCH / (epsilon * (1 - mean)))))
