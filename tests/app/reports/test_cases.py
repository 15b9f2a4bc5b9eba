import hashlib
import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fedftrl
from fedftrl.plots.pens import Pens
from fedftrl.reports.cases import gather
from fedftrl.reports.exhibits import Exhibits
from fedftrl.reports.final_plots import plot_differences
from fedftrl.reports.intervals import (
    DIFFERENCE_TAILS,
    Interval,
    interval,
    paired_difference,
    with_worst,
)
from fedftrl.reports.panels import Panel, arrange
from fedftrl.reports.reporting import _lead
from fedftrl.reports.tables import metric_table, regret_table, settling_table
from support import ROOT, local

pytestmark = pytest.mark.slow


def names(*folders):
    return [case.name for case in gather(folders)[0]]


def test_runs_that_differ_only_in_their_seed_are_one_case(stored):
    first, second = stored("a"), stored("b", "seed=1")
    (case,), _ = gather([first, second, first])
    assert (case.name, len(case.runs)) == ("fedftrl", 2)


def test_cases_are_named_by_what_differs(stored):
    plain, rival = stored("plain"), stored("rival", "algorithm.name=fedexp3")
    drops = [stored(f"{p}", f'faults=[{{kind="drop",probability={p}}}]') for p in (0.1, 0.2)]
    assert names(plain, rival) == ["fedftrl", "fedexp3"]
    assert names(*drops) == ["probability = 0.1", "probability = 0.2"]
    assert names(plain, drops[0]) == ["no faults", "drop (probability 0.1)"]
    assert names(plain, stored("again")) == [str(plain), str(plain.with_name("again"))]


def test_algorithms_share_a_panel_where_they_meet_the_same_setting(stored):
    folders = [
        stored(name + kind, f"algorithm.name={name}", f"topology.kind={kind}")
        for name in ("fedftrl", "fedexp3")
        for kind in ("ring", "star")
    ]
    panels = arrange(gather(folders)[0])
    assert {panel.title: [name for name, _ in panel.lines] for panel in panels} == {
        "ring": ["fedftrl", "fedexp3"],
        "star": ["fedftrl", "fedexp3"],
    }


def test_an_interval_is_students_where_the_seeds_are_symmetric():
    half = np.random.default_rng(0).normal(size=7)
    found = interval(samples := 3 + np.r_[half, -half])
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(samples, 0).confidence_interval()
    )


def test_an_interval_shows_as_many_digits_as_it_supports():
    assert str(Interval(-1234.567, -1250.2, -1203.4, 5)) == "−1,235 (−1,250 to −1,203)"
    assert str(Interval(9.5123, 9.3, 9.928, 5, 11)) == "9.51 (9.30 to 9.93, worst 11.00)"
    assert str(interval(np.array([41.26]))) == "41.3"


def test_differences_pair_the_seeds_that_both_cases_have(stored):
    ours = {seed: stored(f"a{seed}", f"seed={seed}") for seed in (0, 1, 2, 3)}
    theirs = {s: stored(f"b{s}", f"seed={s}", "algorithm.name=fedexp3") for s in (3, 9, 1, 2)}
    reference, case = gather([*ours.values(), *theirs.values()])[0]
    regrets = [
        [json.loads((runs[s] / "summary.json").read_text())["regret"]["mean"] for s in (1, 2, 3)]
        for runs in (theirs, ours)
    ]
    found = paired_difference(case, reference)
    assert found.seeds == 3
    assert found == with_worst(np.subtract(*regrets), DIFFERENCE_TAILS)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("summary.json", None, "holds no run or sweep"),
        ("summary.json", '{"format": 99}', "format 99 is newer"),
        ("summary.json", '{"format": 1}', "summary.json: damaged: algorithm: field required"),
        ("summary.json", "[]", "not written by fedftrl"),
        ("spec.toml", "= =", "spec.toml: this file is damaged"),
        ("curves.csv", None, "curves.csv: no such file"),
        ("curves.csv", "", "curves.csv: this file is damaged"),
        ("curves.csv", "round,regret_mean\n1,2\n", "curves.csv: this file is damaged"),
        ("times.csv", "round,seconds\n1,0.1\n", "rows or values are missing"),
        ("times.csv", "round,seconds\n1,soon\n", "times.csv: this file is damaged"),
    ],
)
def test_a_folder_that_is_no_whole_run_is_one_line(stored, cli, file, content, cause):
    run = stored("run")
    (run / file).unlink() if content is None else (run / file).write_text(content)
    status, _, err = cli("report", run)
    assert (status, err.count("\n")) == (2, 1)
    assert cause in err
    assert not (run / "report.html").exists()


def test_x_must_be_a_key_in_which_the_runs_differ(stored, cli):
    runs = stored("a"), stored("b", "topology.agents=5")
    status, _, err = cli("report", *runs, "--x", "topology.agent")
    assert status == 2
    assert "did you mean topology.agents?" in err


def test_runs_whose_data_changed_between_them_are_kept_apart(tmp_path):
    def run(name, seed, loss):
        (tmp_path / "t.csv").write_text(f"round,agent,a,b\n1,x,0,{loss}\n1,y,0,1\n")
        spec = {"seed": seed, "environment": {"path": tmp_path / "t.csv"}}
        return local(spec, tmp_path / name).folder

    (before, after), (note,) = gather(
        [run("a", 0, 1), run("b", 1, 1), run("c", 2, 0), run("d", 0, 0)]
    )
    assert [[r.summary.seed for r in case.runs] for case in (before, after)] == [[0, 1], [2, 0]]
    digest = hashlib.sha256((tmp_path / "t.csv").read_bytes()).hexdigest()
    assert after.first.inputs == {str(tmp_path / "t.csv"): digest}
    assert after.name == f"input = t.csv {digest[:8]}"
    assert "did not all read the same" in note
    assert paired_difference(after, before) is None


@pytest.mark.parametrize("change", ["rounds=31", "topology.agents=5", "environment.arms=3"])
def test_no_difference_is_taken_between_runs_of_unlike_size(stored, change):
    reference, case = gather([stored("a"), stored("b", change, "algorithm.name=fedexp3")])[0]
    assert paired_difference(case, reference) is None


def test_a_run_of_format_1_is_pooled_with_a_new_one_of_its_spec(tmp_path):
    old = ROOT / "tests/app/format-1/finished"
    new = fedftrl.run(old / "spec.toml", tmp_path, sets=["seed=9"])
    assert [len(case.runs) for case in gather([old, new.folder])[0]] == [2]


def test_a_case_of_another_size_has_no_row_among_the_differences(stored):
    rival = stored("b", "algorithm.name=fedexp3")
    larger = stored("c", "algorithm.name=drrb", "rounds=31")
    cases, _ = gather([stored("a"), rival, larger])
    panel = Panel("", [(case.first.algorithm, case) for case in cases])
    (axes,) = plot_differences([panel], Pens.of(panel.lines)).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["fedexp3"]


def test_settling_and_a_plugins_metrics_are_shown_for_the_runs_that_have_them(stored):
    runs = [stored(f"run{seed}", f"seed={seed}") for seed in range(3)]
    for run, since in zip(runs, (4, None, 10), strict=True):
        summary = json.loads((run / "summary.json").read_text())
        summary |= {"settled": bool(since), "settled_round": since, "metrics": {"left": since or 1}}
        (run / "summary.json").write_text(json.dumps(summary))
        sparse = pl.when(pl.col("round") % 7 == 1).then(pl.col("round")).alias("metric_arms_left")
        pl.read_csv(run / "curves.csv").with_columns(sparse).write_csv(run / "curves.csv")
    cases, _ = gather([*runs, ROOT / "tests/app/format-1/finished"])
    assert [row[1:] for row in settling_table(cases).rows] == [
        (pytest.approx(200 / 3), 7),
        (None, None),
    ]
    assert metric_table(cases).frame()["metric_left"].to_list() == [5, None]
    assert cases[0].curves("metric_arms_left")[0, -1] == 29
    assert [each.name for each in Exhibits(arrange(cases)).metrics()] == ["metric-arms_left"]


def test_dynamic_regret_has_a_column_only_where_the_best_arm_changes(stored):
    steady, _ = gather([stored("steady")])
    cases, _ = gather([stored("switching", "environment.kind=switching")])
    assert "regret_dynamic" not in regret_table(steady).headings
    row = regret_table(cases).frame().row(0, named=True)
    assert row["regret_dynamic"] > row["regret_mean"]


def test_regret_with_contexts_is_said_to_be_against_each_requests_best_arm(stored):
    plain, _ = gather([stored("plain")])
    cases, _ = gather([stored("contexts", "environment.kind=linear")])
    assert "the arm that is best for all" in _lead(plain, arrange(plain))[1]
    assert "each request's own best arm" in _lead(cases, arrange(cases))[1]
    assert "wrong_percent" not in regret_table(plain).headings
    assert 50 < regret_table(cases).frame()["wrong_percent"][0] < 100
