import json
import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fedftrl.agents.maths.solver import cold_start, pick, solve
from support import shared


def solved(losses, a, b, warm=None):
    losses = np.atleast_2d(np.array(losses, dtype=float))
    start = cold_start(losses.shape[1]) if warm is None else warm
    x = np.full(losses.shape, np.nan)
    solve(losses, float(a), float(b), np.full(losses.shape, start), x)
    return x


def assert_optimal(x, losses, a, b):
    """The objective is strictly convex, so these two conditions single out its minimum."""
    assert (x > 0).all()
    assert x.sum() == pytest.approx(1, abs=1e-10)
    multipliers = a / np.sqrt(x) - b * np.log(x) - (losses - losses.min())
    # How far a multiplier moves for a relative error in x: 1e-9 in x is what is asked.
    sensitivity = a / (2 * np.sqrt(x)) + b
    best = losses.argmin()
    allowed = 1e-9 * (sensitivity + sensitivity[best])
    assert (np.abs(multipliers - multipliers[best]) <= allowed).all()


def magnitudes(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


@st.composite
def problems(draw):
    arms = draw(st.sampled_from([2, 3, 20, 1000]) | st.integers(2, 1000))
    draws = np.random.default_rng(draw(st.integers(0, 2**32)))
    shapes = {
        "even": draws.random(arms),
        "every scale": 10 ** draws.uniform(-12, 0, arms),
        "one leader": np.arange(arms) != arms // 2,
        "ties": draws.integers(0, 2, arms),
    }
    gaps = shapes[draw(st.sampled_from(list(shapes)))] * draw(st.just(1e9) | magnitudes(-3, 9))
    losses = gaps + draw(st.sampled_from([0.0, -1e6, 1e9]))
    return losses, draw(magnitudes(-2, 5)), draw(st.just(0.0) | magnitudes(-3, 7))


@pytest.mark.parametrize("warm", [None, 0.0, 25.0])
def test_it_matches_answers_found_at_fifty_digits(warm):
    cases = json.loads(shared("reference/solver.json").read_text())
    assert cases
    for case in cases:
        x = solved(case["losses"], case["a"], case["b"], warm)[0]
        np.testing.assert_allclose(x, case["x"], rtol=1e-9, atol=0)


@given(problems())
@example((np.r_[0.0, np.full(999, 1e9)], 0.01, 0.0))
@example((np.r_[0.0, 1e9], 0.01, 1e7))
def test_a_cold_start_reaches_the_optimum(problem):
    assert_optimal(solved(*problem)[0], *problem)


@given(problems(), st.sampled_from(["scattered", "reversed", 0.0, -400.0, 1e6, math.inf, math.nan]))
def test_a_hostile_warm_start_reaches_the_optimum(problem, warm):
    if warm == "scattered":
        warm = np.random.default_rng(0).uniform(-5, 40, len(problem[0]))
    elif warm == "reversed":
        warm = -0.5 * np.log(solved(-problem[0], *problem[1:])[0])
    assert_optimal(solved(*problem, warm)[0], *problem)


@given(problems(), magnitudes(-9, 1))
def test_the_warm_start_that_it_leaves_serves_the_next_round(problem, nudge):
    losses, a, b = problem
    draws = np.random.default_rng(0)
    warm, x = np.full((2, 1, len(losses)), cold_start(len(losses)))
    for _ in range(4):
        losses = losses + nudge * (a + b) * draws.random(len(losses))
        solve(losses[None], a, b, warm, x)
        assert_optimal(x[0], losses, a, b)
        np.testing.assert_allclose(np.exp(-2 * warm), x, rtol=1e-9)


def test_two_arms_without_entropy_give_the_closed_form():
    # λ = 5/4 and λ + gap = 5/3 give 0.8² + 0.6² = 1.
    np.testing.assert_allclose(solved([0, 5 / 3 - 5 / 4], 1, 0), [[0.64, 0.36]], rtol=1e-11)


def test_a_row_has_the_same_bits_alone_and_in_a_block():
    losses = np.random.default_rng(0).random((9, 21)) * 10.0 ** np.arange(9)[:, None]
    alone = np.vstack([solved(row, 3, 7) for row in losses])
    assert np.array_equal(solved(losses, 3, 7), alone)


def test_arms_are_picked_in_proportion_to_x():
    x = np.tile([0.1, 0.0, 0.6, 0.3], (1000, 1))
    evenly = (np.arange(1000) + 0.5) / 1000
    assert np.bincount(pick(x, evenly)).tolist() == [100, 0, 600, 300]


def test_an_arm_without_a_chance_is_not_picked_when_the_sum_falls_short():
    assert pick(np.array([[0.5, 0.5 - 1e-9, 0.0]]), np.array([1 - 1e-12])).tolist() == [1]


@pytest.mark.parametrize("row", [[0.5, math.nan], [0.5, 0.4]])
def test_a_row_that_is_no_distribution_is_refused(row):
    with pytest.raises(ValueError, match="does not sum to 1"):
        pick(np.array([row]), np.array([0.5]))
