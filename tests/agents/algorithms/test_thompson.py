import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedftrl.agents.algorithm import Block, Feedback, Requests, World
from fedftrl.agents.gossip.alone import Alone
from fedftrl.agents.host import Host
from fedftrl.agents.maths.best import chances_of_best
from fedftrl.agents.recipe import Recipe
from fedftrl.coordinator.local_engine import local_host
from strategies import plan_of
from support import local, on, shared

THOMPSON = {"algorithm": {"name": "thompson"}}
ONE = np.zeros(1, dtype=np.int64)


@given(st.lists(st.tuples(st.floats(0.4, 0.6), st.floats(-4, 0)), min_size=1, max_size=8))
def test_chances_of_being_best_match_a_sample(laws):
    means, deviations = np.array([(mean, 10**power) for mean, power in laws]).T[:, None].copy()
    drawn = np.random.default_rng(0).normal(means, deviations, (40_000, len(laws)))
    expected = np.bincount(drawn.argmin(axis=1), minlength=len(laws)) / len(drawn)
    chances = chances_of_best(means, deviations, np.ones(means.shape, dtype=bool))
    assert chances[0] == pytest.approx(expected, abs=0.02)


def test_the_estimate_is_the_mean_of_the_agents_own_means_however_they_pulled():
    plan = plan_of(on("local", {"topology": {"kind": "complete", "agents": 2}, **THOMPSON}))
    host = local_host(plan)
    rows, losses = np.array([0] * 90 + [1] * 10), np.array([0.1, 0.3] * 45 + [0.7, 0.9] * 5)
    feedback = Feedback(rows, np.zeros_like(rows), np.ones(100), losses)
    for t, come in enumerate([feedback, *[Feedback(*(f[:0] for f in feedback[:4]))] * 2], 1):
        host.learn(t, come)
        host.gossip.finish(t, None)
    means, deviations = host.algorithm.beliefs()
    variance = (0.25 + 100 * 0.1**2) / (1 + 98)
    assert means[:, 0] == pytest.approx(0.5, abs=1e-3)
    assert deviations[:, 0] == pytest.approx(np.sqrt(variance * (1 / 90 + 1 / 10)) / 2, rel=0.01)


def alone(name, arms):
    block = Block(World(1, arms, 10_000, 0, 0.0, one_pull=False), ONE, None)
    return Host(block, Recipe(name, {}), None, Alone)


def test_without_the_best_arm_it_plays_the_second_best_and_not_the_floor():
    host, arms = alone("thompson", 3), np.arange(300) % 3
    host.learn(1, Feedback(arms * 0, arms, np.ones(300), np.array([0.1, 0.5, 0.9])[arms]))
    host.gossip.finish(1, None)
    chances = host.decide(2, Requests(ONE, np.array([[False, True, True]])))
    assert chances[0] == pytest.approx([0, 0.9975, 0.0025])


@pytest.mark.parametrize("name", ["thompson", "adaptive", "fedftrl", "fedexp3"])
def test_timeouts_that_are_reported_in_bunches_count_in_full(name):
    """Arm 0 loses 0.2. Arm 1 loses 0.1, but 30% time out, and are reported every 50 rounds."""
    host, draws, held, played = alone(name, 2), np.random.default_rng(1), [], []
    for t in range(1, 1501):
        x = host.decide(t, Requests(ONE))[0]
        arms = (draws.random(10) < x[1]).astype(np.int64)
        late = (arms == 1) & (draws.random(10) < 0.3)
        now = [(arm, x[arm], [0.2, 0.1][arm]) for arm in arms[~late]]
        held += [(1, x[1], 1.0)] * late.sum()
        if t % 50 == 0:
            now, held = now + held, []
        come, chances, losses = np.array(now).reshape(-1, 3).T.copy()
        host.learn(t, Feedback(ONE.repeat(len(now)), come.astype(np.int64), chances, losses))
        host.gossip.finish(t, None)
        played.append(arms.mean())
    assert np.mean(played[500:]) < 0.1


@pytest.mark.parametrize(
    ("privacy", "leaves", "returns"), [({}, 3, 400), ({"epsilon": 1, "noise": "batch"}, 20, 1500)]
)
def test_it_leaves_an_arm_that_fails_and_comes_back(privacy, leaves, returns, seeded_secrets):
    spec = {
        "rounds": 5000 + returns,
        "topology": {"kind": "ring", "agents": 4},
        "environment": {"kind": "outage", "down": [2000, 4999]},
        "requests": {"rate": 10},
        "output": {"trace": True},
        "privacy": privacy,
    }
    share = local(spec | THOMPSON).x[:, :, 0].mean(axis=1)
    assert min(share[1998], share[-1]) > 0.9
    assert share[1999 + leaves : 4999].max() < 0.5


@pytest.mark.parametrize(
    "keys",
    [
        *({"algorithm": {"name": "thompson", "mixing": m}} for m in ("conserving", "clipped")),
        {"privacy": {"masks": True}},
        {"messages": {"bits": 8}},
        {"messages": {"every": 4}},
        {"topology": {"kind": "ring", "agents": 8, "directed": True}},
        {"faults": [{"kind": "drop", "probability": 0.2}]},
    ],
    ids=str,
)
def test_it_learns_under_every_mixing_that_adaptive_has(keys):
    regret = local({"rounds": 600, "environment": {"arms": 8}, **THOMPSON} | keys).summary["regret"]
    assert regret["mean"] < 0.2 * regret["uniform"]


def test_the_offer_of_an_agent_that_has_left_washes_out():
    means = [[0.4, 0.5]] * 3 + [[1.0, 0.0]]
    faults = [{"kind": "leave", "agents": [3], "round": 100}]
    spec = {"rounds": 1200, "environment": {"means": means}, "faults": faults}
    assert (local(spec | THOMPSON).actions[-100:, :3] == 0).mean() > 0.9


def test_a_message_has_three_numbers_an_arm_and_two_more():
    largest = local({"rounds": 5, **THOMPSON}).summary["traffic"]["largest_message"]
    assert 0 < largest - 8 * (3 * 20 + 2) < 16


@pytest.mark.long
@pytest.mark.parametrize(("kind", "most"), [("gaussian", 7), ("bernoulli", 25), ("switching", 0)])
def test_its_regret_on_the_default_grid(kind, most):
    runs = (local({"seed": seed, "environment": {"kind": kind}, **THOMPSON}) for seed in range(30))
    assert np.mean([run.summary["regret"]["mean"] for run in runs]) <= most


@pytest.mark.long
def test_on_real_clicks_sites_together_beat_sites_alone():
    path = shared("data/clicks/upworthy.csv")
    tests = list(dict.fromkeys(line.partition(",")[0] for line in path.read_text().split()))[51:91]

    def lost(test, mixing):
        spec = {"rounds": 1000, "topology": {"kind": "ring", "agents": 8}, "requests": {"rate": 5}}
        spec["environment"] = {"kind": "clicks", "path": path, "test": test}
        spec["algorithm"] = {"name": "thompson", "mixing": mixing}
        return local(spec).summary["regret"]["total"]

    together, apart = (sum(lost(test, mixing) for test in tests) for mixing in ("auto", "none"))
    assert together < 0.65 * apart
