import numpy as np
import pytest
from scipy import integrate, stats

from fedftrl.base.errors import InputError
from fedftrl.environments.stochastic import Bernoulli, Gaussian
from support import pulled

MEANS = [[0.0, 0.5, 0.95], [0.1, 0.8, 1.0]]


def observed(environment, agents, arm, rounds):
    """(rounds, agents)"""
    stream = environment.stream(np.array(agents))
    return np.array([pulled(stream, t, np.full(len(agents), arm)) for t in rounds])


@pytest.mark.parametrize("noise", [0.01, 0.1, 2.0])
def test_the_global_loss_of_a_gaussian_is_its_mean_after_clipping(noise):
    def clipped_mean(mean):
        return integrate.quad(stats.norm(mean, noise).sf, 0, 1, points=[mean])[0]

    expected = np.vectorize(clipped_mean)(MEANS).mean(axis=0)
    environment = Gaussian(means=MEANS, noise=noise).build(np.arange(2), 5, 0)
    np.testing.assert_allclose(environment.global_losses(), np.tile(expected, (5, 1)), atol=1e-9)


def test_without_noise_every_loss_is_its_mean():
    environment = Gaussian(means=MEANS, noise=0.0).build(np.arange(2), 3, 0)
    assert observed(environment, [0, 1], 2, [1, 2, 3]).tolist() == [[0.95, 1.0]] * 3
    np.testing.assert_allclose(environment.global_losses()[0], [0.05, 0.65, 0.975])


@pytest.mark.parametrize("source", [Gaussian(means=MEANS, noise=0.3), Bernoulli(means=MEANS)])
def test_observed_losses_lie_in_range_and_average_to_the_global_loss(source):
    environment = source.build(np.arange(2), 5000, 0)
    for arm, expected in enumerate(environment.global_losses()[0]):
        losses = observed(environment, [0, 1], arm, range(1, 5001))
        assert 0 <= losses.min() <= losses.max() <= 1
        assert losses.mean() == pytest.approx(expected, abs=4 * stats.sem(losses.ravel()))


def test_gaussian_noise_is_normal_and_independent_between_agents_and_rounds():
    environment = Gaussian(means=[[0.5, 0.5]] * 2).build(np.arange(2), 4000, 0)
    noise = observed(environment, [0, 1], 0, range(1, 4001)) - 0.5
    assert stats.kstest(noise.ravel(), stats.norm(0, 0.1).cdf).pvalue > 0.01
    assert abs(np.corrcoef(noise.T)[0, 1]) < 0.06
    assert abs(np.corrcoef(noise[1:, 0], noise[:-1, 0])[0, 1]) < 0.06


def test_a_bernoulli_loss_is_0_or_1():
    losses = observed(Bernoulli(means=MEANS).build(np.arange(2), 50, 0), [0, 1], 1, range(1, 51))
    assert set(losses.ravel()) == {0, 1}


def test_one_draw_serves_every_arm_in_a_round():
    environment = Gaussian(means=[[0.4, 0.6]], noise=0.05).build(np.arange(1), 50, 0)
    first, second = (observed(environment, [0], arm, range(1, 51)) for arm in (0, 1))
    np.testing.assert_allclose(second - first, 0.2)


@pytest.mark.parametrize("kind", [Gaussian, Bernoulli])
def test_a_loss_does_not_depend_on_the_block_or_on_the_order_of_asking(kind):
    environment = kind().build(np.arange(6), 3000, 3)
    together = observed(environment, range(6), 4, range(1, 3001))
    rounds = [2999, 7, 1500, 7, *range(60, 0, -1)]
    apart = observed(environment, [1, 4], 4, rounds)
    assert np.array_equal(apart, together[np.array(rounds) - 1][:, [1, 4]])


def test_default_means_are_uniform_and_the_same_for_both_kinds():
    gaussian = Gaussian(noise=0.0).build(np.arange(50), 1, 5)
    means = np.vstack([observed(gaussian, range(50), arm, [1]) for arm in range(20)])
    assert stats.kstest(means.ravel(), "uniform").pvalue > 0.01
    bernoulli = Bernoulli().build(np.arange(50), 1, 5)
    np.testing.assert_allclose(bernoulli.global_losses()[0], means.mean(axis=1))


def test_its_own_seed_holds_the_means_while_the_noise_follows_the_run():
    one, other = (Gaussian(seed=9).build(np.arange(4), 20, seed) for seed in (0, 1))
    assert np.array_equal(one.global_losses(), other.global_losses())
    assert not np.array_equal(*(observed(e, range(4), 0, range(1, 21)) for e in (one, other)))
    free = (Gaussian().build(np.arange(4), 20, seed).global_losses() for seed in (0, 1))
    assert not np.array_equal(*free)


@pytest.mark.parametrize(
    ("means", "complaint"),
    [
        ([], "one row for each"),
        ([[0.5]], "2 to 10,000 arms"),
        ([[0.1, 0.2], [0.1, 0.2, 0.3]], "row 1 has 3 arms, but row 0 has 2"),
    ],
)
def test_means_of_the_wrong_shape_are_refused(means, complaint):
    with pytest.raises(InputError, match=complaint):
        Gaussian(means=means)
