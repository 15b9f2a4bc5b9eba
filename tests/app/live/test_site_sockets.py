"""Real sockets on loopback. The clock is a test's, so that nothing times out under load."""

from contextlib import ExitStack

import pytest
import tomli_w

from fedftrl import Agent, InputError, ManualClock
from fedftrl.live import keys
from fedftrl.live.site import read_site
from fedftrl.live.sockets import SiteSockets
from live_sites import free_ports, site
from processes import wait_for


class Sites:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.ports, self.clock = (
            folder,
            stack,
            free_ports(3),
            ManualClock(),
        )
        self.public = []
        for number in range(3):
            keys.write_key(folder / f"{number}.key", secret := keys.new_key())
            self.public.append(keys.public_half(secret).hex())

    def write(self, number, neighbours, **changes):
        values = site(number, neighbours, ports=self.ports, key_file=f"{number}.key") | changes
        for listed, other in zip(values["neighbours"], neighbours, strict=True):
            listed["key"] = self.public[other]
        path = self.folder / f"{number}.toml"
        path.write_text(tomli_w.dumps(values))
        return path

    def start(self, number, neighbours, **changes):
        path = self.write(number, neighbours, **changes)
        return self.stack.enter_context(Agent(path, clock=self.clock))

    def until(self, condition):
        wait_for(lambda: self.clock.advance(0.1) or condition(), "the sites")


@pytest.fixture
def sites(tmp_path):
    with ExitStack() as stack:
        yield Sites(tmp_path, stack)


def linked(agent):
    return [n["name"] for n in agent.status()["neighbours"] if n["state"] == "linked"]


def test_a_key_is_admitted_once_it_is_listed_and_without_a_restart(sites):
    first, _, third = sites.start(0, [1]), sites.start(1, [0]), sites.start(2, [0], timeout_s=1)
    sites.until(lambda: linked(first) == ["s1"] and sites.clock.now > 2)
    assert (linked(third), first.status()["rejected_frames"]) == ([], 0)  # no frame got in
    sites.write(0, [1, 2])
    sites.until(lambda: linked(first) == ["s1", "s2"] and first.status()["sites"] == 3)
    sites.write(0, [2])
    sites.until(lambda: linked(first) == ["s2"])


def test_a_listed_site_cannot_speak_as_another(sites, caplog):
    first = sites.start(0, [1, 2])
    sites.start(2, [0], name="s1")
    sites.until(lambda: first.status()["rejected_frames"])
    assert linked(first) == []
    assert "s0 refuses s1: it came with another neighbour's key" in caplog.text


def test_a_bad_edit_of_the_file_is_a_trouble_and_changes_nothing(sites):
    first = sites.start(0, [1])
    sites.write(0, [1, 2], tick_ms=5)
    sites.until(lambda: first.status()["troubles"])
    assert "takes a restart" in first.status()["troubles"][0]
    assert len(first.status()["neighbours"]) == 1
    sites.write(0, [1])
    sites.until(lambda: not first.status()["troubles"])


def test_a_port_in_use_is_one_line_and_leaves_the_state_free(sites):
    sites.start(0, [])
    with pytest.raises(InputError, match=r"1\.toml: listen: .* address already in use"):
        sites.start(1, [], listen=f"127.0.0.1:{sites.ports[0]}")
    sites.start(1, [])


def test_frames_for_a_dead_or_stalled_neighbour_are_dropped():
    ports = free_ports(2)
    own = read_site(site(0, [1], ports=ports))
    with ExitStack() as stack:
        sockets = SiteSockets(own, 10**6)
        stack.callback(sockets.close)
        sockets.list(own.neighbours)
        assert not sockets.send("s1", b"to nobody")
        stack.callback(SiteSockets(read_site(site(1, [0], ports=ports)), 10**6).close)
        wait_for(lambda: sockets.send("s1", b"first"), "a connection")
        assert sum(sockets.send("s1", bytes(10**6)) for _ in range(1000)) < 200
