"""The host's gossip, where no message need be sent."""

import numpy as np

from fedftrl.agents.algorithm import Block
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.gossip.shortcut.computed_traffic import ComputedTraffic
from fedftrl.agents.gossip.shortcut.whole_graph import WholeGraph
from fedftrl.agents.gossip.tally import Tally
from fedftrl.agents.gossip.ways import ways_of
from fedftrl.base.arrays import Ints
from fedftrl.base.packing import Memory
from fedftrl.topology.faults.fault import Fate
from fedftrl.topology.network import Network


class Shortcut:
    def __init__(self, block: Block, mixing: Mixing, network: Network, pairing: Ints) -> None:
        world = block.world
        made = np.zeros((0 if block.flood is None else world.rounds, world.agents), dtype=bool)
        self._whole = WholeGraph(world, network, pairing, made)
        self._steps = []
        for channel, way in reversed(ways_of(block, mixing)):
            assert way.shortcut is not None
            self._steps.append(way.shortcut(channel, self._whole))
        self._traffic = ComputedTraffic(block, mixing, self._whole)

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
