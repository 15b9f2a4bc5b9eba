"""Why this arm: each one's mean outcome, its lift over the control, and what the holdout shows.

People look at a status again and again, and act on the first that seems clear. So an interval here
is a *confidence sequence*: one that is wide enough to hold at all times together.
"""

import math
from typing import Any

import numpy as np

from fedftrl.agents.maths.best import chances_of_best
from fedftrl.base.arrays import Floats
from fedftrl.live.scale import Scale
from fedftrl.live.tally import BUCKETS, PLAIN, SQUARED, WEIGHTED, Tally

_MISS, _UNSURE = 0.05, 0.949
_OVERSTATED = 0.75
"""Evidence that fades on purpose, to keep arms tried, leaves errors of about this share of those
that the algorithm goes by. The tests of coverage check it."""
Beliefs = tuple[Floats, Floats]
"""Each arm's mean loss, and its standard error."""


def standard_errors(outcomes: float, comparisons: int) -> float:
    """The half-width of a confidence sequence, by Robbins's normal mixture (Howard, Ramdas,
    McAuliffe and Sekhon 2021). It is near 3, and grows very slowly with the outcomes."""
    length = 10 + outcomes / 1000
    return math.sqrt((1 + 1 / length) * math.log((1 + length) * (comparisons / _MISS) ** 2))


def own_beliefs(tally: Tally) -> Beliefs:
    """From a site's own outcomes, each weighted by 1/probability. So it does not matter when an
    arm was played, or in which contexts."""
    (weights, gains, _), squared = tally.sums[WEIGHTED], tally.sums[SQUARED]
    tried, weights = weights > 0, weights.clip(1e-100)
    means = gains / weights
    spread = squared[2] - 2 * means * squared[1] + means**2 * squared[0]
    # A few outcomes may have most of the weight and happen to agree. And an arm that has had less
    # than its share of the weight has missed a part of the time.
    variances, missed = _variances(tally), (1 - weights / tally.offered.clip(1)).clip(0)
    errors = np.maximum(spread, variances * squared[0]) / weights**2 + variances * missed**2 / 4
    errors += (_sizes(tally)[1] / tally.sums[PLAIN, 0].clip(1)) ** 2
    return np.where(tried, tally.silence + means, 0.5), np.where(tried, errors**0.5, 0.5)


def calibrated(beliefs: Beliefs, pooled: float, tally: Tally) -> Beliefs:
    """Those of `thompson`, which takes every arm's outcomes to have the `pooled` variance."""
    means, deviations = beliefs
    return means, _OVERSTATED * deviations * np.sqrt(np.maximum(1, _variances(tally) / pooled))


def _sizes(tally: Tally) -> tuple[float, float]:
    """The mean loss, from the nearer end of its range; and how far one outcome may be from the
    rest, going by the sizes of those so far."""
    count, gains, squares = tally.sums[PLAIN].sum(axis=1) + 1e-100
    mean = tally.silence + gains / count
    near, variance = min(mean, 1 - mean), squares / count - (gains / count) ** 2
    return (near, min(1.0, 4 * (near + variance / near))) if near > 1e-12 else (0.0, 1.0)


def _variances(tally: Tally) -> Floats:
    """Of each arm's outcomes. One that has had few is taken to vary as a coin might."""
    counts, gains, squares = tally.sums[PLAIN]
    spread = squares - gains**2 / counts.clip(1e-100)
    coin = min(0.25, math.prod(_sizes(tally)))
    variances: Floats = (spread.clip(0) + 3 * coin) / (counts + 2)
    return variances


def standings(
    beliefs: Beliefs, outcomes: float, control: int, scale: Scale
) -> tuple[list[dict[str, Any]], int | None]:
    """What a status says of each arm, and the one that is surely the best, if any is. Until one
    is, no chance of being best reaches 95%."""
    means, deviations = beliefs[0].clip(0, 1), beliefs[1].clip(1e-12)
    z = standard_errors(outcomes, len(means) - 1)
    ends = scale.as_value(np.clip([means - z * deviations, means + z * deviations], 0, 1))
    lifts, margins = means[control] - means, z * np.hypot(deviations, deviations[control])
    margins[control] = 0
    lift_ends = scale.width * np.clip([lifts - margins, lifts + margins], -1, 1)
    best, everyone = int(means.argmin()), np.ones((1, len(means)), dtype=bool)
    leads = (means - means[best]) / np.hypot(deviations, deviations[best])
    is_sure = np.delete(leads, best).min() > z
    chances = chances_of_best(means[None], deviations[None], everyone)[0]
    if not is_sure and (excess := chances[best] - _UNSURE) > 0:
        rivals = np.where(np.arange(len(means)) == best, 0, chances + 1e-300)
        chances += excess * rivals / rivals.sum()
        chances[best] = _UNSURE
    columns = {
        "estimate": scale.as_value(means),
        "interval": np.sort(ends.T),
        "lift": scale.width * lifts,
        "lift_interval": lift_ends.T,
        "chance_best": chances,
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows], best if is_sure else None


def holdout_gain(tally: Tally, scale: Scale) -> dict[str, Any]:
    """What the algorithm's users have gained over those who are held out, in a site's units."""
    counts, gains = tally.groups[1:].reshape(2, BUCKETS, 2).transpose(2, 0, 1)
    sizes = counts.sum(axis=1)
    shown: dict[str, Any] = {"choices": round(sizes[1]), "gain": None, "gain_interval": None}
    if (used := (counts > 0).sum(axis=1)).min() < 2:
        return shown | {"total_gain": None}
    means = gains.sum(axis=1) / sizes
    spread = ((gains - means[:, None] * counts) ** 2).sum(axis=1) * used / (used - 1)
    # The users who are held out are few, and one more of them could change much.
    one_more = _sizes(tally)[1] * np.maximum(1, sizes / used**2)
    z = standard_errors(sizes[1], 1)
    z += (z**3 + z) / (4 * (used.min() - 1))  # from the normal law to Student's
    margin = float(z * math.sqrt(((spread + 2 * one_more**2) / sizes**2).sum()))
    gain = float(means[1] - means[0])
    ends = [scale.width * max(-1.0, gain - margin), scale.width * min(1.0, gain + margin)]
    total = scale.width * gain * float(sizes[0])
    return shown | {"gain": scale.width * gain, "gain_interval": ends, "total_gain": total}
