"""`batched`: Thompson sampling on a few exact sums, for losses that do not drift.

Each loss enters one sum, once, with weight 1, and the arms played follow from earlier totals
alone. That is what lets the agents share one dose of privacy noise. Step numbers are those of
docs/algorithms.md.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from fedftrl.agents.algorithm import Algorithm, Block
from fedftrl.agents.maths.solver import pick
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.ranges import Range

_GOLDEN = (math.sqrt(5) - 1) / 2
_PRIOR_MEAN, _PRIOR_PRECISION = 0.5, 1.0
_CELLS = 512


class Batched(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        growth: Annotated[float, Ge(1), Le(100), Range(1, 4)] = 1.5
        """Each batch is this many times as long as the one before."""
        spread: Annotated[float, Ge(1e-6), Le(1e6), Range(0.02, 1)] = 0.25
        """The standard deviation of one loss, as it is assumed."""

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
        chances = [chance_of_least(weighted / p, p**-0.5) for weighted, p in distinct]
        self.x[come] = np.array(chances)[places.ravel()]


def chance_of_least(means: Floats, deviations: Floats) -> Floats:
    """For independent normal numbers, the chance that each is the least.

    The chance that the least falls in a cell of a grid is split by the numbers' hazards there.
    """
    edges = np.linspace((means - 6 * deviations).min(), (means + 6 * deviations).min(), _CELLS + 1)
    above = _log_normal_cdf((means - edges[:, None]) / deviations)
    in_cell, hazards = -np.diff(np.exp(above.sum(axis=1))), -np.diff(above, axis=0)
    chances: Floats = ((in_cell / hazards.sum(axis=1))[:, None] * hazards).sum(axis=0)
    chances /= chances.sum()
    return chances


@kernel
def _log_normal_cdf(z: Floats) -> Floats:
    """For z ≥ −6. SciPy has it too, but every actor would then have to load SciPy."""
    logs = np.empty_like(z)
    for place in np.ndindex(z.shape):
        logs[place] = math.log1p(-0.5 * math.erfc(z[place] / math.sqrt(2)))
    return logs
