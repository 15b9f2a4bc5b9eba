"""The FTRL step: x = argmin over the simplex of ⟨x, L⟩ − 2a Σ √xₖ + b Σ xₖ (ln xₖ − 1).

With yₖ = −½ ln xₖ and gₖ = Lₖ − min L, the optimum is where, for one multiplier λ,

    a·exp(yₖ) + 2b·yₖ = gₖ + λ    for every arm, and    Σ exp(−2yₖ) = 1.

The fast path takes Newton steps on y and λ together, from the last round's y. Where that start
is too far off, a slower iteration that cannot diverge takes over.
"""

import math

import numpy as np

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.kernels import inlined, kernel

_NEWTON_STEPS = 10
_CONVERGED = 1e-6  # a step this small leaves an error of about its square
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(n) for n in range(13))


def cold_start(arms: int) -> float:
    """The y of the uniform distribution."""
    return 0.5 * math.log(arms)


@kernel
def solve(cumulative_loss: Floats, a: float, b: float, warm: Floats, x: Floats) -> None:
    """Write each row's optimum into x. All are (rows, K); `warm` is y, read and updated."""
    rows, arms = x.shape
    gaps, slope, offset = np.empty(arms), np.empty(arms), np.empty(arms)
    for row in range(rows):
        least = cumulative_loss[row, 0]
        for k in range(arms):
            least = min(least, cumulative_loss[row, k])
        for k in range(arms):
            gaps[k] = cumulative_loss[row, k] - least
        if not _joint_newton(gaps, a, b, warm, x, row, slope, offset):
            _from_the_bracket(gaps, a, b, warm[row], x[row])


@inlined
def _joint_newton(
    gaps: Floats, a: float, b: float, y: Floats, x: Floats, row: int, slope: Floats, offset: Floats
) -> bool:
    """Each arm's step is linear in λ, slope·λ + offset; λ makes the linearised Σx equal 1."""
    arms = len(gaps)
    for _ in range(_NEWTON_STEPS):
        for k in range(arms):
            root = _exp(-y[row, k])
            scale = 1 / (a + 2 * b * root)
            x[row, k] = root * root
            slope[k] = root * scale
            offset[k] = (root * (gaps[k] - 2 * b * y[row, k]) - a) * scale
        total = total_slope = total_offset = 0.0
        for k in range(arms):
            total += x[row, k]
            total_slope += x[row, k] * slope[k]
            total_offset += x[row, k] * offset[k]
        multiplier = (0.5 * (total - 1) - total_offset) / total_slope
        settled = 0
        for k in range(arms):
            step = slope[k] * multiplier + offset[k]
            settled += abs(step) < _CONVERGED
            y[row, k] += max(-1.0, min(1.0, step))
            x[row, k] *= 1 - 2 * step * (1 - step)
        if settled == arms:
            return True
    return False


@inlined
def _exp(value: float) -> float:
    """exp to within a few ulps for |value| < 700, in plain arithmetic so that it can use SIMD."""
    power = np.floor(value * (1 / math.log(2)) + 0.5)
    r = value - power * _LN2_HIGH - power * _LN2_LOW
    c = _TAYLOR
    r2 = r * r
    r4 = r2 * r2
    low = (c[0] + c[1] * r) + (c[2] + c[3] * r) * r2
    middle = (c[4] + c[5] * r) + (c[6] + c[7] * r) * r2
    high = (c[8] + c[9] * r) + (c[10] + c[11] * r) * r2 + c[12] * r4
    two_to_the_power = np.int64((np.int64(power) + 1023) << 52).view(np.float64)
    return (low + (middle + high * r4) * r4) * two_to_the_power  # type: ignore[no-any-return]


@kernel
def _from_the_bracket(gaps: Floats, a: float, b: float, y: Floats, x: Floats) -> None:
    """Σx is convex and falling in λ, and at least 1 at λ = a: from there Newton only climbs."""
    multiplier = a
    for _ in range(200):
        total = fall = 0.0
        for k in range(len(gaps)):
            y[k] = _coordinate(gaps[k] + multiplier, a, b)
            x[k] = math.exp(-2 * y[k])
            total += x[k]
            fall += 2 * x[k] / (a * math.exp(y[k]) + 2 * b)
        if total - 1 < 1e-13:
            return
        multiplier += (total - 1) / fall


@kernel
def _coordinate(level: float, a: float, b: float) -> float:
    """The y with a·exp(y) + 2b·y = level. Each term alone bounds it above; Newton descends."""
    y = math.log(level / a)
    if b > 0:
        y = min(y, level / (2 * b))
        for _ in range(100):
            growth = a * math.exp(y)
            step = (growth + 2 * b * y - level) / (growth + 2 * b)
            y -= step
            if step < 1e-9:
                break
    return y


@kernel
def pick(x: Floats, uniforms: Floats) -> Ints:
    """(rows,) arms, each drawn from its row of x by inverting the cumulative sum."""
    rows, arms = x.shape
    chosen = np.empty(rows, dtype=np.int64)
    for row in range(rows):
        arm, below, negative = 0, 0.0, x[row, arms - 1] < -1e-9
        for k in range(arms - 1):
            negative |= x[row, k] < -1e-9
            below += x[row, k]
            arm += below <= uniforms[row]
        if negative or not abs(below + x[row, arms - 1] - 1) < 1e-4:
            raise ValueError("a row of x holds a NaN or a negative chance, or does not sum to 1")
        while arm > 0 and x[row, arm] == 0:  # rounding left the sum short of the draw
            arm -= 1
        chosen[row] = arm
    return chosen


@kernel
def draw(x: Floats, uniforms: Floats) -> tuple[Ints, Floats]:
    """The arms that `pick` gives, and the chance that each had."""
    arms, chances = pick(x, uniforms), np.empty(len(x))
    for row, arm in enumerate(arms):
        chances[row] = x[row, arm]
    return arms, chances
