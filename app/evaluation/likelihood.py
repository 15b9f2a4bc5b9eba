"""A policy's mean outcome and its 95% interval, by empirical likelihood.

This follows Karampatziakis, Langford and Mineiro (2020). Importance weights have a mean of 1, and
the likelihood may put mass on a large weight that the log happens to lack. Here one observation
is a user with all of their rows, and the mean is a ratio of sums.
"""

import numpy as np
import polars as pl
from scipy.optimize import brentq

from fedftrl.base.arrays import Floats

_DROP = 2.1**2 / 2
"""The fall in log-likelihood at the interval's ends. With z = 1.96, rare rewards get 94% coverage.
"""
_UNSEEN = 0.05
"""Each extreme user that the log may lack counts as this share of an observation."""
_BINS = 30
"""Users whose sums differ by less than one part in this many are merged, to save time."""


def interval(users: pl.DataFrame, largest: float, low: float, high: float) -> list[float]:
    """The estimate and the two ends.

    Each user has a number of `rows`, and sums over them of the `weight` and of the `weighted`
    outcome. An unseen user's rows could have the weight `largest`, which must exceed 1, and
    outcomes from `low` to `high`.
    """
    rough = float(users["weighted"].sum()) / float(users["weight"].sum())
    residual = pl.col("weighted") - rough * pl.col("weight")
    sizes = pl.col("rows"), pl.col("weight"), residual
    bins = [(size.abs().log() * _BINS).round().alias(f"bin {n}") for n, size in enumerate(sizes)]
    merged = users.group_by(*bins, residual > 0, maintain_order=True).agg(
        pl.len(), pl.mean("rows"), pl.mean("weight"), residual.mean().alias("residual")
    )
    seen = merged.select("len", "rows", "weight", "residual").to_numpy()
    visits = float(np.average(seen[:, 1], weights=seen[:, 0]))
    ends = np.array([low - rough, high - rough])
    unseen = [[_UNSEEN, visits, visits * largest, visits * largest * end] for end in ends]
    unseen += [[_UNSEEN, visits, 0, 0]]
    counts, rows, weights, residuals = np.vstack([seen, unseen]).T
    excess = (weights - rows)[:, None]
    best, masses = _dual(excess, counts)

    def beyond(shift: float) -> float:
        moments = np.column_stack([excess, residuals - shift * weights])
        return _dual(moments, counts)[0] - best - _DROP

    middle = masses @ residuals / (masses @ weights)
    each = residuals[weights > 0] / weights[weights > 0]
    lower, upper = (
        brentq(beyond, middle, end, xtol=1e-6 * (high - low)) if beyond(end) > 0 else end
        for end in (each.min(), each.max())
    )
    # The estimate takes unseen users to be like the seen ones.
    estimate = masses[:-3] @ residuals[:-3] / (masses[:-3] @ weights[:-3])
    return [rough + shift for shift in (estimate, min(lower, estimate), max(upper, estimate))]


def _dual(moments: Floats, counts: Floats) -> tuple[float, Floats]:
    """The log-likelihood that it costs to give each column a mean of 0, and the masses that do so.

    Newton's method maximises Σ count · log(1 + moments · λ), and halves a step that goes too far.
    """
    moments = moments / np.abs(moments).max(axis=0).clip(1e-300)
    tilts, roots = np.ones(len(counts)), np.sqrt(counts)
    for _ in range(100):
        scaled = moments / tilts[:, None]
        change = scaled @ np.linalg.lstsq(scaled * roots[:, None], roots)[0]
        if counts @ change < 1e-9:
            break
        step = 1.0
        while step * change.min() <= -1 or counts @ np.log1p(step * change) < 0:
            step /= 2
        tilts *= 1 + step * change
    return float(counts @ np.log(tilts)), counts / tilts
