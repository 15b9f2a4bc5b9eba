import math

import numpy as np
import pytest
from scipy import stats

from fedftrl.agents.algorithm import Block, Feedback, World
from fedftrl.agents.privacy import batches
from fedftrl.agents.privacy.batches import BatchNoise
from fedftrl.base.packing import pack, restore, unpack
from support import local

pytestmark = pytest.mark.usefixtures("seeded_secrets")


def noise_for(rows, epsilon=1.0):
    return BatchNoise(Block(World(rows, 2, 1, 1, 0.0), np.arange(rows), None), epsilon)


def outcomes(rows, losses, arms=None):
    arms = np.zeros(len(losses), dtype=np.int64) if arms is None else arms
    chances = np.full(rows * len(losses), 0.5)
    return Feedback(
        np.arange(rows).repeat(len(losses)), np.tile(arms, rows), chances, np.tile(losses, rows)
    )


def least_privacy_loss(runs=6000):
    """Over many runs on two inputs that differ in one loss, a lower bound on the largest log ratio
    of the chances that the first sum passes a level. Each interval is wrong with chance 10⁻⁴."""
    passed = []
    for changed in 0.0, 1.0:
        released = noise_for(runs).hide(1, outcomes(runs, [changed] + [0.5] * 7))
        assert released.counts.tolist() == [8] * runs
        passed.append((8 * released.losses[:, None] > np.arange(3, 7, 0.5)).sum(axis=0))
    low = stats.beta.ppf(1e-4, passed[1], runs - passed[1] + 1)
    return np.log(low / stats.beta.ppf(1 - 1e-4, passed[0] + 1, runs - passed[0])).max()


def test_one_loss_makes_an_output_at_most_e_to_the_epsilon_times_likelier():
    assert 0.75 < least_privacy_loss() <= 1


def test_that_bound_fails_when_the_noise_is_halved(monkeypatch):
    full = batches.laplace
    monkeypatch.setattr(batches, "laplace", lambda *given: full(*given) // 2)
    assert least_privacy_loss(3000) > 1


def test_a_dose_is_discrete_laplace():
    doses = np.array([batches.laplace(b"key", n.to_bytes(4), 0.5) for n in range(20_000)])
    values = np.arange(-6, 7)
    shares = (doses[:, None] == values).mean(axis=0)
    assert shares == pytest.approx(stats.dlaplace.pmf(values, 0.5), abs=0.008)
    assert noise_for(1, 2.0).variance == pytest.approx(2 / 2.0**2, rel=1e-5)


def test_each_loss_enters_one_batch_of_its_own_arm_once(monkeypatch):
    monkeypatch.setattr(batches, "laplace", lambda *_: 0)
    draws = np.random.default_rng(0)
    losses, arms = draws.integers(0, 5, 3000) / 4, draws.integers(0, 2, 3000)
    released = noise_for(1).hide(1, outcomes(1, losses, arms))
    for arm in 0, 1:
        counts = released.counts[released.arms == arm].astype(int)
        expected = np.split(losses[arms == arm], counts.cumsum())[:-1]
        assert released.losses[released.arms == arm] == pytest.approx([e.mean() for e in expected])
        assert counts[0] == 8 < counts[-1] <= math.ceil(64 / 0.45)
    assert released.probabilities == pytest.approx(0.5)


def test_a_replay_releases_the_same_however_the_outcomes_are_grouped():
    one, other, losses = noise_for(1), noise_for(1), np.random.default_rng(0).random(500)
    restore(other.memory(), unpack(pack(one.memory())))
    pieces = [other.hide(1, outcomes(1, piece)).losses for piece in np.array_split(losses, 37)]
    assert one.hide(1, outcomes(1, losses)).losses.tolist() == np.concatenate(pieces).tolist()


def test_another_sum_in_the_same_batch_gets_another_dose():
    one, other = noise_for(200), noise_for(200)
    restore(other.memory(), unpack(pack(one.memory())))
    first, second = one.hide(1, outcomes(200, [0.0] * 8)), other.hide(1, outcomes(200, [1.0] * 8))
    assert abs(np.corrcoef(first.losses, second.losses)[0, 1]) < 0.2


@pytest.mark.parametrize("name", ["thompson", "adaptive", "fedftrl"])
def test_algorithms_learn_from_batches(name):
    spec = {"rounds": 600, "environment": {"means": [[0.1, 0.3, 0.9], [0.9, 0.3, 0.1]]}}
    spec |= {"requests": {"rate": 4}, "privacy": {"epsilon": 1, "noise": "batch"}}
    summary = local(spec | {"algorithm": {"name": name}}).summary
    assert summary["last_tenth"]["on_best_arm"] > 0.8
    assert (summary["privacy"]["noise"], summary["privacy"]["epsilon"]) == ("batch", 1)


def test_a_dose_has_the_right_spread_at_a_rate_that_is_no_simple_fraction():
    rate = 0.3 / batches.GRAINS
    doses = [batches.laplace(b"key", n.to_bytes(4), rate) for n in range(5000)]
    assert stats.kstest(np.multiply(doses, rate), "laplace").pvalue > 0.01


def test_an_algorithm_that_takes_no_batches_sees_an_unbiased_mean():
    seen = noise_for(1).hide(1, outcomes(1, np.zeros(40_000))).singly()
    assert abs(seen.losses.mean()) < 0.003
