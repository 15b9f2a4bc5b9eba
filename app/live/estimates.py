"""Why this arm: each one's mean loss, with a 95% interval and its chance of being the least."""

from typing import Any

import numpy as np

from fedftrl.agents.maths.best import chances_of_best
from fedftrl.base.arrays import Floats

_Z = 1.96


def own_beliefs(reports: list[int], losses: list[float]) -> tuple[Floats, Floats]:
    """Means and deviations from a site's own reports, by Agresti and Coull's rule. No loss from 0
    to 1 varies more than a coin of the same mean."""
    counts, totals = np.array(reports), np.array(losses)
    centres = (totals + 2) / (counts + 4)
    means = np.divide(totals, counts, out=centres.copy(), where=counts > 0)
    return means, np.sqrt(centres * (1 - centres) / (counts + 4)) + abs(centres - means) / _Z


def estimates(means: Floats, deviations: Floats) -> list[dict[str, Any]]:
    everyone = np.ones((1, len(means)), dtype=bool)
    chances = chances_of_best(means[None], deviations[None].clip(1e-9), everyone)[0]
    ends = np.clip([means, means - _Z * deviations, means + _Z * deviations], 0, 1)
    return [
        {"estimate": mean, "interval": [low, high], "chance_best": chance}
        for mean, low, high, chance in zip(*ends.tolist(), chances.tolist(), strict=True)
    ]
