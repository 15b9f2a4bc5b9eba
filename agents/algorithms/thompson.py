"""`thompson`: Thompson sampling on the network's mean of each agent's own estimates.

Pooling pulls is biased where agents differ and pull in different proportions. So each agent offers
its own mean of each arm with a *say*, and adds to the channels the change in its offer. No proof
covers it. Step numbers are those of docs/algorithms.md.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from fedftrl.agents.algorithm import Algorithm, Block, Feedback, Requests
from fedftrl.agents.maths.best import chances_of_best
from fedftrl.agents.maths.changes import (
    BEFORE,
    LOSS,
    NOISE,
    SAMPLING,
    SINCE,
    WEIGHT,
    WINDOWS,
    take_in,
)
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.limits import NonNegative, Positive, Probability
from fedftrl.base.ranges import Range

_PRIOR_MEAN, _PRIOR_VARIANCE = 0.5, 0.25
_MOST_RETRIES, _RETRIES_UNDER_NOISE = 0.05, 2.5


class Thompson(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        floor: Annotated[Probability, Range(1e-4, 0.05)] = 0.005
        """This share of play is uniform."""
        caution: Annotated[Positive, Range(0.2, 3)] = 0.75
        """Scales the standard errors. At 1, it explores more than pays."""
        threshold: Annotated[Positive, Range(4, 100)] = 10.0
        """The log-likelihood ratio at which an arm counts as changed."""
        retry: NonNegative = 1.0
        """An arm that failed n outcomes ago gets a share retry/√n, and at most 5%."""

    takes_batches = True
    x: Floats

    def __init__(self, block: Block, parameters: Parameters) -> None:
        super().__init__(block, parameters)
        arms = block.world.arms
        self.x = block.state(arms)
        self.sums = block.state(arms, len(WINDOWS), 4)
        self.alarms = block.state(arms, 3)
        self.own_spread = block.state(2, fades=True)
        self.heard = block.state(fades=True)
        self.offered = block.state(3, arms, fades=True)
        self.offered_spread = block.state(2, fades=True)
        self.losses, self.says, self.variances = (block.average(arms) for _ in range(3))
        self.spread = block.average(2)
        for channel in block.channels:
            channel.offers = True
        self._all = np.ones(self.x.shape, dtype=bool)

    def decide(self, t: int, requests: Requests) -> Floats:
        """Step 4. With some arms unavailable it asks which is the best of the rest."""
        means, deviations = self.beliefs()
        deviations *= self.parameters.caution
        self.x[:] = self._chances(t, self.block.rows, means, deviations, self._all)
        if (available := requests.available) is None:
            return requests.among(self.x)
        rows = requests.rows
        return self._chances(t, rows, means[rows], deviations[rows], available)

    def learn(self, t: int, feedback: Feedback) -> None:
        """Steps 1 and 2."""
        world, rows = self.block.world, feedback.rows
        counts = np.ones(len(rows)) if feedback.counts is None else feedback.counts
        own = self.sums, self.own_spread
        outcomes = rows, feedback.arms, feedback.losses, counts, feedback.noise
        take_in(*outcomes, *own, self.alarms, self.parameters.threshold)
        self.heard += np.bincount(rows, counts, len(self.heard))
        # The offers of an agent that has left must wash out, so the others keep renewing theirs.
        renewed = min(0.005, 0.02 * (1 - world.sigma2)) * world.leavers
        channels = self.block.channels
        _offer(
            *own, self._weights(t), t, renewed, self.offered, self.offered_spread,
            tuple(c.value for c in channels), tuple(c.pending for c in channels),
            world.agents,
        )  # fmt: skip

    def beliefs(self) -> tuple[Floats, Floats]:
        """Step 3."""
        shared = self.losses.value, self.says.value, self.variances.value, self.spread.value
        return _beliefs(*shared, self.offered, self.block.world.agents)

    def forget(self, t: int, to: int) -> list[float]:
        self.sums *= (to / t) ** np.array([1, 1, 2, 2])
        return super().forget(t, to)

    def _weights(self, t: int) -> Floats:
        """(rows,) π"""
        return self.heard / t if self.block.world.aim == "requests" else np.ones(len(self.heard))

    def _chances(
        self, t: int, rows: Ints, means: Floats, deviations: Floats, available: Bools
    ) -> Floats:
        chances = chances_of_best(means, deviations, available)
        own = self.sums, self.alarms, self._weights(t), self.says.value
        _explore(
            chances, rows, available, means, *own, self.parameters.floor, self.parameters.retry
        )
        return chances


@kernel
def _pooled(spread: Floats, row: int, agents: int) -> float:
    """σ², with a prior worth one pull."""
    squares, freedom = agents * max(0.0, spread[row, 0]), agents * max(0.0, spread[row, 1])
    return min(_PRIOR_VARIANCE, (_PRIOR_VARIANCE + squares) / (1 + freedom))


@kernel
def _offer(
    sums: Floats, spread: Floats, weights: Floats, t: int, renewed: float,
    offered: Floats, offered_spread: Floats,
    values: tuple[Floats, ...], added: tuple[Floats, ...], agents: int,
) -> None:  # fmt: skip
    """An offer is s·m, s and s²/n for each arm, and the agent's spread."""
    for row, weight in enumerate(weights):
        variance = _pooled(values[3], row, agents)
        pulls = loss = noise = 0.0
        for k in range(sums.shape[1]):
            own, offer = sums[row, k, 0], (0.0, 0.0, 0.0)
            n = own[WEIGHT]
            if n:
                # An estimate that is mostly noise says little, until more batches have come.
                say = weight / (1 + 0.01 / n + own[NOISE] / (n * variance) ** 2)
                error = (own[SAMPLING] + own[NOISE] / variance) / n**2
                offer = say * own[LOSS] / n, say, say**2 * error
                pulls, loss, noise = pulls + n, loss + own[LOSS], noise + own[NOISE]
            for j in range(3):
                renewal = renewed * (offered[row, j, k] - values[j][row, k])
                added[j][row, k] += offer[j] - offered[row, j, k] + renewal
                offered[row, j, k] = offer[j]
        squares, freedom = spread[row, 0], spread[row, 1]
        if noise:  # single losses are not seen, and Bernoulli ones would spread most
            mean = loss / pulls
            squares, freedom = (
                max(pulls * mean * (1 - mean), min(math.sqrt(noise), pulls / 4)),
                pulls,
            )
        for j, number in enumerate((squares, freedom)):
            renewal = renewed * (offered_spread[row, j] - values[3][row, j])
            added[3][row, j] += number - offered_spread[row, j] + renewal
            offered_spread[row, j] = number


@kernel
def _beliefs(
    losses: Floats, says: Floats, errors: Floats, spread: Floats, offered: Floats, agents: int
) -> tuple[Floats, Floats]:
    means, deviations = np.empty_like(losses), np.empty_like(losses)
    for row in range(len(losses)):
        variance, pulls = _pooled(spread, row, agents), 1 + agents * abs(spread[row, 1])
        for k in range(losses.shape[1]):
            loss, say, error = losses[row, k], says[row, k], abs(errors[row, k])
            if not say > offered[row, 1, k] / (2 * agents):  # the network has yet to answer
                loss, say, error = offered[row, 0, k], offered[row, 1, k], offered[row, 2, k]
                error *= agents
            if say > 1e-12:
                # Gossip overshoots while an offer spreads, but no arm has more than all the pulls.
                error = max(error / (agents * say**2), 1 / (pulls + agents * losses.shape[1]))
                means[row, k] = min(2.0, max(-1.0, loss / say))
                deviations[row, k] = min(1.0, max(1e-9, math.sqrt(variance * error)))
            else:
                means[row, k], deviations[row, k] = np.nan, math.sqrt(_PRIOR_VARIANCE)
        known = np.isfinite(means[row])
        means[row][~known] = means[row][known].mean() if known.any() else _PRIOR_MEAN
    return means, deviations


@kernel
def _explore(
    chances: Floats, rows: Ints, available: Bools, means: Floats,
    sums: Floats, alarms: Floats, weights: Floats, says: Floats, floor: float, retry: float,
) -> None:  # fmt: skip
    """Mix in the floor, the arms that the agent has yet to try, and those that have failed."""
    arms = chances.shape[1]
    extra = np.empty(arms)
    for i, row in enumerate(rows):
        least, offered, say = np.inf, 0, 1e-300
        for k in range(arms):
            say = max(say, says[row, k])
            if available[i, k]:
                least, offered = min(least, means[i, k]), offered + 1
        # An agent with little say need not hurry.
        trial = max(1 / arms, 0.25) * min(1.0, weights[row] / say)
        for k in range(arms):
            own, alarm = sums[row, k, 0], alarms[row, k]
            extra[k] = floor / offered
            if not own[WEIGHT]:
                extra[k] += trial
            elif alarm[SINCE] and means[i, k] - (own[LOSS] / own[WEIGHT] - alarm[BEFORE]) < least:
                eagerness = retry * (_RETRIES_UNDER_NOISE if own[NOISE] else 1)
                extra[k] += min(_MOST_RETRIES, eagerness / math.sqrt(alarm[SINCE]))
            extra[k] *= available[i, k]
        total = extra.sum()
        for k in range(arms):
            chances[i, k] = chances[i, k] * max(0.0, 1 - total) + extra[k] / max(1.0, total)
