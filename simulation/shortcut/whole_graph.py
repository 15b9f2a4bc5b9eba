"""Each channel's shortcut: a round of gossip for every agent at once, without messages.

They give the message form's values bit for bit, except on a complete graph too large for its
links to be listed, where they sum in another order.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from fedftrl.agents.algorithm import Block, World
from fedftrl.agents.channels import Average, Channel, Maximum, PairAverage, Records
from fedftrl.agents.gossip.carrier import FixedPoint
from fedftrl.agents.gossip.carriers import plain
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.gossip.records import ledger
from fedftrl.agents.gossip.records.tree import run_calendar
from fedftrl.agents.gossip.ways import ways_of
from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.packing import Memory
from fedftrl.simulation.gossip.tally import Tally
from fedftrl.simulation.shortcut import dense
from fedftrl.simulation.shortcut.computed_traffic import ComputedTraffic
from fedftrl.topology.faults.fault import Fate
from fedftrl.topology.network import Network

_LARGEST_LISTED = 256

Step = Callable[[int], None]


@dataclass(frozen=True)
class WholeGraph:
    world: World
    network: Network
    pairing: Ints
    made: Bools
    """(T, V) who made a record when, which the shortcut of the records fills in."""
    memory: Memory = field(default_factory=dict)
    """Where a shortcut puts what it must remember."""

    @property
    def unlisted(self) -> bool:
        return self.network.weights is None and self.network.graph.size > _LARGEST_LISTED


def averages(channels: list[Average], whole: WholeGraph) -> Step:
    if whole.unlisted:
        return partial(_mean, channels)
    average = dense.averager(whole.network, channels)
    return lambda t: average()


def maximum(channel: Channel, whole: WholeGraph) -> Step:
    if whole.unlisted:
        return partial(_highest, channel)
    value, links = channel.value, (whole.network.graph.neighbours, whole.network.graph.starts)
    return lambda t: plain.maximum(value, channel.pending, value.copy(), channel.open, *links)


def pair_average(channel: Channel, whole: WholeGraph) -> Step:
    return partial(_average_pair, channel, whole.pairing)


def flood(records: Records, whole: WholeGraph) -> Step:
    pending, world = records.into.pending, whole.world
    calendar = ledger.empty_ledger(1, pending.shape[1], world.diameter, world.rounds)
    whole.memory["calendar"] = calendar
    arrays = *records.hold(), whole.made, pending
    return lambda t: ledger.run_calendar(calendar, t, *arrays)


def tree(records: Records, whole: WholeGraph) -> Step:
    pending, world, numbers = records.into.pending, whole.world, FixedPoint.of(whole.world)
    calendar = np.zeros((min(world.diameter, world.rounds) + 2, pending.shape[1]), dtype=np.int64)
    total = np.zeros(pending.shape[1], dtype=np.int64)
    whole.memory.update(calendar=calendar, total=total)
    arrays = *records.hold(), numbers.resolution, whole.made, total, pending

    def step(t: int) -> None:
        if (agent := run_calendar(calendar, t, *arrays)) >= 0:
            raise numbers.out_of_range(agent, t)

    return step


SHORTCUTS: dict[tuple[type, str], Callable[[Any, WholeGraph], Step]] = {
    (PairAverage, "plain"): pair_average,
    (Maximum, "plain"): maximum,
    (Records, "flood"): flood,
    (Records, "tree"): tree,
}
AVERAGE = Average, "plain"
"""These are keys of `agents/gossip/ways.py`. A run with any other way sends its messages."""


def has_shortcut(block: Block, mixing: Mixing) -> bool:
    return all(way == AVERAGE or way in SHORTCUTS for _, way in ways_of(block, mixing))


class Shortcut:
    """The host's gossip, where no message need be sent."""

    def __init__(self, block: Block, mixing: Mixing, network: Network, pairing: Ints) -> None:
        world, ways = block.world, ways_of(block, mixing)[::-1]
        made = np.zeros((0 if block.flood is None else world.rounds, world.agents), dtype=bool)
        whole = self._whole = WholeGraph(world, network, pairing, made)
        self._steps = [SHORTCUTS[way](carried, whole) for carried, way in ways if way != AVERAGE]
        if together := [channel for channel in block.channels if type(channel) is Average]:
            self._steps.append(averages(together, whole))
        self._traffic = ComputedTraffic(block, mixing, network, pairing, made)

    def finish(self, t: int, fate: Fate | None) -> None:
        self._traffic.note()
        for step in self._steps:
            step(t)

    def settle(self, last: int) -> None:
        self._traffic.settle(last)

    def tally(self) -> Tally:
        return self._traffic.tally()

    def memory(self) -> Memory:
        return {"records": self._whole.memory, "traffic": self._traffic.memory()}


def _average_pair(channel: Channel, pairing: Ints, t: int) -> None:
    value = channel.value
    if len(pairing):
        one, other = pairing[t - 1]
        half = 0.5 * (value[other] - value[one])
        if channel.open[other]:
            value[one] += half
        if channel.open[one]:
            value[other] -= half
    value += channel.pending
    channel.pending.fill(0)


def _mean(channels: list[Average], t: int) -> None:
    for channel in channels:
        value, said = channel.value, channel.value[channel.open]
        value *= 1 - len(said) / len(value)
        value += said.sum(axis=0) / len(value)
        value += channel.pending
        channel.pending.fill(0)


def _highest(channel: Channel, t: int) -> None:
    value = channel.value
    np.maximum(value, value[channel.open].max(axis=0, initial=-np.inf), out=value)
    np.maximum(value, channel.pending, out=value)
    channel.pending.fill(-np.inf)
