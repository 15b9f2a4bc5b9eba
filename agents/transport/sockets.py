"""An actor's ZeroMQ sockets: one PULL, and one PUSH for each neighbouring actor.

There is no high-water mark; the clocking of rounds bounds the queues. With CURVE, the key pair is
made here and its secret half never leaves this object.
"""

import random
import threading
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import zmq
from zmq.utils import z85

from fedftrl.base.errors import InputError

SLICE_MS = 100
_DONT_WAIT = int(zmq.DONTWAIT)

# From ZeroMQ's RFCs 23 and 26. A handshake is two greetings and the mechanism's commands.
_HANDSHAKE = {False: 2 * 64 + 2 * 28, True: 2 * 64 + 202 + 170 + 286 + 52}
_CURVE_BOX = 33


@dataclass(frozen=True)
class Binding:
    """Where and how an actor listens."""

    ip: str
    ports: tuple[int, int] | None
    encrypt: bool


@dataclass(frozen=True)
class Address:
    endpoint: str
    public_key: bytes | None


class Sockets:
    def __init__(self, binding: Binding) -> None:
        self._context = zmq.Context()
        for option, value in (zmq.LINGER, 0), (zmq.SNDHWM, 0), (zmq.RCVHWM, 0):
            self._context.setsockopt(option, value)
        self._context.setsockopt(zmq.IPV6, ":" in binding.ip)
        self._keys = zmq.curve_keypair() if binding.encrypt else None
        self._box = _CURVE_BOX if binding.encrypt else 0
        self._pushes: list[zmq.Socket[bytes]] = []
        self._key_checker = None
        self._pull = self._context.socket(zmq.PULL)
        self._pull.rcvtimeo = SLICE_MS
        self._polled = [(self._pull, int(zmq.POLLIN))]  # `Socket.poll` builds a poller each time
        if self._keys:
            self._key_checker = _KeyChecker(self._context)
            self._pull.curve_server = True
            self._pull.curve_secretkey = self._keys[1]
        self.wire_bytes = 0
        """All that was handed to TCP: frames, ZeroMQ's framing, encryption and handshakes."""
        try:
            self.address = Address(self._bind(binding), self._keys and self._keys[0])
        except InputError:
            self.close()
            raise

    def _bind(self, binding: Binding) -> str:
        host = f"[{binding.ip}]" if ":" in binding.ip else binding.ip
        first, last = binding.ports or (0, 0)
        for port in random.sample(range(first, last + 1), last - first + 1):
            with suppress(zmq.ZMQError):
                self._pull.bind(f"tcp://{host}:{port}")
                return self._pull.getsockopt_string(zmq.LAST_ENDPOINT)
        raise InputError(
            f"engine.ports: node {binding.ip} has no free port"
            + (f" from {first} to {last}; each actor on it needs one" if binding.ports else "")
        )

    def connect(self, peers: list[Address]) -> None:
        if self._key_checker:
            self._key_checker.admit(
                {z85.decode(peer.public_key) for peer in peers if peer.public_key}
            )
        for peer in peers:
            push = self._context.socket(zmq.PUSH)
            if self._keys and peer.public_key:
                push.curve_publickey, push.curve_secretkey = self._keys
                push.curve_serverkey = peer.public_key
            push.connect(peer.endpoint)
            self._pushes.append(push)
            self.wire_bytes += _HANDSHAKE[self._keys is not None]

    def send(self, peer: int, frame: bytes) -> None:
        self._pushes[peer].send(frame, _DONT_WAIT)
        body = len(frame) + self._box
        self.wire_bytes += body + (2 if body < 256 else 9)

    def receive(self, within_ms: int | None = None) -> bytes | None:
        """The next frame, or None if there is none for a short while."""
        if within_ms is not None and not zmq.zmq_poll(self._polled, min(within_ms, SLICE_MS)):
            return None
        try:
            return self._pull.recv()
        except zmq.Again:
            return None

    def close(self) -> None:
        for socket in self._pull, *self._pushes:
            socket.close()
        if self._key_checker and not self._key_checker.is_alive():
            self._key_checker.socket.close()
        self._context.term()


class _KeyChecker(threading.Thread):
    """A ZAP handler (RFC 27). Without one, CURVE admits any key.

    Requests queue until the neighbours' keys are known, because a client that is refused once
    does not try again.
    """

    def __init__(self, context: "zmq.Context[zmq.Socket[bytes]]") -> None:
        super().__init__(name="fedftrl-zap", daemon=True)
        self.socket = context.socket(zmq.REP)
        self.socket.bind("inproc://zeromq.zap.01")

    def admit(self, keys: Collection[bytes]) -> None:
        self._admitted = keys
        self.start()

    def run(self) -> None:
        with self.socket, suppress(zmq.ContextTerminated):
            while True:
                version, request, *_, key = self.socket.recv_multipart()
                status = b"200" if key in self._admitted else b"400"
                self.socket.send_multipart([version, request, status, b"", b"", b""])
