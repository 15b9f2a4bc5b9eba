import pickle

import numpy as np
import pytest

import fedftrl
from fedftrl import Watcher
from fedftrl.spec.document import Document
from fedftrl.sweeps.checking import check
from fedftrl.sweeps.design import read_design
from fedftrl.workers import pool
from fedftrl.workers.tasks import Task, attempt, preparer
from support import local

PLUGIN = """
import fedftrl

class InTurn(fedftrl.Algorithm):
    def choose(self, t):
        return (self.block.agents + t) % self.block.world.arms

    def observe(self, t, arms, losses):
        pass
"""


@pytest.fixture
def spec(tmp_path):
    """Its losses, graph and algorithm are all files."""
    draws = np.random.default_rng(0)
    rows = [f"{t},{v},{draws.random()},{draws.random()}\n" for t in range(1, 21) for v in "abc"]
    (tmp_path / "losses.csv").write_text("round,agent,left,right\n" + "".join(rows))
    (tmp_path / "g.edges").write_text("a b\nb c\n")
    (tmp_path / "plugin.py").write_text(PLUGIN)
    return {
        "topology": {"path": tmp_path / "g.edges"},
        "environment": {"path": tmp_path / "losses.csv"},
        "algorithm": {"name": f"{tmp_path}/plugin.py:InTurn"},
    }


def prepared(spec, tmp_path):
    record = check(read_design(Document.read(spec | {"sweep": {"seeds": 1}})), Watcher())
    return preparer(tmp_path, record.inputs), Task(record.cases[0].spec, 0)


def test_a_run_carries_its_data_and_plugin_with_it(spec, tmp_path):
    expected = local(spec).summary["regret"]
    prepare, task = prepared(spec, tmp_path)
    sent = pickle.dumps(prepare(task))
    for file in list(tmp_path.iterdir()):
        file.unlink()
    assert attempt(pickle.loads(sent)).summary["regret"] == expected


def test_an_input_that_changes_in_mid_sweep_stops_it(spec, tmp_path):
    prepare, task = prepared(spec, tmp_path)
    (tmp_path / "g.edges").write_text("a b\nb c\nc a\n")
    with pytest.raises(fedftrl.InputError, match=r"g\.edges: this has changed"):
        prepare(task)


@pytest.mark.ray
@pytest.mark.usefixtures("shared_ray")
def test_with_an_address_runs_are_ray_tasks(spec, tmp_path, monkeypatch):
    monkeypatch.delattr(pool, "Processes")
    names = [spec["algorithm"]["name"], "fedftrl"]
    sweep = {"engine": {"address": "auto"}, "sweep": {"seeds": [4], "algorithm.name": names}}
    results = fedftrl.sweep(spec | sweep, tmp_path / "out")
    alone = [local(spec | {"seed": 4, "algorithm": {"name": name}}).summary for name in names]
    assert results["actions_sha256"].to_list() == [each["actions_sha256"] for each in alone]


@pytest.mark.ray
@pytest.mark.usefixtures("shared_ray")
def test_the_ray_engine_can_be_swept(tmp_path):
    spec = {"rounds": 10, "topology": {"agents": 2}}
    sweep = {"engine": {"kind": "ray"}, "sweep": {"faults": [[{"kind": "latency", "ms": 1}]]}}
    (row,) = fedftrl.sweep(spec | sweep, tmp_path).rows(named=True)
    assert row["actions_sha256"] == local(spec).summary["actions_sha256"]
    assert fedftrl.resume(tmp_path / row["folder"]).summary["processes"] == 2
