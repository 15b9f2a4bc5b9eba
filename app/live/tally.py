"""A site's sums of its own true outcomes, for its status. They affect no message or choice."""

import numpy as np

from fedftrl.agents.algorithm import Feedback
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.kernels import kernel

BUCKETS = 64
"""Users are hashed into these, so that the holdout's interval allows for those who return."""
PLAIN, WEIGHTED, SQUARED = range(3)


class Tally:
    def __init__(self, arms: int, silence: float | None) -> None:
        self.silence = silence or 0.0
        self.sums = np.zeros((3, 3, arms))
        """With weights of 1, of 1/probability and of its square: each arm's outcomes, their losses
        less `silence`, and the squares of those."""
        self.offered = np.zeros(arms)
        """The outcomes for which each arm could have been chosen."""
        self.arm_runs = {"sums": (0, 0, 1), "offered": (1,)}
        self.groups = np.zeros((1 + 2 * BUCKETS, 2))
        """The outcomes and losses of choices without a holdout, of the algorithm's users by their
        bucket, and of the users who are held out."""

    def add(self, feedback: Feedback, groups: Ints, late: bool) -> None:
        if not late:
            self.offered += len(groups)
        gains = feedback.losses if late else feedback.losses - self.silence
        _add(self.sums, self.groups, *feedback[1:3], gains, groups, float(not late))

    def fade(self, factor: float) -> None:
        self.sums[:SQUARED] *= factor
        self.sums[SQUARED] *= factor**2
        self.offered *= factor


@kernel
def _add(
    sums: Floats, totals: Floats, arms: Ints, chances: Floats, gains: Floats, groups: Ints,
    count: float,
) -> None:  # fmt: skip
    for i, arm in enumerate(arms):
        totals[groups[i], 0] += count
        totals[groups[i], 1] += gains[i]
        if arm >= 0:
            for power in range(3):
                for j, term in enumerate((count, gains[i], gains[i] ** 2)):
                    sums[power, j, arm] += term / chances[i] ** power
