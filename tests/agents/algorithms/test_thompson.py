import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedftrl.agents.algorithm import Block, Feedback, Requests, World
from fedftrl.agents.host import Host, Noise
from fedftrl.agents.maths.best import chances_of_best
from fedftrl.agents.recipe import Recipe
from fedftrl.coordinator.local_engine import local_host
from fedftrl.simulation.gossip.alone import Alone
from strategies import plan_of
from support import ROOT, local, on, shared

THOMPSON = {"algorithm": {"name": "thompson"}}
WORLDS = runpy.run_path(str(ROOT / "benchmarks/world_specs.py"))
MOST_REGRET = {
    "gaussian": 7, "bernoulli": 25, "phased": 70, "switching": -150, "tides": 45, "zones": 45,
    "trend": 35, "corrupted": 60, "clicks": 48, "days": 250,
}  # fmt: skip
ONE = np.zeros(1, dtype=np.int64)


@given(st.lists(st.tuples(st.floats(0.4, 0.6), st.floats(-4, 0)), min_size=1, max_size=8))
def test_chances_of_being_best_match_a_sample(laws):
    means, deviations = np.array([(mean, 10**power) for mean, power in laws]).T[:, None].copy()
    drawn = np.random.default_rng(0).normal(means, deviations, (40_000, len(laws)))
    expected = np.bincount(drawn.argmin(axis=1), minlength=len(laws)) / len(drawn)
    chances = chances_of_best(means, deviations, np.ones(means.shape, dtype=bool))
    assert chances[0] == pytest.approx(expected, abs=0.02)


def test_a_difference_is_the_mean_of_the_agents_own_however_they_pulled():
    """Pooled pulls would make arm 0 the better, since the agent that loses less favours it."""
    spec = {"topology": {"kind": "complete", "agents": 2}, "environment": {"arms": 2}}
    host, draws = local_host(plan_of(on("local", spec | THOMPSON))), np.random.default_rng(0)
    means, rows = np.array([[0.3, 0.2], [0.9, 0.6]]), np.repeat([0, 1], 10)
    for t in range(1, 101):
        arms = draws.permuted([[0] * 9 + [1], [0] + [1] * 9], axis=1).ravel()
        losses = draws.normal(means[rows, arms], 0.02)
        host.learn(t, Feedback(rows, arms, np.ones(20), losses))
        host.gossip.finish(t, None)
    estimates, deviations = host.algorithm.beliefs()
    assert estimates == pytest.approx(np.array([[0.6, 0.4]] * 2), abs=0.005)
    assert deviations.max() < 0.005


@pytest.mark.parametrize("privacy", [None, Noise("batch", 1.0)])
def test_an_arm_is_not_blamed_for_the_times_at_which_it_was_played(privacy, seeded_secrets):
    """Arm 1 loses 0.1 less, but most of its pulls come when the level is high."""
    host, draws = alone("thompson", 2, privacy), np.random.default_rng(0)
    for t in range(1, 2001):
        tide = np.sin(2 * np.pi * t / 500)
        arms = (draws.random(10) < 0.5 + 0.4 * tide).astype(np.int64)
        losses = 1.0 * (draws.random(10) < 0.55 + 0.3 * tide - 0.1 * arms)
        host.learn(t, Feedback(arms * 0, arms, np.ones(10), losses))
        host.gossip.finish(t, None)
    assert np.diff(host.algorithm.beliefs()[0][0]) == pytest.approx(-0.1, abs=0.03)


def alone(name, arms, noise=None, **keys):
    block = Block(World(1, arms, 10_000, 0, 0.0), ONE, None)
    return Host(block, Recipe(name, keys), noise, Alone)


def test_without_the_best_arm_it_plays_the_second_best_and_not_the_floor():
    host, arms = alone("thompson", 3, floor=0.005), np.arange(300) % 3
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


def test_a_message_has_three_numbers_an_arm_and_four_more():
    largest = local({"rounds": 5, **THOMPSON}).summary["traffic"]["largest_message"]
    assert 0 < largest - 8 * (3 * 20 + 4) < 16


@pytest.mark.parametrize("world", ["phased", "zones", "corrupted", "switching"])
@pytest.mark.parametrize("privacy", [{}, {"epsilon": 1, "noise": "batch"}], ids=["open", "noise"])
def test_it_ends_on_the_best_arm_of_a_world_that_changes(world, privacy, seeded_secrets):
    spec = WORLDS["WORLDS"][world](0) | THOMPSON | {"privacy": privacy}
    best = plan_of(spec).global_losses[-1].argmin()
    assert (local(spec).actions[-300:] == best).mean() > 0.8


def test_it_recovers_from_a_misleading_start_where_losses_hardly_vary():
    world = {"noise": 0.01, "means": [0.5, 0.4, 0.5, 0.55], "corruption": 0.5}
    spec = {"topology": {"kind": "ring", "agents": 4}, "environment": world, **THOMPSON}
    assert (local(spec).actions[-300:] == 1).mean() > 0.9


@pytest.mark.long
@pytest.mark.parametrize(("world", "most"), MOST_REGRET.items())
def test_its_regret_in_each_world(world, most):
    paths = (shared(f"data/clicks/{name}.csv") for name in ("upworthy", "asos-days"))
    worlds = WORLDS["worlds"](*paths) if world in ("clicks", "days") else WORLDS["WORLDS"]
    seeds = range(50, 200) if world == "clicks" else range(30)
    runs, score = [local(worlds[world](seed) | THOMPSON).summary for seed in seeds], WORLDS["score"]
    assert np.mean([score(run) for run in runs]) <= most
    assert world == "clicks" or all(score(run) < score(run, uniform=True) for run in runs)


@pytest.mark.long
def test_its_regret_on_steady_losses_grows_slowly():
    short, long = (
        sum(local({"seed": s, "rounds": t, **THOMPSON}).summary["regret"]["mean"] for s in range(8))
        for t in (12_000, 192_000)
    )
    assert long / short < 16**0.35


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
