"""Real sockets on loopback. The clock is a test's, so that nothing times out under load."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import tomli_w

from fedftrl import Agent, InputError, ManualClock
from fedftrl.live import addresses, keys
from fedftrl.live.addresses import Address
from fedftrl.live.site_reader import read_site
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

    def write(self, number, neighbours, hosts=(), **changes):
        values = site(number, neighbours, ports=self.ports, key_file=f"{number}.key") | changes
        for listed, other in zip(values["neighbours"], neighbours, strict=True):
            listed["key"] = self.public[other]
            if other in hosts:
                listed["address"] = f"{hosts[other]}:{self.ports[other]}"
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


class Resolver:
    """In the place of DNS. A name that is not in `names` is unknown, and `slow.test` waits."""

    def __init__(self):
        self.names, self.asked, self.answering, self.now = {}, [], threading.Event(), 0.0

    def __call__(self, host, port, **_):
        self.asked.append(self.now)
        if host == "slow.test":
            self.answering.wait()
        if host not in self.names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        families = {ip: socket.AF_INET6 if ":" in ip else socket.AF_INET for ip in self.names[host]}
        return [(family, socket.SOCK_STREAM, 6, "", (ip, port)) for ip, family in families.items()]


@pytest.fixture
def resolver(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", fake := Resolver())
    monkeypatch.setattr(addresses, "time", SimpleNamespace(monotonic=lambda: fake.now))
    yield fake
    fake.answering.set()


def test_a_slow_name_is_a_trouble_and_holds_up_neither_other_links_nor_the_close(sites, resolver):
    resolver.names["slow.test"] = ["127.0.0.1"]
    first = sites.start(0, [2, 1], hosts={2: "slow.test"})
    sites.start(1, [0])
    sites.start(2, [0])
    sites.until(lambda: linked(first) == ["s1"])
    resolver.now = 10
    sites.until(lambda: first.status()["troubles"])
    assert first.status()["troubles"] == [
        "neighbour s2: cannot resolve slow.test: the resolver is slow to answer"
    ]
    assert len(resolver.asked) == 1
    first.close()
    again = sites.start(0, [2, 1], hosts={2: "slow.test"})
    resolver.answering.set()
    sites.until(lambda: linked(again) == ["s2", "s1"] and not again.status()["troubles"])


def test_an_unknown_name_is_asked_for_ever_more_rarely(resolver):
    lookup = addresses.Lookup(Address("gone.test", 1))
    for resolver.now in range(130):
        lookup.renew()
        for thread in threading.enumerate():
            if thread.name == "fedftrl-dns":
                thread.join()
    assert resolver.asked == [0, 1, 3, 7, 15, 31, 61, 91, 121]
    assert lookup.trouble == "cannot resolve gone.test: name or service not known"


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="needs IPv6")
@pytest.mark.parametrize(
    ("name", "ips", "listen"),
    [
        ("six.test", ["::1"], "[::1]"),
        ("both.test", ["127.0.0.1", "::1"], "[::1]"),
        ("both.test", ["::1", "127.0.0.1"], "127.0.0.1"),
        ("_site.test", ["127.0.0.1"], "127.0.0.1"),
    ],
)
def test_a_neighbour_links_by_any_name_and_kind_of_address(sites, resolver, name, ips, listen):
    resolver.names[name] = ips
    first = sites.start(0, [1], hosts={1: name}, timeout_s=1)
    sites.start(1, [0], listen=f"{listen}:{sites.ports[1]}")
    sites.until(lambda: linked(first) == ["s1"])


def test_a_name_that_appears_late_and_then_moves_is_followed(sites, resolver):
    first = sites.start(0, [1], hosts={1: "pod.test"}, timeout_s=1)
    sites.until(lambda: first.status()["troubles"])
    for ip in "127.0.0.2", "127.0.0.3":
        resolver.names["pod.test"] = [ip]
        resolver.now += 60
        with sites.start(1, [0], listen=f"{ip}:{sites.ports[1]}") as second:
            sites.until(lambda: linked(first) and linked(second))
    assert first.status()["troubles"] == []


@pytest.mark.parametrize("host", ["a..b", "a" * 64, "[:::]", "[1.2]", "-a", "é"])
def test_what_no_resolver_would_take_is_refused_in_one_line(host):
    with pytest.raises(InputError, match="address: write HOST:PORT"):
        Address.read("address", f"{host}:7400")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_keeps_neither_the_port_nor_the_state(sites):
    first, second = sites.start(0, [1]), sites.start(1, [0], timeout_s=1)
    sites.until(lambda: linked(first) and linked(second))
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.close(writing)
        os.read(reading, 1)
        os._exit(0)
    sites.stack.callback(os.waitpid, child, 0)
    sites.stack.callback(os.close, writing)
    os.close(reading)
    first.close()
    again = sites.start(0, [1])
    sites.until(lambda: linked(again) and linked(second))


_FORKS_AND_DIES = """
import os, sys, fedftrl
agent = fedftrl.Agent(sys.argv[1])
if os.fork():
    os._exit(0)
print("forked", flush=True)
sys.stdin.read()
"""


@pytest.mark.long
def test_a_site_starts_again_while_the_child_of_a_dead_one_lives(sites):
    words = [sys.executable, "-c", _FORKS_AND_DIES, sites.write(0, [1])]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert (parent.stdout.readline(), parent.wait()) == (b"forked\n", 0)
        assert sites.start(0, [1]).choose()
