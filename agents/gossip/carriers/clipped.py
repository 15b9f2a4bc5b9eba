"""Clipped gossip (He, Karimireddy and Jaggi 2022): plain gossip in which no neighbour pulls hard.

Each column of (neighbour's value − own value) is cut to the radius before it is weighed. Two honest
ends cut alike, so their sum is kept; a liar adds at most its weight times the radius in a round.
"""

import numpy as np

from fedftrl.agents.channels import Channel
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.gossip.carriers.plain import PlainAverage, PlainPair
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel


class ClippedAverage(PlainAverage):
    def __init__(self, channel: Channel, context: CarrierContext) -> None:
        super().__init__(channel, context)
        self._radius = context.mixing.radius * context.world.agents

    def finish(self, t: int, up: Bools) -> None:
        _average(*self._arrays, self._weights, self._radius)


class ClippedPair(ClippedAverage, PlainPair):
    pass


@kernel
def _average(
    value: Floats,
    pending: Floats,
    heard: Floats,
    present: Bools,
    sources: Ints,
    starts: Ints,
    weights: Floats,
    radius: float,
) -> None:
    rows, width = value.shape
    pull = np.zeros(width)
    for row in range(rows):
        for link in range(starts[row], starts[row + 1]):
            if present[sources[link]]:
                for k in range(width):
                    difference = heard[sources[link], k] - value[row, k]
                    pull[k] += weights[link] * min(radius, max(-radius, difference))
        for k in range(width):
            value[row, k] = value[row, k] + pull[k] + pending[row, k]
            pull[k] = pending[row, k] = 0
