"""`batched`: Thompson sampling on a few exact sums, for losses that do not drift.

Each loss enters one sum, once, with weight 1, and the arms played follow from earlier totals
alone. That is what lets the agents share the privacy noise that a single agent would need. Step
numbers are those of docs/algorithms.md.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from fedftrl.agents.algorithm import Algorithm, Block
from fedftrl.agents.maths.best import chances_of_best
from fedftrl.agents.maths.solver import pick
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.limits import Range

_GOLDEN = (math.sqrt(5) - 1) / 2
_PRIOR_MEAN, _PRIOR_PRECISION = 0.5, 1.0


class Batched(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        growth: Annotated[float, Ge(1), Le(100), Range(1, 4)] = 1.5
        """Each batch is this many times as long as the one before."""
        spread: Annotated[float, Ge(1e-6), Le(1e6), Range(0.02, 1)] = 0.25
        """The standard deviation of one loss, as it is assumed."""

    reads_diameter = False
    x: Floats

    def __init__(self, block: Block, parameters: Parameters) -> None:
        super().__init__(block, parameters)
        arms = block.world.arms
        self.x = block.state(arms, start=1 / arms)
        self.length = block.state(start=arms)
        self.end = block.state(start=arms)
        self.batch = block.state(2 * arms)  # each arm's losses, then its pulls
        self.totals = block.sum(2 * arms, bounded=arms)
        self.pooled = block.state(dtype=np.int64)  # how many totals
        self.precision = block.state(arms, start=_PRIOR_PRECISION)
        self.weighted_mean = block.state(arms, start=_PRIOR_PRECISION * _PRIOR_MEAN)

    def choose(self, t: int) -> Ints:
        """Step 1: follow x, spread evenly over the agents and the rounds."""
        if (come := self.totals.answered > self.pooled).any():
            self._pool(come)
        V, K = self.block.world.agents, self.block.world.arms
        if t <= K:
            return (self.block.agents + t) % K
        return pick(self.x, ((self.block.agents + 0.5) / V + t * _GOLDEN) % 1)

    def observe(self, t: int, arms: Ints, losses: Floats) -> None:
        """Step 2: at the end of a batch, ask for the sums of the losses and the pulls."""
        self.batch[self.block.rows, arms] += losses
        self.batch[self.block.rows, arms + self.block.world.arms] += 1
        if (over := (t >= self.end) & ~self.totals.waiting).any():
            self.totals.ask(self.batch, where=over)
            self.batch[over] = 0
            self.length[over] *= self.parameters.growth
            self.end[over] += self.length[over]

    def _pool(self, come: Bools) -> None:
        """Step 3: weigh the batch by its precision, and follow each arm's chance of being best."""
        losses, pulls = np.hsplit(self.totals.value[come], 2)
        variance = self.parameters.spread**2 * pulls.clip(1) + self.totals.noise_variance
        self.precision[come] += pulls**2 / variance
        self.weighted_mean[come] += pulls * losses / variance
        self.pooled[come] += 1
        beliefs = np.stack([self.weighted_mean[come], self.precision[come]], axis=1)
        distinct, places = np.unique(beliefs, axis=0, return_inverse=True)  # all have one total
        weighted, precision = distinct.swapaxes(0, 1)
        everywhere = np.ones(precision.shape, dtype=bool)
        chances = chances_of_best(weighted / precision, precision**-0.5, everywhere)
        self.x[come] = chances[places.ravel()]
