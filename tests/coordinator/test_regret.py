import numpy as np
import pytest

from fedftrl.base.draws import agent_keys, normals
from fedftrl.plots.regret import plot_regret
from strategies import plan_of
from support import local, pulled

SWITCHING = {"rounds": 90, "environment": {"kind": "switching", "arms": 4}}


def test_traffic_that_changes_nothing_changes_no_regret():
    actions = local(SWITCHING).actions
    plain, limited = (
        plan_of(SWITCHING | traffic).regret(actions, 90)
        for traffic in ({}, {"requests": {"available": 1 - 1e-12}})
    )
    for name, value in vars(plain).items():
        np.testing.assert_allclose(getattr(limited, name), value, atol=1e-9)


def test_under_traffic_each_round_is_compared_with_the_best_arm_so_far():
    result = local(SWITCHING | {"topology": {"agents": 1}, "requests": {"rate": 2}})
    losses, counts = result.expected_losses, result.requests[:, 0]
    rounds = np.arange(90).repeat(counts)
    paid = np.bincount(rounds, losses[rounds, result.actions], 90).cumsum()
    rival = (losses * counts[:, None]).cumsum(axis=0)[range(90), losses.cumsum(axis=0).argmin(1)]
    np.testing.assert_allclose(result.curves["regret_mean"], paid - rival, atol=1e-9)
    assert result.curves["share_on_best"].is_null().to_list() == (counts == 0).tolist()


def test_dynamic_regret_and_the_plotted_share_are_against_each_rounds_best_arm():
    result = local(SWITCHING)
    share = (result.actions == result.expected_losses.argmin(axis=1)[:, None]).mean(axis=1)
    assert result.summary["regret"]["dynamic"] == pytest.approx(0.3 * (1 - share).sum())
    _, below = plot_regret(result.summary, result.curves, result.spec).axes
    np.testing.assert_allclose(below.lines[0].get_ydata(), share)


def test_a_rounds_first_request_meets_the_gaussian_loss_of_a_single_pull():
    plan = plan_of({})
    stream, arms = plan.environment.stream(plan.everyone), plan.everyone
    (noise,) = normals(agent_keys(plan.seed, "loss", plan.everyone), np.array([5]))
    single = (stream.means(5)[plan.everyone, arms] + 0.1 * noise).clip(0, 1)
    np.testing.assert_array_equal(pulled(stream, 5, arms), single)
