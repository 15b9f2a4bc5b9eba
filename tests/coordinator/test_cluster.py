"""A real three-node Ray cluster, in network namespaces. The last test kills one of its nodes."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import tomli_w

from fedftrl.coordinator.local_engine import local_host
from processes import Driver, wait_for
from strategies import plan_of
from support import ROOT, local, on

pytestmark = pytest.mark.ray

SCRIPT = str(ROOT / "deploy/namespaces.sh")
HEAD, NODES = "10.77.0.10:6379", ["10.77.0.10", "10.77.0.11", "10.77.0.12"]
THREE = {"rounds": 500, "topology": {"kind": "complete", "agents": 3}}


class Cluster:
    def __init__(self, name, shadow):
        self.name, self.shadow = name, shadow
        self.on_head = [SCRIPT, "exec", name, "0"]

    def run(self, folder, spec, **engine):
        folder.mkdir(exist_ok=True)
        (folder / "my.toml").write_text(tomli_w.dumps(on("ray", spec, address=HEAD, **engine)))
        return Driver("run", folder / "my.toml", "--out", folder / "run", prefix=self.on_head)

    def actors(self):
        found = []
        for node in range(3):
            for pid in subprocess.check_output(
                ["ip", "netns", "pids", f"{self.name}-{node}"]
            ).split():
                with suppress(psutil.Error):
                    found += [pid] * ("AgentActor" in psutil.Process(int(pid)).name())
        return found

    def refusal(self, folder, spec, **engine):
        with self.run(folder, spec, **engine) as driver:
            status, _, err = driver.end()
        assert (status, err.count("\n")) == (2, 1), err
        wait_for(lambda: not self.actors(), "the actors to go", 30)
        return err


@contextmanager
def built(name, shadow, **environment):
    """Node 2 looks for Python packages in `shadow` first."""
    environment |= {"FEDFTRL_RAY": str(Path(sys.executable).with_name("ray"))}
    words = [SCRIPT, "up", name, f"2:PYTHONPATH={shadow}"]
    up = subprocess.run(
        words, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    if up.returncode == 77:
        pytest.skip(up.stderr.strip().splitlines()[-1])
    assert up.returncode == 0, up.stderr
    try:
        yield Cluster(name, shadow)
    finally:
        subprocess.run([SCRIPT, "down", name], check=True)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with built(f"test{os.getpid()}", tmp_path_factory.mktemp("shadow")) as cluster:
        yield cluster


def summary_of(driver, folder):
    status, _, err = driver.end()
    assert status == 0, err
    return json.loads((folder / "run/summary.json").read_text())


def nodes_of(summary):
    return {agent: actor["node"] for actor in summary["actors"] for agent in actor["agents"]}


@pytest.mark.long
def test_the_default_spec_uses_all_three_nodes_and_gives_the_laptops_actions(cluster, tmp_path):
    with cluster.run(tmp_path, {}) as driver:
        summary = summary_of(driver, tmp_path)
    assert summary["actions_sha256"] == local({}).summary["actions_sha256"]
    assert (summary["processes"], summary["hosts"], summary["wire"]["encrypted"]) == (16, 3, True)
    assert sorted(set(nodes_of(summary).values())) == NODES
    assert all(
        actor["endpoint"].startswith(f"tcp://{actor['node']}:") for actor in summary["actors"]
    )
    wait_for(lambda: not cluster.actors(), "the actors to go", 30)


@pytest.mark.long
def test_two_runs_share_a_cluster_and_a_port_range_and_follow_their_placements(cluster, tmp_path):
    plugin = {"algorithm": {"name": str(ROOT / "examples/plugins/gossip_greedy.py:GossipGreedy")}}
    specs = THREE | {"rounds": 2000}, THREE | {"rounds": 2000, "seed": 1} | plugin
    placed = {"ports": [20_000, 20_003], "placement": {"site-c": [0, 2], "site-b": [1]}}
    with (
        cluster.run(tmp_path / "0", specs[0], **placed) as one,
        cluster.run(tmp_path / "1", specs[1], agents_per_actor=2, **placed) as other,
    ):
        summaries = summary_of(one, tmp_path / "0"), summary_of(other, tmp_path / "1")
    for spec, summary in zip(specs, summaries, strict=True):
        assert summary["actions_sha256"] == local(spec).summary["actions_sha256"]
        assert nodes_of(summary) == {0: NODES[2], 1: NODES[1], 2: NODES[2]}
        assert all(20_000 <= int(actor["endpoint"][-5:]) <= 20_003 for actor in summary["actors"])


@pytest.mark.long
def test_wire_bytes_match_the_kernels_and_links_are_private(cluster, tmp_path):
    if not shutil.which("tcpdump"):
        pytest.skip("needs tcpdump")
    spec = on("ray", THREE | {"rounds": 2000}, address=HEAD)
    (tmp_path / "my.toml").write_text(tomli_w.dumps(spec))
    script = [sys.executable, Path(__file__).with_name("on_the_head.py"), cluster.name, tmp_path]
    seen = json.loads(subprocess.check_output([*cluster.on_head, *script]).splitlines()[-1])
    print(seen)
    for counts in seen.values():
        assert counts["reported"] == pytest.approx(counts["kernel"], rel=0.1)
    assert seen["auto"]["encrypted"]
    assert seen["auto"]["refused"]

    host, said = local_host(plan_of(on("local", spec))), []
    for t in range(1, 2000, 20):
        host.play(t, t + 19)
        said += [row.tobytes() for row in host.algorithm.cumulative_loss.value]
    private, clear = ((tmp_path / f"{name}.pcap").read_bytes() for name in ("auto", "false"))
    assert len(private) > seen["auto"]["reported"] / 2
    assert sum(value in clear for value in said) > len(said) / 2
    assert not any(value in private for value in said)


@pytest.mark.long
def test_masks_across_nodes_give_the_actions_of_exact_mixing(cluster, tmp_path):
    triangle = {"kind": "complete", "agents": 3}
    spec = {"rounds": 100, "topology": triangle, "algorithm": {"mixing": "exact"}}
    with cluster.run(tmp_path, spec | {"privacy": {"masks": True}}) as driver:
        summary = summary_of(driver, tmp_path)
    assert summary["hosts"] == 3
    assert summary["actions_sha256"] == local(spec).summary["actions_sha256"]


@pytest.mark.long
def test_a_node_with_another_version_of_the_package_is_named(cluster, tmp_path):
    package = cluster.shadow / "fedftrl"
    shutil.copytree(ROOT / "base", package / "base")
    (package / "__init__.py").touch()
    (package / "base/__init__.py").write_text("VERSION = '0.0.1'")
    try:
        assert "node 10.77.0.12" in (err := cluster.refusal(tmp_path, THREE))
    finally:
        shutil.rmtree(package)
    assert "has fedftrl 0.0.1+" in err


@pytest.mark.long
def test_a_blocked_port_is_named_with_its_node(cluster, tmp_path):
    rule = ["ip", "-n", f"{cluster.name}-1", "rule"]
    block = ["to", NODES[2], "ipproto", "tcp", "dport", "20000-20010", "prohibit"]
    subprocess.run([*rule, "add", *block], check=True)
    try:
        err = cluster.refusal(tmp_path, THREE, ports=[20_000, 20_010], timeout_s=3)
    finally:
        subprocess.run([*rule, "del", *block], check=True)
    assert "on node 10.77.0.12" in err
    assert "cannot be reached from node 10.77.0.11" in err


@pytest.mark.long
def test_a_job_joins_its_cluster_without_an_address(tmp_path):
    if not importlib.util.find_spec("opencensus"):  # no other extra brings it
        pytest.skip("`ray job submit` needs the cluster extra")
    with built(f"job{os.getpid()}", tmp_path, FEDFTRL_DASHBOARD="1") as cluster:
        submit = ["ray", "job", "submit", "--address", "http://10.77.0.10:8265", "--"]
        run = ["fedftrl", "run", "--set", "engine.agents_per_actor=6", "--out", tmp_path / "run"]
        subprocess.run([*cluster.on_head, *submit, *run], check=True)
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert (summary["hosts"], summary["actions_sha256"]) == (3, local({}).summary["actions_sha256"])


@pytest.mark.long
def test_a_run_survives_the_loss_of_a_node(cluster, tmp_path):
    """The straggler, and holding the driver, keep the run from ending before the node does."""
    spec = THREE | {"faults": [{"kind": "straggler", "agents": [0], "ms": 10, "rounds": [1, 400]}]}
    with cluster.run(tmp_path, spec, checkpoint_every_s=0, timeout_s=10) as driver:
        driver.until(lambda: list(tmp_path.glob("run/checkpoints/*0[1-9]00.ckpt")), "a checkpoint")
        driver.process.send_signal(signal.SIGSTOP)
        subprocess.run([SCRIPT, "kill-node", cluster.name, "2"], check=True)
        driver.process.send_signal(signal.SIGCONT)
        summary = summary_of(driver, tmp_path)
    assert summary["actions_sha256"] == local(spec).summary["actions_sha256"]
    assert summary["recoveries"] >= 1, "the third node held no actor"
    assert (summary["processes"], summary["wire"]["encrypted"]) == (3, True)
    assert sorted(set(nodes_of(summary).values())) == NODES[:2]
