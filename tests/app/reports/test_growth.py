from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import fedftrl
from fedftrl.reports.cases import gather
from fedftrl.reports.exhibits import growth_figures
from fedftrl.reports.growth import growth_table, growths, log_log_slope

HORIZONS = np.array([100, 400, 1600])


@pytest.fixture
def swept(made_up):
    """`swept(name, regrets)` has a case for each horizon, from its seeds' regrets."""

    def at(case, rounds):
        runs = [replace(run, summary=replace(run.summary, rounds=rounds)) for run in case.runs]
        return replace(case, runs=runs)

    return lambda name, regrets: [
        at(made_up({"algorithm.name": name, "rounds": rounds}, own), rounds)
        for rounds, own in zip(HORIZONS.tolist(), regrets, strict=True)
    ]


def test_each_case_has_its_own_exponent_over_the_seeds_that_all_horizons_have(swept):
    luck = np.array([1, 5, 30, 9])
    root, linear = np.outer(HORIZONS**0.5, luck), np.outer(HORIZONS, luck)
    cases = swept("root", [*root[:2], root[2, :3]])[::-1] + swept("linear", linear)
    frame = growth_table(growths(cases)).frame()
    assert frame["case", "seeds", "shortest"].rows() == [("root", 3, 100), ("linear", 4, 100)]
    for column in "exponent", "exponent_low", "exponent_high":
        assert frame[column].to_list() == pytest.approx([0.5, 1])


def test_regret_that_is_not_surely_positive_gets_a_reason_and_no_number(swept):
    regrets = {
        "falls": [[5, 6, 7], [-1, 0, 1], [-9, -8, -7]],
        "never": [[0, 0, 0]] * 3,
        "barely": [[5, 6, 7], [5, 6, 7], [-9, 2, 11]],
    }
    found = growths([case for name, own in regrets.items() for case in swept(name, own)])
    frame = growth_table(found).frame()
    assert frame["caveat"].to_list() == [
        "regret is not above 0 at 400 rounds",
        "regret is not above 0 at 100 rounds",
        "regret is too near 0 for an interval",
    ]
    assert frame["exponent"].is_null().to_list() == [True, True, False]
    assert frame["exponent_high"].is_null().all()
    (figure,) = growth_figures(found)
    assert "not above 0 has no place here" in figure.caption
    assert not growth_figures(growths(swept("never", regrets["never"])))


def test_runs_of_one_length_have_no_growth(made_up):
    assert not growths([made_up({"algorithm.name": name}, [1, 2]) for name in "ab"])


def test_lone_runs_of_two_lengths_have_an_exponent_and_no_interval(stored):
    cases, _ = gather([stored("short"), stored("long", "rounds=120")])
    (growth,) = growths(cases).values()
    short, long = (case.first.regret.mean for case in cases)
    assert growth.exponent.mean == pytest.approx(np.log(long / short) / np.log(4))
    assert np.isnan(growth.exponent.high)
    assert not growth.caveat


def test_the_exponent_is_covered_when_seeds_differ_in_their_rates():
    draws = np.random.default_rng(0)
    pool = draws.lognormal(0, 0.3, (5000, 1)) * HORIZONS ** draws.beta(8, 24, (5000, 1))
    truth = np.polyfit(np.log(HORIZONS), np.log(pool.mean(axis=0)), 1)[0]
    found = [log_log_slope(HORIZONS, samples) for samples in draws.choice(pool, (1000, 20))]
    assert np.mean([each.low < truth < each.high for each in found]) > 0.93


@pytest.mark.long
def test_a_sweep_over_rounds_reports_linear_growth_for_uniform_play(tmp_path):
    lists = {"seeds": 3, "rounds": [50, 200, 800]}
    algorithm = {"name": "fedexp3", "eta": 1e-9}
    fedftrl.sweep({"algorithm": algorithm, "sweep": lists}, tmp_path, jobs=1)
    assert "How regret grows" in fedftrl.report(tmp_path).read_text()
    assert pl.read_csv(tmp_path / "tables/growth.csv")["exponent"][0] == pytest.approx(1, abs=0.02)
    assert (tmp_path / "figures/growth.pdf").exists()
