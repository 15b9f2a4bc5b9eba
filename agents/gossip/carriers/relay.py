"""The carriers of `Broadcast` and `Inbox`, which mix nothing and only lay out what was heard."""

import numpy as np

from fedftrl.agents.channels import Broadcast, Inbox
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.wire.parts import Part
from fedftrl.base.arrays import Bools, Floats
from fedftrl.base.packing import Memory, Resizable


class Relay:
    def __init__(self, channel: Broadcast, context: CarrierContext) -> None:
        links = context.links
        self._channel = channel
        self._rows, self._places = links.rows, np.arange(len(links)) - links.starts[links.rows]
        self._spoke = np.zeros(len(links.agents), dtype=bool)
        self.part = Part(channel.value, links.rows, channel.open)
        channel.neighbours[self._rows, self._places] = links.neighbours
        channel.weights[self._rows, self._places] = links.weights

    def compose(self, t: int, speaking: Bools) -> None:
        self._spoke = speaking

    def shift(self, amounts: Floats) -> None:
        self._channel.value += amounts

    def finish(self, t: int, up: Bools) -> None:
        channel, fresh = self._channel, self.part.fresh
        cells = self._rows[fresh], self._places[fresh]
        channel.heard[cells] = self.part.heard[fresh]
        channel.sent_in[cells] = self.part.sent_in[fresh]
        channel.open &= ~self._spoke

    def memory(self) -> Memory:
        return {"newest": self.part.sent_in}


class InboxRelay(Relay):
    """It hands over every message that came, oldest first."""

    def __init__(self, channel: Inbox, context: CarrierContext) -> None:
        super().__init__(channel, context)
        self._links = context.links
        self._queue = Resizable(np.empty((0, 2 + channel.value.shape[1])))
        """Those not yet handed over: each one's link, its round, and its numbers."""
        channel.neighbours.fill(-1)
        channel.weights.fill(0)

    def hear(self) -> None:
        """Call it after each batch, which has at most one message a link."""
        part, links = self.part, np.flatnonzero(self.part.fresh)
        come = np.column_stack([links, part.sent_in[links], part.heard[links]])
        self._queue.array = np.vstack([self._queue.array, come])
        part.fresh.fill(False)
        part.sent_in.fill(0)  # so that the codec lets an older message through

    def finish(self, t: int, up: Bools) -> None:
        channel, queue = self._channel, self._queue.array
        channel.open &= ~self._spoke
        channel.neighbours[up], channel.weights[up], channel.sent_in[up] = -1, 0, 0
        channel.heard[up] = 0
        queue = queue[np.lexsort((queue[:, 0], queue[:, 1], self._rows[queue[:, 0].astype(int)]))]
        links = queue[:, 0].astype(int)
        rows = self._rows[links]
        places = np.arange(len(rows)) - rows.searchsorted(rows)
        fits = up[rows] & (places < channel.sent_in.shape[1])
        cells, links = (rows[fits], places[fits]), links[fits]
        channel.neighbours[cells] = self._links.neighbours[links]
        channel.weights[cells] = self._links.weights[links]
        channel.sent_in[cells], channel.heard[cells] = queue[fits, 1], queue[fits, 2:]
        self._queue.array = queue[~fits]

    def memory(self) -> Memory:
        return {"queue": self._queue}
