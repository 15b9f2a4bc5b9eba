"""Late rewards, for an algorithm that is told of each outcome only once."""

import math

import numpy as np

from fedftrl.agents.algorithm import Block, Feedback
from fedftrl.agents.maths import ridge
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.kernels import kernel

_MOST_OWED = 5
_DOSES = 3
"""A noisy batch may leave [0, 1] by this many standard deviations of its noise."""


class Arrears:
    """A late reward is added to its arm's next outcomes, as far as each stays within [0, 1]. So an
    arm's total is right in the end, and one that is owed much looks good and is tried again.

    An algorithm that sums `moments` gets the reward in its next round, with its own context.
    """

    def __init__(self, block: Block, moments: bool) -> None:
        self._moments = moments
        width = [ridge.width(block.world.features)] if moments else []
        self.owed = np.zeros((len(block.agents), block.world.arms, *width))

    def hold_late(self, late: Feedback) -> None:
        if self._moments:
            late.add_late_to(self.owed)
        else:
            np.add.at(self.owed, (late.rows, late.arms), late.losses)

    def settle(self, feedback: Feedback) -> Feedback:
        if not self._moments:
            counts = np.ones(len(feedback.rows)) if feedback.counts is None else feedback.counts
            margin = _DOSES * math.sqrt(feedback.noise)
            paid = _paid(self.owed, feedback.rows, feedback.arms, feedback.losses, counts, margin)
            return feedback._replace(losses=paid)
        if not self.owed.any():
            return feedback
        moments, self.owed[:] = self.owed.copy(), 0
        return feedback._replace(moments=moments)

    def stuck(self, settled: Feedback) -> Floats:
        """(rows, K) what is still owed to arms that have just had outcomes, if that is much. It is
        then owed no longer. Losses near one end of their range leave little room to pay in."""
        stuck, played = np.zeros_like(self.owed), (settled.rows, settled.arms)
        stuck[played] = np.where(abs(self.owed[played]) > _MOST_OWED, self.owed[played], 0)
        self.owed -= stuck
        return stuck


@kernel
def _paid(
    owed: Floats, rows: Ints, arms: Ints, losses: Floats, counts: Floats, margin: float
) -> Floats:
    paid = np.empty(len(rows))
    for i, row in enumerate(rows):
        total = counts[i] * losses[i] + owed[row, arms[i]]
        kept = min(counts[i] + margin, max(-margin, total))
        paid[i], owed[row, arms[i]] = kept / counts[i], total - kept
    return paid
