import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys

import polars as pl
import psutil
import pytest
import tomli_w

import fedftrl
from fedftrl.workers import pool
from fedftrl.workers.tasks import Task
from processes import Driver, is_running
from support import ROOT, local

pytestmark = pytest.mark.slow

SMALL = {"rounds": 40, "topology": {"agents": 4}, "environment": {"arms": 3}}
MOODY = """
import os, signal, time
from dataclasses import dataclass
from pathlib import Path
import numpy as np
import fedftrl

class Moody(fedftrl.Environment):
    @dataclass(frozen=True)
    class Parameters:
        mood: str = "calm"

    def means(self, t):
        mood, here = self.parameters.mood, Path(__file__).parent
        if mood != "calm" and not (here / f"{mood}.cured").exists():
            if mood == "raises":
                raise KeyError("sulking")
            if mood == "hangs":
                (here / "hanging").touch()
                time.sleep(600)
            if mood == "dies once":
                (here / f"{mood}.cured").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return np.tile([0.2, 0.5, 0.8], (len(self.site.agents), 1))
"""


def moody_spec(folder, *moods):
    (folder / "moody.py").write_text(MOODY)
    environment = {"kind": "moody.py:Moody", "arms": 3}
    spec = SMALL | {"environment": environment, "sweep": {"environment.mood": moods}}
    (folder / "spec.toml").write_text(tomli_w.dumps(spec))
    return folder / "spec.toml"


def written(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/*/summary.json")}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A sweep made by a user's script that has no `__main__` guard."""
    folder = tmp_path_factory.mktemp("finished")
    (folder / "g.edges").write_text("a b\nb c\nc d\n")
    drop = [{"kind": "drop", "probability": 0.5}]
    variants = [{"label": "=1+1"}, {"label": "rival", "set": {"algorithm.name": "fedexp3"}}]
    sweep = {"seeds": [5, 2], "faults": [[], drop], "variants": variants}
    spec = SMALL | {"topology": {"path": "g.edges"}, "sweep": sweep}
    (folder / "spec.toml").write_text(tomli_w.dumps(spec))
    (folder / "script.py").write_text(
        "import fedftrl\nprint(len(fedftrl.sweep('spec.toml', 'out')))"
    )
    script = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True)
    (note,) = script.stderr.decode().splitlines()
    assert (script.stdout, note.partition(" split")[0]) == (b"8\n", "g.edges: read as an edge list")
    return folder


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished / "out", tmp_path / "out")


def test_each_row_is_the_run_that_its_keys_describe(finished):
    rows = pl.read_csv(finished / "out" / "results.csv").rows(named=True)
    assert [row["label"] for row in rows] == ["'=1+1"] * 4 + ["rival"] * 4
    assert [row["seed"] for row in rows] == [5, 2] * 4
    for row in rows:
        own = {"algorithm": {"name": row["algorithm.name"]}, "faults": json.loads(row["faults"])}
        graph = {"topology": {"path": finished / "g.edges"}}
        alone = local(SMALL | graph | own | {"seed": row["seed"]}).summary
        assert row["actions_sha256"] == alone["actions_sha256"]
        assert all(row[f"regret_{k}"] == alone["regret"][k] for k in ("mean", "max", "uniform"))
        assert (row["requests"], row["regret_total"]) == (160, alone["regret"]["total"])
        assert {name: row[name] for name in alone["traffic"]} == alone["traffic"]


def test_a_runs_folder_reruns_it(out):
    again = fedftrl.run(out / "runs/case-3/seed-2/spec.toml")
    assert again.summary["actions_sha256"] == pl.read_csv(out / "results.csv")["actions_sha256"][-1]


def test_a_folder_in_use_is_not_overwritten_unasked(finished, out, tmp_path, cli):
    before = written(out)
    assert cli("sweep", finished / "spec.toml", "--out", out)[0] == 2
    assert cli("sweep", finished / "spec.toml", "--out", out / "runs/case-0/seed-2")[0] == 2
    with pytest.raises(fedftrl.InputError, match="a different sweep"):
        fedftrl.sweep(finished / "spec.toml", out, sets=["rounds=41"], resume=True)
    assert len(fedftrl.sweep(finished / "spec.toml", out, resume=True)) == 8
    assert written(out) == before


def test_overwriting_keeps_no_run_of_the_old_sweep(out):
    fedftrl.sweep(SMALL | {"sweep": {"seeds": [5]}}, out, overwrite=True)
    (summary,) = written(out)
    assert json.loads(summary.read_text())["topology"] == "grid"


@pytest.mark.parametrize(
    ("change", "arguments", "cause"),
    [
        ({"format": 5}, [], "format 5 is newer"),
        ({"cases": 3}, [], "damaged: cases"),
        ({}, ["--set", "rounds=5"], "can change only these keys"),
    ],
)
def test_resume_refuses_what_it_cannot_honour(out, cli, change, arguments, cause):
    record = out / "sweep.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | change))
    status, _, err = cli("resume", out, *arguments)
    assert status == 2
    assert cause in err


def test_failed_runs_lose_nothing_else_and_resume_makes_only_those(tmp_path, cli):
    spec, out = moody_spec(tmp_path, "raises", "dies", "dies once", "calm"), tmp_path / "out"
    status, _, err = cli("sweep", spec, "--out", out)
    assert status == 1
    assert "2 of 4 runs failed" in err
    assert pl.read_csv(out / "results.csv")["environment.mood"].to_list() == ["dies once", "calm"]
    died, raised = pl.read_csv(out / "failures.csv")["cause"]
    assert "SIGKILL" in died
    assert "moody.py, line 17: KeyError" in raised

    (tmp_path / "moody.py").write_text(MOODY + "# edited")
    status, _, err = cli("resume", out)
    assert status == 2
    assert "moody.py: this has changed" in err

    (tmp_path / "moody.py").write_text(MOODY)
    (tmp_path / "raises.cured").touch()
    (tmp_path / "dies.cured").touch()
    before = written(out)
    assert cli("resume", out)[0] == 0
    assert before.items() < written(out).items()
    assert len(pl.read_csv(out / "results.csv")) == 4
    assert not (out / "failures.csv").exists()


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "SIGKILL"])
@pytest.mark.long
def test_no_process_outlives_the_driver(blow, tmp_path, cli):
    spec, out = moody_spec(tmp_path, "calm", "hangs"), tmp_path / "out"
    with Driver("sweep", spec, "--out", out, "--jobs", "1") as driver:
        driver.until((tmp_path / "hanging").exists, "the run that hangs")
        started = psutil.Process(driver.process.pid).children(recursive=True)
        assert "another fedftrl command" in cli("resume", out)[2]
        os.killpg(driver.process.pid, blow)
        status, _, err = driver.end()
        assert started
        assert not any(map(is_running, started))
    assert "Traceback" not in err
    assert len(written(out)) == 1
    if blow == signal.SIGINT:
        assert status == 130
        assert f"fedftrl resume {out}" in err
        assert len(pl.read_csv(out / "results.csv")) == 1


def test_the_pool_has_no_more_processes_than_fit_in_memory(monkeypatch):
    jobs = [Task({}, 1000)] * 8
    monkeypatch.setattr(pool, "free_memory", lambda: 10e9)
    monkeypatch.setattr(pool, "cpu_count", lambda: 6)
    assert (pool.pool_size(jobs, None), pool.pool_size(jobs, 3)) == (6, 3)
    jobs[3] = Task({}, 4_000_000_000)
    assert pool.pool_size(jobs, None) == 2


@pytest.mark.long
def test_the_example_runs(tmp_path):
    results = fedftrl.sweep(ROOT / "examples" / "sweep.toml", tmp_path)
    means = dict(results.group_by("label").agg(pl.mean("regret_mean")).rows())
    assert means["FedFTRL, tuned rates"] < means["FedExp3"] < means["FedFTRL, paper rates"]


def test_each_run_stores_the_hash_of_what_it_read(finished):
    digest = hashlib.sha256((finished / "g.edges").read_bytes()).hexdigest()
    run = fedftrl.load(finished / "out/runs/case-0/seed-2")
    assert run.summary["inputs"] == {str(finished / "g.edges"): digest}


def test_a_run_whose_summary_is_cut_short_is_made_again(out, cli):
    summary, before = out / "runs/case-1/seed-2/summary.json", fedftrl.load(out)
    summary.write_text(summary.read_text()[:200])
    assert len(fedftrl.load(out)) == 7
    status, _, err = cli("resume", out)
    assert status == 0
    assert f"{summary} is damaged" in err
    assert fedftrl.load(out)["actions_sha256"].equals(before["actions_sha256"])


@pytest.mark.parametrize("by_spec", [False, True])
def test_a_sweep_of_format_1_is_finished_with_the_flood(tmp_path, cli, by_spec):
    before = written(
        shutil.copytree(ROOT / "tests/app/format-1/sweep", tmp_path, dirs_exist_ok=True)
    )
    if by_spec:
        spec = SMALL | {"rounds": 20, "environment": {"arms": 2}, "algorithm": {"rates": "paper"}}
        lists = {"seeds": 2, "topology.kind": ["ring"]}
        fedftrl.sweep(spec | {"sweep": lists}, tmp_path, resume=True)
    else:
        assert cli("resume", tmp_path)[0] == 0
    assert before.items() < written(tmp_path).items()
    assert fedftrl.load(tmp_path / "runs/case-0/seed-1").spec["algorithm"]["records"] == "flood"
    assert pl.read_csv(tmp_path / "results.csv")["seed"].to_list() == [0, 1]


def test_a_file_that_is_named_must_be_read_by_some_case(tmp_path):
    named = {"rounds": 2, "environment": {"path": ROOT / "tests/inputs/rewards-wide.csv"}}
    made_up = {"environment.kind": ["gaussian", "bernoulli"]}
    with pytest.raises(fedftrl.InputError, match=r"rewards-wide\.csv would play no part"):
        fedftrl.sweep(named | {"sweep": made_up}, tmp_path, jobs=1)
    mixed = {"environment.kind": ["gaussian", "table"]}
    assert len(fedftrl.sweep(named | {"sweep": mixed}, tmp_path, jobs=1)) == 2
