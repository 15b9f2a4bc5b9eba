"""Real signals to real actors."""

import os
import signal

import numpy as np
import psutil
import pytest

import fedftrl
from fedftrl.coordinator.barriers import Watcher
from processes import actors_of, is_running, wait_for
from support import local

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("shared_ray")]

SPEC = {
    "rounds": 200,
    "topology": {"agents": 6},
    "algorithm": {"rates": "paper"},
    "faults": [{"kind": "drop", "probability": 0.2, "burst": 2}, {"kind": "delay", "jitter": 3}],
    "engine": {"agents_per_actor": 2, "barrier_every": 20, "checkpoint_every_s": 0, "timeout_s": 4},
}


class Saboteur(Watcher):
    """Signals actors at barriers."""

    def __init__(self, folder, at_rounds):
        self.folder, self.at_rounds = folder, dict(at_rounds)
        self.notes, self.seen = [], []

    def advance(self, done, total, on_best_arm):
        self.pids = [actor["pid"] for actor in actors_of(self.folder)]
        self.seen += map(psutil.Process, self.pids)
        self.strike(self.at_rounds.pop(done, ()))

    def strike(self, blows):
        for actor, blow in blows:
            os.kill(self.pids[actor], blow)

    def note(self, text):
        self.notes.append(text)


def survives(folder, watcher, spec=SPEC):
    result, undisturbed = fedftrl.run(spec, folder, watcher=watcher), local(spec)
    np.testing.assert_array_equal(result.actions, undisturbed.actions)
    assert result.links.equals(undisturbed.links)
    wait_for(lambda: not any(map(is_running, watcher.seen)), "the actors to end", 30)
    return result.summary["recoveries"]


def test_a_run_survives_a_killed_actor_and_then_two_at_once(tmp_path):
    blows = {60: [(1, signal.SIGKILL)], 140: [(0, signal.SIGKILL), (2, signal.SIGKILL)]}
    watcher = Saboteur(tmp_path, blows)
    assert survives(tmp_path, watcher) == 2
    assert "died at a checkpoint; going back to round 41" in watcher.notes[0]


@pytest.mark.long
def test_a_run_survives_a_kill_during_a_recovery(tmp_path, monkeypatch):
    from fedftrl.coordinator.ray_engine import RayEngine

    watcher, wirings = Saboteur(tmp_path, {60: [(1, signal.SIGKILL)]}), RayEngine._wirings

    def kill_between_opening_and_connecting(engine):
        if engine._epoch == 2:
            watcher.strike([(0, signal.SIGKILL)])
        return wirings(engine)

    monkeypatch.setattr(RayEngine, "_wirings", kill_between_opening_and_connecting)
    assert survives(tmp_path, watcher) == 2
    assert "died during a recovery" in watcher.notes[1]


@pytest.mark.long
def test_a_frozen_actor_is_replaced_and_ended(tmp_path):
    watcher = Saboteur(tmp_path, {60: [(1, signal.SIGSTOP)]})
    spec = SPEC | {"engine": SPEC["engine"] | {"checkpoint_every_s": 1000}}
    assert survives(tmp_path, watcher, spec) == 1
    assert "gave no answer for 4 s in rounds 61–80; going back to round 1" in watcher.notes[0]


def test_a_kill_fault_fires_once_even_across_a_resume(tmp_path):
    kill = {"kind": "kill", "agents": [0], "round": 75}
    spec = SPEC | {"faults": [*SPEC["faults"], kill]}
    with pytest.raises(
        fedftrl.RunError, match=r"agents 0, \d died in round 75, and recovery is off"
    ):
        fedftrl.run(spec, tmp_path, sets=["engine.max_recoveries=0"])
    np.testing.assert_array_equal(fedftrl.resume(tmp_path).actions, local(spec).actions)


@pytest.mark.long
def test_an_actor_that_never_finishes_its_round_is_named(tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import time, numpy, fedftrl\n"
        "class Stuck(fedftrl.Algorithm):\n"
        "    def choose(self, t):\n"
        "        time.sleep(600 * (t == 3 and 1 in self.block.agents))\n"
        "        return numpy.zeros(len(self.block.agents), int)\n"
        "    def observe(self, t, arms, losses): pass\n"
    )
    spec = {
        "topology": {"agents": 2},
        "algorithm": {"name": f"{tmp_path}/stuck.py:Stuck"},
        "engine": {"timeout_s": 1.5, "max_recoveries": 0},
    }
    with pytest.raises(fedftrl.RunError, match=r"agent 1 has computed for \d+ s in round 3"):
        fedftrl.run(spec)
