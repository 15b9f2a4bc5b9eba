"""An actor's ZeroMQ sockets: one PULL, and one PUSH for each neighbouring actor.

There is no high-water mark; the clocking of rounds bounds the queues. With CURVE, the key pair is
made here and its secret half never leaves this object.

A TCP connection that breaks loses the frames in flight. So the last few sent to each peer are kept,
and a new connection begins with them. A receiver can therefore get a frame twice, but never before
an earlier one of the same peer, unless that one was no longer kept.
"""

import random
import threading
import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from fedftrl.base.errors import InputError
from fedftrl.base.system import allow_open_files

SLICE_MS = 100
_DONT_WAIT = int(zmq.DONTWAIT)
_RECONNECT_S = 0.05
_NEVER_MS = 2**30
_FILES_A_PEER, _OTHER_FILES = 5, 200  # two connections, the PUSH, and both ends of its monitor
_send = zmq.backend.Socket.send  # without the Python wrapper, which only sorts out options

# From ZeroMQ's RFCs 23 and 26. A handshake is two greetings and the mechanism's commands.
_HANDSHAKE = {False: 2 * 64 + 2 * 28, True: 2 * 64 + 202 + 170 + 286 + 52}
_CURVE_BOX = 33
_OVERHEAD = 1024
"""Room for a frame's head and its box, or for a command of the handshake."""


@dataclass(frozen=True)
class Binding:
    """Where an actor listens, and how its links work."""

    ip: str
    ports: tuple[int, int] | None
    encrypt: bool
    in_flight: int = 2
    """The most frames that a peer can be missing. In lockstep: this round's and the one before."""


@dataclass(frozen=True)
class Address:
    endpoint: str
    public_key: bytes | None


class Sockets:
    def __init__(self, binding: Binding) -> None:
        self._context = zmq.Context()
        self._context.set(zmq.MAX_SOCKETS, self._context.get(zmq.SOCKET_LIMIT))
        for option, value in (zmq.LINGER, 0), (zmq.SNDHWM, 0), (zmq.RCVHWM, 0):
            self._context.setsockopt(option, value)
        self._context.setsockopt(zmq.IPV6, ":" in binding.ip)
        self._keys = zmq.curve_keypair() if binding.encrypt else None
        self._box = _CURVE_BOX if binding.encrypt else 0
        self._pushes: list[zmq.Socket[bytes]] = []
        self._endpoints: list[str] = []
        self._binding = binding
        self._kept: deque[list[bytes]] = deque(maxlen=binding.in_flight)
        self._sending = threading.Lock()
        """Guards the PUSH sockets, the kept frames and `wire_bytes`."""
        self._pull = self._context.socket(zmq.PULL)
        self._pull.rcvtimeo = SLICE_MS
        self._polled = [(self._pull, int(zmq.POLLIN))]  # `Socket.poll` builds a poller each time
        self._key_checker = KeyChecker(self._pull, self._keys[1]) if self._keys else None
        self.wire_bytes = 0
        """All that was handed to TCP: frames, ZeroMQ's framing, encryption and handshakes."""

    def listen(self, longest_entries: int) -> Address:
        """A connection that announces a longer frame is cut before any of it is buffered."""
        binding = self._binding
        self._pull.maxmsgsize = longest_entries + _OVERHEAD
        host = f"[{binding.ip}]" if ":" in binding.ip else binding.ip
        first, last = binding.ports or (0, 0)
        for port in random.sample(range(first, last + 1), last - first + 1):
            with suppress(zmq.ZMQError):
                self._pull.bind(f"tcp://{host}:{port}")
                endpoint = self._pull.getsockopt_string(zmq.LAST_ENDPOINT)
                self.address = Address(endpoint, self._keys and self._keys[0])
                return self.address
        raise InputError(
            f"engine.ports: node {binding.ip} has no free port"
            + (f" from {first} to {last}; each actor on it needs one" if binding.ports else "")
        )

    def connect(self, peers: list[Address]) -> None:
        allow_open_files(
            _OTHER_FILES + _FILES_A_PEER * len(peers), f"an actor with {len(peers):,} neighbours"
        )
        if self._key_checker:
            self._key_checker.admit(
                {z85.decode(peer.public_key) for peer in peers if peer.public_key}
            )
        monitors = {}
        for number, peer in enumerate(peers):
            push = self._context.socket(zmq.PUSH)
            if self._keys and peer.public_key:
                push.curve_publickey, push.curve_secretkey = self._keys
                push.curve_serverkey = peer.public_key
            push.reconnect_ivl = _NEVER_MS  # ZeroMQ would go on with the frame after the lost one
            push.monitor(f"inproc://{number}", zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED)
            monitor = self._context.socket(zmq.PAIR)
            monitor.connect(f"inproc://{number}")
            monitors[monitor] = number
            push.connect(peer.endpoint)
            self._pushes.append(push)
            self._endpoints.append(peer.endpoint)
            self.wire_bytes += _HANDSHAKE[self._keys is not None]
        if monitors:
            threading.Thread(
                target=self._watch, args=[monitors], name="fedftrl-reconnect", daemon=True
            ).start()

    def send(self, frames: list[bytes]) -> None:
        """One to each peer."""
        with self._sending:
            for push, frame in zip(self._pushes, frames, strict=True):
                _send(push, frame, _DONT_WAIT)
            self._kept.append(frames)
            self.wire_bytes += self._on_the_wire(frames)

    def _on_the_wire(self, frames: list[bytes]) -> int:
        total, longest_short = 0, 255 - self._box
        for size in map(len, frames):
            total += size + (2 if size <= longest_short else 9)
        return total + self._box * len(frames)

    def receive(self, within_ms: int | None = None) -> bytes | None:
        """The next frame, or None if there is none for a short while."""
        if within_ms is not None and not zmq.zmq_poll(self._polled, min(within_ms, SLICE_MS)):
            return None
        try:
            return self._pull.recv()
        except zmq.Again:
            return None

    def close(self) -> None:
        with self._sending:
            for socket in self._pull, *self._pushes:
                socket.close()
        if self._key_checker and not self._key_checker.is_alive():
            self._key_checker.socket.close()
        self._context.term()

    def _watch(self, monitors: dict[Any, int]) -> None:
        """Sleeps until a connection fails. It has a thread of its own, because the actor's may be
        waiting at a barrier while a neighbour still lacks its last frame."""
        poller = zmq.Poller()
        for monitor in monitors:
            poller.register(monitor, zmq.POLLIN)
        try:
            with suppress(zmq.ContextTerminated):
                while True:
                    for monitor, _ in poller.poll():
                        self._repair(monitors[monitor], recv_monitor_message(monitor)["event"])
                    time.sleep(_RECONNECT_S)
        finally:
            for monitor in monitors:
                monitor.close()

    def _repair(self, peer: int, event: int) -> None:
        """A broken connection reports both events, and an attempt that failed only the second."""
        with self._sending:
            push, kept = self._pushes[peer], [frames[peer] for frames in self._kept]
            if event == zmq.EVENT_DISCONNECTED:
                self.wire_bytes += _HANDSHAKE[self._keys is not None] + self._on_the_wire(kept)
            elif not push.closed:
                push.disconnect(self._endpoints[peer])  # discards what is queued
                push.connect(self._endpoints[peer])
                for frame in kept:
                    push.send(frame, _DONT_WAIT)


class KeyChecker(threading.Thread):
    """A ZAP handler (RFC 27). Without one, CURVE admits any key.

    Requests queue until the neighbours' keys are known, because a client that is refused once
    does not try again.
    """

    def __init__(self, pull: "zmq.Socket[bytes]", secret: bytes) -> None:
        super().__init__(name="fedftrl-zap", daemon=True)
        pull.curve_server, pull.curve_secretkey = True, secret
        pull.zap_domain = b"fedftrl"  # libzmq may skip the checker if there is none
        self.socket = pull.context.socket(zmq.REP)
        self.socket.bind("inproc://zeromq.zap.01")

    def admit(self, keys: Collection[bytes]) -> None:
        self._admitted = keys
        if not self.is_alive():
            self.start()

    def run(self) -> None:
        with self.socket, suppress(zmq.ContextTerminated):
            while True:
                version, request, *_, key = self.socket.recv_multipart()
                status = b"200" if key in self._admitted else b"400"
                user = key.hex().encode()  # each frame then bears its sender's key
                self.socket.send_multipart([version, request, status, b"", user, b""])
