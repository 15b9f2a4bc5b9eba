"""An agent's own mean loss on each arm, which starts afresh when the arm changes.

Beside its sums over all pulls, an arm has sums that fade over a few lengths of window. It has
changed when a window and the pulls before it are too unlike, by the likelihood ratio of Bernoulli
laws. A normal test would take each rare click for a change.
"""

import math

import numpy as np

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.kernels import kernel

WINDOWS = (math.inf, 4.0, 16.0, 128.0, 1024.0)
WEIGHT, LOSS, SAMPLING, NOISE = range(4)
"""A window's sums. Its mean has the variance (σ²·SAMPLING + NOISE) / WEIGHT²."""
WARINESS, BEFORE, SINCE = range(3)
"""Of an arm's last alarms: how much higher the threshold stands, the mean before it got worse, and
the agent's outcomes since then, or 0."""

_KEPT = tuple(math.exp(-1 / length) for length in WINDOWS)
_NOISE_IN_PULLS = 64
"""A batch of n is trusted n/(n + 64·noise). An estimated σ² would fix early errors for good."""
_CALMING = 1 - 1 / 1000


@kernel
def take_in(
    rows: Ints, arms: Ints, losses: Floats, counts: Floats, noise: float,
    sums: Floats, spread: Floats, alarms: Floats, threshold: float,
) -> None:  # fmt: skip
    """`sums` is (rows, K, windows, 4), `alarms` (rows, K, 3), and `spread` (rows, 2): the squared
    deviations within arms, and their degrees of freedom."""
    touched, heard = np.zeros(alarms.shape[:2], dtype=np.bool_), np.zeros(len(sums))
    for i, row in enumerate(rows):
        own, trust = sums[row, arms[i]], counts[i] / (counts[i] + _NOISE_IN_PULLS * noise)
        weight, whole = trust * counts[i], own[0, WEIGHT]
        if whole and not noise:
            spread[row, 0] += (losses[i] - own[0, LOSS] / whole) ** 2 * whole / (whole + 1)
            spread[row, 1] += 1
        for w in range(len(WINDOWS)):
            kept = _KEPT[w] ** weight if noise else _KEPT[w]
            own[w, WEIGHT] = kept * own[w, WEIGHT] + weight
            own[w, LOSS] = kept * own[w, LOSS] + weight * losses[i]
            own[w, SAMPLING] = kept * kept * own[w, SAMPLING] + trust * weight
            own[w, NOISE] = kept * kept * own[w, NOISE] + trust * trust * noise
        touched[row, arms[i]] = True
        heard[row] += counts[i]
    for row, arm in np.ndindex(touched.shape):
        own, alarm = sums[row, arm], alarms[row, arm]
        alarm[WARINESS] *= _CALMING
        alarm[SINCE] += heard[row] * (alarm[SINCE] > 0)
        if touched[row, arm] and _evidence(own) > threshold * (1 + alarm[WARINESS]):
            before, now = own[0, LOSS] / own[0, WEIGHT], own[1, LOSS] / own[1, WEIGHT]
            if now > before:
                alarm[BEFORE] = min(before, alarm[BEFORE]) if alarm[SINCE] else before
                alarm[SINCE] = 1
            # Timeouts that are reported in bunches raise alarm after alarm, until this ends them.
            alarm[WARINESS] = 2 * alarm[WARINESS] + 1
            for w, kind in np.ndindex(own.shape):
                own[w, kind] = own[1, kind]


@kernel
def _evidence(own: Floats) -> float:
    weight, loss, most = own[0, WEIGHT], own[0, LOSS], 0.0
    # Noise can take a mean to 0 or 1, where the ratio has no bound.
    whole = _entropy(weight, loss, own[0, NOISE])
    for w in range(1, len(WINDOWS)):
        earlier = weight - own[w, WEIGHT]
        if earlier >= 1:
            recent = _entropy(own[w, WEIGHT], own[w, LOSS], own[w, NOISE])
            most = max(most, whole - recent - _entropy(earlier, loss - own[w, LOSS], own[0, NOISE]))
    return most


@kernel
def _entropy(weight: float, loss: float, noise: float) -> float:
    margin = min(0.5, 1e-12 + math.sqrt(noise) / weight)
    mean = min(1 - margin, max(margin, loss / weight))
    return -(loss * math.log(mean) + (weight - loss) * math.log(1 - mean))
