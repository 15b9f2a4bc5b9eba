"""Real time on the links: latency, bandwidth, stragglers and deadlines. The actor holds one agent.

A frame is stamped when it comes off the socket. It becomes visible once its link has had the time
to carry its message, after those before it, and the link's latency has passed. So links wait side
by side, and no two clocks are ever compared.
"""

import math
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

from fedftrl.agents.wire.codec import sizes
from fedftrl.agents.wire.parts import Batch
from fedftrl.agents.wire.sockets import SLICE_MS, Sockets
from fedftrl.base.links import Links
from fedftrl.simulation.transport.lockstep import SocketTransport
from fedftrl.simulation.transport.transport import Overdue
from fedftrl.topology.faults.fault import Fate


@dataclass
class _Link:
    """A frame may come before its round begins here, or after. Each waits for the other."""

    frames: deque[tuple[int, float, Batch]] = field(default_factory=deque)
    fates: deque[Fate] = field(default_factory=deque)
    free_at: float = 0.0


class TimedTransport(SocketTransport):
    def __init__(
        self, links: Links, rounds: int, sockets: Sockets, halt: threading.Event, deadline_s: float
    ) -> None:
        super().__init__(links, rounds, sockets, halt)
        self._deadline_s = deadline_s
        self._arrived: dict[tuple[int, int], tuple[float, Batch]] = {}
        """(round, peer) → (when it is visible, its one entry)"""
        self._from: defaultdict[int, _Link] = defaultdict(_Link)
        self._missed: dict[tuple[int, int], Fate] = {}

    def carry(self, t: int, fate: Fate | None, outgoing: list[memoryview]) -> list[Batch]:
        self._begin(t)
        fate = fate or Fate(1, len(self._links))
        for peer in range(len(self._peers)):
            self._from[peer].fates.append(fate)
            self._pace(peer)
        ready = time.monotonic() + float(fate.stall_s[0])
        while time.monotonic() < ready:
            self._listen(ready)
        self._send(t, outgoing)
        expected = {(t, peer): fate for peer in range(len(self._peers))}
        self._wait_for(expected, time.monotonic() + self._deadline_s)
        incoming = [batch for _, _, batch in self._take_visible(expected, t)]
        self._missed |= expected
        return incoming

    def overdue(self, wait: bool) -> list[Overdue]:
        if wait:
            self._wait_for(self._missed, math.inf)
        return self._take_visible(self._missed, self._round if wait else self._round - 1)

    def _wait_for(self, expected: dict[tuple[int, int], Fate], deadline: float) -> None:
        while True:
            visible = max(map(self._visible_at, expected), default=0.0)
            until = min(visible, deadline)
            if time.monotonic() >= until:
                break
            self._listen(until)
        while visible == math.inf and self._receive(0):  # what came while we had no CPU
            pass

    def _take_visible(self, expected: dict[tuple[int, int], Fate], last: int) -> list[Overdue]:
        """Remove what has become visible from `expected`, up to round `last`, and return it."""
        now, taken = time.monotonic(), []
        for (t, peer), fate in list(expected.items()):
            if t <= last and self._visible_at((t, peer)) <= now:
                del expected[t, peer]
                taken.append(Overdue(t, fate, self._arrived.pop((t, peer))[1]))
        return taken

    def _visible_at(self, key: tuple[int, int]) -> float:
        return self._arrived[key][0] if key in self._arrived else math.inf

    def _pace(self, peer: int) -> None:
        link = self._from[peer]
        while link.frames and link.fates:
            (t, stamp, batch), fate = link.frames.popleft(), link.fates.popleft()
            link.free_at = max(link.free_at, stamp)
            if seconds_per_byte := fate.seconds_per_byte[batch.links[0]]:
                link.free_at += seconds_per_byte * max(0, sizes(batch)[0])
            self._arrived[t, peer] = link.free_at + fate.latency_s[batch.links[0]], batch

    def _listen(self, until: float) -> None:
        left = until - time.monotonic()
        if not self._receive(int(min(max(left, 0) * 1e3, SLICE_MS))) and 0 < left < 1e-3:
            time.sleep(left)  # ZeroMQ waits in whole milliseconds

    def _file(self, t: int, peer: int, entries: memoryview) -> None:
        self._from[peer].frames.append((t, time.monotonic(), Batch.of(entries, self._in[peer])))
        self._pace(peer)
