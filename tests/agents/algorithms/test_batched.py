import numpy as np
import pytest

import fedftrl
from fedftrl.agents.maths.best import chances_of_best
from fedftrl.coordinator.local_engine import local_host
from strategies import plan_of
from support import local

BATCHED = {"algorithm": {"name": "batched"}, "engine": {"kind": "local"}}


def test_the_chances_are_those_of_thompson_sampling():
    means, deviations = np.array([0.40, 0.401, 0.45, 0.9]), np.array([0.003, 0.004, 0.05, 0.3])
    draws = np.random.default_rng(0).normal(means, deviations, (400_000, 4))
    sampled = np.bincount(draws.argmin(axis=1)) / len(draws)
    chances = chances_of_best(means[None], deviations[None], np.ones((1, 4), dtype=bool))[0]
    np.testing.assert_allclose(chances, sampled, atol=0.01)


def test_each_loss_enters_one_sum_once_even_under_faults():
    faults = [
        {"kind": "drop", "probability": 0.3},
        {"kind": "crash", "agents": [1, 4], "rounds": [15, 70]},
    ]
    waits_for_all = {"messages": {"timeout": 10**6}}
    host = local_host(plan_of(BATCHED | waits_for_all | {"rounds": 380, "faults": faults}))
    algorithm, (waves,) = host.algorithm, host.gossip.carriers
    observed, summed = np.zeros((16, 40)), np.zeros(40)
    observe, use, last = algorithm.observe, waves.use, []

    def using(rows, totals, opening):
        summed[:] += totals[rows == 0].sum(axis=0)
        use(rows, totals, opening)

    algorithm.observe = lambda t, arms, losses: last.append(losses) or observe(t, arms, losses)
    waves.use = using
    for arms, losses in zip(host.play(1, 380).actions, last, strict=True):
        up = np.flatnonzero(arms >= 0)
        observed[up, arms[up]] += losses[up]
        observed[up, arms[up] + 20] += 1
    assert algorithm.totals.answered.tolist() == [5] * 16
    np.testing.assert_allclose(summed + algorithm.batch.sum(axis=0), observed.sum(0), atol=1e-5)


def test_the_arms_played_follow_from_the_totals_alone():
    """Two agents swap their losses, which changes no total."""
    plan = plan_of(BATCHED | {"rounds": 49, "topology": {"kind": "complete", "agents": 4}})
    played = []
    for shift in 0, 0.25:
        host = local_host(plan)
        extra = shift * np.array([1, -1, 0, 0])
        host._stream.observe = lambda t, arms, _, e=extra: 0.3 + e + arms / 64
        played.append(host.play(1, 49).actions)
    np.testing.assert_array_equal(*played)
    assert (played[0][25:] < 10).mean() > 0.8


@pytest.mark.parametrize(
    ("privacy", "most"), [({}, 20), ({"noise": "shared", "epsilon": 1.0}, 100)]
)
def test_it_learns_the_default_problem_with_ten_sums(privacy, most):
    result = fedftrl.run(BATCHED | {"privacy": privacy})
    assert result.summary["regret"]["mean"] < most
    assert result.summary["traffic"]["messages"] == 10 * 30 + 48 * bool(privacy)


def test_a_lone_agent_sums_for_itself():
    privacy = {"noise": "shared", "epsilon": 8.0}
    summary = local(BATCHED | {"topology": {"agents": 1}, "privacy": privacy}).summary
    assert summary["regret"]["mean"] < summary["regret"]["uniform"] / 2
