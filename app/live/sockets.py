"""A site's ZeroMQ sockets: as an actor's, one PULL and a PUSH for each neighbour.

An actor must get every frame. A site must never wait or pile frames up, and its running totals
make up for any that are lost, so a frame that cannot go at once is dropped.
"""

import weakref
from collections.abc import Iterable
from typing import Protocol

import zmq

from fedftrl.agents.transport.sockets import KeyChecker
from fedftrl.base.errors import InputError
from fedftrl.live import keys
from fedftrl.live.site import Neighbour, Site

_QUEUED = 16
_Pushes = dict[str, tuple[Neighbour, "zmq.Socket[bytes]"]]


class Sockets(Protocol):
    """Real sockets, or a test's. One thread at a time uses them."""

    def list(self, neighbours: Iterable[Neighbour]) -> None: ...
    def redial(self, name: str) -> None: ...
    def send(self, name: str, frame: bytes) -> bool: ...
    def receive(self, within_s: float) -> tuple[bytes, bytes | None] | None: ...
    def close(self) -> None: ...


class SiteSockets:
    def __init__(self, site: Site, longest_frame: int) -> None:
        key_file = site.settings.key_file
        self._secret = None if key_file is None else keys.read_key(key_file)
        self._context = zmq.Context()
        for option, value in (
            (zmq.LINGER, 0),
            (zmq.SNDHWM, _QUEUED),
            (zmq.RCVHWM, _QUEUED),
            (zmq.MAXMSGSIZE, longest_frame),
            (zmq.TCP_KEEPALIVE, 1),
        ):
            self._context.setsockopt(option, value)
        self._pushes: _Pushes = {}
        self._pull = self._context.socket(zmq.PULL)
        # Left to the garbage collector, the context would wait for ever for its own sockets.
        self._close = weakref.finalize(self, _close, self._context, self._pull, self._pushes)
        self._close.atexit = False
        self._key_checker = None
        if self._secret:
            self._key_checker = KeyChecker(self._context)
            self._key_checker.admit({n.key for n in site.neighbours if n.key})
            self._pull.zap_domain = b"fedftrl"
            self._pull.curve_server = True
            self._pull.curve_secretkey = self._secret
        try:
            if site.listen is not None:
                self._pull.ipv6 = ":" in site.listen.host
                self._pull.bind(f"tcp://{site.listen}")
        except zmq.ZMQError as error:
            self.close()
            file = f"{site.path}: " if site.path else ""
            cause = zmq.strerror(error.errno or 0).lower()
            raise InputError(f"{file}listen: cannot listen on {site.listen}: {cause}") from None

    def list(self, neighbours: Iterable[Neighbour]) -> None:
        before, listed = dict(self._pushes.values()), tuple(neighbours)
        if self._key_checker:
            self._key_checker.admit({n.key for n in listed if n.key})
        self._pushes.clear()
        for n in listed:
            self._pushes[n.name] = n, before.pop(n) if n in before else self._dial(n)
        for push in before.values():
            push.close()

    def redial(self, name: str) -> None:
        """ZeroMQ gives up on a peer that once refused its key, and keeps a connection whose far
        end has lost power."""
        neighbour, push = self._pushes[name]
        self._pushes[name] = neighbour, self._dial(neighbour)
        push.close()

    def _dial(self, neighbour: Neighbour) -> "zmq.Socket[bytes]":
        push: zmq.Socket[bytes] = self._context.socket(zmq.PUSH)
        push.immediate = True
        push.ipv6 = ":" in neighbour.address.host
        if self._secret and neighbour.key:
            push.curve_publickey = keys.public_half(self._secret)
            push.curve_secretkey = self._secret
            push.curve_serverkey = neighbour.key
        push.connect(f"tcp://{neighbour.address}")
        return push

    def send(self, name: str, frame: bytes) -> bool:
        try:
            self._pushes[name][1].send(frame, zmq.DONTWAIT)
        except zmq.Again:
            return False
        return True

    def receive(self, within_s: float) -> tuple[bytes, bytes | None] | None:
        """A frame, and the key that its connection proved."""
        if not zmq.zmq_poll([(self._pull, zmq.POLLIN)], int(1000 * within_s + 0.999)):
            return None
        frame = self._pull.recv(copy=False)
        return frame.bytes, bytes.fromhex(str(frame["User-Id"])) if self._secret else None

    def close(self) -> None:
        self._close()


def _close(
    context: "zmq.Context[zmq.Socket[bytes]]", pull: "zmq.Socket[bytes]", pushes: _Pushes
) -> None:
    pull.close()
    for _, push in pushes.values():
        push.close()
    context.term()
