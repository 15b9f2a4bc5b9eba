import json
from dataclasses import asdict

import polars as pl
import pytest

import fedftrl
from fedftrl import Watcher
from fedftrl.spec.document import Document
from fedftrl.study import parts
from fedftrl.sweeps.checking import check
from fedftrl.sweeps.design import MAX_RUNS, read_design
from fedftrl.tuning.design import read_tune


def test_the_full_study_has_the_papers_sizes_and_measures_its_bytes():
    specs = parts.parts(parts.FULL, None, parts.AS_PUBLISHED)
    records = {n: check(read_design(Document.read(s)), Watcher()) for n, s in specs.items()}
    assert (len(records["synthetic"].cases), len(records["synthetic"].seeds)) == (6 * 3, 50)
    for spec in (case.spec for case in records["synthetic"].cases):
        assert (spec["topology"]["agents"], spec["environment"]["arms"]) == (16, 20)
        assert (spec["rounds"], spec["topology"].get("radius", 0.5)) == (3000, 0.5)
    for case in records["bytes-by-arms"].cases + records["bytes-by-agents"].cases:
        assert case.spec["engine"]["measure_traffic"]
    shrinking = [case.spec for case in records["growth-shrinking"].cases]
    gaps = {spec["rounds"]: spec["environment"]["gap"] for spec in shrinking}
    assert gaps == pytest.approx({3000: 0.1, 12_000: 0.05, 48_000: 0.025})


def test_every_algorithm_is_tuned_alike_and_on_no_seed_that_can_be_reported():
    specs = parts.searches(parts.FULL).values()
    (alike,) = {json.dumps(spec | {"algorithm": None}) for spec in specs}
    assert min(read_tune(Document(json.loads(alike))).seed_list) > MAX_RUNS
    published = {keys["name"] for keys in parts.AS_PUBLISHED.values()}
    assert published < {spec["algorithm"]["name"] for spec in specs}


def test_bad_movielens_data_is_refused_before_any_run(tmp_path, cli):
    status, _, err = cli("reproduce", "--movielens", tmp_path, "--out", tmp_path / "out")
    assert (status, err.count("\n")) == (2, 1)
    assert "movies.csv" in err
    assert not (tmp_path / "out").exists()


def test_the_quick_study_does_not_mix_with_the_full_one(tmp_path, cli):
    study = {"format": 1, "size": asdict(parts.FULL), "movielens": None}
    (tmp_path / "study.json").write_text(json.dumps(study))
    status, _, err = cli("reproduce", "--quick", "--out", tmp_path)
    assert status == 2
    assert "holds the full study" in err
    assert "grouplens.org" in err


@pytest.mark.long
def test_a_small_study_gives_every_verdict_and_repeats_no_run(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(parts, "QUICK", parts.Size(2, 2, 2, traffic_rounds=20, rounds=40))
    status, out, err = cli("reproduce", "--quick", "--out", tmp_path)
    assert status == 0
    assert "MovieLens is skipped" in err
    assert out.count("Rule:") == 8
    verdicts = pl.read_csv(tmp_path / "tables" / "verdicts.csv")
    assert verdicts["number"].to_list() == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8]
    page = (tmp_path / "report.html").read_text()
    assert page.index("FedFTRL has the lowest regret") < page.index("<img")
    assert "ours, unproven" in page
    best = fedftrl.load(tmp_path / "tuning/fedexp3").constants
    for column, eta in ("paper", 0.1), ("tuned", best["eta"]):
        runs = fedftrl.load(tmp_path / column / "adversarial").filter(label="FedExp3")
        run = fedftrl.load(tmp_path / column / "adversarial" / runs["folder"][-1])
        assert run.spec["algorithm"]["eta"] == eta

    runs = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("summary.json")}
    lost, _ = runs.popitem()
    lost.unlink()
    assert cli("reproduce", "--quick", "--out", tmp_path)[:2] == (0, out)
    assert lost.exists()
    assert all(path.stat().st_mtime_ns == before for path, before in runs.items())
