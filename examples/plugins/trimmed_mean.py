"""A defence against liars: for each arm, drop the most extreme of the estimates that you hear."""

from dataclasses import dataclass

import numpy as np

from fedftrl import Algorithm


class TrimmedMean(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        trim: int = 1
        """At each end. It stops that many liars among one agent's neighbours."""
        own_weight: float = 0.05

    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.pulls, self.means = block.state(block.world.arms), block.state(block.world.arms)
        self.estimates = block.broadcast(block.world.arms)

    def choose(self, t):
        K = self.block.world.arms
        explores = self.block.dice.uniform(t, "explore") < 2 * K / t
        return np.where(explores, t % K, self.estimates.value.argmin(axis=1))

    def observe(self, t, arms, losses):
        played, link = (self.block.rows, arms), self.estimates
        self.pulls[played] += 1
        self.means[played] += (losses - self.means[played]) / self.pulls[played]

        heard = np.where(link.sent_in[:, :, None] > 0, link.heard, np.inf)
        ranked = np.sort(np.concatenate([link.value[:, None], heard], axis=1), axis=1)
        count = 1 + np.count_nonzero(link.sent_in, axis=1, keepdims=True)
        trim = np.minimum(self.parameters.trim, (count - 1) // 2)
        rank = np.arange(ranked.shape[1])
        kept = ((trim <= rank) & (rank < count - trim))[:, :, None]
        middle = ranked.sum(axis=1, where=kept) / (count - 2 * trim)
        link.send(middle + self.parameters.own_weight * (self.means - middle))
