"""Federated successive elimination: pull the active arms in turn, sum, and drop the surely worse.

The radius is Hoeffding's, as in Even-Dar, Mannor and Mansour (2006), for V times the pulls.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from fedftrl import Algorithm, Range


class Elimination(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        radius_scale: Annotated[float, Range(0.01, 2)] = 1.0
        delta: float = 0.05
        """With the full radius, the chance that the best arm is ever dropped."""

    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        arms = block.world.arms
        self.active = block.state(arms, start=True, dtype=bool)
        self.losses, self.pulls = block.state(arms), block.state(arms)
        self.totals = block.sum(2 * arms)
        self.stopping_round = block.metric("stopping_round", start=block.world.rounds)
        self.active_arms = block.metric("active_arms", curve=True)

    def choose(self, t):
        return np.where(self.active, self.pulls, np.inf).argmin(axis=1)

    def observe(self, t, arms, losses):
        self.losses[self.block.rows, arms] += losses
        self.pulls[self.block.rows, arms] += 1
        self.eliminate()
        self.active_arms[:] = self.active.sum(axis=1)
        stopped = self.active_arms == 1
        np.minimum(self.stopping_round, t, out=self.stopping_round, where=stopped)
        # Agents differ, so it sums their own means, and not their pulls.
        pulls = self.pulls.clip(1)
        asking = ~stopped & ~self.totals.waiting & self.pulls.all(axis=1)
        self.totals.ask(np.hstack([self.losses / pulls, 1 / pulls]), where=asking)

    def eliminate(self):
        world, sums = self.block.world, self.totals.answered.clip(1)[:, None]
        means, inverse_pulls = np.hsplit(self.totals.value / world.agents, 2)
        confidence = np.log(4 * world.arms * sums**2 / self.parameters.delta)
        radius = np.sqrt(confidence * inverse_pulls / (2 * world.agents))
        radius *= self.parameters.radius_scale
        best = np.where(self.active, means + radius, np.inf).min(axis=1, keepdims=True)
        self.active &= means - radius <= best
