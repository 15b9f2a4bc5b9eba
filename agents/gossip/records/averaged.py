"""Records that ride their channel: an agent adds V times a record's weight to its own value.

The network's mean then grows by that weight, as if each agent had applied the record. It takes no
room in a message, and whatever hides, codes or clips the channel does the same for the records.
"""

import numpy as np

from fedftrl.agents.channels import Records
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.base.arrays import Bools
from fedftrl.base.packing import Memory


class AveragedRecords:
    part = None

    def __init__(self, records: Records, context: CarrierContext) -> None:
        self._records = records
        self._agents = context.world.agents
        self._made = np.zeros(1, dtype=np.int64)

    def compose(self, t: int, speaking: Bools) -> None:
        records = self._records
        if made := np.count_nonzero(records.weights):
            records.into.add_at(records.columns, self._agents * records.weights)
            records.weights.fill(0)
            self._made += made

    def finish(self, t: int, up: Bools) -> None:
        """Nothing comes for it."""

    def memory(self) -> Memory:
        return {"made": self._made}
