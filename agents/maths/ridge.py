"""Ridge regression of each arm's losses on contexts, from sums that agents can add up.

With x = (1, context) of length d and y = loss − ½, an arm's *moments* are G = Σxxᵀ and b = Σyx.
They are packed by rows: G[i, i:] and then b[i], for each i. One more number ends them: the
variance of the privacy noise in an entry of G. No kernel calls LAPACK, whose rounding depends on
its threads and on where an array lies.
"""

import math

import numpy as np

from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.errors import InputError
from fedftrl.base.kernels import inlined, kernel
from fedftrl.base.limits import MAX_MOMENTS

_NEGLECT = 3.0
"""An arm is neglected where it has this many times less evidence than the mean arm."""
_NOISE_GROWTH = 0.25
"""The part of a bonus that is due to noise grows more slowly, as each retrial takes a batch."""
_ROUNDING = 1e-9
"""Of an arm's count. This much more ridge outweighs the rounding in its sums, however long."""
_AGAINST_NOISE = 2.0
"""Noise of variance ν moves the eigenvalues of G by up to about 2√(νd)."""


def width(features: int) -> int:
    """Of one arm's moments."""
    return (features + 1) * (features + 4) // 2 + 1


def refuse_too_wide(place: str, arms: int, features: int) -> None:
    if (numbers := arms * width(features)) > MAX_MOMENTS:
        raise InputError(
            f"{place}: {arms:,} arms and contexts of {features:,} numbers make messages of "
            f"{8 * numbers / 1e6:,.1f} MB, and the limit is {8 * MAX_MOMENTS / 1e6:g} MB; use "
            "fewer features, categories or arms"
        )


def places(features: int) -> tuple[Ints, Ints]:
    """The row and column of each entry but the last. Column d is b."""
    rows, columns = np.triu_indices(features + 2)
    return rows[:-1], columns[:-1]


@kernel
def add_outcomes(moments: Floats, rows: Ints, arms: Ints, contexts: Floats, losses: Floats) -> None:
    """`moments` is (rows, K, width)."""
    d = contexts.shape[1] + 1
    x = np.ones(d + 1)
    for n, row in enumerate(rows):
        _renew(x[1:d], contexts[n])
        x[d] = losses[n] - 0.5
        sums = moments[row, arms[n]]
        for i in range(d):
            _add(_row(sums, i, d), x[i], x[i:])


@kernel
def add_powers(powers: Floats, rows: Ints, arms: Ints, losses: Floats) -> None:
    """`powers` is (rows, K, 3): the count of the losses, their sum and the sum of their squares."""
    for n, row in enumerate(rows):
        for power in range(3):
            powers[row, arms[n], power] += losses[n] ** power


@kernel
def variances(powers: Floats, moments: Floats, wide: float) -> tuple[Floats, Floats]:
    """Of each arm's losses (rows, K), and of all (rows,), as shares of `wide` up to 1.

    Losses that look steady may hide a rare large reward. So an arm's share is at least that of
    all, and is 1 until it has the square root of the mean arm's count. All are 1 if
    `moments` hold noise.
    """
    each, pooled = np.ones(moments.shape[:2]), np.ones(len(moments))
    totals = powers.sum(axis=1)
    for row in range(len(moments)):
        own, variance = powers[row], _variance(totals[row])
        if variance > 0 and moments[row, :, -1].max() <= 0:
            pooled[row] = min(1.0, variance / wide)
            for k in range(len(own)):
                if own[k, 0] ** 2 >= totals[row, 0] / len(own):
                    each[row, k] = min(1.0, max(variance, _variance(own[k])) / wide)
    return each, pooled


@kernel
def _variance(powers: Floats) -> float:
    """0 if it could be mere rounding."""
    count, total, squares = powers[0], powers[1], powers[2]
    variance: float = (squares - total**2 / count) / count
    return variance if variance > 1e-13 * squares / count else 0.0


@kernel
def standard_prior(moments: Floats, d: int) -> Floats:
    """(rows, width): a ridge of 1 on standardised features, around the mean loss of all arms.

    It is one outcome at the mean context, and each feature's variance on the diagonal. So a
    feature's scale and offset change nothing, once enough has been seen to tell them.
    """
    priors, x = np.zeros((len(moments), moments.shape[2])), np.ones(d + 1)
    for row, prior in enumerate(priors):
        pooled = np.zeros(len(prior))
        for sums in moments[row]:
            _add(pooled, 1.0, sums)
        doubt = 1 + 4 * math.sqrt(max(0.0, pooled[-1]))
        count = max(0.0, pooled[0]) + doubt
        for i in range(1, d + 1):
            x[i] = min(1.0, max(-1.0, pooled[i] / count))
        if pooled[0] >= 1 and pooled[-1] <= 0:  # a pull towards ½ would swamp small differences
            x[d] = min(1.0, max(-1.0, pooled[d] / pooled[0]))
        for i in range(d):
            _add(_row(prior, i, d), x[i], x[i:])
            if i:
                variance = (_row(pooled, i, d)[0] + doubt / 3) / count - x[i] ** 2
                _row(prior, i, d)[0] += min(1.0, max(variance, doubt / (3 * count)))
    return priors


def plain_prior(rows: int, features: int) -> Floats:
    """(rows, width): the identity, around a loss of 1, which is a reward of 0."""
    prior = np.append(np.equal(*places(features)), 0).astype(np.float64)
    prior[features + 1] = 0.5
    return np.tile(prior, (rows, 1))


class Models:
    """For each row and arm. They follow from the last `fit` alone, so no checkpoint holds them."""

    def __init__(self, rows: int, arms: int, features: int) -> None:
        self.slopes = np.zeros((rows, arms, features + 1))
        self.factors = np.zeros((rows, arms, width(features)))
        self._moments = np.full_like(self.factors, np.nan)
        self._priors = np.zeros((rows, width(features)))
        self._starts = np.zeros_like(self.slopes)

    def fit(self, moments: Floats, priors: Floats, around: "Models | None" = None) -> None:
        """Slopes shrink towards those of `around`, or else towards the prior's mean loss."""
        starts = np.zeros_like(self.slopes) if around is None else around.slopes
        if around is None:
            starts[:, :, 0] = (priors[:, starts.shape[2]] / priors[:, 0])[:, None]
        last = self._moments, self._priors, self._starts
        _fit(moments, priors, starts, *last, self.factors, self.slopes)

    def volumes(self) -> Floats:
        """(rows,) the log-determinant of G and the ridge, summed over the arms."""
        return _volumes(self.factors, self.slopes.shape[2])


def load_kernels() -> None:
    """Those that a live site would otherwise first need in the middle of its traffic."""
    models, moments, rows = Models(1, 1, 0), np.zeros((1, 1, width(0))), np.zeros(1, np.int64)
    models.fit(moments, standard_prior(moments, 1))
    compare(moments, models.slopes, models.slopes, np.zeros((1, 2)))
    optimistic(
        models.slopes,
        models.factors,
        0.0,
        np.zeros(1),
        rows,
        np.zeros((1, 0)),
        np.ones((1, 1), bool),
        np.ones((1, 1)),
        0.0,
    )


@kernel
def optimistic(
    slopes: Floats, factors: Floats, bonus: float, floors: Floats,
    rows: Ints, contexts: Floats, available: Bools,
    variances: Floats | None = None, growth: float = 0.0,
) -> Floats:  # fmt: skip
    """(n, K): a row's floor is spread over the available arms, and the rest over those whose
    predicted loss, less `bonus` times √(xᵀA⁻¹x), is least.

    The (rows, K) `variances` scale the square of that bonus. 1/xᵀA⁻¹x is the evidence on an arm
    at x. Where an arm has m times too little, the square is multiplied by 1 + `growth`·log m.
    """
    arms, d = slopes.shape[1:]
    chances, rest = np.zeros((len(rows), arms)), np.empty(d)
    spreads = np.empty(arms)
    for n, row in enumerate(rows):
        bounds, least, offered, tied, evidence = chances[n], np.inf, 0, 0, 0.0
        for k in range(arms):
            if not available[n, k]:
                continue
            rest[0], loss, spread = 1.0, slopes[row, k, 0], 0.0
            for i in range(1, d):
                rest[i] = contexts[n, i - 1]
                loss += slopes[row, k, i] * rest[i]
            factor = factors[row, k]
            for i in range(d):
                upper = _row(factor, i, d)
                z = rest[i] / upper[0]
                spread += z * z
                _add(rest[i:], -z, upper)
            bounds[k], spreads[k] = loss, spread
            offered, evidence = offered + 1, evidence + 1 / spread
        for k in range(arms):
            if not available[n, k]:
                continue
            square, noise = 1.0 if variances is None else variances[row, k], factors[row, k, -1]
            neglect = spreads[k] * evidence / offered / _NEGLECT
            if neglect > 1:
                square += growth * math.log(neglect) * (square + _NOISE_GROWTH * noise)
            bounds[k] -= bonus * math.sqrt(spreads[k] * (square + noise))
            bounds[k] = bounds[k] if bounds[k] < np.inf else np.inf  # or NaN, from a wild lie
            tied = 1 if bounds[k] < least else tied + (bounds[k] == least)
            least = min(least, bounds[k])
        for k in range(arms):
            if available[n, k]:
                greedy = (1 - floors[row]) / tied if bounds[k] == least else 0
                bounds[k] = floors[row] / offered + greedy
    return chances


@kernel
def compare(moments: Floats, slopes: Floats, others: Floats, scores: Floats) -> None:
    """Add to (rows, 2) scores Σrs and Σs² over those outcomes, where r is what `slopes` leave
    unexplained and s is what `others` predict beyond them."""
    for row, k in np.ndindex(moments.shape[:2]):
        if moments[row, k, 0] > 0:
            before = _residuals(moments[row, k], slopes[row, k])
            after = _residuals(moments[row, k], others[row, k])
            for i in range(len(before)):
                step = others[row, k, i] - slopes[row, k, i]
                scores[row, 0] += step * before[i]
                scores[row, 1] += step * (before[i] - after[i])


@kernel
def _fit(
    moments: Floats, priors: Floats, starts: Floats,
    last_moments: Floats, last_priors: Floats, last_starts: Floats, factors: Floats, slopes: Floats,
) -> None:  # fmt: skip
    """Only the arms whose inputs have changed."""
    for row in range(len(moments)):
        moved = _renew(last_priors[row], priors[row])
        for k in range(moments.shape[1]):
            sums, start = moments[row, k], starts[row, k]
            if moved | _renew(last_moments[row, k], sums) | _renew(last_starts[row, k], start):
                _solve(sums, priors[row], start, factors[row, k], slopes[row, k])


@kernel
def _solve(sums: Floats, prior: Floats, start: Floats, factor: Floats, slopes: Floats) -> None:
    """slopes ← start + A⁻¹(b − G·start), where A = G + the prior's = UᵀU and `factor` holds U."""
    d, noise = len(start), max(0.0, sums[-1])
    right = _residuals(sums, start)
    extra = _ROUNDING * (1 + abs(sums[0])) + _AGAINST_NOISE * math.sqrt(noise * d)
    # Noise, a lossy code or a lie can leave G indefinite. More ridge then makes up for it.
    while not _factorise(sums, prior, right, extra, factor):
        extra = 4 * extra + 1e-3
        if not extra < 1e30:
            _factorise(np.zeros(len(sums)), np.zeros(len(sums)), np.zeros(d), 1.0, factor)
            break
    # Noise widens the bonus as it would widen the spread of the losses, which `optimistic` adds.
    factor[-1] = 4 * noise / (extra + max(0.0, sums[0]) / 3)
    for i in range(d - 1, -1, -1):
        upper = _row(factor, i, d)
        total = upper[d - i]
        for j in range(i + 1, d):
            total -= upper[j - i] * slopes[j]
        slopes[i] = total / upper[0]
    _add(slopes, 1.0, start)


@kernel
def _residuals(sums: Floats, slopes: Floats) -> Floats:
    """b − G·slopes"""
    d = len(slopes)
    residuals = np.zeros(d)
    for i in range(d):
        upper = _row(sums, i, d)
        residuals[i] += upper[d - i] - upper[0] * slopes[i]
        for j in range(i + 1, d):
            residuals[i] -= upper[j - i] * slopes[j]
            residuals[j] -= upper[j - i] * slopes[i]
    return residuals


@kernel
def _factorise(sums: Floats, prior: Floats, right: Floats, extra: float, factor: Floats) -> bool:
    """Cholesky's method, which also leaves U⁻ᵀ·right in the last column."""
    d = len(right)
    for place in range(len(factor)):
        factor[place] = sums[place] + prior[place]
    for i in range(d):
        upper = _row(factor, i, d)
        upper[0], upper[d - i] = upper[0] + extra, right[i]
        for j in range(i):
            above = _row(factor, j, d)[i - j :]
            _add(upper, -above[0], above)
        if not extra / 4 < upper[0] < np.inf:
            return False
        scale = 1 / math.sqrt(upper[0])
        for j in range(len(upper)):
            upper[j] *= scale
    return True


@kernel
def _volumes(factors: Floats, d: int) -> Floats:
    volumes = np.zeros(len(factors))
    for row, k, i in np.ndindex(factors.shape[0], factors.shape[1], d):
        volumes[row] += 2 * math.log(_row(factors[row, k], i, d)[0])
    return volumes


@inlined
def _row(packed: Floats, i: int, d: int) -> Floats:
    start = i * (2 * d + 3 - i) // 2
    return packed[start : start + d + 1 - i]


@inlined
def _add(into: Floats, scale: float, amounts: Floats) -> None:
    for j in range(len(into)):
        into[j] += scale * amounts[j]


@kernel
def _renew(kept: Floats, now: Floats) -> bool:
    changed = False
    for j in range(len(kept)):
        changed |= kept[j] != now[j]
        kept[j] = now[j]
    return changed
