"""Sites as real processes, on real clocks and encrypted links. Progress is counted in choices."""

import json
import os
import runpy
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import tomli_w

import fedftrl
from fedftrl.base.files import write_whole
from fedftrl.base.packing import unpack
from live_sites import free_ports, share, site
from processes import wait_for
from support import ROOT

MEANS = [[0.3, 0.4, 0.8]] * 3 + [[0.8, 0.2, 0.7]] * 2 + [[0.5, 0.5, 0.5]]
RATES = [200, 200, 200, 20, 20, 60]


class Sites:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.running = folder, stack, {}

    def file(self, number, suffix="toml"):
        return self.folder / f"site-{number}.{suffix}"

    def start(self, number, **environment):
        self.file(number, "arms").touch()
        script = Path(__file__).with_name("busy_site.py")
        words = [sys.executable, script, self.file(number), str(RATES[number])]
        process = subprocess.Popen(words, env=os.environ | environment)
        self.running[number] = self.stack.enter_context(process)
        self.stack.callback(process.kill)

    def kill(self, number):
        process = self.running.pop(number)
        process.kill()
        process.wait()

    def set_means(self, order):
        for number, means in enumerate(MEANS):
            write_whole(self.file(number, "means"), json.dumps([means[k] for k in order]).encode())

    def choices(self, count):
        """Each site's choices from now until all have made that many."""

        def since():
            assert all(process.poll() is None for process in self.running.values())
            made = [list(self.file(n, "arms").read_bytes()[start:]) for n, start in starts.items()]
            return min(map(len, made)) >= count and made

        starts = {number: self.file(number, "arms").stat().st_size for number in self.running}
        return wait_for(since, "choices", 600)

    def late_shares(self, arm, after):
        self.choices(after)
        shares = [share(arms, arm) for arms in self.choices(200)]
        print(f"arm {arm}: {', '.join(f'{one:.1%}' for one in shares)}")
        return shares


@pytest.mark.long
@pytest.mark.parametrize("name", ["thompson", "adaptive"])
def test_sites_agree_and_follow_changes_while_they_come_and_go(cli, tmp_path, name):
    addresses = [f"--address=site-{n}=127.0.0.1:{port}" for n, port in enumerate(free_ports(6))]
    ring = "--set", "topology.agents=6", "--set", "topology.kind=ring", "--set", "aim=agents"
    ring += "--set", "privacy.epsilon=false", "--set", f"algorithm.name={name}"
    assert cli("sites", *ring, "--set", "environment.arms=3", "--out", tmp_path, *addresses)[0] == 0
    with ExitStack() as stack:
        sites = Sites(tmp_path, stack)
        for number in range(6):
            text = sites.file(number).read_text()
            sites.file(number).write_text(f"tick_ms = 20\nmemory_ticks = 1000\n{text}")
        sites.set_means([0, 1, 2])
        for number in range(5):
            sites.start(number)
        assert min(sites.late_shares(1, after=400)) >= 0.9
        sites.set_means([0, 2, 1])
        assert min(sites.late_shares(2, after=600)) >= 0.9

        sites.kill(3)
        sites.kill(1)
        sites.choices(20)
        sites.start(3)
        sites.start(5)
        assert min(sites.late_shares(2, after=50)) >= 0.9
        sites.set_means([0, 1, 2])
        assert min(sites.late_shares(1, after=600)) >= 0.9


def released_code(folder):
    """A folder from which `import fedftrl` gives release 0.1."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", "d716282"], capture_output=True)
    if archive.returncode:
        pytest.skip("this copy has no git history")
    folder.mkdir()
    subprocess.run(["tar", "x", "-C", folder], input=archive.stdout, check=True)
    package = (folder / "app").rename(folder / "fedftrl")
    for name in "agents", "base", "coordinator", "environments", "topology":
        (folder / name).rename(package / name)
    return str(folder)


@pytest.mark.long
def test_a_released_network_keeps_what_it_learnt_and_links_again_once_upgraded(tmp_path):
    """The site files stay as they are. Alone, site 0 would take arm 0."""
    old, ports = released_code(tmp_path / "released"), free_ports(4)
    with ExitStack() as stack:
        sites = Sites(tmp_path, stack)
        sites.set_means([0, 1, 2])
        for number, other in (0, 3), (3, 0):
            keys = site(number, [other], ports=ports, tick_ms=20, memory_ticks=1000)
            sites.file(number).write_text(tomli_w.dumps(keys))
            sites.start(number, PYTHONPATH=old)
        assert min(sites.late_shares(1, after=200)) >= 0.9
        for number in 0, 3:
            assert unpack((sites.file(number, "state") / "saved").read_bytes()[4:])["format"] == 1
            sites.kill(number)
            made = sites.file(number, "arms").stat().st_size
            sites.start(number)
            sites.choices(100)
            assert share(list(sites.file(number, "arms").read_bytes()[made:][:100]), 1) >= 0.7
        assert min(sites.late_shares(1, after=500)) >= 0.8


def example(name, *arguments):
    words = [sys.executable, ROOT / "examples/live" / name, *arguments]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


@pytest.mark.long
def test_the_sites_of_the_demo_agree():
    assert "All four sites choose central" in example("demo.py")


@pytest.mark.ray
def test_agents_run_as_ray_actors(shared_ray, capsys):
    runpy.run_path(str(ROOT / "examples/live/on_ray.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert [line.partition(" with")[0] for line in lines] == [
        "paris chooses central",
        "rome chooses central",
    ]


_REPORTS_UNTIL_KILLED = """
import os, sys, fedftrl
hurried = {"tick_ms": 1, "save_every_s": 0.002}
agent = fedftrl.Agent({"name": "a", "arms": 3, "state": sys.argv[1]} | hurried)
while True:
    kept, spent = agent.choose().ticket, agent.choose().ticket
    agent.report(spent, 0.5)
    os.write(1, f"{kept} {spent}\\n".encode())
"""


@pytest.mark.long
def test_sigkill_in_the_midst_of_saves_loses_no_ticket_and_repeats_none(tmp_path):
    pairs = []
    for kill in range(8):
        words = [sys.executable, "-c", _REPORTS_UNTIL_KILLED, tmp_path]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
            pairs += [process.stdout.readline().split() for _ in range(500 + 377 * kill)]
            process.kill()
            pairs += [line.split() for line in process.stdout]
    with fedftrl.Agent({"name": "a", "arms": 3, "state": tmp_path}) as agent:
        for kept, spent in pairs:
            agent.report(kept, 0.5)
            with pytest.raises(fedftrl.TicketError, match="reported already"):
                agent.report(spent, 0.5)
