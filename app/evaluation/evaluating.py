"""What each fixed arm, the logged policy and an algorithm would have earned per request."""

import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from fedftrl.base.arrays import Bools, Floats
from fedftrl.evaluation.likelihood import interval
from fedftrl.evaluation.logs import PathLike
from fedftrl.evaluation.outcomes import Outcomes, Silence, read_outcomes
from fedftrl.evaluation.record import Record
from fedftrl.evaluation.replay import Replay
from fedftrl.spec.document import SpecLike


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
    judge = _Judge(outcomes, record)
    for arm, name in enumerate(record.names):
        yield judge(name, (record.arms == arm).astype(float), record.offered(arm))
    yield judge("logged policy", record.probabilities, everywhere)
    if replay:
        yield judge(f"replayed {replay.name}", replay.chances(outcomes, record), everywhere)


class _Judge:
    def __init__(self, outcomes: Outcomes, record: Record) -> None:
        self._record, self._range = record, (outcomes.low, outcomes.high)
        self._mean = record.values.mean()
        self._below, self._above = (_reach(s * (record.values - self._mean)) for s in (-1, 1))

    def __call__(self, policy: str, chances: Floats, judged: Bools) -> Finding:
        """`chances` are the policy's probabilities of the logged arms, and `judged` selects the
        rows."""
        record, requests = self._record, int(judged.sum())
        weights = chances / record.probabilities
        if not weights.any():
            return Finding(policy, None, *self._range, requests)
        terms = {"rows": judged, "weight": weights, "weighted": weights * record.values}
        sums = pl.DataFrame({name: np.bincount(record.users, own) for name, own in terms.items()})
        # The logged arm's probability bounds those of the others, and so the weights not seen.
        unseen = (1 - chances) / (1 - record.probabilities).clip(1e-12)
        unseen *= record.rivals if (weights != 1).any() else 0
        largest = max(2, weights.max(), _largest_common(unseen[judged]))
        means = self._mean, weights @ record.values / weights.sum()
        low = max(min(means) - self._below, record.values.min())
        high = min(max(means) + self._above, record.values.max())
        if low >= high:
            low, high = self._range
        estimate, low, high = interval(sums.filter(pl.col("rows") > 0), largest, low, high)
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
