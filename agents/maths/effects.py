"""An agent's own estimate of how its arms differ, while the level of all its losses moves.

A loss is the agent's *level* at that time, plus the arm's *effect*, plus noise. This is a Kalman
filter on both, which keeps one precision for each effect and no covariances between effects.

The level is measured by the arms that were played lately, which make up its *mix*. So an outcome
compares its arm with that mix, and an arm that has all the play learns nothing of its effect.

A noisy batch holds pulls from a stretch of time, and must be compared with the level of that
stretch. So time is cut into *spans*, each with a level and a mix, and the levels follow a random
walk. Without batches, only the latest span is used.
"""

from typing import NamedTuple

import numpy as np

from fedftrl.agents.algorithm import Block
from fedftrl.agents.maths.offers import View
from fedftrl.base.arrays import Arrays, Floats, Ints
from fedftrl.base.kernels import inlined, kernel

SPANS = 16
NOW = SPANS - 1
IMPROVEMENT, WORTH = range(2)
_FIRST_HOLD, _HOLD, _FASTEST = 2.0, 4.0, 0.3
"""The level rests on about this many outcomes: at the start, and later if half are losses. One
round moves it by at most this share, so that failures that are reported in a bunch stand out."""
_BATCH_HOLD, _SPANS_WAITING = 8.0, 6
"""Under batch noise: the same for the random walk, and how many spans the waiting pulls fill."""


class Estimates(NamedTuple):
    effects: Floats
    """(rows, K)"""
    precisions: Floats
    """(rows, K) 0 for an arm that has not been tried."""
    levels: Floats
    """(rows, spans)"""
    mixes: Floats
    """(rows, spans, K)"""
    covariances: Floats
    """(rows, spans, spans) of the levels, if the effects were known."""
    waiting: Floats
    """(rows, spans, K) the pulls whose batches are still open."""
    offsets: Floats
    """(rows, K) pulls that outlast their span move to the next. This sums the levels they lost."""
    opened: Floats
    """(rows,) the pulls in the latest span."""
    assumed: Floats
    """(rows,) the variance of a loss that the precisions rest on; 0 if they rest on batches."""

    @classmethod
    def on(cls, block: Block) -> "Estimates":
        state, arms = block.state, block.world.arms
        return cls(
            state(arms), state(arms), state(SPANS), state(SPANS, arms),
            state(SPANS, SPANS, start=0.25 / _FIRST_HOLD), state(SPANS, arms), state(arms),
            state(), state(),
        )  # fmt: skip


@kernel
def take_outcomes(
    estimates: Arrays, variances: Floats, coins: Floats, rows: Ints, arms: Ints, losses: Floats,
    heard: Floats, spread: Floats,
) -> Floats:  # fmt: skip
    """Learn from one round's exact losses. It returns what `take_batches` does.

    `heard` has each row's earlier outcomes, and `spread` sums squared residuals and their number.
    """
    effects, precisions, levels, mixes, _, _, _, _, assumed = estimates
    taken, steps = np.ones((2, len(rows))), np.empty(effects.shape[1])
    holds, counts, gains = np.zeros((3, len(effects)))
    for row, before in enumerate(assumed):
        holds[row] = min(_FIRST_HOLD + heard[row], _HOLD / (4 * coins[row]) ** 2)
        for k in range(effects.shape[1] if before else 0):  # σ² is better known in hindsight
            precisions[row, k] *= before / variances[row]
        assumed[row] = variances[row]
    for i, row in enumerate(rows):
        arm, mix, tried = arms[i], mixes[row, NOW], precisions[row, arms[i]] > 0
        surprise = losses[i] - levels[row, NOW] - effects[row, arm]
        noise = variances[row] * (1 + 1 / holds[row])
        total, taken[IMPROVEMENT, i] = _compare(
            effects[row], precisions[row], arm, mix, surprise, noise, steps
        )
        levels[row, NOW] -= _dot(mix, steps)
        counts[row] += 1
        if tried:
            spread[row, 0] += surprise**2 * variances[row] / total
            spread[row, 1] += 1
    for row, count in enumerate(counts):
        gains[row] = min(_FASTEST, count / (count + holds[row]))
        levels[row, NOW] *= 1 - gains[row]
        for k in range(effects.shape[1]):
            mixes[row, NOW, k] *= 1 - gains[row] if mixes[row, NOW, k] > 1e-9 else 0
    for i, row in enumerate(rows):
        levels[row, NOW] += gains[row] / counts[row] * (losses[i] - effects[row, arms[i]])
        mixes[row, NOW, arms[i]] += gains[row] / counts[row]
    return taken


@kernel
def take_batches(
    own: Estimates, view: View, rows: Ints, arms: Ints, means: Floats, counts: Floats, dose: float,
    held: Floats,
) -> Floats:  # fmt: skip
    """Learn from one round's batches, each of whose sums has noise of variance `dose`.

    `held` is (rows, K), the pulls that are still in open batches. It returns two rows: each batch's
    evidence that its arm has caught up with the mix, and how many recent exact losses it is worth.
    """
    effects, precisions, levels, mixes, covariances, waiting, offsets, opened, assumed = own
    taken, steps = np.empty((2, len(rows))), np.empty(held.shape[1])
    for row in range(len(held)):
        opened[row], assumed[row] = opened[row] + held[row].sum() - waiting[row].sum(), 0
    for i, row in enumerate(rows):
        arm, level, covariance = arms[i], levels[row], covariances[row]
        shares = waiting[row, :, arm] / max(counts[i], waiting[row, :, arm].sum())
        shares[NOW] = max(0.0, 1 - shares[:NOW].sum())
        mix, gains = (shares[:, None] * mixes[row]).sum(axis=0), (shares * covariance).sum(axis=1)
        error = (view.variances[row] + dose / counts[i]) / counts[i]
        expected = _dot(shares, level) + offsets[row, arm] / counts[i] + effects[row, arm]
        surprise, noise = means[i] - expected, error + _dot(shares, gains)
        taken[WORTH, i] = view.variances[row] / error * max(0.01, 1 - 2 * shares[0])
        _, taken[IMPROVEMENT, i] = _compare(
            effects[row], precisions[row], arm, mix, surprise, noise, steps
        )
        surprise += _dot(mix, steps) - steps[arm]
        mix[arm] -= 1
        for span in range(SPANS):
            level[span] += gains[span] / noise * surprise - _dot(mixes[row, span], steps)
            mixes[row, span] -= gains[span] / noise * mix
            covariance[span] -= gains[span] / noise * gains
        waiting[row, :, arm] = offsets[row, arm] = 0
        opened[row] += counts[i]
    for row, coin in enumerate(view.coins):
        for k in range(held.shape[1]):
            waiting[row, NOW, k] = max(0.0, held[row, k] - waiting[row, :NOW, k].sum())
        if opened[row] >= max(1.0, held[row].sum() / _SPANS_WAITING):
            offsets[row] += waiting[row, 0] * (levels[row, 0] - levels[row, 1])
            _open_span(levels[row], mixes[row], covariances[row], waiting[row])
            # Rare rewards say little each, so their level is held for many more pulls.
            covariances[row, NOW, NOW] += opened[row] * (4 * coin) ** 5 / 4 / _BATCH_HOLD**2
            opened[row] = 0
    return taken


@inlined
def _compare(
    effects: Floats, precisions: Floats, arm: int, mix: Floats, surprise: float, noise: float,
    steps: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Measure one arm against a mix, and leave each effect's change in `steps`. It returns the
    variance of the surprise, and the log-likelihood ratio that the arm is no longer behind."""
    total, behind = noise, max(0.0, effects[arm] - _dot(mix, effects)) if precisions[arm] else 0.0
    for k in range(len(steps)):
        precision = precisions[k]
        steps[k] = ((k == arm) - mix[k]) / precision if precision else 0
        total += steps[k] ** 2 * precision
    if not precisions[arm]:
        steps[:] = 0
        steps[arm], precisions[arm] = surprise, 1 / total
    else:
        for k in range(len(steps)):
            explained = steps[k] ** 2 * precisions[k]
            precisions[k] *= total / max(noise, total - explained)
            steps[k] *= surprise / total
    for k in range(len(steps)):
        effects[k] += steps[k]
    return total, -behind * (surprise + behind / 2) / total


@kernel
def _open_span(levels: Floats, mixes: Floats, covariances: Floats, waiting: Floats) -> None:
    """The oldest span goes, and the new one starts as a copy of the last."""
    waiting[1] += waiting[0]
    for span in range(NOW):
        levels[span], mixes[span] = levels[span + 1], mixes[span + 1]
        waiting[span], covariances[span] = waiting[span + 1], covariances[span + 1]
    for span in range(NOW):
        covariances[:, span] = covariances[:, span + 1]
    waiting[NOW] = 0


@inlined
def _dot(one: Floats, other: Floats) -> float:
    total = 0.0
    for k in range(len(one)):
        total += one[k] * other[k]
    return total
