import itertools

import numpy as np
import pytest
from scipy.stats import kstest, norm

from fedftrl.agents.algorithm import Block, Feedback, World
from fedftrl.agents.privacy.contexts import ContextNoise, OnContexts, gaussian_deviation
from fedftrl.base.draws import Dice, agent_keys
from support import local

ARMS, FEATURES = 2, 3


def noise(epsilon=1.0, agents=1):
    world = World(agents, ARMS, 1, 0, 0.0, features=FEATURES)
    block = Block(world, np.arange(agents), Dice(agent_keys(0, "", range(agents))))
    made = ContextNoise(block, OnContexts.calibrated(epsilon, 1e-6, FEATURES))
    made.memory()["secrets"][:] = [bytes([row]) * 32 for row in range(agents)]
    return made


def outcomes(count, seed=0, agents=1):
    dice = np.random.default_rng(seed)
    rows, arms = dice.integers(agents, size=count), dice.integers(ARMS, size=count)
    contexts = dice.uniform(-1, 1, (count, FEATURES))
    return Feedback(rows, arms, np.ones(count), dice.random(count), contexts)


def exact(feedback, agents=1):
    feedback.add_to(moments := np.zeros((agents, ARMS, 15)))
    return moments[..., :-1]


@pytest.mark.parametrize("epsilon", [0.01, 1.0, 100.0])
def test_the_two_outcomes_that_differ_most_are_private_at_the_stated_delta(epsilon):
    corners = itertools.product(range(ARMS), (0.0, 1.0), *[(-1.0, 0.0, 1.0)] * FEATURES)
    one, row = np.ones(1), np.zeros(1, dtype=np.int64)
    each = [Feedback(row, row + k, one, one * loss, np.array([x])) for k, loss, *x in corners]
    points = np.array([(exact(f)[0] / noise(epsilon).deviations).ravel() for f in each])
    far = np.linalg.norm(points[:, None] - points, axis=2).max()
    delta = norm.cdf(far / 2 - epsilon / far) - np.exp(epsilon) * norm.cdf(-far / 2 - epsilon / far)
    assert 1e-7 < delta <= 1e-6


@pytest.mark.parametrize(
    ("epsilon", "delta", "deviation"),
    [
        (0.001, 1e-6, 2438.0),
        (0.01, 1e-5, 243.875),
        (0.1, 1e-6, 36.3125),
        (0.5, 1e-12, 12.8515625),
        (1, 1e-5, 3.732421875),
        (1, 1e-6, 4.2265625),
        (2, 1e-9, 2.845703125),
        (4, 0.01, 0.66943359375),
        (10, 1e-6, 0.54150390625),
        (100, 1e-6, 0.09783935546875),
    ],
)
def test_the_deviation_is_that_of_googles_library(epsilon, delta, deviation):
    """The numbers are `GaussianMechanism(epsilon, delta, 1).std` in python-dp 1.1.5."""
    assert gaussian_deviation(epsilon, delta) == deviation


@pytest.mark.parametrize("delta", [1e-15, 1e-9, 1e-6, 0.01])
def test_the_deviation_meets_the_exact_delta_and_a_thousandth_less_does_not(delta):
    def exact_delta(epsilon, deviation):
        shift, half = epsilon * deviation, 0.5 / deviation
        return norm.cdf(half - shift) - np.exp(epsilon + norm.logcdf(-half - shift))

    for epsilon in np.geomspace(1e-4, 100, 25):
        deviation = gaussian_deviation(epsilon, delta)
        assert exact_delta(epsilon, deviation) <= delta < exact_delta(epsilon, deviation / 1.001)


def test_a_release_is_the_sums_and_gaussian_noise_on_every_arm_and_nothing_else():
    hider = noise(agents=100)
    size = int(hider._sizes()[0])
    feedback = outcomes(100 * size)._replace(rows=np.arange(100 * size) % 100)
    feedback = feedback._replace(arms=0 * feedback.arms)
    released = hider.hide(1, feedback)
    assert not len(released.rows) + len(released.losses) + len(released.contexts)
    errors = (released.moments[..., :-1] - exact(feedback, 100)) / hider.deviations
    assert kstest(errors.ravel(), "norm").statistic < 0.04
    assert errors[:, 1].std() == pytest.approx(1, abs=0.05)


def test_batches_close_at_the_same_counts_whatever_the_data():
    def closings(feedback):
        hider, each = noise(), np.arange(400)
        return [n for n in each if hider.hide(1, feedback.where(each == n)).moments is not None]

    usual = outcomes(400)
    assert closings(usual) == closings(Feedback(*(0 * field for field in usual[:5]))) != []


def test_the_same_outcomes_give_the_same_release_however_they_are_grouped():
    feedback, early = outcomes(1500, agents=2), np.arange(1500) < 777
    hider = noise(agents=2)
    parts = [hider.hide(1, feedback.where(part)).moments for part in (early, ~early)]
    assert sum(parts) == pytest.approx(noise(agents=2).hide(1, feedback).moments)


def test_other_outcomes_get_another_dose():
    size = int(noise()._sizes()[0])
    one, other = outcomes(size), outcomes(size, seed=1)
    doses = [noise().hide(1, f).moments[..., :-1] - exact(f) for f in (one, other)]
    assert abs(np.corrcoef(doses[0].ravel(), doses[1].ravel())[0, 1]) < 0.6


def test_a_run_learns_from_noisy_sums_and_states_its_guarantee():
    summary = local(
        {
            "rounds": 100,
            "topology": {"agents": 4},
            "requests": {"rate": 200},
            "environment": {"kind": "linear", "features": 2, "arms": 3},
            "algorithm": {"name": "linear"},
            "privacy": {"epsilon": 1.0, "noise": "batch"},
        }
    ).summary
    assert summary["regret"]["total"] < 0.3 * summary["regret"]["uniform_total"]
    assert "each context and its loss are private (ε = 1, δ = 1e-06)" in str(summary["privacy"])
