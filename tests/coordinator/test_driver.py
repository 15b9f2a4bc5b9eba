"""The real command with a Ray of its own, seen from outside."""

import ipaddress
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
import tomli_w

from processes import Driver, actors_of
from support import command, local

pytestmark = pytest.mark.ray

SMALL = {"topology": {"agents": 4}, "engine": {"agents_per_actor": 2, "checkpoint_every_s": 0}}
ENDLESS = SMALL | {"rounds": 1_000_000}


def start(tmp_path, spec, *more, **options):
    (tmp_path / "my.toml").write_text(tomli_w.dumps(spec))
    return Driver("run", tmp_path / "my.toml", "--out", tmp_path / "run", *more, **options)


def under_way(driver, folder):
    driver.until(lambda: len(list(folder.glob("checkpoints/*.ckpt"))) > 1, "a checkpoint")
    return actors_of(folder)


def test_a_laptop_run_stays_on_loopback_and_ctrl_c_leaves_no_process(tmp_path):
    """Also with a long TMPDIR, few file descriptors, and another cluster named in RAY_ADDRESS."""
    (home := tmp_path / "home").mkdir()
    (long := tmp_path / ("x" * 90)).mkdir()
    few_files = ["sh", "-c", 'ulimit -S -n 64 && exec "$@"', "sh"]
    awkward = {"prefix": few_files, "TMPDIR": str(long), "RAY_ADDRESS": "127.0.0.1:9"}
    with start(tmp_path, ENDLESS, HOME=str(home), **awkward) as driver:
        actors = under_way(driver, tmp_path / "run")
        for process in driver.family():
            for connection in process.net_connections("inet"):
                for end in filter(None, (connection.laddr, connection.raddr)):
                    address = ipaddress.ip_address(end.ip.removeprefix("::ffff:"))
                    assert address.is_loopback, (process.cmdline(), connection)
        actor = psutil.Process(actors[0]["pid"])
        assert actor.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
        if sys.platform == "linux":  # a fork is safe only from a process with one thread
            assert ("serve" in actor.parent().cmdline(), actor.parent().num_threads()) == (True, 1)
        driver.press_ctrl_c()
        status, _, err = driver.end()
    assert status == 130
    assert err.splitlines()[-1] == f"Interrupted; `fedftrl resume {tmp_path / 'run'}` finishes it."
    assert "Traceback" not in err
    assert not list(home.iterdir())


@pytest.mark.parametrize("gap_s", [0.002, 0.02, 0.1, 0.3])
@pytest.mark.long
def test_ctrl_c_again_and_again_ends_a_run_as_one_does(tmp_path, gap_s):
    """Also with a home folder that cannot be written to."""
    with start(tmp_path, ENDLESS, "--set", "engine.agents_per_actor=4", HOME=os.devnull) as driver:
        under_way(driver, tmp_path / "run")
        driver.family()
        while driver.process.poll() is None:
            driver.press_ctrl_c()
            time.sleep(gap_s)
        status, _, err = driver.end()
    assert status == 130, err
    assert err.splitlines()[-1].startswith("Interrupted; `fedftrl resume")
    assert "Traceback" not in err


@pytest.mark.long
def test_sigterm_ends_a_run_as_ctrl_c_does(tmp_path):
    with start(tmp_path, ENDLESS, "--set", "engine.agents_per_actor=4") as driver:
        under_way(driver, tmp_path / "run")
        driver.family()
        driver.process.terminate()
        status, _, err = driver.end()
    assert status == 130
    assert err.splitlines()[-1].startswith("Interrupted; `fedftrl resume")
    assert "SIGTERM" not in err


def test_ctrl_c_while_ray_starts_leaves_no_process(tmp_path):
    with start(tmp_path, ENDLESS) as driver:
        driver.until(lambda: any("gcs_server" in p.name() for p in driver.family()), "Ray")
        driver.press_ctrl_c()
        status, _, err = driver.end()
    assert status == 130
    assert "Traceback" not in err


@pytest.mark.long
def test_without_recovery_a_killed_actor_ends_the_run_and_is_named(tmp_path):
    sets = "--set", "engine.max_recoveries=0", "--set", "topology.agents=2"
    with start(tmp_path, ENDLESS, *sets, "--set", "engine.agents_per_actor=1") as driver:
        actors = under_way(driver, tmp_path / "run")
        os.kill(actors[0]["pid"], signal.SIGSTOP)  # it must not outlive the run either
        os.kill(actors[1]["pid"], signal.SIGKILL)
        status, out, err = driver.end()
    assert (status, out) == (1, "")
    assert err.splitlines()[-1].startswith("error: the process of agent 1 died ")


@pytest.mark.long
def test_an_actor_is_replaced_even_if_the_fork_server_has_died(tmp_path):
    if sys.platform != "linux":
        pytest.skip("workers are forked only on Linux")
    with start(tmp_path, ENDLESS) as driver:
        actors = under_way(driver, tmp_path / "run")
        driver.family()
        psutil.Process(actors[0]["pid"]).parent().kill()
        for process in driver.family():
            if process.name().startswith("ray::IDLE") or process.pid == actors[0]["pid"]:
                process.kill()
        driver.until(lambda: actors_of(tmp_path / "run")[0]["pid"] != actors[0]["pid"], "an actor")
        assert psutil.Process(actors_of(tmp_path / "run")[0]["pid"]).parent().name() == "raylet"
        driver.press_ctrl_c()
        assert driver.end()[0] == 130


@pytest.mark.long
def test_one_process_starts_two_private_rays_in_turn_each_with_its_own_token():
    twice = "import fedftrl\nfor _ in 1, 2: fedftrl.run({'rounds': 2, 'topology': {'agents': 1}})"
    subprocess.run([sys.executable, "-c", twice], env=os.environ | {"HOME": os.devnull}, check=True)


@pytest.mark.parametrize("kills", [20])
@pytest.mark.long
def test_resume_finishes_a_run_whose_driver_is_killed_at_random_moments(tmp_path, kills):
    """A straggler makes the run outlast the kills. Some fall while Ray is still starting."""
    faults = [{"kind": "drop", "probability": 0.2}, {"kind": "straggler", "agents": [0], "ms": 5}]
    engine = {"barrier_every": 10, "checkpoint_every_s": 0}
    spec = {
        "rounds": 100 + 200 * kills,
        "topology": {"agents": 3},
        "faults": faults,
        "engine": engine,
    }
    folder, moments = tmp_path / "run", random.Random(0)

    def newest():
        return max(folder.glob("checkpoints/*.ckpt"), default=None)

    for kill in range(kills):
        before = newest()
        with Driver("resume", folder) if kill else start(tmp_path, spec) as driver:
            if kill % 3 == 1:
                time.sleep(moments.uniform(0, 5))
            else:
                driver.until(lambda before=before: newest() != before, "a new checkpoint")
                time.sleep(moments.uniform(0, 0.8))
            driver.family()
            driver.process.kill()
            assert driver.end()[0] == -signal.SIGKILL
    with Driver("resume", folder) as driver:
        assert driver.end()[0] == 0
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["actions_sha256"] == local(spec).summary["actions_sha256"]


@pytest.mark.long
def test_under_uv_run_the_working_folder_is_not_uploaded(tmp_path):
    """Ray looks for `uv run` among its parents. A shell of that name is enough to set it off."""
    (tmp_path / "run").write_text('"$@"; exit $?\n')
    (tmp_path / "pyproject.toml").write_text("")
    uv = shutil.copy("/bin/sh", tmp_path / "uv")
    prefix = ["env", "-C", str(tmp_path), str(uv), "run"]
    sets = "--set", "topology.agents=1", "--set", "rounds=5"
    with Driver("run", *sets, "--out", tmp_path / "out", prefix=prefix) as driver:
        status, out, err = driver.end()
    assert status == 0, err
    assert "1 agent (grid) in 1 process" in out


def test_too_few_file_descriptors_are_refused_with_the_cure(tmp_path):
    with start(tmp_path, {}, prefix=["sh", "-c", 'ulimit -n 100 && exec "$@"', "sh"]) as driver:
        status, _, err = driver.end()
    assert status == 2
    assert "the limit is 100; raise `ulimit -n`" in err


def test_an_address_that_does_not_answer_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        ended = command("run", "--set", f"engine.address={address}", "--out", tmp_path / "run")
    assert ended.returncode == 2
    assert (
        ended.stderr
        == f"error: --set engine.address: {address} does not answer: Connection refused\n"
    )


@pytest.mark.parametrize("token", ["", pytest.param("wrong", marks=pytest.mark.long)])
def test_a_ray_that_wants_a_token_is_refused_with_the_cure(shared_ray, tmp_path, token):
    import ray

    address = ray.get_runtime_context().gcs_address
    bare = {
        "HOME": str(tmp_path),
        "RAY_AUTH_TOKEN": token,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    with start(tmp_path, SMALL, "--set", f"engine.address={address}", **bare) as driver:
        status, _, err = driver.end()
    *rays_own, last = err.splitlines()
    assert status == 2
    assert all("InvalidAuthToken" in line for line in rays_own), err
    assert last.startswith(f"error: --set engine.address: cannot join {address}: ")
    assert "`ray get-auth-token`" in last
    assert "set RAY_AUTH_MODE=disabled here too" in last


@pytest.mark.long
def test_an_address_that_is_not_ray_is_named(tmp_path, monkeypatch):
    # Or Ray would take 127.0.0.1 to mean this machine's network address.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        ended = command("run", "--set", f"engine.address={address}", "--out", tmp_path / "run")
    assert ended.returncode == 2
    *rays_own, last = ended.stderr.splitlines()
    assert last.startswith(f"error: --set engine.address: cannot join {address}")
    assert all("Failed to connect" in line for line in rays_own), ended.stderr


def test_a_laptop_run_sends_no_packet_to_any_other_host(tmp_path):
    """It runs in a namespace of its own, whose default route is a cable that leads nowhere."""
    dead_end = (
        "ip link set lo up && ip link add out type veth peer name nowhere && "
        "for end in out nowhere; do ip link set $end addrgenmode none up; done && "
        "ip address add 10.99.0.2/24 dev out && ip route add default via 10.99.0.1"
    )
    isolated = ["unshare", "--net", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*isolated, dead_end], check=False).returncode:
        pytest.skip("network namespaces need Linux, root and iproute2")
    script = f'{dead_end} && "$@" >&2 && ip -s -j link show out'
    spec = {"rounds": 50, "topology": {"agents": 2}}
    with start(tmp_path, spec, prefix=[*isolated, script, "sh"]) as driver:
        status, out, err = driver.end()
    assert status == 0, err
    assert json.loads(out)[0]["stats64"]["tx"]["packets"] == 0
