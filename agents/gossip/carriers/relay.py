"""The carrier of a `Broadcast` channel, which mixes nothing and only lays out what was heard."""

import numpy as np

from fedftrl.agents.channels import Broadcast
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.wire.parts import Part
from fedftrl.base.arrays import Bools, Floats
from fedftrl.base.packing import Memory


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
        channel.heard[cells], channel.sent_in[cells] = (
            self.part.heard[fresh],
            self.part.sent_in[fresh],
        )
        channel.open &= ~self._spoke

    def memory(self) -> Memory:
        return {"newest": self.part.sent_in}
