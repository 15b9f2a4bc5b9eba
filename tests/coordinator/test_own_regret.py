import numpy as np
import pytest

import fedftrl
from fedftrl.coordinator.own_regret import settled_round
from strategies import plan_of
from support import ROOT, local

MEANS = np.array([[0.2, 0.6, 0.9], [0.9, 0.3, 0.1]])
SPEC = {"rounds": 200, "environment": {"kind": "bernoulli", "means": MEANS.tolist()}}


@pytest.mark.parametrize("traffic", [{}, {"requests": {"rate": [3, 0.5]}}], ids=str)
def test_an_agents_own_regret_is_against_its_own_best_arm(traffic):
    result = local(SPEC | traffic)
    counts = np.ones((200, 2), dtype=int) if result.requests is None else result.requests
    whose = np.tile([0, 1], 200).repeat(counts.ravel())
    own = np.bincount(whose, MEANS[whose, result.actions.ravel()] - MEANS.min(axis=1)[whose])
    assert result.summary["regret"]["own_per_agent"] == pytest.approx(own)
    assert result.summary["regret"]["own_mean"] == pytest.approx(own.mean())
    assert result.agents["own_regret"].to_list() == pytest.approx(own)


@pytest.mark.parametrize(
    "environment",
    [
        {"kind": "gaussian"},
        {"kind": "switching"},
        {"kind": f"{ROOT}/examples/plugins/tides.py:Tides"},
        {"path": "losses.npy"},
    ],
    ids=["gaussian", "switching", "plug-in", "table"],
)
def test_for_one_agent_the_two_regrets_are_the_same(environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("losses.npy", np.random.default_rng(0).random((60, 1, 3)))
    faults = [{"kind": "crash", "agents": [0], "rounds": [5, 9]}]
    spec = {"rounds": 60, "topology": {"agents": 1}, "environment": environment, "faults": faults}
    regret = local(spec).summary["regret"]
    assert regret["own_mean"] == pytest.approx(regret["mean"])


def test_the_network_has_settled_from_its_last_lapse_if_that_was_early_enough():
    plan = plan_of({"rounds": 100, "topology": {"agents": 200}, "engine": {"kind": "local"}})
    actions = np.full((100, 200), plan.best_arm, dtype=np.int16)
    actions[:, :20] = -1
    assert settled_round(plan.regret(actions, 100)) == 1
    actions[[3, 41]] = -1
    assert settled_round(plan.regret(actions, 100)) == 43
    actions[95] = -1
    assert settled_round(plan.regret(actions, 100)) is None


def test_the_network_can_settle_where_the_best_arm_is_seldom_available():
    spec = SPEC | {"environment": {"means": [[0.2, 0.5, 0.8]]}, "algorithm": {"name": "thompson"}}
    summary = local(spec | {"requests": {"rate": 10, "available": 0.3}}).summary
    assert summary["last_tenth"]["on_best_arm"] < 0.5
    assert summary["settled"]


def test_an_agent_without_requests_is_left_out_of_both_means():
    regret = local(SPEC | {"requests": {"rate": [3, 0]}}).summary["regret"]
    assert regret["own_per_agent"][1] is None
    assert regret["own_mean"] == pytest.approx(regret["mean"])


def test_a_result_and_its_folder_have_the_expected_losses(tmp_path):
    spec = {"rounds": 30, "environment": {"kind": "outage", "down": [11, 20]}}
    expected = np.repeat([[0.1, 0.3, 0.4], [1, 0.3, 0.4], [0.1, 0.3, 0.4]], 10, axis=0)
    np.testing.assert_allclose(local(spec, tmp_path).expected_losses, expected)
    np.testing.assert_allclose(fedftrl.load(tmp_path).expected_losses, expected)
