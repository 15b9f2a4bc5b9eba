"""Any number of requests, unavailable arms, and feedback that is late or never comes."""

import numpy as np
import pytest
from scipy import stats

import fedftrl
from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.coordinator.local_engine import local_host
from strategies import plan_of
from support import ROOT, local, on

GENERAL = ["fedftrl", "adaptive", "fedexp3", "thompson"]
PLUGIN = f"{ROOT}/examples/plugins/pooled_greedy.py:PooledGreedy"
# The busy agent wants arm 0, and the three quiet ones arm 1.
DIVIDED = {
    "rounds": 600,
    "topology": {"kind": "ring", "agents": 4},
    "environment": {"means": [[0.2, 0.6]] + [[0.7, 0.3]] * 3},
    "requests": {"rate": [12, 1, 0.5, 0.5]},
    "feedback": {"delay": 3, "jitter": 10, "missing": 0.1},
}
LIAR = {"kind": "lie", "agents": [0], "how": "flip"}
ALIKE = {"rounds": 400, "topology": {"agents": 2}, "environment": {"means": [[0.2, 0.4, 0.8]] * 2}}


class Listener(fedftrl.Algorithm):
    """Its chances name the round, so each outcome shows when it was chosen."""

    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.heard = []

    def decide(self, t, requests):
        return np.tile([t / 1000, 1 - t / 1000, 0], (len(requests.rows), 1))

    def learn(self, t, feedback):
        first = np.where(feedback.arms == 0, feedback.probabilities, 1 - feedback.probabilities)
        self.heard += [
            (t, row, round(1000 * p)) for row, p in zip(feedback.rows, first, strict=True)
        ]


def heard(spec):
    plan = plan_of(on("local", ALIKE | {"algorithm": {"name": Listener}} | spec))
    host = local_host(plan)
    host.play(1, plan.world.rounds)
    return plan, *np.array(host.algorithm.inner.heard).T


@pytest.mark.parametrize("rate", [0.3, 7, 2500])
def test_requests_are_poisson(rate):
    counts = plan_of({"rounds": 2000, "requests": {"rate": rate}}).demand.counts
    values = np.arange(counts.max())
    below = np.bincount(counts.ravel()).cumsum()[:-1] / counts.size
    assert abs(below - stats.poisson.cdf(values, rate)).max() < 0.01


def test_feedback_is_as_late_and_as_scarce_as_the_spec_says_and_keeps_its_probability():
    feedback = {"delay": 5, "jitter": 2, "missing": 0.25}
    plan, at, _, chosen = heard({"requests": {"rate": 10}, "feedback": feedback})
    assert np.bincount(at - chosen) / len(at) == pytest.approx([0] * 5 + [1 / 3] * 3, abs=0.02)
    assert len(at) / plan.demand.counts[:-6].sum() == pytest.approx(0.75, abs=0.02)


def test_feedback_waits_for_an_agent_that_is_down():
    crash = {"kind": "crash", "agents": [0], "rounds": [10, 19]}
    _, at, rows, chosen = heard({"rounds": 30, "feedback": {"delay": 2}, "faults": [crash]})
    assert chosen[rows == 0].tolist() == [*range(1, 10), *range(20, 29)]
    assert at[rows == 0][7:9].tolist() == [20, 20]


@pytest.mark.parametrize("name", [*GENERAL, PLUGIN])
@pytest.mark.parametrize(("aim", "best"), [("requests", 0), ("agents", 1)])
def test_the_aim_decides_what_is_learnt_and_what_counts(name, aim, best):
    summary = local(DIVIDED | {"aim": aim, "algorithm": {"name": name}}).summary
    assert summary["best_arm"] == best
    assert summary["last_tenth"]["on_best_arm"] > 0.85


def test_with_one_request_a_round_the_aims_are_the_same():
    spec = ALIKE | {"feedback": {"delay": 2}, "algorithm": {"name": "thompson"}}
    one, other = (local(spec | {"aim": aim}) for aim in ("requests", "agents"))
    assert np.array_equal(one.actions, other.actions)
    assert one.summary["regret"] == other.summary["regret"]


def test_the_total_is_the_loss_over_all_requests_beyond_the_best_arms(tmp_path):
    rates, means = np.array([3, 1]), np.array([[0.2, 0.6], [0.7, 0.3]])
    environment = {"kind": "bernoulli", "means": means.tolist()}
    spec = {"rounds": 50, "environment": environment, "requests": {"rate": rates.tolist()}}
    local(spec, tmp_path)
    result = fedftrl.load(tmp_path)
    losses = rates @ means / rates.sum()
    whose = np.tile([0, 1], 50).repeat(result.requests.ravel())
    own = np.bincount(whose, losses[result.actions] - losses.min())
    assert result.summary["requests"] == len(result.actions) == result.requests.sum()
    assert result.summary["regret"]["per_agent"] == pytest.approx(own)
    assert result.summary["regret"]["total"] == pytest.approx(own.sum())


@pytest.mark.parametrize("name", [*GENERAL, "independent", PLUGIN])
def test_only_available_arms_are_played_and_the_best_of_them_is_found(name):
    spec = ALIKE | {"requests": {"rate": 5, "available": 0.5}, "algorithm": {"name": name}}
    result, plan = local(spec), plan_of(spec)
    traffic = plan.traffic(plan.everyone)
    available = traffic.available(traffic.arrivals(1, plan.demand.counts))
    assert available[np.arange(len(available)), result.actions].all()
    assert 0 < result.summary["regret"]["total"] < 0.35 * result.summary["regret"]["uniform_total"]


@pytest.mark.parametrize("name", sorted(ALGORITHMS.keys() - {"linear", "dislinucb"}))
def test_under_no_mixing_an_agent_plays_as_it_would_with_no_others(name):
    def first_agent(means):
        spec = {"rounds": 60, "environment": {"means": means}}
        result = local(spec | {"algorithm": {"name": name, "mixing": "none"}})
        assert result.summary["traffic"]["messages"] == 0
        return result.actions[:, 0].tolist()

    assert first_agent([[0.2, 0.8], [0.9, 0.1], [0.9, 0.1]]) == first_agent([[0.2, 0.8]])


def test_a_central_learner_pools_the_requests_that_agents_alone_keep_apart():
    alone, central = (
        local(DIVIDED | {"algorithm": {"name": "thompson", "mixing": mixing}}).summary
        for mixing in ("none", "central")
    )
    assert alone["requests"] == central["requests"]
    assert alone["last_tenth"]["on_best_arm"] < 0.9 < central["last_tenth"]["on_best_arm"]


@pytest.mark.parametrize(("mixing", "privacy"), [("none", "nothing passed"), ("central", "none:")])
def test_a_run_without_gossip_says_what_is_private_and_which_faults_do_nothing(mixing, privacy):
    faults = [{"kind": "drop", "probability": 0.5}, LIAR]
    summary = local(
        ALIKE | {"rounds": 5, "algorithm": {"mixing": mixing}, "faults": faults}
    ).summary
    assert summary["privacy"]["statement"].startswith(privacy)
    drop, lie = summary["notes"]
    assert "(drop) does nothing" in drop
    assert "(lie) changes no message" in lie


def test_a_plugin_environment_draws_anew_for_each_request():
    spec = {"environment": {"kind": f"{ROOT}/examples/plugins/tides.py:Tides"}}
    plan = plan_of(spec | {"topology": {"agents": 1}, "requests": {"rate": 400}})
    arrivals = plan.traffic(plan.everyone).arrivals(1, plan.demand.counts[:1])
    arms = np.zeros_like(arrivals.rows)
    losses = plan.environment.stream(plan.everyone).observe(1, arms, arrivals)
    assert losses.mean() == pytest.approx(plan.global_losses[0, 0], abs=0.07)


class Seasons(fedftrl.Environment):
    """It draws its means, at the start and for each season, and has `features` of its own."""

    arms, features = 2, np.eye(2)

    def __init__(self, site, parameters):
        super().__init__(site, parameters)
        self.tastes = site.dice.uniform(0, "tastes", 2)

    def means(self, t):
        return (self.tastes * self.site.dice.uniform(t // 50, "season", 2)) @ self.features


def test_every_request_meets_the_means_that_a_plugin_environment_drew_for_its_round():
    spec = {"environment": {"kind": Seasons}, "rounds": 4, "topology": {"agents": 1}}
    for seed in range(3):
        plan = plan_of(spec | {"seed": seed, "requests": {"rate": 400}})
        arrivals = plan.traffic(plan.everyone).arrivals(1, plan.demand.counts[:1])
        losses = plan.environment.stream(plan.everyone).observe(1, 0 * arrivals.rows, arrivals)
        assert losses.mean() == pytest.approx(plan.global_losses[0, 0], abs=0.07)


def test_a_checkpoint_holds_the_feedback_that_is_on_its_way():
    plan = plan_of(on("local", DIVIDED | {"algorithm": {"name": "thompson"}}))
    one, other = local_host(plan), local_host(plan)
    one.play(1, 20)
    other.load(one.save())
    assert np.array_equal(one.play(21, 60).actions, other.play(21, 60).actions)
    assert one.save() == other.save()


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"requests": {"rate": [1, 2]}}, "requests.rate: this gives 2 rates, but there are 16"),
        ({"requests": {"rate": 0}}, "no agent would ever have a request"),
        (ALIKE | {"requests": {"rate": [1, 0]}, "faults": [LIAR]}, "only liars have requests"),
        ({"requests": {"rate": 100_000}, "rounds": 10**7}, "requests.rate: the run needs about"),
        ({"feedback": {"delay": 1}, "algorithm": {"name": "drrb"}}, "feedback.delay: .* one pull"),
        ({"requests": {"rate": 1}, "algorithm": {"records": "tree"}}, "one record a round"),
        (DIVIDED | {"aim": "agents", "algorithm": {"mixing": "central"}}, "whose request"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(spec, words):
    with pytest.raises(fedftrl.InputError, match=words):
        plan_of(spec)
