"""`adaptive`: this project's own variant, which no proof covers.

Differences between agents inflate FedFTRL's variance even where each agent's own losses hardly
vary. Here each agent's running means serve as a control variate, and the learning rate follows
the variance that is left. Later rounds weigh more, so that it can follow a change of the best
arm. It needs neither D nor σ₂, and makes no records. Step numbers are those of docs/algorithms.md.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from fedftrl.agents.algorithm import Block
from fedftrl.agents.live_algorithm import LiveAlgorithm, Reports
from fedftrl.agents.maths.solver import cold_start, solve
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.kernels import inlined, kernel
from fedftrl.base.limits import NonNegative, Positive, Probability


class Adaptive(LiveAlgorithm):
    @dataclass(frozen=True)
    class Parameters:
        recency: Annotated[float, Ge(0), Le(4)] = 1.0
        """Round t has the weight w = (1 + t/onset)^recency."""
        onset: Annotated[float, Ge(1), Le(1e9)] = 400.0
        """Earlier rounds weigh about the same, which keeps regret low where nothing changes."""
        variance_scale: Annotated[float, Ge(1e-6), Le(1e9)] = 1.7
        """a = variance_scale·√(w² + Q)"""
        exploration: NonNegative = 3.0
        """A share min(½, exploration·K/Vt) of play is uniform. Without it, long runs can lock
        onto a wrong arm."""
        clip: Positive = 0.1
        """A round moves L by at most clip·a/√x; the rest carries over. Without it, L diverges."""
        forgetting: Probability = 0.05
        """The least step of a running mean, so that it can follow a change."""

    opens_with_a_sweep = True

    def __init__(self, block: Block, parameters: Parameters) -> None:
        super().__init__(block, parameters)
        arms = block.world.arms
        self.x = block.state(arms)
        self.warm_start = block.state(arms, start=cold_start(arms))
        self.pulls = block.state(arms)
        self.means = block.state(arms)
        self.carry = block.state(arms)
        self.cumulative_loss = block.average(arms)  # L
        self.variance = block.average(1)  # Q

    def choose(self, t: int) -> Ints:
        """Step 1, after one pull of each arm."""
        K = self.block.world.arms
        if t <= K:
            arms = (self.block.agents + t - 1) % K
            self.x[:] = np.arange(K) == arms[:, None]
            return arms
        self.decide(t)
        return self.block.sample(t, self.x)

    def decide(self, t: int, pace: float = 1.0) -> None:
        V, K = self.block.world.agents, self.block.world.arms
        # With b = 0 the optimum depends on L/a alone, which lets each row have its own a.
        solve(self.cumulative_loss.value / self._a(t), 1.0, 0.0, self.warm_start, self.x)
        uniform_share = min(0.5, self.parameters.exploration * K * pace / (V * t))
        self.x *= 1 - uniform_share
        self.x += uniform_share / K

    def observe(self, t: int, arms: Ints, losses: Floats) -> None:
        """Steps 2 to 5."""
        if t > self.block.world.arms:
            _estimate(
                self.x,
                self.means,
                self.carry,
                arms,
                losses,
                self._weight(t),
                self.parameters.clip * self._a(t),
                self.block.world.agents,
                self.cumulative_loss.pending,
                self.variance.pending,
            )
        _update_means(self.means, self.pulls, arms, losses, self.parameters.forgetting)

    def learn(self, t: int, reports: Reports, rounds: int) -> None:
        """An arm's first loss only starts its mean."""
        if not self.pulls.all() and self.pulls.any():
            self._borrow_means(t)
        _estimate_from_reports(
            self.x,
            self.means,
            self.pulls,
            self.carry,
            *reports,
            rounds,
            self._weight(t),
            self.parameters.clip * self._a(t)[0, 0],
            self.block.world.agents,
            self.cumulative_loss.pending,
            self.variance.pending,
            self.parameters.forgetting,
        )

    def fade(self, t: int, rounds: int) -> list[float]:
        rates = [self._weight(t) ** power / self._total_weight(t, power) for power in (1, 2)]
        self.carry *= (1 - min(rates[0], 1)) ** rounds
        return rates

    def _borrow_means(self, t: int) -> None:
        """On an arm that it has not tried, an agent agrees with the network, at its own level."""
        tried = self.pulls > 0
        shared = self.cumulative_loss.value / (self.block.world.agents * self._total_weight(t, 1))
        level = (self.means - shared)[tried].mean()
        self.means[~tried] = (shared[~tried] + level).clip(0, 1)

    def _total_weight(self, t: int, power: int) -> float:
        """The integral of w^power up to t."""
        onset, exponent = self.parameters.onset, 1 + power * self.parameters.recency
        return float(onset * math.expm1(exponent * math.log1p(t / onset)) / exponent)

    def _weight(self, t: int) -> float:
        return math.pow(1 + t / self.parameters.onset, self.parameters.recency)

    def _a(self, t: int) -> Floats:
        """(rows, 1)"""
        weight = self._weight(t)
        variance = np.maximum(self.variance.value, 0)  # a liar can make it negative
        a: Floats = self.parameters.variance_scale * np.sqrt(weight**2 + variance)
        return a


@kernel
def _estimate(
    x: Floats,
    means: Floats,
    carry: Floats,
    arms: Ints,
    losses: Floats,
    weight: float,
    reach: Floats,
    agents: int,
    added_loss: Floats,
    added_variance: Floats,
) -> None:
    """Steps 2 to 4: add V·(w·m + d) to L, and V·(w·r)² to Q. `reach` is clip·a, (rows, 1)."""
    for row, arm in enumerate(arms):
        residual = weight * (losses[row] - means[row, arm])
        carry[row, arm] += residual / x[row, arm]
        _release(x, means, carry, row, weight, reach[row, 0], agents, added_loss)
        added_variance[row, 0] += agents * residual**2


@kernel
def _estimate_from_reports(
    x: Floats,
    means: Floats,
    pulls: Floats,
    carry: Floats,
    arms: Ints,
    chances: Floats,
    losses: Floats,
    share: float,
    rounds: int,
    weight: float,
    reach: float,
    agents: int,
    added_loss: Floats,
    added_variance: Floats,
    forgetting: float,
) -> None:
    """Steps 2 to 5 for one row. Every residual is taken from the means that step 4 adds."""
    for i, arm in enumerate(arms):
        if pulls[0, arm]:
            residual = share * weight * (losses[i] - means[0, arm])
            carry[0, arm] += residual / chances[i]
            added_variance[0, 0] += agents * residual**2
    _release(x, means, carry, 0, rounds * weight, rounds * reach, agents, added_loss)
    for i, arm in enumerate(arms):
        _update_mean(means, pulls, 0, arm, losses[i], forgetting)


@inlined
def _release(
    x: Floats,
    means: Floats,
    carry: Floats,
    row: int,
    weight: float,
    reach: float,
    agents: int,
    added_loss: Floats,
) -> None:
    for k in range(x.shape[1]):
        bound = reach / (agents * math.sqrt(x[row, k]))
        correction = min(max(carry[row, k], -bound), bound)
        carry[row, k] -= correction
        added_loss[row, k] += agents * (weight * means[row, k] + correction)


@kernel
def _update_means(
    means: Floats, pulls: Floats, arms: Ints, losses: Floats, forgetting: float
) -> None:
    for row, arm in enumerate(arms):
        _update_mean(means, pulls, row, arm, losses[row], forgetting)


@inlined
def _update_mean(
    means: Floats, pulls: Floats, row: int, arm: int, loss: float, forgetting: float
) -> None:
    """Step 5."""
    pulls[row, arm] += 1
    means[row, arm] += max(1 / pulls[row, arm], forgetting) * (loss - means[row, arm])
