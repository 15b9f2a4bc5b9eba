"""`linear` and `dislinucb`, against plain NumPy and in whole runs."""

import numpy as np
import pytest

import fedftrl
from fedftrl.agents.algorithm import Block, Feedback, Requests, World
from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.agents.maths import ridge
from fedftrl.base.draws import Dice, agent_keys
from fedftrl.simulation.gossip.alone import Alone
from support import ROOT, local, shared

SMALL = {"rounds": 200, "topology": {"agents": 9}, "environment": {"kind": "linear"}}


def run(algorithm=None, **tables):
    return local(SMALL | tables | {"algorithm": {"name": "linear"} | (algorithm or {})})


def regret(algorithm=None, **tables):
    return run(algorithm, **tables).summary["regret"]["total"]


def learner(name, features, agents=1, **keys):
    world = World(agents, 3, 300, 0, 0.0, features=features)
    block = Block(world, np.arange(agents), Dice(agent_keys(0, "", range(agents))))
    return ALGORITHMS[name](block, ALGORITHMS[name].Parameters(**keys))


def test_the_models_are_ridge_regressions_and_the_bonus_is_linucbs():
    dice = np.random.default_rng(0)
    contexts, losses, arms = dice.uniform(-1, 1, (60, 4)), dice.random(60), np.arange(60) % 3
    moments, rows = np.zeros((1, 3, ridge.width(4))), np.zeros(60, dtype=np.int64)
    ridge.add_outcomes(moments, rows, arms, contexts, losses)
    (models := ridge.Models(1, 3, 4)).fit(moments, 2 * ridge.plain_prior(1, 4))
    x, bounds, volume = np.c_[np.ones(60), contexts], [], 0
    for own in np.equal.outer(range(3), arms):
        gram = 2 * np.eye(5) + x[own].T @ x[own]
        spread = np.sqrt((x @ np.linalg.inv(gram) * x).sum(axis=1))
        bounds.append(x @ np.linalg.solve(gram, x[own].T @ (1 - losses[own])) + 0.7 * spread)
        volume += np.linalg.slogdet(gram)[1]
    available = dice.random((60, 3)) < [1, 0.7, 0.7]
    asked = rows, contexts, available
    chances = ridge.optimistic(models.slopes, models.factors, 0.7, np.full(1, 0.1), *asked)
    best = np.where(available, np.transpose(bounds), -np.inf).argmax(axis=1)
    floor = 0.1 * available / available.sum(axis=1, keepdims=True)
    assert chances == pytest.approx(0.9 * np.eye(3)[best] + floor)
    assert models.volumes() == pytest.approx([volume])


def teach(features, rounds, batch):
    """The share of late choices that are right, where the right arm follows the first number."""
    dice, rows = np.random.default_rng(1), np.zeros(batch, dtype=np.int64)
    algorithm = learner("linear", features(np.zeros((1, 2))).shape[1], floor=0.0)
    for t in range(1, rounds + 1):
        raw = dice.uniform(-1, 1, (batch, 2))
        contexts, right = features(raw), raw[:, 0] > 0
        chances = algorithm.decide(t, Requests(rows, None, contexts))
        arms = (chances.cumsum(axis=1) < dice.random((batch, 1))).sum(axis=1)
        algorithm.learn(t, Feedback(rows, arms, np.ones(batch), 1.0 * (arms != right), contexts))
        Alone(algorithm.block).finish(t, None)
    return np.mean(arms == right)


def awkward(raw):
    """The one useful feature is tiny, off centre and repeated, beside constants."""
    useful = 0.9 + 1e-3 * raw[:, :1]
    return np.c_[useful, useful, np.full((len(raw), 2), [0.1, 0]), raw[:, 1]]


def test_it_learns_from_features_that_are_constant_repeated_and_badly_scaled():
    assert teach(awkward, 100, 500) > 0.95


@pytest.mark.long
def test_it_is_still_right_after_a_hundred_million_requests():
    assert teach(awkward, 2000, 50_000) > 0.98


@pytest.mark.parametrize("size", [1e3, 1e200, np.nan])
def test_sums_that_no_data_could_make_still_give_a_distribution(size):
    algorithm = learner("linear", 3, agents=2)
    value = algorithm.moments.value
    value[:] = size * np.random.default_rng(0).normal(size=value.shape)
    with np.errstate(all="ignore"):
        chances = algorithm.decide(1, Requests(np.arange(2), None, np.full((2, 3), 0.5)))
    assert chances.min() > 0
    assert chances.sum(axis=1) == pytest.approx(1)


def test_sharing_beats_learning_alone_and_ignoring_contexts_with_few_messages():
    together, each_round = run().summary, run(messages={"every": 1}).summary
    assert together["regret"]["total"] < 0.7 * regret({"mixing": "none"})
    assert together["regret"]["total"] < 0.3 * regret({"name": "thompson"})
    assert 20 * together["traffic"]["payload_bytes"] < each_round["traffic"]["payload_bytes"]


def test_the_personal_part_pays_where_agents_differ_and_is_never_sent():
    unlike = {"environment": {"kind": "linear", "difference": 1.0}, "rounds": 400}
    personal, common = (run({"personal": on}, **unlike).summary for on in (True, False))
    assert personal["regret"]["total"] < 0.7 * common["regret"]["total"]
    assert personal["traffic"] == common["traffic"]


def test_masks_and_the_barriers_change_no_action():
    plain = run(topology={"kind": "ring", "agents": 6})
    masked = run(
        topology={"kind": "ring", "agents": 6}, privacy={"masks": True}, engine={"barrier_every": 7}
    )
    assert (plain.actions == masked.actions).all()


@pytest.mark.parametrize(
    "tables",
    [
        {"faults": [{"kind": "drop", "probability": 0.2}], "messages": {"every": 4}},
        {"messages": {"every": 2, "bits": 8}},
        {"requests": {"rate": 1.0, "available": 0.8}, "feedback": {"delay": 3, "jitter": 4}},
    ],
    ids=["faults", "coded", "traffic"],
)
def test_it_still_gains_from_the_others(tables):
    assert regret(**tables) < 0.85 * regret({"mixing": "none"}, **tables)


def test_a_message_has_one_size_whatever_the_agents():
    sizes = [run(topology={"agents": v}).summary["traffic"]["largest_message"] for v in (4, 36)]
    assert sizes == pytest.approx([8 * 5 * ridge.width(4)] * 2, abs=40)


def test_sizes_that_cannot_work_are_refused():
    with pytest.raises(fedftrl.InputError, match=r"make messages of 401\.2 MB"):
        run(environment={"kind": "linear", "features": 999, "arms": 100})
    with pytest.raises(fedftrl.InputError, match="environment: the run needs"):
        run(environment={"kind": "linear", "features": 600}, topology={"agents": 2500})


def test_dislinucb_calls_for_a_sum_just_when_its_determinant_has_grown_enough():
    algorithm, dice = learner("dislinucb", 2, threshold=0.2, ridge=1.0), np.random.default_rng(0)
    assert algorithm.threshold == pytest.approx(0.2 * 300 * np.log(300) / 9)
    grams, row, sums = np.tile(np.eye(3), (3, 1, 1)), np.zeros(1, dtype=np.int64), []
    last, volume, called = 0, 0.0, False
    for t in range(1, 301):
        x, arm = np.append(1, dice.uniform(-1, 1, 2)), dice.integers(3, size=1)
        algorithm.decide(t, Requests(row, None, x[None, 1:]))
        algorithm.learn(t, Feedback(row, arm, np.ones(1), np.ones(1), x[None, 1:]))
        Alone(algorithm.block).finish(t, None)
        grams[arm] += np.outer(x, x)
        if called:  # the call took a round to come back
            last, volume = t, np.linalg.slogdet(grams)[1].sum()
            sums.append(t)
        called = (np.linalg.slogdet(grams)[1].sum() - volume) * (t - last) > algorithm.threshold
        assert algorithm.totals.asked[0] == len(sums)
    assert 5 < len(sums) < 50


def test_dislinucb_trades_bytes_for_regret():
    keen, shy = (run({"name": "dislinucb", "threshold": n}).summary for n in (1, 1e6))
    assert keen["regret"]["total"] < 0.8 * shy["regret"]["total"]
    assert keen["traffic"]["payload_bytes"] > 5 * shy["traffic"]["payload_bytes"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["linear", "dislinucb"])
def test_it_conforms_with_contexts(name):
    fedftrl.check_algorithm(ALGORITHMS[name], rounds=8, features=2)


@pytest.mark.long
@pytest.mark.parametrize(
    ("table", "split", "most"),
    [
        ("pendigits", "even", 0.14),
        ("pendigits", "skewed", 0.08),
        ("letter", "even", 0.46),
        ("letter", "skewed", 0.2),
    ],
)
def test_the_wrong_choices_on_real_tables(table, split, most):
    path = str(shared(f"data/labelled/{table}.csv"))
    spec = {"environment": {"kind": "labelled", "path": path, "split": split}}
    runs = (local(spec | {"algorithm": {"name": "linear"}, "seed": seed}) for seed in range(10))
    assert np.mean([result.summary["wrong_choices"] for result in runs]) < most


@pytest.mark.ray
def test_the_example_acts_the_same_on_ray_and_after_a_kill():
    example = ROOT / "examples/contexts.toml"
    kill = 'faults=[{kind="kill", agents=[3], round=150}]'
    on_ray = fedftrl.run(example, sets=["engine.agents_per_actor=3", kill])
    here = fedftrl.run(example, sets=["engine.kind=local"])
    assert on_ray.summary["recoveries"] == 1
    assert (on_ray.actions == here.actions).all()
    assert here.summary["wrong_choices"] < 0.3
