"""Plain gossip: an agent sends a channel's value as it stood, the same on each of its links."""

import numpy as np

from fedftrl.agents.channels import Channel
from fedftrl.agents.gossip.carrier import CarrierContext, Turns
from fedftrl.agents.gossip.carriers import combine
from fedftrl.agents.wire.parts import NOTHING, Part
from fedftrl.base.arrays import Bools, Floats
from fedftrl.base.packing import Memory


class PlainCarrier:
    def __init__(self, channel: Channel, context: CarrierContext, timely: bool = False) -> None:
        links = context.links
        part = self.part = Part(channel.value, links.rows.copy(), channel.open, timely=timely)
        each = np.arange(len(links))
        self._arrays = channel.value, channel.pending, part.heard, part.fresh, each, links.starts

    def compose(self, t: int, speaking: Bools) -> None:
        """The part is the channel's own arrays."""

    def memory(self) -> Memory:
        return {}


class PlainAverage(PlainCarrier):
    """A lost or late message counts as "keep my own value"."""

    def __init__(self, channel: Channel, context: CarrierContext) -> None:
        super().__init__(channel, context, timely=True)
        self._weights = context.links.weights

    def shift(self, amounts: Floats) -> None:
        self.part.said += amounts

    def finish(self, t: int, up: Bools) -> None:
        combine.average(*self._arrays, self._weights)


class PlainPair(PlainAverage):
    def __init__(self, channel: Channel, context: CarrierContext) -> None:
        super().__init__(channel, context)
        self._weights = np.full(len(context.links), 0.5)
        self._rows = context.links.rows
        self._turns = Turns(context.links)

    def compose(self, t: int, speaking: Bools) -> None:
        self.part.sources.fill(NOTHING)
        for link in self._turns[t]:
            self.part.sources[link] = self._rows[link]


class NeighbourMaximum(PlainCarrier):
    """A maximum only grows, so a late message still counts, and the newest says all."""

    def finish(self, t: int, up: Bools) -> None:
        combine.maximum(*self._arrays)
