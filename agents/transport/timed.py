"""Real time on the links: latency, stragglers and deadlines. The actor holds one agent.

A frame is stamped when it comes off the socket, and becomes visible once its link's latency has
passed. So links wait side by side, and no two clocks are ever compared.
"""

import math
import threading
import time

from fedftrl.agents.transport.lockstep import SocketTransport
from fedftrl.agents.transport.sockets import SLICE_MS, Sockets
from fedftrl.agents.transport.transport import Overdue
from fedftrl.agents.wire.parts import Batch
from fedftrl.topology.faults.fault import Fate
from fedftrl.topology.links import Links


class TimedTransport(SocketTransport):
    def __init__(
        self,
        links: Links,
        rounds: int,
        sockets: Sockets,
        halt: threading.Event,
        deadline_s: float | None,
    ) -> None:
        super().__init__(links, rounds, sockets, halt)
        self._deadline_s = math.inf if deadline_s is None else deadline_s
        self._arrived: dict[tuple[int, int], tuple[float, memoryview]] = {}
        """(round, peer) → (when, its one entry)"""
        self._missed: dict[tuple[int, int], Fate] = {}

    def carry(self, t: int, fate: Fate | None, outgoing: list[memoryview]) -> list[Batch]:
        self._begin(t)
        fate = fate or Fate(1, len(self._links))
        ready = time.monotonic() + fate.stall_s
        while time.monotonic() < ready:
            self._listen(ready)
        self._send(t, outgoing)
        expected = {(t, peer): fate for peer in range(len(self._peers))}
        self._wait_for(expected, time.monotonic() + self._deadline_s)
        incoming = [batch for _, _, batch in self._take_visible(expected)]
        self._missed |= expected
        return incoming

    def overdue(self, wait: bool) -> list[Overdue]:
        if wait:
            self._wait_for(self._missed, math.inf)
            return self._take_visible(self._missed)
        earlier = {key: fate for key, fate in self._missed.items() if key[0] < self._round}
        for key in earlier:
            del self._missed[key]
        come = self._take_visible(earlier)
        self._missed |= earlier
        return come

    def _wait_for(self, expected: dict[tuple[int, int], Fate], deadline: float) -> None:
        while True:
            visible = max((self._visible_at(*item) for item in expected.items()), default=0.0)
            until = min(visible, deadline)
            if time.monotonic() >= until:
                break
            self._listen(until)
        while visible == math.inf and self._receive(0):  # what came while we had no CPU
            pass

    def _take_visible(self, expected: dict[tuple[int, int], Fate]) -> list[Overdue]:
        """Remove what has become visible from `expected`, and return it."""
        now, taken = time.monotonic(), []
        for (t, peer), fate in list(expected.items()):
            if self._visible_at((t, peer), fate) <= now:
                del expected[t, peer]
                _, entry = self._arrived.pop((t, peer))
                taken.append(Overdue(t, fate, Batch.of(entry, self._in[peer])))
        return taken

    def _visible_at(self, key: tuple[int, int], fate: Fate) -> float:
        if key not in self._arrived:
            return math.inf
        return self._arrived[key][0] + float(fate.latency_s[self._in[key[1]][0]])

    def _listen(self, until: float) -> None:
        left = until - time.monotonic()
        if not self._receive(int(min(max(left, 0) * 1e3, SLICE_MS))) and 0 < left < 1e-3:
            time.sleep(left)  # ZeroMQ waits in whole milliseconds

    def _file(self, t: int, peer: int, entries: memoryview) -> None:
        self._arrived[t, peer] = time.monotonic(), entries
