"""Gossip UCB (Zhu, Zhu, Liu and Liu 2021), on rewards 1 − ℓ."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from fedftrl.agents.algorithm import Algorithm, Block
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.limits import NonNegative, Range


class GossipUCB(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        confidence: Annotated[NonNegative, Range(1e-6, 2)] = 2.0
        """The bonus is √(confidence·V·ln t / n)."""
        count_slack: Annotated[NonNegative, Range(0.01, 100)] = 1.0
        """An arm must be pulled while n < ñ − count_slack·V."""

    reads_diameter = False

    def __init__(self, block: Block, parameters: Parameters) -> None:
        super().__init__(block, parameters)
        arms = block.world.arms
        self.pulls = block.state(arms)
        self.sample_means = block.state(arms)
        self.estimates = block.pair_average(arms)  # θ
        self.estimates.better = 1
        self.most_pulls = block.maximum(arms)  # ñ

    def choose(self, t: int) -> Ints:
        agents = self.block.reach
        return _choose(
            self.estimates.value,
            self.pulls,
            self.most_pulls.value,
            self.parameters.count_slack * agents,
            self.parameters.confidence * agents * math.log(t),
            self.block.dice.uniform(t, "arm"),
        )

    def observe(self, t: int, arms: Ints, losses: Floats) -> None:
        played = self.block.rows, arms
        self.pulls[played] += 1
        change = (1 - losses - self.sample_means[played]) / self.pulls[played]
        self.sample_means[played] += change
        self.estimates.add_at(arms, change)
        if self.block.world.leavers:
            stale = self.sample_means - self.estimates.value
            self.estimates.add(self.block.renewal()[:, None] * stale)
        self.most_pulls.offer(self.pulls)
        # θ starts at the sample means, so gossip waits until every arm has been pulled.
        self.estimates.open[:] = self.most_pulls.open[:] = t > self.block.world.arms


@kernel
def _choose(
    estimates: Floats,
    pulls: Floats,
    most_pulls: Floats,
    slack: Floats,
    width: Floats,
    draws: Floats,
) -> Ints:
    rows, arms = pulls.shape
    chosen, behind = np.empty(rows, dtype=np.int64), np.empty(arms, dtype=np.int64)
    for row in range(rows):
        count, best = 0, -np.inf
        for k in range(arms):
            if pulls[row, k] == 0:
                chosen[row], count = k, 0
                break
            if pulls[row, k] < most_pulls[row, k] - slack[row]:
                behind[count] = k
                count += 1
            index = estimates[row, k] + math.sqrt(width[row] / pulls[row, k])
            if index > best or k == 0:
                chosen[row], best = k, index
        if count:
            chosen[row] = behind[int(draws[row] * count)]
    return chosen
