"""What each outcome counts for, where agents have unequal numbers of them."""

from typing import TYPE_CHECKING

import numpy as np

from fedftrl.base.arrays import Floats

if TYPE_CHECKING:
    from fedftrl.agents.algorithm import Block, Feedback

_RAREST = 0.01


class Weights:
    """The mean agent's weights add up to about 1 a round, as they do with one pull a round.

    An outcome weighs 1 over the usual number of them in a round: the network's mean if the aim is
    "requests", and the agent's own if it is "agents". That number moves slowly, so outcomes that
    come in a bunch count in full.
    """

    def __init__(self, block: "Block", alone: bool) -> None:
        self._block, self._alone = block, alone
        self.rate: Floats = np.ones(len(block.agents))
        """(rows,) how many pulls' worth of evidence a round holds."""
        if block.world.one_pull:
            return
        self.rate = block.state(start=1)
        self._own = block.state(2, fades=True)  # outcomes, and rounds since the first
        self._withheld = block.state(block.world.arms, fades=True)
        self._shared = block.average(2) if block.world.aim == "requests" and not alone else None
        block.name(rate=self.rate, heard=self._own, withheld=self._withheld, traffic=self._shared)

    def of(self, feedback: "Feedback") -> Floats:
        """(n,) Call it once in each round."""
        world, rows = self._block.world, feedback.rows
        if world.one_pull:
            return self.rate
        own, counts = self._own, np.bincount(rows, minlength=len(self.rate))
        known = own if self._shared is None else self._shared.value
        added = np.stack([counts, counts + own[:, 0] + known[:, 0] > 0], axis=1)
        outcomes, rounds = np.maximum(known + added, 1).T
        own += added
        if self._shared is not None:
            self._shared.add(added)
        rate = outcomes / rounds
        # Where agents count equally, a busy one cannot know how little the others have seen.
        sure = self._shared is not None or self._alone or world.agents == 1
        self.rate[:] = rate if sure else rate.clip(max=1)
        if feedback.available is not None:
            np.add.at(self._withheld, rows, ~feedback.available)
        # An arm that is often unavailable would otherwise seem to lose little.
        offered = 1 - self._withheld[rows, feedback.arms] / own[rows, 0]
        weights: Floats = 1 / (rate[rows] * offered.clip(_RAREST))
        return weights

    def estimate(self, feedback: "Feedback", into: Floats) -> None:
        """Add to a (rows, K) array each loss, weighted, over its probability."""
        estimates = feedback.losses * self.of(feedback) / feedback.probabilities
        np.add.at(into, (feedback.rows, feedback.arms), estimates)

    def sharpened(self, losses: Floats) -> Floats:
        """(rows, K) sums, scaled for a rate that suits one pull a round: n pulls allow √n of it."""
        return losses if self._block.world.one_pull else losses * np.sqrt(self.rate)[:, None]
