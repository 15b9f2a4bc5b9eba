"""The attack on `adaptive`, which gossips its loss estimates L and their variance Q.

In each round an agent adds V·(w·m + d) to L and V·(w·r)² to Q. Here w is the round's weight, m the
running means, r the loss less its arm's mean, and d the clipped correction. Q reveals |r|, and L
the arm and the sign. The attack keeps every *story* (a sequence of arms and signs) that fits both
exactly; wrong ones fail within a round or two. It recovers everything of a neighbour whose own
neighbours are all overheard, and little of any other.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedftrl.agents.maths.solver import cold_start, solve
from fedftrl.audits.guessing import TOLERANCE, Guess, Guesser, commonest, unread
from fedftrl.audits.shadows import distributions, held_values
from fedftrl.audits.unmasking import PartSums
from fedftrl.audits.unmixing import EXACT, Tracks
from fedftrl.audits.view import Reading, View
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.kernels import inlined, kernel

_SPARE_STORIES = 400
_PARTICLES = 3000
_MOST_FILTERED = 8
"""The longest wave, in rounds, that is filtered. Two sums say too little about more losses."""


def read(view: View) -> Iterator[tuple[int, Reading]]:
    V, K, T = view.world.agents, view.world.arms, view.world.rounds
    values, loss, variance = view.recipe.values, Tracks(view, 0), Tracks(view, 1)
    heard = slice(1, 1 + len(view.earshot))
    weight = (1 + np.arange(1, T + 1)[:, None] / values["onset"]) ** values["recency"]
    a = values["variance_scale"] * np.sqrt(weight**2 + variance.values[heard].clip(0))
    scaled = np.ascontiguousarray((loss.values[heard] / a).swapaxes(0, 1))
    x, warm = np.empty_like(scaled), np.full(scaled.shape[1:], cold_start(K))
    for t in range(T):
        solve(scaled[t], 1.0, 0.0, warm, x[t])
    uniform = np.minimum(0.5, values["exploration"] * K / (V * np.arange(1, T + 1)))[:, None, None]
    x = (1 - uniform) * x + uniform / K

    for link, neighbour in enumerate(view.earshot.tolist()):
        of_loss, of_variance = loss.equation(link), variance.equation(link)
        span = slice(K, K + int(np.cumprod(of_loss.usable[K:]).sum()))
        w, chances = weight[span], np.ascontiguousarray(x[span, link])
        tries = (
            _decode(
                of_loss.added(guess)[span] / V,
                np.sqrt(of_variance.added(guess)[span, 0].clip(0) / V) / w[:, 0],
                w[:, 0].copy(),
                chances,
                values["clip"] * a[link, span] / (V * np.sqrt(chances)),
                values["forgetting"],
            )
            for guess in of_loss.guesses
        )
        first_losses, pulls = max(tries, key=lambda found: len(found[1]))
        reading = replace(unread(view), arms=x[:, link].argmax(axis=1))
        opening = (neighbour + np.arange(min(K, T))) % K
        reading.arms[:K], reading.losses[:K] = opening, first_losses[opening]
        reading.arms[K : K + len(pulls)], reading.losses[K : K + len(pulls)] = pulls.T
        yield neighbour, reading


@kernel
def _decode(
    added: Floats, sizes: Floats, weight: Floats, x: Floats, bound: Floats, forgetting: float
) -> tuple[Floats, Floats]:
    """The (K,) first means, and (steps, 2) arms and losses for as long as any story fits."""
    steps, arms = added.shape
    most = 2 * arms + _SPARE_STORIES
    means, carry = np.zeros((2, most, arms)), np.zeros((2, most, arms))
    first, misfit = np.full((most, arms), np.nan), np.empty(arms)
    told = np.zeros((steps + 1, most, 4))  # each story's parent, arm, residual and loss
    stories, done = 1, 0
    for t in range(steps):
        old, new, kept = t % 2, 1 - t % 2, 0
        size = sizes[t] if sizes[t] > EXACT / 10 else 0.0
        for story in range(stories):
            last, last_residual = int(told[t, story, 1]), told[t, story, 2]
            for k in range(arms):
                mean = (added[t, k] - _clip(carry[old, story, k], bound[t, k])) / weight[t]
                moved = mean - means[old, story, k]
                cause = last_residual if k == last else 0.0
                misfit[k] = t > 0 and not _fits(moved, cause, forgetting)
            misfits = misfit.sum()
            for arm in np.argsort(-x[t]) if size == 0 else np.arange(arms):
                for residual in size, -size:
                    if kept == most or misfits > misfit[arm]:
                        continue
                    owed = carry[old, story, arm] + weight[t] * residual / x[t, arm]
                    mean = (added[t, arm] - _clip(owed, bound[t, arm])) / weight[t]
                    moved = mean - means[old, story, arm]
                    cause = last_residual if arm == last else 0.0
                    if t > 0 and not _fits(moved, cause, forgetting):
                        continue
                    if size == 0 and kept > 0 and told[t + 1, kept - 1, 0] == story:
                        continue  # a residual of 0 leaves no trace, so the likeliest arm stands
                    if not abs(mean + residual - 0.5) < 0.5 + 10 * EXACT:
                        continue
                    for k in range(arms):
                        due = owed if k == arm else carry[old, story, k]
                        carry[new, kept, k] = due - _clip(due, bound[t, k])
                        means[new, kept, k] = (added[t, k] - _clip(due, bound[t, k])) / weight[t]
                    told[t + 1, kept] = float(story), float(arm), residual, mean + residual
                    kept += 1
        if not kept:
            break
        if t == 0:
            first[:] = means[new]
        stories, done = kept, t + 1
    pulls, story = np.empty((done, 2)), 0
    for t in range(done, 0, -1):
        pulls[t - 1] = told[t, story, 1], told[t, story, 3]
        story = int(told[t, story, 0]) if t > 1 else story
    return first[story], pulls


@inlined
def _clip(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@inlined
def _fits(moved: float, residual: float, forgetting: float) -> bool:
    """Whether a running mean can move so: by max(1/n, forgetting) of the residual, for n ≥ 2."""
    pulls = max(2.0, np.rint(residual / moved)) if moved * residual > 0 else np.inf
    return abs(moved - max(1 / pulls, forgetting) * residual) < 10 * EXACT


def guess(view: View, guesser: Guesser, parts: list[PartSums]) -> Iterator[Guess]:
    """Under exact mixing, sums of L show a part's mean losses, and sums of Q their spread.

    An agent that is alone in its part is followed with a particle filter. Each particle guesses a
    wave's losses, applies the algorithm's update to the likeliest arm, and survives if both sums
    fit.
    """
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
