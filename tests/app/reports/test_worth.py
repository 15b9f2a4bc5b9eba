import numpy as np
import polars as pl
import pytest

import fedftrl
from fedftrl.reports.cases import gather, pool_tests
from fedftrl.reports.intervals import Interval
from fedftrl.reports.worth import worth, worth_section


@pytest.fixture
def mixed(made_up):
    def make(mixing, regrets, **values):
        dotted = {key.replace("_", "."): value for key, value in values.items()}
        return made_up({"algorithm.mixing": mixing} | dotted, regrets)

    return make


def test_the_share_of_the_gap_is_paired_by_seed(mixed):
    luck = np.array([0, 50, 100, 300])
    cases = [mixed("none", luck + 100), mixed("plain", luck + 40), mixed("central", luck[:3] + 20)]
    (found,) = worth(cases)
    assert found.closed == Interval(75, 75, 75, 3)
    assert "Yes: it saves 60. It closes 75% of the gap." in str(found)
    section = worth_section(cases)
    assert section.tables[0].frame()["gap_closed_percent"].to_list() == [75]
    assert [picture.name for picture in section.pictures] == ["worth"]


def test_the_shares_interval_covers_the_truth_95_times_in_100(mixed):
    luck, covered = np.random.default_rng(0), []
    for _ in range(300):
        means = {"none": 100, "plain": 40, "central": 20}
        (found,) = worth([mixed(m, luck.normal(mean, 15, 8)) for m, mean in means.items()])
        covered.append(found.closed.low < 75 < found.closed.high)
    assert 0.91 < np.mean(covered) < 0.98


def test_no_share_is_given_of_a_gap_that_may_not_exist(mixed):
    (found,) = worth([mixed("none", [9, 21]), mixed("plain", [40, 52]), mixed("central", [12, 9])])
    assert found.closed is None
    assert "No: it does worse than agents alone. The central learner is not" in str(found)


def test_a_case_is_held_to_its_own_algorithms_bounds_or_else_the_best_on_its_problem(mixed):
    bounds = [
        mixed(mixing, [regret], algorithm_name=name)
        for name, pair in {"a": (90, 30), "b": (70, 10)}.items()
        for mixing, regret in zip(("none", "central"), pair, strict=True)
    ]
    own, other = (mixed("plain", [50], algorithm_name=name) for name in "ac")
    elsewhere = mixed("plain", [50], algorithm_name="a", environment_noise=0.3)
    found = worth([*bounds, own, other, elsewhere])
    assert [(w.alone.mean, w.central.mean) for w in found] == [(90, 30), (70, 10)]


def test_many_tests_are_pooled_and_each_counts_once(mixed):
    cases = [
        mixed(mixing, [scale * test - 1, scale * test + 1], environment_test=f"t{test}")
        for mixing, scale in {"none": 10, "plain": 6, "central": 2}.items()
        for test in range(1, 13)
    ]
    (found,) = worth(pool_tests(cases, []))
    assert (found.federated.mean, found.federated.seeds, found.closed.mean) == (39, 12, 50)
    assert pool_tests(few := cases[:2], []) == few


@pytest.mark.long
def test_a_sweep_under_traffic_is_reported_by_its_total_regret(tmp_path):
    spec = {"rounds": 40, "topology": {"agents": 4}, "requests": {"rate": [5, 1, 0.2, 0]}}
    lists = {"seeds": 3, "algorithm.mixing": ["auto", "none", "central"]}
    fedftrl.sweep(spec | {"sweep": lists}, tmp_path, jobs=1)
    assert "ends with a total regret" in fedftrl.report(tmp_path).read_text()
    cases, _ = gather([tmp_path])
    totals = [[run.summary.regret.total for run in case.runs] for case in cases]
    row = pl.read_csv(tmp_path / "tables/worth.csv")["federated", "alone", "central"].row(0)
    assert row == pytest.approx(np.mean(totals, axis=1))
    uniform = [run.summary.regret.uniform_total for run in cases[0].runs]
    assert cases[0].curves("regret_uniform_total")[:, -1] == pytest.approx(uniform)
    assert "yes" not in pl.read_csv(tmp_path / "tables/traffic.csv").row(2)
