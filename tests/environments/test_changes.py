import runpy

import numpy as np
import pytest

import fedftrl
from strategies import plan_of
from support import ROOT, local, shared

WORLDS = runpy.run_path(str(ROOT / "benchmarks/world_specs.py"))
TWO_ARMS = {"kind": "bernoulli", "means": [0.4, 0.5]}
DAYS = "date,visits,conversions\n2024-02-01,100,6\n2024-01-31,50,0\n2024-01-31,50,2\n"
T = np.arange(1, 41)[:, None]


class Flat(fedftrl.Environment):
    arms = 2

    def means(self, t):
        return np.tile([0.4, 0.5], (len(self.site.agents), 1))


class OwnLaw(Flat):
    def losses(self, t, arms):
        return 0.4 + 0.1 * arms


def plan(environment, **spec):
    return plan_of({"rounds": 40, "topology": {"agents": 3}, "environment": environment} | spec)


def own_means(environment):
    return np.concatenate([means for _, means in plan(environment).environment.own_losses()])


@pytest.mark.parametrize(
    ("keys", "shift"),
    [
        ({"trend": -0.2, "trend_rounds": 10}, -0.2 * np.minimum(1, T / 10) * [1, 1]),
        ({"corruption": 0.3, "corruption_rounds": 5}, (T <= 5) * [0.3, 0]),
        ({"trend": 0.5, "change": "scale"}, T / 80 * [0.6, 0.5]),
    ],
)
@pytest.mark.parametrize("world", [TWO_ARMS, {"kind": Flat}], ids=["built-in", "plug-in"])
def test_a_change_moves_the_means_as_its_keys_say(world, keys, shift):
    np.testing.assert_allclose(plan(world | keys).global_losses, shift + np.array([0.4, 0.5]))


@pytest.mark.parametrize("zones", [False, True])
def test_a_tide_moves_all_arms_together_and_all_agents_unless_they_have_time_zones(zones):
    means = own_means(TWO_ARMS | {"tide": 0.2, "tide_period": 20, "time_zones": zones})
    np.testing.assert_allclose(means[..., 1] - means[..., 0], 0.1)
    np.testing.assert_allclose(means[:20], means[20:])
    np.testing.assert_allclose(means.std(axis=0), 0.2 / 2**0.5)
    assert np.allclose(means[:, 0], means[:, 1]) != zones


@pytest.mark.parametrize("world", [TWO_ARMS, TWO_ARMS | {"kind": "gaussian"}, {"kind": Flat}])
def test_agents_meet_the_changed_means_from_which_regret_is_counted(world):
    changed = plan(world | {"tide": 0.4, "time_zones": True}, requests={"rate": 2000})
    arrivals = changed.traffic(changed.everyone).arrivals(7, changed.demand.counts[6:7])
    losses = changed.environment.stream(changed.everyone).observe(7, 0 * arrivals.rows, arrivals)
    assert losses.mean() == pytest.approx(changed.global_losses[6, 0], abs=0.02)


def test_a_tide_scales_rare_clicks():
    clicks = {"kind": "clicks", "path": str(ROOT / "examples/headlines.csv")}
    ratios = (1 - plan(clicks | {"tide": 0.25, "tide_period": 40}).global_losses) / (
        1 - plan(clicks).global_losses
    )
    assert [ratios.min(), ratios.max()] == pytest.approx([0.75, 1.25], abs=0.01)


def test_rewards_follow_the_days_in_order_of_time_and_a_stored_spec_reruns_them(tmp_path):
    (tmp_path / "days.csv").write_text(DAYS)
    spec = {"rounds": 4, "environment": TWO_ARMS | {"days": str(tmp_path / "days.csv")}}
    result = local(spec, tmp_path / "run")
    np.testing.assert_allclose(1 - result.expected_losses[:, 1], [0.25, 0.25, 0.75, 0.75])
    assert str(tmp_path / "days.csv") in result.summary["inputs"]
    assert fedftrl.run(tmp_path / "run/spec.toml").spec == result.spec


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (DAYS.replace("2024-02-01", "01/02/2024"), "line 2: the date is '01/02/2024'"),
        (DAYS.replace("100,6", "12.000,6"), "line 2: '12.000' seems to have a point between"),
        (DAYS.replace("100,6", "5,6"), "line 2: conversions must be from 0 to the visits"),
        (DAYS.replace("100,6", "0,0"), "line 2: this day has no visits"),
        ("test,visits,conversions\na,9,1\nb,9,2\n", "days_test: .* has 2 tests"),
    ],
)
def test_a_bad_table_of_days_is_refused_with_the_cause(tmp_path, table, words):
    (tmp_path / "days.csv").write_text(table)
    with pytest.raises(fedftrl.InputError, match=words):
        plan(TWO_ARMS | {"days": str(tmp_path / "days.csv")})


@pytest.mark.parametrize(
    ("environment", "words"),
    [
        ({"kind": "linear", "tide": 0.1}, "environment.tide: .* context"),
        ({"kind": OwnLaw, "trend": 0.1}, "environment.trend: .* its own method"),
        (TWO_ARMS | {"gap": 0.1}, "environment.gap: the means are given too"),
        ({"kind": "phased", "gap": 0.4}, "environment.gap: the other arms lose 0.3"),
        ({"kind": "reactive", "best": 20}, "environment.best: there is no arm 20"),
    ],
)
def test_keys_that_cannot_work_are_refused(environment, words):
    with pytest.raises(fedftrl.InputError, match=words):
        plan(environment)


def test_switching_takes_a_gap_a_best_arm_and_a_period():
    losses = plan({"kind": "switching", "arms": 3, "gap": 0.2, "best": 2, "period": 10})
    assert losses.global_losses.argmin(axis=1).tolist() == ([2] * 10 + [0] * 10) * 2
    np.testing.assert_allclose(np.ptp(losses.global_losses, axis=1), 0.2)


@pytest.mark.parametrize(
    ("name", "uniform"), [("tides", 285), ("zones", 285), ("trend", 285), ("corrupted", 491.6)]
)
def test_uniform_play_has_the_documented_regret_in_the_benchmark_worlds(name, uniform):
    totals = plan_of(WORLDS["WORLDS"][name](0)).global_losses.sum(axis=0)
    assert totals.mean() - totals.min() == pytest.approx(uniform, abs=0.1)


def test_the_benchmark_follows_a_real_shops_days():
    losses = plan_of(WORLDS["days"](shared("data/clicks/asos-days.csv"), 0)).global_losses
    assert 1 - losses[0] == pytest.approx(np.array([1.15, 1.05, 1, 0.95]) * 51583 / 1463282)
