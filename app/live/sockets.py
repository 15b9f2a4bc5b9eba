"""A site's ZeroMQ sockets: as an actor's, one PULL and a PUSH for each neighbour.

An actor must get every frame. A site must never wait or pile frames up, and its running totals
make up for any that are lost, so a frame that cannot go at once is dropped.
"""

import socket
import weakref
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Protocol

import zmq

from fedftrl.agents.wire.sockets import KeyChecker
from fedftrl.base.errors import RunError
from fedftrl.base.system import in_a_forked_child
from fedftrl.live import keys
from fedftrl.live.addresses import Address, Lookup
from fedftrl.live.site import Neighbour, SiteFile

_QUEUED = 16
_HANDSHAKE_MS = 5000


class Sockets(Protocol):
    """Real sockets, or a test's. One thread at a time uses them."""

    def list(self, neighbours: Iterable[Neighbour]) -> None: ...
    def tend(self) -> None: ...
    def redial(self, name: str) -> None: ...
    def send(self, name: str, frame: bytes) -> bool: ...
    def receive(self, within_s: float) -> tuple[bytes, bytes | None] | None: ...
    def close(self) -> None: ...


class _Line:
    """To one neighbour. It has no socket until that neighbour's address is known."""

    def __init__(self, neighbour: Neighbour) -> None:
        self.neighbour, self.lookup = neighbour, Lookup(neighbour.address)
        self.push: zmq.Socket[bytes] | None = None
        self.address: Address | None = None
        self.dialled = 0

    def hang_up(self) -> None:
        if self.push is not None:
            self.push.close()
        self.push = None


class SiteSockets:
    def __init__(self, site: SiteFile, longest_frame: int) -> None:
        key_file = site.settings.key_file
        self._secret = None if key_file is None else keys.read_key(key_file)
        self._lines: dict[str, _Line] = {}
        self._key_checker = None
        with ExitStack() as stack:
            if site.listen is not None:
                listener = site.listen.listen(f"{site.path}: listen" if site.path else "listen")
                stack.callback(_stop_listening, listener)
            self._context = zmq.Context()
            stack.callback(self._context.term)
            for option, value in (
                (zmq.LINGER, 0),
                (zmq.SNDHWM, _QUEUED),
                (zmq.RCVHWM, _QUEUED),
                (zmq.MAXMSGSIZE, longest_frame),
                (zmq.HANDSHAKE_IVL, _HANDSHAKE_MS),
                (zmq.TCP_KEEPALIVE, 1),
            ):
                self._context.setsockopt(option, value)
            self._pull = stack.enter_context(self._context.socket(zmq.PULL))
            stack.callback(_hang_up, self._lines)
            if self._secret:
                self._key_checker = KeyChecker(self._pull, self._secret)
                self._key_checker.admit({n.key for n in site.neighbours if n.key})
            if site.listen is not None:
                lent = listener.dup()
                stack.callback(lent.detach)  # ZeroMQ closes it
                for own in listener, lent:  # or a child would hold on to the port
                    in_a_forked_child(own, socket.socket.close)
                self._pull.use_fd = lent.fileno()
                self._pull.bind(f"tcp://{site.listen}")
            # Left to the garbage collector, the context would wait for ever for its own sockets.
            self._close = weakref.finalize(self, stack.pop_all().close)
            self._close.atexit = False

    def list(self, neighbours: Iterable[Neighbour]) -> None:
        listed = {n.name: n for n in neighbours}
        if self._key_checker:
            self._key_checker.admit({n.key for n in listed.values() if n.key})
        for name, line in tuple(self._lines.items()):
            if listed.get(name) != line.neighbour:
                self._lines.pop(name).hang_up()
        for name in listed.keys() - self._lines.keys():
            self._lines[name] = _Line(listed[name])
            self.redial(name)

    def tend(self) -> None:
        """Dial the names that have been resolved. Raises `RunError` about those that have not."""
        troubles = []
        for name, line in self._lines.items():
            if line.address not in line.lookup.found:
                self.redial(name)
            if trouble := line.lookup.trouble:
                line.lookup.renew()
                troubles.append(f"neighbour {name}: {trouble}")
        if troubles:
            raise RunError("; ".join(troubles))

    def redial(self, name: str) -> None:
        """ZeroMQ gives up on a peer that once refused its key, and keeps a connection whose far
        end has lost power. A name's addresses are tried in turn, until one connects."""
        line = self._lines[name]
        line.lookup.renew()
        if not (found := line.lookup.found):
            return
        if line.push is not None and not line.push.poll(0, zmq.POLLOUT):
            line.dialled += 1
        line.hang_up()
        line.address = found[line.dialled % len(found)]
        push = line.push = self._context.socket(zmq.PUSH)
        push.immediate = True
        push.ipv6 = ":" in line.address.host
        if self._secret and line.neighbour.key:
            push.curve_publickey = keys.public_half(self._secret)
            push.curve_secretkey = self._secret
            push.curve_serverkey = line.neighbour.key
        push.connect(f"tcp://{line.address}")

    def send(self, name: str, frame: bytes) -> bool:
        if (push := self._lines[name].push) is None:
            return False
        try:
            push.send(frame, zmq.DONTWAIT)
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


def _hang_up(lines: dict[str, _Line]) -> None:
    for line in lines.values():
        line.hang_up()


def _stop_listening(listener: socket.socket) -> None:
    """Closing would leave the port to a child that has not yet closed its copy."""
    with listener, suppress(OSError):
        listener.shutdown(socket.SHUT_RDWR)
