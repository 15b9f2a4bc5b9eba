"""Two endpoints on real loopback sockets, without Ray."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import msgpack
import numpy as np
import pytest
import zmq

from fedftrl import InputError
from fedftrl.agents.wire.parts import Batch
from fedftrl.agents.wire.sockets import Binding, Sockets
from fedftrl.simulation.rounds import Rounds
from fedftrl.simulation.transport.lockstep import Halted, Peer, SocketTransport, Wiring
from fedftrl.simulation.transport.transport import InProcess
from strategies import plan_of
from support import local

SPEC = {"rounds": 20, "topology": {"agents": 2}, "environment": {"arms": 3}}
TOKENS = b"from-one", b"from-two"


@pytest.fixture
def opened():
    with ExitStack() as stack:

        def open_(encrypt=False, ports=None):
            sockets = stack.enter_context(closing(Sockets(Binding("127.0.0.1", ports, encrypt))))
            sockets.listen(10**6)
            return sockets

        yield open_


class End:
    def __init__(self, agent, sockets):
        briefing = plan_of(SPEC).briefings([np.array([0]), np.array([1])])[agent]
        self.agent, self.sockets, self.halt = agent, sockets, threading.Event()
        self.transport = SocketTransport(briefing.links, 20, sockets, self.halt)
        self.host = Rounds.with_messages(briefing, self.transport)

    def connect(self, other, patience_s=30):
        peer = Peer(other.sockets.address, np.array([other.agent]), *TOKENS[:: 1 - 2 * self.agent])
        return self.transport.connect(Wiring(run=7, epoch=2, peers=[peer]), patience_s)


def encode_frame(*fields):
    return msgpack.packb([1, *fields])


def both(one, other, act):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(act, (one, other), (other, one)))


def test_frames_that_are_malformed_or_not_a_neighbours_are_counted_and_dropped(opened):
    one, other, stranger = End(0, opened()), End(1, opened()), opened()
    assert both(one, other, End.connect) == [[], []]
    bad = [
        b"",
        b"\xc1 not msgpack",
        encode_frame(7, 2, 1, b"stranger", [None]),
        encode_frame(8, 2, 1, TOKENS[1], [None]),  # another run
        encode_frame(7, 1, 1, TOKENS[1], [None]),  # an old epoch
        encode_frame(7, 2, 21, TOKENS[1], [None]),  # past the last round
        encode_frame(7, 2, 1, TOKENS[1], [None, None]),  # more links than there are
    ]
    stranger.connect([one.sockets.address])
    for frame in encode_frame(7, 2, 0, TOKENS[1], [None]), *bad:  # a repeat is only passed over
        stranger.send([frame])
    for _ in range(300):
        if one.transport.rejected < len(bad):
            one.transport._receive()
    reports = both(one, other, lambda end, _: end.host.play(1, 20))
    assert one.transport.rejected == len(bad)
    np.testing.assert_array_equal(np.hstack([r.actions for r in reports]), local(SPEC).actions)


VALUE = np.zeros(3).tobytes()


@pytest.mark.parametrize(
    "fields",
    [
        (5, 1, 0, VALUE, b""),
        (1, 9, 0, VALUE, b""),
        (1, 1, 0, VALUE[:-1], b""),
        (1, 1, 0, "text", b""),
        (1, 1, 0, np.full(3, np.nan).tobytes(), b""),
        (1, 1, 0, VALUE, b"half a record"),
        (1, 1, VALUE, b""),
    ],
)
def test_a_neighbours_malformed_message_is_counted_and_dropped(fields):
    briefing, _ = plan_of(SPEC).briefings([np.array([0]), np.array([1])])
    transport = InProcess(briefing.links)
    transport.carry = lambda *_: [Batch.of(msgpack.packb(msgpack.packb(fields)), np.arange(1))]
    host = Rounds.with_messages(briefing, transport)
    host.play(1, 1)
    assert host.gossip.tally().malformed == 1
    assert np.isfinite(host.algorithm.cumulative_loss.value).all()


def test_a_waiting_actor_names_its_peer_and_can_be_halted(opened):
    one, other = End(0, opened()), End(1, opened())
    assert one.connect(other, patience_s=0.2) == [1]
    threading.Timer(0.2, one.halt.set).start()
    with pytest.raises(Halted):
        one.host.play(1, 20)


def test_an_encrypted_socket_admits_only_its_neighbours_keys(opened):
    server, neighbour, stranger, plain = opened(True), opened(True), opened(True), opened(False)
    for client in stranger, plain, neighbour:
        client.connect([server.address])
    with stranger._pushes[0].get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH) as refusals:
        with suppress(zmq.Again):  # it needs no check of keys, so it may be refused already
            plain.send([b"stranger"])
        stranger.send([b"stranger"])
        neighbour.send([b"neighbour"])
        server.connect([neighbour.address])
        assert refusals.poll(30_000)
    assert {server.receive() for _ in range(10)} == {b"neighbour", None}


@pytest.mark.parametrize("encrypt", [False, True])
def test_wire_bytes_are_what_a_relay_on_the_connection_counts(opened, encrypt):
    server, client = opened(encrypt), opened(encrypt)
    counted = []

    def pump(source, target):
        while data := source.recv(65536):
            counted.append(len(data))
            target.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as relay:
        detour = f"tcp://127.0.0.1:{relay.getsockname()[1]}"
        client.connect([type(server.address)(detour, server.address.public_key)])
        server.connect([client.address])
        port = int(server.address.endpoint.rpartition(":")[2])
        with relay.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
            pumps = [
                threading.Thread(target=pump, args=ends, daemon=True)
                for ends in [(near, far), (far, near)]
            ]
            for thread in pumps:
                thread.start()
            for size in 1, 200, 222, 223, 255, 256, 70_000:
                client.send([bytes(size)])
                assert next(filter(None, (server.receive() for _ in range(300)))) == bytes(size)
            assert sum(counted) == client.wire_bytes
            for end in near, far:
                end.shutdown(socket.SHUT_RDWR)
            for thread in pumps:
                thread.join()


def test_a_socket_takes_a_port_from_the_range_or_says_that_none_is_free(opened):
    port = int(opened().address.endpoint.rpartition(":")[2])
    with pytest.raises(InputError, match=f"node 127.0.0.1 has no free port from {port} to {port}"):
        opened(ports=(port, port))
    assert 21_000 <= int(opened(ports=(21_000, 21_050)).address.endpoint[-5:]) <= 21_050


FLOOD = {"algorithm": {"records": "flood", "rates": "paper"}}
CUT = {"kind": "partition", "groups": [[0, 1, 2], [3, 4, 5]], "rounds": [5, 250]}


@pytest.mark.parametrize(
    "keys",
    [
        FLOOD,
        FLOOD | {"messages": {"every": 25}},
        FLOOD | {"faults": [CUT]},
        {"algorithm": {"name": "adaptive"}, "privacy": {"masks": True}},
    ],
    ids=["flood", "rare messages", "backlog", "masks"],
)
def test_an_actor_admits_the_longest_message_of_a_run_on_every_link(keys):
    spec = {"rounds": 300, "topology": {"kind": "ring", "agents": 6}} | keys
    (briefing,) = plan_of(spec).briefings([np.array([0])])
    exchange = Rounds.with_messages(briefing, InProcess(briefing.links)).gossip
    longest = local(spec, measure_traffic=True).summary["traffic"]["largest_message"]
    assert 0 < 2 * longest < exchange.longest_entries < 100_000
