"""Clipped gossip (He, Karimireddy and Jaggi 2022): plain gossip in which no neighbour pulls hard.

Each column of (neighbour's value − own value) is cut to the radius before it is weighed. Two honest
ends cut alike, so their sum is kept; a liar adds at most its weight times the radius in a round.
"""

from fedftrl.agents.channels import Channel
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.gossip.carriers import combine
from fedftrl.agents.gossip.carriers.plain import PlainAverage, PlainPair
from fedftrl.base.arrays import Bools


class ClippedAverage(PlainAverage):
    def __init__(self, channel: Channel, context: CarrierContext) -> None:
        super().__init__(channel, context)
        self._radius = context.mixing.radius * context.world.agents

    def finish(self, t: int, up: Bools) -> None:
        combine.clipped_average(*self._arrays, self._weights, self._radius)


class ClippedPair(ClippedAverage, PlainPair):
    pass
