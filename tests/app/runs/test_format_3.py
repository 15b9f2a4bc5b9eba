"""What was stored when `thompson` held mean losses. `format-3/make.py` made it."""

import json
import runpy
import tarfile

import pytest

import fedftrl
from support import ROOT

HERE = ROOT / "tests/app/format-3"
MADE = runpy.run_path(str(HERE / "make.py"))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(HERE / "stored.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("name", MADE["CASES"])
def test_a_stored_run_goes_on_with_what_it_had_learnt(stored, name, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    run = fedftrl.resume(stored / name)
    actions = run.actions.ravel()
    next_30_rounds = actions[len(actions) * 2 // 3 :][: len(actions) // 10]
    assert (next_30_rounds[next_30_rounds >= 0] == 2).mean() > 0.85


@pytest.mark.parametrize("name", MADE["STUDIES"])
def test_a_sweep_or_a_search_goes_on_and_says_that_the_rules_changed(stored, name, caplog):
    call, spec = MADE["STUDIES"][name]
    call(spec, stored / name, jobs=1, resume=True)
    assert "an earlier release began this" in caplog.text


def test_a_finished_run_opens(stored):
    digest = json.loads((stored / "hash.json").read_text())
    assert fedftrl.load(stored / "finished").summary["actions_sha256"] == digest
