"""The attack on `adaptive` under exact mixing, where sums of L show a part's mean losses.

Sums of Q show their spread. An agent that is alone in its part is followed with a particle filter.
Each particle guesses a wave's losses, applies the algorithm's update to the likeliest arm, and
survives if both sums fit.
"""

from collections.abc import Iterator

import numpy as np

from fedftrl.audits.guessing import TOLERANCE, Guess, Guesser, commonest
from fedftrl.audits.shadows import distributions, held_values
from fedftrl.audits.unmasking import PartSums
from fedftrl.audits.view import View
from fedftrl.base.arrays import Floats, Ints

_PARTICLES = 3000
_MOST_FILTERED = 8
"""The longest wave, in rounds, that is filtered. Two sums say too little about more losses."""


def guess(view: View, guesser: Guesser, parts: list[PartSums]) -> Iterator[Guess]:
    V, K, T = view.world.agents, view.world.arms, view.world.rounds
    values, rounds, x = view.recipe.values, np.arange(T), distributions(view)
    weight = np.where(rounds < K, 0, (1 + (rounds + 1) / values["onset"]) ** values["recency"])
    for _, agents, carried, (sums, squares, *_) in parts:
        known, waves = len(sums), np.where(rounds[:, None] < K, -1, carried)
        weights = np.bincount(waves.ravel() + 1, weight.repeat(len(agents)), known + 1)[1:]
        means = np.full((known + 1, K), np.nan)
        np.divide(sums, V * weights[:, None], out=means[:-1], where=weights[:, None] > 0)
        for place, agent in enumerate(agents.tolist()):
            wave, arms = waves[:, place], x[agent].argmax(axis=1)
            centre, deviation = means[wave, arms], np.full(T, guesser.spread)
            if len(agents) == 1 and (wave >= 0).any():
                # Its first means are the losses of its opening pulls.
                centre[:K], deviation[:K] = means[wave[wave >= 0][0], arms[:K]], 0
                variance = held_values(view, 1, agents)[:, 0, 0].clip(0)
                reach = values["clip"] * values["variance_scale"] * np.sqrt(weight**2 + variance)
                particles = _Particles(guesser, values["forgetting"], x[agent], weight, reach / V)
                for own in np.split(rounds, np.flatnonzero(np.diff(wave)) + 1):
                    if (j := wave[own[0]]) >= 0 and len(own) <= _MOST_FILTERED:
                        arms[own] = arm = arms[own[0]]
                        centre[own] = particles.explain(own, arm, means[j, arm], squares[j, 0] / V)
                        deviation[own] = 0
            yield guesser.decide(arms, centre, deviation)


class _Particles:
    """Each particle holds one arm's running mean, and the correction that clipping has deferred."""

    def __init__(
        self, guesser: Guesser, forgetting: float, x: Floats, weight: Floats, reach: Floats
    ) -> None:
        self._guesser, self._x, self._weight, self._reach = guesser, x, weight, reach
        self._steps = np.maximum(1 / (1 + x.cumsum(axis=0)), forgetting)
        self._draws = np.random.default_rng(0)
        self._arm = -1

    def explain(self, rounds: Ints, arm: int, seen_mean: float, seen_squares: float) -> Floats:
        """The likeliest loss of each of these rounds."""
        draws, spread, weights = self._draws, self._guesser.spread, self._weight[rounds]
        if arm != self._arm:
            self._arm, self._carry = arm, np.zeros(_PARTICLES)
            self._mean = draws.normal(seen_mean, spread, _PARTICLES).clip(0, 1)
        mean, carry = self._mean + draws.normal(0, TOLERANCE / 10, _PARTICLES), self._carry
        added, squares = np.zeros((2, _PARTICLES))
        losses = np.empty((len(rounds), _PARTICLES))
        for loss, t, weight in zip(losses, rounds, weights, strict=True):
            chance = max(self._x[t, arm], 1e-9)
            pulled = draws.random(_PARTICLES) < chance
            level = np.where(pulled, mean, draws.random(_PARTICLES))
            if self._guesser.binary:
                loss[:] = draws.random(_PARTICLES) < 0.1 + 0.8 * level
            else:
                loss[:] = draws.normal(level, spread).clip(0, 1)
            residual, bound = loss - level, self._reach[t] / chance**0.5
            carry = carry + np.where(pulled, weight * residual / chance, 0)
            carry -= (correction := carry.clip(-bound, bound))
            added += weight * mean + correction
            squares += (weight * residual) ** 2
            mean = mean + np.where(pulled, self._steps[t, arm] * residual, 0)
        misfit = (added / weights.sum() - seen_mean) ** 2
        misfit += (squares**0.5 - max(seen_squares, 0) ** 0.5) ** 2 / (weights**2).sum()
        fits = (1 + misfit / TOLERANCE**2) ** -4.0
        marks = (np.arange(_PARTICLES) + 0.5) * fits.sum() / _PARTICLES
        kept = fits.cumsum().searchsorted(marks)
        self._mean, self._carry = mean[kept], carry[kept]
        return np.array([commonest(loss[kept[::10]]) for loss in losses])
