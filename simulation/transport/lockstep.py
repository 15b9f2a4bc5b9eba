"""Messages over sockets, clocked by the frames themselves.

Each round an actor sends every neighbouring actor one frame, and ends the round when it has one
from each. So neighbours are never more than a round apart, and a lost message stalls nothing:
faults act after receipt. A frame that comes again, or ahead of one lost with its connection, is
passed over. Anything else that reaches the socket is counted and dropped.
"""

import threading
import time
from collections import deque
from dataclasses import dataclass

import numpy as np

from fedftrl.agents.privacy.masks import Handshake
from fedftrl.agents.wire.frames import Framing, Malformed, ticks
from fedftrl.agents.wire.parts import Batch, Routes
from fedftrl.agents.wire.sockets import Address, Sockets
from fedftrl.base.arrays import Ints
from fedftrl.base.links import Links
from fedftrl.simulation.transport.transport import InProcess, Overdue
from fedftrl.topology.faults.fault import Fate

_HELLO = 0


class Halted(Exception):
    """The coordinator stopped this actor's wait."""


@dataclass(frozen=True)
class Peer:
    """A neighbouring actor. A PULL socket does not say who sent a frame, so tokens do."""

    address: Address
    agents: Ints
    """Those of its agents that are neighbours of ours."""
    token_out: bytes
    token_in: bytes


@dataclass(frozen=True)
class Wiring:
    run: int
    epoch: int
    peers: list[Peer]


class SocketTransport:
    def __init__(self, links: Links, rounds: int, sockets: Sockets, halt: threading.Event) -> None:
        self._links = links
        self._rounds = rounds
        self._sockets = sockets
        self._halt = halt
        self._round = _HELLO
        self.rejected = 0

    def connect(
        self, wiring: Wiring, patience_s: float, greeter: Handshake | None = None
    ) -> list[int]:
        """Greet every peer. Returns one agent of each peer that was not heard from in time."""
        self._peers = peers = wiring.peers
        self._newest = [_HELLO - 1] * len(peers)
        self._frames: list[deque[memoryview]] = [deque() for _ in peers]
        """Each peer's, oldest first."""
        self._hellos: dict[int, memoryview] = {}
        self._wiring = wiring
        towards = self.relink(self._links)
        self._sockets.connect([peer.address for peer in peers])
        outgoing = greeter.greet(self.routes) if greeter else [ticks(len(own)) for own in towards]
        self._send(_HELLO, outgoing)
        until = time.monotonic() + patience_s
        while self.awaited() and time.monotonic() < until:
            self._receive()
        if greeter and not self.awaited():
            heard = [Batch.of(entries, self._in[peer]) for peer, entries in self._hellos.items()]
            greeter.agree([*heard, *self._within.carry(_HELLO, None, outgoing)])
        return self.awaited()

    def relink(self, links: Links) -> list[Ints]:
        """Carry these links, whose far ends change theirs too. Returns those to each peer."""
        self._links, self._within = links, InProcess(links)
        peers, neighbours = self._peers, links.neighbours
        towards = [np.flatnonzero(np.isin(neighbours, peer.agents)) for peer in peers]
        self.routes = Routes.of([*towards, self._within.routes.links])
        self._in = [own[np.argsort(neighbours[own], kind="stable")] for own in towards]
        self._from_all = Batch.of(b"", Routes.of(self._in).links)[1:]
        self._framing = Framing(
            self._wiring.run,
            self._wiring.epoch,
            [(peer.token_out, len(own)) for peer, own in zip(peers, towards, strict=True)],
            [(peer.token_in, len(own)) for peer, own in zip(peers, towards, strict=True)],
        )
        return towards

    def awaited(self) -> list[int]:
        """One agent of each peer whose frame for this round has not come."""
        behind = (p for number, p in enumerate(self._peers) if self._newest[number] < self._round)
        return [int(peer.agents[0]) for peer in behind]

    def carry(self, t: int, fate: Fate | None, outgoing: list[memoryview]) -> list[Batch]:
        self._send(t, outgoing)
        for frames in self._frames:
            while not frames:
                self._receive()
        entries = memoryview(b"".join(map(deque.popleft, self._frames)))
        return [Batch(entries, *self._from_all), *self._within.carry(t, fate, outgoing)]

    def overdue(self, wait: bool) -> list[Overdue]:
        return []

    def _send(self, t: int, outgoing: list[memoryview]) -> None:
        if self._halt.is_set():
            raise Halted
        self._begin(t)
        self._sockets.send(self._framing.wrap(t, outgoing))

    def _begin(self, t: int) -> None:
        if self._round == _HELLO and t != _HELLO:  # after a checkpoint, play starts past round 1
            self._newest = [max(newest, t - 1) for newest in self._newest]
        self._round = t

    def _receive(self, within_ms: int | None = None) -> bool:
        """Wait one short slice for a frame, and file it. Returns whether anything came."""
        if self._halt.is_set():
            raise Halted
        if (frame := self._sockets.receive(within_ms)) is None:
            return False
        try:
            peer, t, entries = self._framing.unwrap(frame)
            if t > self._rounds:
                raise Malformed
        except Malformed:
            self.rejected += 1
            return True
        if t == self._newest[peer] + 1:
            self._newest[peer] = t
            if t == _HELLO:
                self._hellos[peer] = entries
            else:
                self._file(t, peer, entries)
        return True

    def _file(self, t: int, peer: int, entries: memoryview) -> None:
        self._frames[peer].append(entries)
