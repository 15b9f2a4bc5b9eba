"""95% t-intervals over seeds."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fedftrl.base.arrays import Floats
from fedftrl.reports.cases import Case


@dataclass(frozen=True)
class Interval:
    mean: float
    half_width: float
    """NaN with one seed, so that such an interval lies neither above nor below anything."""
    seeds: int

    @property
    def low(self) -> float:
        return self.mean - self.half_width

    @property
    def high(self) -> float:
        return self.mean + self.half_width

    def __str__(self) -> str:
        if math.isnan(self.half_width) or self.half_width <= 1e-9 * abs(self.mean):
            return number(self.mean)
        places = min(6, max(0, 1 - math.floor(math.log10(self.half_width))))
        return f"{self.mean:,.{places}f} ± {self.half_width:,.{places}f}".replace("-", "−")


def number(value: float) -> str:
    return (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}").replace("-", "−")


def band(samples: Floats) -> tuple[Floats, Floats]:
    """The mean of (seeds, …) samples, and the half-width of its interval."""
    seeds, mean = len(samples), samples.mean(axis=0)
    if seeds < 2:
        return mean, np.full_like(mean, np.nan)
    return mean, stdtrit(seeds - 1, 0.975) * samples.std(axis=0, ddof=1) / math.sqrt(seeds)


def interval(samples: Floats) -> Interval:
    mean, half_width = band(samples)
    return Interval(float(mean), float(half_width), len(samples))


def regret_of(case: Case) -> Interval:
    return interval(case.regrets())


def is_tied(case: Case, best: Case) -> bool:
    """Without two common seeds there is no test, and only an equal regret is a tie."""
    found = paired_difference(case, best)
    return regret_of(case).mean == regret_of(best).mean or (found is not None and found.low <= 0)


def paired(*cases: Case) -> list[Floats]:
    """Each one's final regrets, under the seeds or tests that all of them have."""
    regrets = [dict(zip(case.samples, case.regrets(), strict=True)) for case in cases]
    common = [sample for sample in regrets[0] if all(sample in own for own in regrets)]
    return [np.array([own[sample] for sample in common]) for own in regrets]


def paired_difference(case: Case, reference: Case) -> Interval | None:
    """Final mean regret, less the reference's under the same seed.

    None without a common seed, or where the two did not meet a like problem.
    """
    ours, theirs = paired(case, reference)
    return interval(ours - theirs) if ours.size and case.is_like(reference) else None
