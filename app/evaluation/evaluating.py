"""What each fixed arm, the logged policy and an algorithm would have earned per request."""

import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import brentq

from fedftrl.base.arrays import Bools, Floats
from fedftrl.base.limits import Silence
from fedftrl.evaluation.logs import PathLike
from fedftrl.evaluation.outcomes import Outcomes, read_outcomes
from fedftrl.evaluation.record import Record
from fedftrl.evaluation.replay import Replay
from fedftrl.spec.document import SpecLike

_DROP = 2.1**2 / 2
"""The fall in log-likelihood at the interval's ends. With z = 1.96, rare rewards get 94% coverage.
"""
_UNSEEN = 0.05
"""Each extreme user that the log may lack counts as this share of an observation."""
_BINS = 30
"""Users whose sums differ by less than one part in this many are merged, to save time."""


class Finding(NamedTuple):
    policy: str
    estimate: float | None
    low: float
    high: float
    requests: int
    """How many requests the estimate is over."""


def evaluate(
    path: PathLike | Iterable[PathLike],
    *paths: PathLike,
    spec: SpecLike = None,
    silence: Silence | None = None,
) -> pl.DataFrame:
    """Each `policy` with its `estimate` per request, and a 95% interval from `low` to `high`.

    The paths are decision logs, or tables of arm, reward and probability. The policies are each
    fixed arm, the logged policy, and the algorithm of `spec`. See docs/evaluate.md.
    """
    first = path if isinstance(path, Iterable) and not isinstance(path, str) else [path]
    replay = None if spec is None else Replay(spec)
    outcomes = read_outcomes(*first, *paths, silence=silence)
    for note in outcomes.notes:
        warnings.warn(note, stacklevel=2)
    table = pl.DataFrame(list(findings(outcomes, replay)), infer_schema_length=None)
    return table.drop("requests")


def findings(outcomes: Outcomes, replay: Replay | None = None) -> Iterator[Finding]:
    record = Record(outcomes)
    everywhere = np.ones(len(record.arms), dtype=bool)
    judge = partial(_judge, outcomes, record)
    for arm, name in enumerate(record.names):
        yield judge(name, (record.arms == arm).astype(float), record.offered(arm))
    yield judge("logged policy", record.probabilities, everywhere)
    if replay:
        yield judge(f"replayed {replay.name}", replay.chances(outcomes, record), everywhere)


def _judge(
    outcomes: Outcomes, record: Record, policy: str, chances: Floats, judged: Bools
) -> Finding:
    """`chances` are the policy's probabilities of the logged arms. `judged` selects the rows."""
    weights, requests = chances / record.probabilities, int(judged.sum())
    if not weights.any():
        return Finding(policy, None, outcomes.low, outcomes.high, requests)
    terms = {"rows": judged, "weight": weights, "weighted": weights * record.values}
    sums = pl.DataFrame({name: np.bincount(record.users, own) for name, own in terms.items()})
    # The logged arm's probability bounds those of the others, and so the weights not seen.
    unseen = (1 - chances) / (1 - record.probabilities).clip(1e-12)
    unseen *= record.rivals if (weights != 1).any() else 0
    largest = max(2, weights.max(), _largest_common(unseen[judged]))
    logged, weighted = record.values.mean(), weights @ record.values / weights.sum()
    low = max(min(logged, weighted) - _reach(logged - record.values), record.values.min())
    high = min(max(logged, weighted) + _reach(record.values - logged), record.values.max())
    if low >= high:
        low, high = outcomes.low, outcomes.high
    estimate, low, high = _interval(sums.filter(pl.col("rows") > 0), largest, low, high)
    return Finding(policy, estimate, low, high, requests)


def _reach(deviations: Floats) -> float:
    """The size-weighted mean of the positive deviations, as a plausible extreme outcome.

    For clicks it reaches exactly to 0 or 1, and for revenue to a large order.
    """
    beyond = deviations[deviations > 0]
    return float(beyond @ beyond / beyond.sum()) if len(beyond) else 0.0


def _largest_common(weights: Floats) -> int:
    """The largest h such that h rows have a weight of h or more. Rarer weights matter little."""
    descending = np.sort(weights[weights > 1])[::-1]
    return int((descending >= np.arange(1, len(descending) + 1)).sum())


def _interval(users: pl.DataFrame, largest: float, low: float, high: float) -> list[float]:
    """A policy's mean outcome and the two ends of its 95% interval, by empirical likelihood.

    This follows Karampatziakis, Langford and Mineiro (2020). Importance weights have a mean of 1,
    and the likelihood may put mass on a large weight that the log happens to lack. Here one
    observation is a user with all of their rows, and the mean is a ratio of sums.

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
