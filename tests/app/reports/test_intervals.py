from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

import fedftrl
from fedftrl.reports.intervals import DIFFERENCE_TAILS, REGRET_TAILS, band, interval, with_worst
from fedftrl.reports.tables import regret_table

STUDIES = 4000
SKEWED = {
    "lognormal": stats.lognorm(0.9),
    "gamma": stats.gamma(0.6),
    "a difference that is skewed to the left": stats.pearson3(-2.5),
}


def students(samples):
    return stats.ttest_1samp(samples, 0).confidence_interval()


def coverage(limits, truth):
    return np.mean((limits[0] <= truth) & (truth <= limits[1]))


@pytest.mark.parametrize("seeds", [10, 30])
@pytest.mark.parametrize("law", SKEWED.values(), ids=SKEWED)
def test_skewed_regret_is_covered_where_students_interval_falls_short(law, seeds):
    samples = law.rvs((seeds, STUDIES), random_state=0)
    assert coverage(band(samples)[1:], law.mean()) > 0.93 > coverage(students(samples), law.mean())


@pytest.mark.parametrize("seeds", [5, 10, 30])
@pytest.mark.parametrize(
    ("sign", "tails"), [(1, REGRET_TAILS), (1, DIFFERENCE_TAILS), (-1, DIFFERENCE_TAILS)]
)
def test_regrets_and_their_differences_are_covered_from_five_seeds_on(sign, tails, seeds):
    law = SKEWED["lognormal"]
    samples = sign * law.rvs((seeds, STUDIES), random_state=0)
    assert coverage(band(samples, tails)[1:], sign * law.mean()) > 0.93


@pytest.mark.parametrize(("seeds", "most"), [(5, 1.7), (10, 1.35), (30, 1.15)])
def test_normal_samples_are_covered_at_little_cost_in_width(seeds, most):
    samples = np.random.default_rng(0).normal(size=(seeds, STUDIES))
    limits = band(samples)[1:]
    assert 0.95 < coverage(limits, 0) < 0.98
    assert np.median(np.ptp(limits, axis=0) / np.ptp(students(samples), axis=0)) < most


def test_one_locked_seed_lengthens_the_upper_arm_and_makes_no_regret_negative():
    regrets = np.array([4, 5, 6, 5, 4, 6, 5, 5, 5, 300])
    found, mirrored = with_worst(regrets), interval(-regrets)
    assert str(found) == "34 (4 to 235, worst 300)"
    assert (mirrored.low, mirrored.high) == (-found.high, -found.low)


@pytest.mark.parametrize("seeds", [2, 3, 10])
@pytest.mark.parametrize("value", [0, 0.1, 285.0])
def test_equal_seeds_have_an_interval_of_no_width(value, seeds):
    found = interval([value] * seeds)
    assert astuple(found)[:3] == pytest.approx([value] * 3)
    assert found.low <= found.mean <= found.high
    assert len(found.parts) == 1


def test_the_table_names_the_worst_seed_and_its_regret(made_up):
    table = regret_table([made_up({}, [10, 90, 20])])
    row = table.frame().row(0, named=True)
    assert (row["regret_mean"], row["regret_mean_worst"], row["worst_seed"]) == (40, 90, "1")
    assert table.text[1][2] == "40\n−68 to 365\nworst 90"


def test_a_sweep_prints_each_cases_interval_and_worst_seed(tmp_path, cli):
    spec, out = tmp_path / "spec.toml", tmp_path / "out"
    spec.write_text('rounds = 20\n[sweep]\nseeds = 3\n"algorithm.name" = ["fedexp3", "drrb"]')
    status, said, _ = cli("sweep", spec, "--out", out, "--jobs", 1)
    regrets = fedftrl.load(out).filter(label="fedexp3")["regret_mean"].to_numpy()
    assert status == 0
    assert f"  fedexp3  {with_worst(regrets)}\n  drrb  " in said
