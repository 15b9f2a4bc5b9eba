"""95% intervals for a mean over seeds, which allow for skewed regret.

Most seeds learn, and a few lock on a wrong arm. A sample with too few of those has both a low mean
and a low spread, so Student's interval lies too low far more often than it should. Ours widens it
towards the sample's tail, and towards a tail that the sample may have missed.
`benchmarks/intervals.py` measures its coverage.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from fedftrl.base.arrays import Floats
from fedftrl.reports.cases import Case

# Skewness biases Student's statistic in proportion to skewness / √seeds. A small sample understates
# the skewness, so the factor is larger than theory's. It was chosen on pools of real regrets.
_STRETCH = 4
_LONGEST_ARM = 3
# With this many seeds, a mean is very seldom beyond all of them on the side away from the tail.
_SEEDS_TO_BOUND = 8

# A few seeds often miss the tail altogether. The interval's lower and upper half therefore grow by
# these numbers divided by the seeds. Regret has its tail above, and a difference on either side.
Tails = tuple[float, float]
REGRET_TAILS, DIFFERENCE_TAILS = (0, 4), (2, 2)


@dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float
    """Both limits are NaN with one seed, and then lie neither above nor below anything."""
    seeds: int
    worst: float | None = None
    """The worst seed's own figure, where the samples are regrets."""

    @property
    def parts(self) -> list[str]:
        """The mean, its limits and the worst seed, with as many digits as the width supports."""
        half = (self.high - self.low) / 2
        if math.isnan(half) or half <= 1e-9 * abs(self.mean):
            return [number(self.mean)]
        places = min(6, max(0, 1 - math.floor(math.log10(half))))
        mean, low, high, worst = (
            f"{value:z,.{places}f}".replace("-", "−")
            for value in (self.mean, self.low, self.high, self.worst or 0)
        )
        parts = [mean, f"{low} to {high}"]
        return parts if self.worst is None else [*parts, f"worst {worst}"]

    def __str__(self) -> str:
        mean, *rest = self.parts
        return f"{mean} ({', '.join(rest)})" if rest else mean


def number(value: float) -> str:
    return (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}").replace("-", "−")


def band(samples: Floats, tails: Tails = (0, 0)) -> tuple[Floats, Floats, Floats]:
    """The mean of (seeds, …) samples, and its lower and upper limits."""
    seeds, mean = len(samples), samples.mean(axis=0)
    if seeds < 2:
        return mean, mean + np.nan, mean + np.nan
    spread = samples.std(axis=0, ddof=1)
    arm = stdtrit(seeds - 1, 0.975) * spread / math.sqrt(seeds)
    # The adjusted skewness over √seeds. It is ±1 where one seed makes all the spread.
    cubes = (((samples - mean) / np.where(spread > 0, spread, 1)) ** 3).sum(axis=0)
    lean = cubes * math.sqrt(seeds) / ((seeds - 1) * (seeds - 2)) if seeds > 2 else 0 * cubes
    below, above = (1 + tail / seeds for tail in tails)
    low = mean - arm * np.clip(below - _STRETCH * lean, below, _LONGEST_ARM)
    high = mean + arm * np.clip(above + _STRETCH * lean, above, _LONGEST_ARM)
    if seeds >= _SEEDS_TO_BOUND:
        low = np.where(lean > 0, np.clip(samples.min(axis=0), low, mean), low)
        high = np.where(lean < 0, np.clip(samples.max(axis=0), mean, high), high)
    return mean, low, high


def interval(samples: ArrayLike, tails: Tails = (0, 0)) -> Interval:
    """The mean of one number for each seed, with its 95% interval."""
    values = np.asarray(samples, float)
    mean, low, high = map(float, band(values, tails))
    return Interval(mean, low, high, len(values))


def with_worst(regrets: ArrayLike, tails: Tails = REGRET_TAILS) -> Interval:
    """An interval with its worst seed, which prints as "18.4 (14.7 to 26.0, worst 31.2)"."""
    return replace(interval(regrets, tails), worst=float(np.asarray(regrets).max()))


def bars(found: Sequence[Interval]) -> Floats:
    """(2, intervals) lengths below and above the means, as Matplotlib's `errorbar` takes them."""
    return np.array([(each.mean - each.low, each.high - each.mean) for each in found]).T


def regret_of(case: Case) -> Interval:
    return with_worst(case.regrets())


def is_tied(case: Case, best: Case) -> bool:
    """Whether a case is not significantly worse. With under two common seeds it must be equal."""
    found = paired_difference(case, best)
    return regret_of(case).mean == regret_of(best).mean or (found is not None and found.low <= 0)


def paired(*cases: Case) -> list[Floats]:
    """Each one's final regrets, under the seeds or tests that all of them have."""
    regrets = [dict(zip(case.samples, case.regrets(), strict=True)) for case in cases]
    common = sorted(sample for sample in regrets[0] if all(sample in own for own in regrets))
    return [np.array([own[sample] for sample in common]) for own in regrets]


def paired_difference(case: Case, reference: Case) -> Interval | None:
    """Final mean regret, less the reference's under the same seed.

    None without a common seed, or where the two did not meet a like problem.
    """
    ours, theirs = paired(case, reference)
    if not ours.size or not case.is_like(reference):
        return None
    return with_worst(ours - theirs, DIFFERENCE_TAILS)
