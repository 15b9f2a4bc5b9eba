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

from fedftrl.agents.algorithm import Algorithm, Block, Feedback, Requests
from fedftrl.agents.maths.solver import cold_start, solve
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.limits import NonNegative, Positive, Probability, Range

_MOST_LUCK = 5
"""An arm's pending good luck counts as at most this many outcomes at its present probability. Where
no neighbour dilutes it, one lucky pull of a rare arm would otherwise hold an agent there."""


class Adaptive(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        recency: Annotated[float, Ge(0), Le(4), Range(0, 2)] = 1.0
        """Round t has the weight w = (1 + t/onset)^recency."""
        onset: Annotated[float, Ge(1), Le(1e9), Range(10, 1e4)] = 400.0
        """Earlier rounds weigh about the same, which keeps regret low where nothing changes."""
        variance_scale: Annotated[float, Ge(1e-6), Le(1e9), Range(0.1, 20)] = 1.7
        """a = variance_scale·√(w² + Q)"""
        exploration: Annotated[NonNegative, Range(0.03, 30)] = 3.0
        """A share min(½, exploration·K/Vt) of play is uniform. Without it, long runs can lock
        onto a wrong arm."""
        clip: Annotated[Positive, Range(0.01, 1)] = 0.1
        """A round moves L by at most clip·a/√x; the rest carries over. Without it, L diverges."""
        forgetting: Annotated[Probability, Range(1e-3, 0.5)] = 0.05
        """The least step of a running mean, so that it can follow a change."""

    reads_diameter = False
    x: Floats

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
        self.cumulative_loss.total = self.variance.total = True
        self.weights = block.weights()

    def decide(self, t: int, requests: Requests) -> Floats:
        """Step 1."""
        K = self.block.world.arms
        # With b = 0 the optimum depends on L/a alone, which lets each row have its own a.
        solve(self.cumulative_loss.value / self._a(t), 1.0, 0.0, self.warm_start, self.x)
        _explore(self.x, self.parameters.exploration * K / t, self.block.reach, self.weights.rate)
        if (opening := self._opening(t)) is not None:
            self.x[opening] = np.arange(K) == (self.block.agents[opening, None] + t - 1) % K
        return requests.among(self.x)

    def learn(self, t: int, feedback: Feedback) -> None:
        """Steps 2 to 5."""
        if not self.pulls.all():
            self._start_means(t, feedback)
        weights = self.weights.of(feedback)
        if (opening := self._opening(t)) is not None:
            weights[opening[feedback.rows]] = 0
        _estimate(
            *feedback[:4],
            weights,
            self.x,
            self.means,
            self.carry,
            self._weight(t),
            self.parameters.clip * self._a(t),
            self.block.world.agents,
            self.block.reach,
            self.cumulative_loss.pending,
            self.variance.pending,
        )
        outcomes = feedback.rows, feedback.arms, feedback.losses
        _update_means(*outcomes, self.means, self.pulls, self.parameters.forgetting)

    def forget(self, t: int, to: int) -> list[float]:
        factors = [self._total_weight(to, n) / self._total_weight(t, n) for n in (1, 2)]
        self.carry *= factors[0]
        return factors + super().forget(t, to)[2:]

    def _opening(self, t: int) -> Bools | None:
        """The rows that are pulling each arm once, as they do while each round brings one loss."""
        if t > self.block.world.arms or self.block.world.live:
            return None
        opening: Bools = self.pulls.sum(axis=1) == t - 1
        return opening

    def _start_means(self, t: int, feedback: Feedback) -> None:
        """An arm's first loss starts its mean. Until then an agent agrees with the network, at its
        own level."""
        played, tried = (feedback.rows, feedback.arms), self.pulls > 0
        self.means[played] = np.where(tried[played], self.means[played], feedback.losses)
        tried[played] = True
        shared = self.cumulative_loss.value / (self.block.world.agents * self._total_weight(t, 1))
        level = (self.means - shared).sum(axis=1, where=tried) / tried.sum(axis=1).clip(1)
        np.copyto(self.means, (shared + level[:, None]).clip(0, 1), where=~tried)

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
        one_outcome = weight**2 / self.weights.rate[:, None] ** 2
        a: Floats = self.parameters.variance_scale * np.sqrt(one_outcome + variance)
        return a


@kernel
def _explore(x: Floats, share: float, reach: Ints, rates: Floats) -> None:
    for row, rate in enumerate(rates):
        uniform = min(0.5, share / (reach[row] * rate))
        for k in range(x.shape[1]):
            x[row, k] = x[row, k] * (1 - uniform) + uniform / x.shape[1]


@kernel
def _estimate(
    rows: Ints, arms: Ints, chances: Floats, losses: Floats, weights: Floats,
    x: Floats, means: Floats, carry: Floats, recency: float, most: Floats, agents: int, reach: Ints,
    added_loss: Floats, added_variance: Floats,
) -> None:  # fmt: skip
    """Steps 2 to 4: add V·(w·m + d) to L, and V·(w·r)² to Q. `most` is clip·a, (rows, 1).

    Where only m agents are in reach, each one's noise weighs V/m times as much in L.
    """
    total = np.zeros(len(x))
    for i, row in enumerate(rows):
        residual = recency * weights[i] * (losses[i] - means[row, arms[i]])
        carry[row, arms[i]] += residual / chances[i]
        added_variance[row, 0] += agents**2 / reach[row] * residual**2
        total[row] += recency * weights[i]
    for row, weight in enumerate(total):
        for k in range(x.shape[1]):
            bound = most[row, 0] / (agents * math.sqrt(x[row, k]))
            carry[row, k] = max(carry[row, k], -_MOST_LUCK * max(recency, weight) / x[row, k])
            correction = min(max(carry[row, k], -bound), bound)
            carry[row, k] -= correction
            added_loss[row, k] += agents * (weight * means[row, k] + correction)


@kernel
def _update_means(
    rows: Ints, arms: Ints, losses: Floats, means: Floats, pulls: Floats, forgetting: float
) -> None:
    """Step 5."""
    for row, arm, loss in zip(rows, arms, losses):  # noqa: B905
        pulls[row, arm] += 1
        means[row, arm] += max(1 / pulls[row, arm], forgetting) * (loss - means[row, arm])
