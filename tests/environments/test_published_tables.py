"""Labelled tables and A/B logs in the forms in which people publish them."""

import csv
import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedftrl
from fedftrl.base.tables import read_sheet
from fedftrl.environments.clicks import Clicks
from fedftrl.environments.labelled import Labelled
from fedftrl.migrations.specs import upgraded
from fedftrl.runs.as_sites import write_sites
from fedftrl.spec.document import Document
from fedftrl.spec.resolve import resolve
from support import ROOT, local

INPUTS = ROOT / "tests/inputs"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def save(*rows):
        path = tmp_path_factory.mktemp("published") / "t.csv"
        path.write_text("".join(f"{row}\n" for row in rows))
        return path

    return save


def labelled(path, **keys):
    environment = {"kind": "labelled", "path": INPUTS / path, **keys}
    return {"topology": {"agents": 4}, "environment": environment, "algorithm": {"name": "linear"}}


def rates(path, rounds=1, **keys):
    world = Clicks(INPUTS / path, **keys).build(np.arange(1), rounds, 0)
    return dict(zip(world.arm_names, 1 - world.global_losses().T, strict=True))


@pytest.mark.parametrize(
    ("file", "keys", "rows", "said"),
    [
        ("gaps.csv", {}, 640, "2 features ('length', 'weight')"),
        ("label-spellings.csv", {}, 634, "left out with no label: 6 rows"),
        ("label-dots.csv", {}, 640, "('<=50' = '<=50.', '>50' = '>50.')"),
        ("semicolons-in-cells.csv", {}, 640, "('length', 'advice (one; two; three; four)')"),
        ("no-header.csv", {"header": False}, 640, "the label is 'c3'"),
        ("label-first.csv", {"label": "kind"}, 640, "3 features ('length', 'weight', 'shelf')"),
    ],
)
def test_a_labelled_table_is_learnt(file, keys, rows, said):
    summary = local(labelled(file, **keys)).summary
    assert (summary["requests"], summary["arms"]) == (rows, 2)
    assert summary["wrong_choices"] < 0.1
    assert said in summary["notes"][0]


def test_the_label_is_named_with_its_classes():
    reading = Labelled(INPUTS / "label-first.csv").sizes().reading
    assert "the label is 'shelf', with 3 classes ('a', 'b', 'c')" in reading


def test_an_id_does_not_give_the_class_away():
    summary = local(labelled("shuffled-id.csv")).summary
    assert 0.4 < summary["wrong_choices"] < 0.6
    assert summary["notes"][0].endswith("left out as ids or constants (see environment.keep): 'Id'")
    assert len(Labelled(INPUTS / "shuffled-id.csv", keep=["id"]).sizes().features) == 2


@pytest.mark.parametrize(
    ("heading", "cell", "is_id"),
    [
        ("PassengerId", lambda n: 7 * n, True),
        ("Sample code number", lambda n: 7 * (n // 9 * 8 + n % 8), True),
        ("userid", lambda n: 7.0 * n, True),
        ("remarks", lambda n: "checked", True),
        ("flag", lambda n: "1" if n % 3 else "", False),
        ("price index", lambda n: n % 60, False),
        ("case", lambda n: 37 * n % 100, True),
        ("name", lambda n: f"parcel {n}th", True),
        ("body mass index", lambda n: 20 + n / 8, False),
        ("store_id", lambda n: n % 5, False),
        ("paid", lambda n: 7 * n, False),
    ],
)
def test_ids_are_told_from_features(saved, heading, cell, is_id):
    path = saved(f"{heading},x,class", *(f"{cell(n)},{n % 7},{n % 2}" for n in range(100)))
    assert (heading not in Labelled(path).sizes().features.declared) == is_id


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("no-header.csv", "line 1: .* needs a header; set environment.header to false"),
        ("sparse.libsvm", "this is a LIBSVM file"),
        ("weka.arff", "this is an ARFF file"),
        (["p,x,p", "e,x,e", "p,y,e", "e,y,p"], "needs a header"),
        (["anna,oslo,y", "bo,rome,x", "cai,lima,y", "dag,bern,x"], "needs a header"),
        (["# made up", "0", "1 qid:3 1:0.5 # first"], "LIBSVM"),
        (["a,b;c", "x,y;z", "u,v;w"], "may be split at semicolons or at commas"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused_by_name(saved, file, cause):
    with pytest.raises(fedftrl.InputError, match=cause):
        Labelled(INPUTS / file if isinstance(file, str) else saved(*file)).sizes()


def test_a_heading_may_be_one_of_its_own_classes(saved):
    path = saved("size,spam", "1,spam", "2,ham", "3,spam", "4,none", "5,ham", "6,none")
    assert Labelled(path).sizes().arms == 3


@given(marks=st.permutations(",;|"), inside=st.lists(st.integers(0, 3), min_size=3, max_size=8))
def test_one_separator_may_stand_in_the_cells_of_another(saved, marks, inside):
    rows = [["size", "tags", "class"]]
    rows += [[f"{n}.5", marks[1].join("w" * (count + 1)), "x"] for n, count in enumerate(inside)]
    assert read_sheet(saved(*map(marks[0].join, rows))).head() == rows


def test_a_gap_counts_as_the_mean_of_a_skewed_feature_and_as_no_category(saved):
    cells = ["1,a", "1,b", "1,a", "9,b", "?,", "n/a,NA"]
    path = saved("x,w,class", *(f"{cell},{n % 2}" for n, cell in enumerate(cells)))
    features = Labelled(path).sizes().features
    assert features.declared["w"] == ["a", "b"]
    assert features.one({"x": None, "w": np.nan}) == features.one({"x": 3, "w": None}) == [0] * 3


@pytest.mark.parametrize("read", [pd.read_csv, lambda path: csv.DictReader(path.open())])
def test_a_site_takes_each_row_of_its_own_table(saved, tmp_path, read):
    flags, sizes, towns = ("True", "False"), ("1.5", "?", "", "4"), (" Oslo", "oslo", "Rome", "NA")
    rows = (f"{n},{flags[n % 2]},{sizes[n % 4]},{towns[n // 2 % 4]},{n % 3}" for n in range(48))
    path = saved("id,member,size, town,class", *rows)
    spec = Document.read(labelled(path) | {"topology": {"agents": 1}})
    (file,) = write_sites(spec, tmp_path, (), (), 7000, lambda _: None)
    site = {
        k: v for k, v in tomllib.loads(file.read_text()).items() if k not in ("listen", "key_file")
    }
    assert site["ignore"] == ["id", "class"]
    table = read(path)
    with fedftrl.Agent(site | {"log": tmp_path / "log.csv"}) as agent:
        for row in (row for _, row in table.iterrows()) if read is pd.read_csv else table:
            agent.choose(context=row)
        agent.choose(context={"member": 1, "size": pd.NA, "town": None})
        agent.choose(context=pd.Series({"member": True, "size": True, "town": "Rome"}))
    logged = fedftrl.read_decisions(tmp_path / "log.csv")["context"]
    assert len(logged) == 50
    assert logged[-2] == '{"member": 1, "size": null, "town": null}'
    assert logged.str.contains('"size": null').sum() == 25
    assert not logged.str.contains("class|NaN").any()


def test_a_log_may_have_a_row_for_each_visitor():
    table = pd.read_csv(INPUTS / "visitors.csv").groupby("version")["came_back"].mean()
    found = rates("visitors.csv", arm="version", clicks="came_back")
    assert found == pytest.approx(table.to_dict())
    assert found["new"] > found["old"]


def test_keys_name_the_columns_and_a_blank_day_is_passed_over():
    keys = {"arm": "Campaign", "impressions": "Views", "clicks": "Site Clicks"}
    found = rates("campaign-days.csv", 100, **keys)
    np.testing.assert_allclose([found["Spring"], found["Summer"]], [[0.04] * 100, [0.06] * 100])
    assert Clicks(INPUTS / "campaign-days.csv", **keys).sizes().reading.endswith("blank: 1 row")


def test_a_column_that_a_key_names_has_no_other_meaning(saved):
    path = saved("test,agent,bought", "0,Firefox,yes", "1,Safari,no", "1,Safari,YES", "0,Edge,1")
    assert rates(path, arm="test", clicks="bought", agent=False) == {"0": 1, "1": 0.5}


@pytest.mark.parametrize(
    "times",
    [
        ("9", "10"),
        ("2024-01-31", "2024-02-01"),
        ("2024-01-31T09:30:00Z", "2024-01-31 10:00:05.25"),
        ("2.03.2026", "1.04.2026"),
        ("1/31/2024 11:00 AM", "1/31/2024 1:00 PM"),
        ("31/12/2023", "01/01/2024"),
        ("01/02/2024", "02/02/2024"),
        ('"Dec 31, 2023"', '"Jan 1, 2024"'),
        ("31-Dec-23", "1-Jan-24"),
    ],
    ids=str,
)
def test_rates_change_as_the_logs_do_and_periods_last_as_their_impressions(saved, times):
    early, late = times
    rows = f"{late},a,30,3", f"{early},a,10,5", f"{late},b,30,6", f"{early},b,10,0"
    path = saved("date,arm,impressions,clicks", *rows)
    found = rates(path, 4)
    np.testing.assert_allclose([found["a"], found["b"]], [[0.5, 0.1, 0.1, 0.1], [0, 0.2, 0.2, 0.2]])
    np.testing.assert_allclose(rates(path, 4, time=False)["a"], 0.2)


@pytest.mark.parametrize(
    ("heading", "times", "said"),
    [
        ("date", ("1/2/2024", "2/1/2024"), "line 2: the time is '1/2/2024'"),
        ("day", ("Mon", "Tue"), "line 2: the time is 'Mon'"),
        ("time", ("84.7", "13.4"), "lengths of time; if not, set environment.time"),
    ],
)
def test_a_column_that_is_not_surely_the_time_leaves_the_rates_constant(
    saved, heading, times, said
):
    rows = (f"{time},{arm},10,{4 * n}" for n, time in enumerate(times) for arm in "ab")
    path = saved(f"{heading},arm,impressions,clicks", *rows)
    np.testing.assert_allclose(rates(path, 4)["a"], 0.2)
    assert said in Clicks(path).sizes().reading.partition("the rates are constant, since")[2]


def test_an_export_has_its_own_headings_spellings_and_totals(saved):
    rows = "Ad,# of Views,# of Clicks", "1,10,1", "1.0,10,3", "old,10,0", "old.,10,2"
    path = saved(*rows, "Total: Account,40,6")
    found = rates(path, arm="Ad", impressions="# of Views", clicks="# of Clicks")
    np.testing.assert_allclose(list(found.values()), [[0.2], [0.1]])


def test_a_site_takes_row_numbers_and_decimal_commas(saved):
    features = Labelled(saved(";x;class", "1;0,5;1", "2;2,5;0", "3;1;-", "4;1;0")).sizes().features
    rows = {"": "1", "x": "2,5", "class": "0"}, {"Unnamed: 0": 1, "x": "1,5"}
    assert list(map(features.one, rows)) == [[1], [0]]


def test_single_visitors_are_pooled_into_rates(saved):
    dice, times = np.random.default_rng(0), np.arange(8000)
    clicks = dice.random(8000) < np.where((times < 4000) == (times % 2 == 0), 0.6, 0.2)
    rows = [f"{1.7e9 + t:.0f},{'ab'[t % 2]},{clicks[t]}" for t in dice.permutation(times)]
    found = rates(saved("timestamp,arm,clicks", *rows), 100)["a"]
    assert np.abs(found[:42] - 0.6).max() < 0.1 > np.abs(found[58:] - 0.2).max()
    assert found.mean() == pytest.approx(clicks[::2].mean(), abs=0.01)


@pytest.mark.parametrize(
    ("file", "keys", "cause"),
    [
        ("thousands.csv", {}, "line 2: '20.000' seems to have a point between thousands"),
        ("visitors.csv", {}, "'userid', 'version', 'visits', 'came_back'; .* environment.arm"),
        ("campaign-days.csv", {"arm": "Campaign", "clicks": "Site Clicks"}, "'Views' with env"),
        (["arm,clicks", "a,1", "a,", "b,1"], {}, "line 3: no row has 0"),
        (["arm,impressions,clicks", "a,9,", "b,9,1"], {}, "line 2: a count is missing"),
        (["at,arm,clicks", "1/2/2024,a,1", "2/1/2024,b,0"], {"time": "at"}, "line 2: .*2024-01-31"),
        (["arm,impressions,clicks", "All,18,3", "a,9,1", "b,9,2"], {}, "line 2: 'All' .* total"),
        (["arm,impressions,clicks", 'a,"2,889",1', "b,9,2"], {}, "a comma between thousands"),
    ],
)
def test_a_log_that_is_unclear_is_refused_with_the_cure(saved, file, keys, cause):
    with pytest.raises(fedftrl.InputError, match=cause):
        rates(file if isinstance(file, str) else saved(*file), **keys)


def test_a_run_of_format_3_still_has_a_plan_for_a_table_that_is_now_read_otherwise(saved):
    def plan(spec):
        return resolve(upgraded(Document.read(spec | {"engine": {"kind": "local"}}), 3)).plan

    world = plan(labelled("label-spellings.csv", arms=5) | {"rounds": 160}).world
    assert (world.arms, world.rounds) == (2, 159)
    assert plan(labelled("no-header.csv", arms=2) | {"rounds": 160}).world.rounds == 160
    log = saved("date,arm,impressions,clicks", "1,a,9,9", "2,a,9,0", "1,b,9,0")
    losses = plan({"rounds": 4, "environment": {"kind": "clicks", "path": log}}).global_losses
    assert (losses == [0.5, 1]).all()
