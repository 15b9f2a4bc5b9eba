"""What a transport is, and the one that needs no sockets."""

from typing import NamedTuple, Protocol

import numpy as np

from fedftrl.agents.wire.parts import Batch, Routes
from fedftrl.base.links import Links
from fedftrl.topology.faults.fault import Fate


class Overdue(NamedTuple):
    """Messages that missed the deadline of the round in which they were sent."""

    sent: int
    fate: Fate
    batch: Batch


class Transport(Protocol):
    routes: Routes

    def carry(self, t: int, fate: Fate | None, outgoing: list[memoryview]) -> list[Batch]:
        """Send each route's messages, and return those that came in this round."""

    def overdue(self, wait: bool) -> list[Overdue]:
        """Messages of earlier rounds that have come since. With `wait`, all of them."""


class InProcess:
    """Carries the links whose two ends are both in the block."""

    def __init__(self, links: Links) -> None:
        opposites = links.find(links.neighbours, links.owners)
        self._receivers = np.flatnonzero(opposites >= 0)
        self._once = np.ones(len(self._receivers), dtype=np.int64)
        self.routes = Routes.of([opposites[self._receivers]])

    def carry(self, t: int, fate: Fate | None, outgoing: list[memoryview]) -> list[Batch]:
        return [Batch(outgoing[-1], self._receivers, self._once)] if len(self._once) else []

    def overdue(self, wait: bool) -> list[Overdue]:
        return []
