"""`mixing = "none"` and `"central"`: each row is a whole network of one, and nothing is sent."""

import numpy as np

from fedftrl.agents.algorithm import Block
from fedftrl.agents.channels import Maximum, Sum
from fedftrl.base.packing import Memory
from fedftrl.simulation.gossip.tally import Tally
from fedftrl.topology.faults.fault import Fate


class Alone:
    def __init__(self, block: Block) -> None:
        self._block = block

    def finish(self, t: int, fate: Fate | None) -> None:
        for channel in self._block.channels:
            if isinstance(channel, Sum):
                np.copyto(channel.value, channel.pending, where=channel.waiting[:, None])
                channel.answered[:] = channel.asked
            elif isinstance(channel, Maximum):
                np.maximum(channel.value, channel.pending, out=channel.value)
            else:
                channel.value += channel.pending
            channel.pending.fill(channel.neutral)

    def settle(self, last: int) -> None:
        """Nothing is counted."""

    def tally(self) -> Tally:
        return Tally(np.zeros(self._block.world.rounds, dtype=np.int64))

    def memory(self) -> Memory:
        return {}
