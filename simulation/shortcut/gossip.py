"""The host's gossip, where no message need be sent."""

import numpy as np

from fedftrl.agents.algorithm import Block
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.gossip.ways import ways_of
from fedftrl.base.arrays import Ints
from fedftrl.base.packing import Memory
from fedftrl.simulation.gossip.tally import Tally
from fedftrl.simulation.shortcut.computed_traffic import ComputedTraffic
from fedftrl.simulation.shortcut.whole_graph import SHORTCUTS, WholeGraph
from fedftrl.topology.faults.fault import Fate
from fedftrl.topology.network import Network


class Shortcut:
    def __init__(self, block: Block, mixing: Mixing, network: Network, pairing: Ints) -> None:
        world = block.world
        made = np.zeros((0 if block.flood is None else world.rounds, world.agents), dtype=bool)
        self._whole = WholeGraph(world, network, pairing, made)
        ways = reversed(ways_of(block, mixing))
        self._steps = [SHORTCUTS[way](carried, self._whole) for carried, way in ways]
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
