"""Plain gossip: an agent sends a channel's value as it stood, the same on each of its links.

The shortcut calls these kernels too. Link i brought `heard[sources[i]]`, if `present` there, and a
link that brought nothing counts as the row's own value. Links are summed in order.
"""

import numpy as np

from fedftrl.agents.channels import Channel
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.wire.parts import NOTHING, Part
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.packing import Memory


class PlainCarrier:
    def __init__(self, channel: Channel, context: CarrierContext, timely: bool = False) -> None:
        links = self._links = context.links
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
        self._weights = np.full(len(self._links), 0.5) if channel.paired else self._links.weights

    def shift(self, amounts: Floats) -> None:
        self.part.said += amounts

    def finish(self, t: int, up: Bools) -> None:
        average(*self._arrays, self._weights)


class PlainPair(PlainAverage):
    def compose(self, t: int, speaking: Bools) -> None:
        self.part.sources.fill(NOTHING)
        for link in self._links.by_turn.get(t, []):
            self.part.sources[link] = self._links.rows[link]


class NeighbourMaximum(PlainCarrier):
    """A maximum only grows, so a late message still counts, and the newest says all."""

    def finish(self, t: int, up: Bools) -> None:
        maximum(*self._arrays)


@kernel
def average(
    value: Floats,
    pending: Floats,
    heard: Floats,
    present: Bools,
    sources: Ints,
    starts: Ints,
    weights: Floats,
) -> None:
    rows, width = value.shape
    pull = np.zeros(width)
    for row in range(rows):
        for link in range(starts[row], starts[row + 1]):
            source, weight = sources[link], weights[link]
            if present[source]:
                for k in range(width):
                    pull[k] += weight * (heard[source, k] - value[row, k])
        for k in range(width):
            value[row, k] = value[row, k] + pull[k] + pending[row, k]
            pull[k] = pending[row, k] = 0


@kernel
def maximum(
    value: Floats, pending: Floats, heard: Floats, present: Bools, sources: Ints, starts: Ints
) -> None:
    rows, width = value.shape
    for row in range(rows):
        for link in range(starts[row], starts[row + 1]):
            source = sources[link]
            if present[source]:
                for k in range(width):
                    value[row, k] = max(value[row, k], heard[source, k])
        for k in range(width):
            value[row, k] = max(value[row, k], pending[row, k])
            pending[row, k] = -np.inf


@kernel
def average_together(
    values: tuple[Floats, ...], added: tuple[Floats, ...], opened: tuple[Bools, ...],
    sources: Ints, starts: Ints, weights: Floats,
) -> None:  # fmt: skip
    """Several channels of a block that holds every agent, in one call."""
    for n, value in enumerate(values):
        average(value, added[n], value.copy(), opened[n], sources, starts, weights)
