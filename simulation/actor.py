"""The Ray actor: one block of agents, its sockets, and nothing else.

The coordinator makes it an actor; this file does not import Ray. One thread does the work, while
a second answers `ping` and `halt`. What it returns at a barrier is plain bytes, so that the
coordinator's traffic can be counted, and inspected.
"""

import os
import pickle
import signal
import socket
import threading
from dataclasses import asdict, dataclass
from typing import Any

from fedftrl.agents.wire.sockets import Address, Binding, Sockets
from fedftrl.base.errors import InputError
from fedftrl.base.packing import pack, unpack
from fedftrl.simulation.gossip.changing import Stretch
from fedftrl.simulation.gossip.exchange import MessageExchange
from fedftrl.simulation.rounds import Briefing, Rounds
from fedftrl.simulation.transport.lockstep import Halted, SocketTransport, Wiring
from fedftrl.simulation.transport.timed import TimedTransport
from fedftrl.simulation.warm_up import warm_up


@dataclass(frozen=True)
class ActorAddress:
    address: Address
    host: str
    pid: int


@dataclass(frozen=True)
class Failure:
    """An error, returned as a value: Ray would print a raised one with its traceback."""

    message: str
    bad_input: bool


class AgentActor:
    def __init__(self) -> None:
        self._halt = threading.Event()
        self._sockets: Sockets | None = None
        self._host: Rounds | None = None

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self, method)(*arguments)
        except Halted:
            return None
        except InputError as error:
            return Failure(str(error), bad_input=True)
        except Exception as error:
            when = f"in round {self._host.round}" if self._host else "while starting"
            return Failure(f"{type(error).__name__} {when}: {error}", bad_input=False)

    def open(
        self, pickled: bytes, saved: bytes | None, binding: Binding, deadline_s: float | None
    ) -> ActorAddress:
        """Start afresh, from a briefing and perhaps a checkpoint, with new sockets.

        With `deadline_s`, which may be infinite, the links keep real time.
        """
        if self._sockets:
            self._sockets.close()
        self._halt.clear()
        self._host = self._sockets = None
        briefing: Briefing = pickle.loads(pickled)
        assert briefing.links is not None
        warm_up(briefing.recipe.built_in, briefing.mixing)
        self._sockets = Sockets(binding)
        common = briefing.links, briefing.world.rounds, self._sockets, self._halt
        self._transport = (
            SocketTransport(*common) if deadline_s is None else TimedTransport(*common, deadline_s)
        )
        self._host = Rounds.with_messages(briefing, self._transport)
        if saved is not None:
            state, self._sockets.wire_bytes, self._transport.rejected = unpack(saved)
            self._host.load(state)
        gossip = self._host.gossip
        longest = gossip.longest_entries if isinstance(gossip, MessageExchange) else 0
        address = self._sockets.listen(longest)
        return ActorAddress(address, socket.gethostname(), os.getpid())

    def connect(self, wiring: Wiring, patience_s: float) -> list[int]:
        assert self._host
        return self._transport.connect(wiring, patience_s, self._host.handshake)

    def play(self, first: int, last: int, pickled: bytes | None = None) -> bytes:
        assert self._host
        if pickled:
            stretch: Stretch = pickle.loads(pickled)
            self._transport.relink(stretch.links)
            self._host.relink(stretch, self._transport)
        return pack(vars(self._host.play(first, last)))

    def save(self) -> bytes:
        assert self._host
        assert self._sockets
        return pack([self._host.save(), self._sockets.wire_bytes, self._transport.rejected])

    def tally(self) -> bytes:
        assert self._host
        assert self._sockets
        counters = asdict(self._host.gossip.tally())
        counters["malformed"] += self._transport.rejected
        counters["wire_bytes"] = self._sockets.wire_bytes
        return pack(counters)

    def ping(self) -> tuple[int, list[int]]:
        """The round being played, and the neighbours that it waits for."""
        host = self._host
        return (host.round, self._transport.awaited()) if host and host.round else (0, [])

    def halt(self) -> None:
        self._halt.set()

    def die(self) -> None:
        """The `kill` fault."""
        os.kill(os.getpid(), signal.SIGKILL)
