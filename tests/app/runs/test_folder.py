import hashlib
import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fedftrl
from fedftrl import InputError
from fedftrl.coordinator.barriers import Watcher
from fedftrl.coordinator.local_engine import local_host
from fedftrl.runs.files import read_run
from fedftrl.runs.locking import locked
from strategies import plan_of, reproducible, specs
from support import ROOT, command, local, shared

pytestmark = pytest.mark.slow

SMALL = {
    "rounds": 60,
    "topology": {"agents": 4},
    "environment": {"arms": 3},
    "algorithm": {"rates": "paper"},
    "engine": {"kind": "local", "barrier_every": 10, "checkpoint_every_s": 0},
    "output": {"trace": True},
    "faults": [{"kind": "drop", "probability": 0.3, "burst": 3}, {"kind": "delay", "jitter": 4}],
}
STORED = ROOT / "tests/app/format-1"


class Notes(Watcher):
    def __init__(self, stop_at=None):
        self.stop_at, self.notes, self.barriers = stop_at, [], []

    def note(self, text):
        self.notes.append(text)

    def advance(self, done, total, on_best_arm):
        self.barriers.append(done)
        if done == self.stop_at:
            raise KeyboardInterrupt


def interrupt(folder, spec=SMALL):
    with pytest.raises(KeyboardInterrupt):
        fedftrl.run(spec, folder, watcher=Notes(stop_at=40))
    return folder


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return fedftrl.run(SMALL, tmp_path_factory.mktemp("run"))


def test_a_run_folder_holds_what_the_result_does(finished):
    folder = finished.folder
    assert sorted(path.name for path in folder.glob("[!.]*")) == [
        *("actions.npy", "agents.csv", "curves.csv", "expected.npz", "links.csv", "regret.png"),
        *("spec.toml", "summary.json", "times.csv", "trace.npz"),
    ]
    summary, actions = (
        json.loads((folder / "summary.json").read_text()),
        np.load(folder / "actions.npy"),
    )
    assert summary == finished.summary
    assert summary["actions_sha256"] == hashlib.sha256(actions.tobytes()).hexdigest()
    last = pl.read_csv(folder / "curves.csv").row(-1, named=True)
    assert last["regret_mean"] == pytest.approx(np.mean(summary["regret"]["per_agent"]))
    sent = pl.read_csv(folder / "links.csv")["payload_bytes"].sum()
    assert last["payload_bytes"] == sent == summary["traffic"]["payload_bytes"]
    x = np.load(folder / "trace.npz")["x"]
    assert x.shape == (60, 4, 3)
    apart = np.abs(x[-1] - x[-1].mean(axis=0)).sum(axis=1).max() / 2
    assert last["disagreement"] == pytest.approx(apart)


def test_its_spec_reruns_the_run(finished):
    again = fedftrl.run(finished.folder / "spec.toml")
    assert again.summary["actions_sha256"] == finished.summary["actions_sha256"]
    assert again.spec == finished.spec


def test_regret_is_counted_as_defined():
    spec = {"rounds": 90, "environment": {"kind": "switching", "arms": 4}}
    result, losses = local(spec), plan_of(spec).global_losses
    best = losses.cumsum(axis=0).min(axis=1)
    paid = np.take_along_axis(losses, result.actions.astype(int), axis=1).cumsum(axis=0)
    np.testing.assert_allclose(result.curves["regret_mean"], paid.mean(axis=1) - best, atol=1e-9)
    np.testing.assert_allclose(result.curves["regret_max"], paid.max(axis=1) - best, atol=1e-9)
    np.testing.assert_allclose(result.curves["regret_uniform"], losses.mean(axis=1).cumsum() - best)
    assert result.summary["best_arm"] == 1


def test_a_folder_that_holds_a_run_is_replaced_only_when_asked(finished, tmp_path):
    folder = shutil.copytree(finished.folder, tmp_path / "run")
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(
        InputError, match="already holds a run; choose another, or pass --overwrite"
    ):
        local({"rounds": 2}, folder)
    assert read_run(folder).summary == finished.summary
    fedftrl.run({"rounds": 2, "engine": {"kind": "local"}}, folder, overwrite=True)
    assert (read_run(folder).summary["rounds"], read_run(folder).x) == (2, None)
    assert (folder / "notes.txt").read_text() == "mine"


def test_an_overwrite_that_cannot_start_loses_nothing(finished, tmp_path):
    folder = shutil.copytree(finished.folder, tmp_path / "run")
    with pytest.raises(InputError, match="neither HOST:PORT"):
        fedftrl.run({"engine": {"address": "nowhere"}}, folder, overwrite=True)
    assert read_run(folder).summary == finished.summary


def test_an_overwrite_that_is_interrupted_early_gives_the_old_run_back(finished, tmp_path):
    folder = shutil.copytree(finished.folder, tmp_path / "run")
    with pytest.raises(KeyboardInterrupt):
        fedftrl.run(SMALL | {"seed": 5}, folder, overwrite=True, watcher=Notes(stop_at=10))
    assert read_run(folder).summary == finished.summary


def test_a_refused_overwrite_keeps_an_unfinished_one_resumable(finished, tmp_path):
    folder, other = shutil.copytree(finished.folder, tmp_path / "run"), SMALL | {"seed": 5}
    with pytest.raises(KeyboardInterrupt):
        fedftrl.run(other, folder, overwrite=True, watcher=Notes(stop_at=30))
    with pytest.raises(InputError):
        fedftrl.run({"engine": {"address": "nowhere"}}, folder, overwrite=True)
    assert np.array_equal(fedftrl.resume(folder).actions, local(other).actions)


def test_a_users_own_spec_is_never_written_over(tmp_path):
    (tmp_path / "spec.toml").write_text("# mine\n[engine]\nkind = 'local'")
    for overwrite in False, True:
        with pytest.raises(InputError, match=r"spec\.toml"):
            fedftrl.run(tmp_path / "spec.toml", tmp_path, overwrite=overwrite)
    assert (tmp_path / "spec.toml").read_text().startswith("# mine")


def test_names_stay_text_in_csv_files(tmp_path):
    (tmp_path / "t.csv").write_text("round,agent,$a^$,b\n1,=1+1,0,1\n1,@x,0,1\n")
    local({"environment": {"path": tmp_path / "t.csv"}}, tmp_path / "run")
    assert pl.read_csv(tmp_path / "run/agents.csv")["name"].to_list() == ["'=1+1", "'@x"]


def test_resume_finishes_an_interrupted_run_exactly(finished, tmp_path):
    watcher = Notes()
    resumed = fedftrl.resume(interrupt(tmp_path), watcher=watcher)
    assert watcher.barriers == [40, 50, 60]
    assert resumed.curves.equals(finished.curves)
    assert resumed.links.equals(finished.links)
    np.testing.assert_array_equal(resumed.x, finished.x)
    assert not (tmp_path / "checkpoints").exists()
    assert fedftrl.resume(tmp_path).summary == resumed.summary


@settings(max_examples=max(30, settings().max_examples // 2))
@given(specs(50, 40) | specs(50), st.integers(1, 49))
def test_a_checkpoint_holds_a_blocks_whole_state(spec, t):
    with reproducible(spec):
        first, second = local_host(plan_of(spec)), local_host(plan_of(spec))
        first.play(1, t)
        second.load(first.save())
        np.testing.assert_array_equal(first.play(t + 1, 50).actions, second.play(t + 1, 50).actions)
        assert first.save() == second.save()


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:-1], lambda b: b"", lambda b: b[:200] + bytes([b[200] ^ 1]) + b[201:]],
    ids=["cut", "empty", "one bit"],
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_used(finished, tmp_path, damage):
    newest = interrupt(tmp_path) / "checkpoints/round-00000030.ckpt"
    newest.write_bytes(damage(newest.read_bytes()))
    watcher = Notes()
    np.testing.assert_array_equal(
        fedftrl.resume(tmp_path, watcher=watcher).actions, finished.actions
    )
    assert watcher.notes[0].startswith(f"{newest} is damaged")
    assert watcher.barriers[0] == 30


def test_resume_refuses_changed_data_and_other_keys(tmp_path):
    (tmp_path / "g.edges").write_text("0 1\n1 2\n2 3\n")
    folder = interrupt(tmp_path / "run", SMALL | {"topology": {"path": tmp_path / "g.edges"}})
    with pytest.raises(InputError, match="--set seed: a run that has begun can change only"):
        fedftrl.resume(folder, sets=["seed=1"])
    (tmp_path / "g.edges").write_text("0 1\n1 2\n1 3\n")
    with pytest.raises(InputError, match=r"g.edges: this has changed since the run in"):
        fedftrl.resume(folder)


def test_resume_refuses_a_newer_format_and_a_folder_without_a_run(tmp_path):
    with pytest.raises(InputError, match="no run or sweep here"):
        fedftrl.resume(tmp_path)
    (tmp_path / "run.json").write_text('{"format": 5}')
    with pytest.raises(InputError, match=r"run.json: format 5 is newer"):
        fedftrl.resume(tmp_path)


def test_a_second_command_is_kept_out_of_a_folder_in_use(tmp_path):
    with locked(interrupt(tmp_path)):
        second = command("resume", tmp_path)
    assert second.returncode == 2
    assert "another fedftrl command is working" in second.stderr
    assert fedftrl.resume(tmp_path).summary["rounds"] == 60


def test_a_full_disk_ends_the_run_with_the_last_checkpoint_whole(finished, tmp_path):
    """A limit on the size of files stands in for the disk: checkpoints grow with the rounds."""
    sizes = [path.stat().st_size for path in sorted(interrupt(tmp_path / "a").glob("*/*.ckpt"))]
    fedftrl.run(SMALL)  # compiled before the limit
    program = (
        "import resource; from fedftrl.cli import main;"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({sizes[-1] + 100},) * 2); main()"
    )
    words = [
        sys.executable,
        "-c",
        program,
        "run",
        tmp_path / "a/spec.toml",
        "--out",
        tmp_path / "b",
    ]
    ended = subprocess.run(words, capture_output=True, text=True, check=False)
    assert ended.returncode == 1
    assert ".ckpt: cannot write: File too large" in ended.stderr.splitlines()[-1]
    watcher = Notes()
    resumed = fedftrl.resume(tmp_path / "b", watcher=watcher)
    np.testing.assert_array_equal(resumed.actions, finished.actions)
    assert "damaged" not in str(watcher.notes)
    assert watcher.barriers[0] >= 40


@pytest.mark.parametrize("name", ["unfinished", "unfinished-shortcut"])
def test_a_checkpoint_of_format_1_still_resumes(tmp_path, name):
    watcher = Notes()
    resumed = fedftrl.resume(shutil.copytree(STORED / name, tmp_path / "run"), watcher=watcher)
    assert watcher.barriers == [40, 50, 60]
    np.testing.assert_array_equal(resumed.actions, fedftrl.run(STORED / name / "spec.toml").actions)


def test_a_run_folder_of_format_1_still_opens_and_reruns():
    stored = read_run(STORED / "finished")
    again = fedftrl.run(STORED / "finished/spec.toml")
    # Conserving gossip no longer divides by a small weight, which first shows in round 37.
    np.testing.assert_array_equal(stored.actions[:36], again.actions[:36])
    assert stored.actions.shape == again.actions.shape
    assert stored.links.drop("payload_bytes").equals(again.links.drop("payload_bytes"))
    assert stored.summary.keys() <= again.summary.keys()


def test_seattles_best_server_is_found():
    losses = {"path": shared("data/latency/seattle-losses.csv")}
    summary = local({"environment": losses, "algorithm": {"records": "flood"}}).summary
    assert summary["best_arm_name"] == summary["last_tenth"]["most_played_arm_name"] == "server16"
    assert summary["regret"]["uniform"] == pytest.approx(101.7827, abs=1e-4)
    assert summary["regret"]["mean"] < 12


def test_an_actor_imports_only_what_an_agent_needs():
    modules = "fedftrl.simulation.actor, fedftrl.topology.faults.kinds"
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"polars", "matplotlib", "networkx", "pydantic", "scipy.sparse"} & set(loaded)
