"""Connections that break, and actors with many neighbours. Real loopback sockets, without Ray."""

import resource
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress

import pytest

from fedftrl import InputError
from fedftrl.agents.wire.sockets import Address, Binding, Sockets
from relay import Relay

pytestmark = pytest.mark.slow


@pytest.fixture
def keep():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


def listening(*binding):
    sockets = Sockets(Binding("127.0.0.1", *binding))
    sockets.listen(1000)
    return sockets


def frame(number):
    return bytes([number]) * 1000


def heard(server, last):
    """The numbers of the frames that come, up to `last`, without repeats. None may skip ahead."""
    numbers, until = [], time.monotonic() + 60
    while last not in numbers:
        assert time.monotonic() < until, f"only {numbers} came"
        if (came := server.receive()) is not None:
            assert came == frame(came[0])
            numbers += [came[0]] * (came[0] not in numbers)
    return numbers


@pytest.mark.parametrize("encrypt", [False, True])
@pytest.mark.parametrize(
    "budgets", [[0], [70], [1500], [5500, 100, 2500, 9500]], ids=["opening", "handshake", "1", "4"]
)
def test_frames_lost_with_a_connection_come_in_order_from_an_idle_sender(keep, encrypt, budgets):
    server, client = (keep(listening(None, encrypt, 10)) for _ in range(2))
    relay = keep(Relay(server.address, budgets))
    server.connect([client.address])
    client.connect([relay.address])
    for number in range(10):
        client.send([frame(number)])
    assert heard(server, 9) == list(range(10))
    assert relay.cuts == len(budgets)
    assert client.wire_bytes >= relay.carried


def test_a_peer_that_cannot_be_reached_for_a_while_gets_its_frames_counted_once(keep):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        client = keep(listening(None, False))
        client.connect([Address(f"tcp://127.0.0.1:{port}", None)])
        for number in range(2):
            client.send([frame(number)])
        counted = client.wire_bytes
        time.sleep(0.2)
    assert heard(keep(listening((port, port), False)), 1) == [0, 1]
    assert client.wire_bytes == counted


def test_an_encrypted_socket_names_a_domain_so_that_keys_are_always_checked(keep):
    assert keep(listening(None, True))._pull.zap_domain


@pytest.mark.parametrize("encrypt", [False, True])
def test_a_peer_that_announces_a_huge_frame_is_cut_off_before_it_sends_it(keep, encrypt):
    server = keep(listening(None, encrypt))
    server.connect([])
    port = int(server.address.endpoint.rpartition(":")[2])
    mechanism = (b"CURVE" if encrypt else b"NULL").ljust(52, b"\0")
    with socket.create_connection(("127.0.0.1", port), timeout=10) as stranger:
        stranger.sendall(b"\xff" + bytes(8) + b"\x7f\3\0" + mechanism)
        stranger.sendall(b"\6" + (200 * 10**6).to_bytes(8))
        with suppress(ConnectionResetError):
            while stranger.recv(1000):  # times out if the actor waits for the frame
                pass


HUB = """
import resource
from fedftrl.agents.wire.sockets import Binding, Sockets
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 5800))
hub = Sockets(Binding("127.0.0.1", None, False))
hub.connect([hub.listen(4)] * 1100)
hub.send([b"%d" % peer for peer in range(1100)])
came = set()
while len(came - {None}) < 1100:
    came.add(hub.receive())
hub.close()
"""


def test_an_actor_reaches_1100_neighbours_from_a_low_limit_on_open_files():
    if 0 <= resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 5800:
        pytest.skip("needs a hard limit of 5,800 open files")
    subprocess.run([sys.executable, "-c", HUB], check=True, timeout=120)


def test_more_neighbours_than_the_hard_limit_allows_are_refused_with_the_cure(keep, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, 1024))
    hub = keep(listening(None, False))
    with pytest.raises(InputError, match=r"500 neighbours needs about 2,700 .* raise `ulimit -n`"):
        hub.connect([hub.address] * 500)
