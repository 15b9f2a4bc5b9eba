"""The chance that each arm has the least loss, under independent normal beliefs."""

import math

import numpy as np

from fedftrl.base.arrays import Bools, Floats
from fedftrl.base.kernels import inlined, kernel

_REACH, _STEP, _FINE = 4.5, 0.5, 64
"""Standard deviations: how far a law counts, the width of a cell, and the table's points in one."""
_POINTS = np.arange(2 * _REACH * _FINE + 2) / _FINE - _REACH
_ABOVE = np.array([0.5 * math.erfc(z / math.sqrt(2)) for z in _POINTS])


@kernel
def chances_of_best(means: Floats, deviations: Floats, available: Bools) -> Floats:
    """All are (n, K). The chances are good to about 0.005, and 0 for an unavailable arm.

    It sums, over cells from the top down, the chance that an arm is in the cell and all others are
    above. A cell is as fine as the narrowest law that reaches it.
    """
    count, arms = means.shape
    chances, rivals = np.zeros((count, arms)), np.empty(arms, dtype=np.int64)
    above, inside, middle = np.empty(arms), np.empty(arms), np.empty(arms)
    for i in range(count):
        mean, deviation, chance = means[i], deviations[i], chances[i]
        edge, left = np.inf, 0
        for k in range(arms):
            if available[i, k]:
                edge = min(edge, mean[k] + _REACH * deviation[k])
                rivals[left], above[k] = k, 0
                left += 1
        for k in rivals[:left]:
            above[k] = _above((edge - mean[k]) / deviation[k])
        while True:
            narrowest, kept = np.inf, 0
            for k in rivals[:left]:
                if mean[k] - _REACH * deviation[k] < edge:
                    narrowest, rivals[kept] = min(narrowest, deviation[k]), k
                    kept += 1
            left = kept
            if left <= 1:
                break
            edge -= _STEP * narrowest
            all_above = 1.0
            for k in rivals[:left]:
                inside[k] = _above((edge - mean[k]) / deviation[k]) - above[k]
                middle[k] = above[k] + inside[k] / 2
                above[k] += inside[k]
                all_above *= middle[k]
            for k in rivals[:left]:
                chance[k] += inside[k] * all_above / middle[k]
        if left:
            chance[rivals[0]] += 1 - above[rivals[0]]
        chance /= chance.sum()
    return chances


@inlined
def _above(z: float) -> float:
    place = (min(_REACH, max(-_REACH, z)) + _REACH) * _FINE
    n = int(place)
    return float(_ABOVE[n] + (place - n) * (_ABOVE[n + 1] - _ABOVE[n]))
