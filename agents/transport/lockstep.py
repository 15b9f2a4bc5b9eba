"""Messages over sockets, clocked by the frames themselves.

Each round an actor sends every neighbouring actor one frame, and ends the round when it has one
from each. So neighbours are never more than a round apart, and a lost message stalls nothing:
faults act after receipt. Anything else that reaches the socket is counted and dropped.
"""

import threading
import time
from dataclasses import dataclass

import numpy as np

from fedftrl.agents.gossip.exchange import InProcess, Straggling
from fedftrl.agents.transport.sockets import Address, Sockets
from fedftrl.agents.wire.messages import Malformed, Message, decode_frame, encode_frame
from fedftrl.base.arrays import Ints
from fedftrl.topology.faults.fault import Fate
from fedftrl.topology.links import Links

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
        self._within = InProcess(links)
        self._peers: list[Peer] = []
        self._frames: dict[int, dict[int, list[Message]]] = {}
        """By round, then peer."""
        self._round = _HELLO
        self.rejected = 0

    def connect(self, wiring: Wiring, patience_s: float) -> list[int]:
        """Greet every peer. Returns one agent of each peer that was not heard from in time."""
        self._run, self._epoch, self._peers = wiring.run, wiring.epoch, wiring.peers
        self._peer_of = {peer.token_in: number for number, peer in enumerate(self._peers)}
        self._newest = [_HELLO - 1] * len(self._peers)
        neighbours = self._links.neighbours
        towards = [np.flatnonzero(np.isin(neighbours, peer.agents)) for peer in self._peers]
        self._out: list[list[int]] = [links.tolist() for links in towards]
        self._in: list[list[int]] = [
            links[np.argsort(neighbours[links], kind="stable")].tolist() for links in towards
        ]
        self._sockets.connect([peer.address for peer in self._peers])
        self._send(_HELLO, [None] * len(self._links))
        until = time.monotonic() + patience_s
        while self.awaited() and time.monotonic() < until:
            self._receive()
        self._frames.pop(_HELLO, None)
        return self.awaited()

    def awaited(self) -> list[int]:
        """One agent of each peer whose frame for this round has not come."""
        behind = (p for number, p in enumerate(self._peers) if self._newest[number] < self._round)
        return [int(peer.agents[0]) for peer in behind]

    def carry(self, t: int, fate: Fate | None, outgoing: list[Message]) -> list[Message]:
        self._send(t, outgoing)
        incoming = self._within.carry(t, fate, outgoing)
        frames = self._frames.setdefault(t, {})
        while len(frames) < len(self._peers):
            self._receive()
        for peer, messages in self._frames.pop(t).items():
            for place, link in enumerate(self._in[peer]):
                incoming[link] = messages[place]
        return incoming

    def overdue(self, wait: bool) -> list[Straggling]:
        return []

    def _send(self, t: int, outgoing: list[Message]) -> None:
        if self._halt.is_set():
            raise Halted
        self._round = t
        for number, peer in enumerate(self._peers):
            messages = [outgoing[link] for link in self._out[number]]
            frame = encode_frame(self._run, self._epoch, t, peer.token_out, messages)
            self._sockets.send(number, frame)

    def _receive(self, within_ms: int | None = None) -> bool:
        """Wait one short slice for a frame, and file it. Returns whether anything came."""
        if self._halt.is_set():
            raise Halted
        frame = self._sockets.receive(within_ms)
        if frame is None:
            return False
        try:
            run, epoch, t, token, messages = decode_frame(frame)
            peer = self._peer_of.get(token)
            if peer is None or run != self._run or epoch != self._epoch:
                raise Malformed
            if not self._newest[peer] < t <= self._rounds or len(messages) != len(self._in[peer]):
                raise Malformed
        except Malformed:
            self.rejected += 1
            return True
        self._newest[peer] = t
        self._file(t, peer, messages)
        return True

    def _file(self, t: int, peer: int, messages: list[Message]) -> None:
        self._frames.setdefault(t, {})[peer] = messages
