"""How long agents wait for latency, bandwidth and stragglers.

The prediction follows the rules of `agents/transport/timed.py` on a clock that only waiting moves.
An agent stalls, sends, and ends its round when every link has brought its frame. A link carries one
message after another, and its latency comes on top. At a barrier all wait for the last.
"""

import numpy as np

from fedftrl.agents.transport.transport import InProcess
from fedftrl.agents.wire.codec import sizes
from fedftrl.agents.wire.parts import Batch
from fedftrl.base.arrays import Ints
from fedftrl.base.limits import MAX_LINKS_WITH_MESSAGES
from fedftrl.base.packing import Memory
from fedftrl.coordinator.plan import Plan
from fedftrl.topology.faults.fault import Fate, FaultContext
from fedftrl.topology.faults.kill import Kill
from fedftrl.topology.links import Links, split_links


def longest_wait_s(plan: Plan) -> float:
    """A generous bound on a wait in which no round ends. It is 0 if no fault makes agents wait."""
    world = plan.world
    message = 100 + sum(12 * (channel.value.size + 2) for channel in plan.declared.channels)
    if plan.declared.flood is not None:
        flooded = 16 * world.agents * (world.diameter + 2) * plan.mixing.period
        message += flooded if plan.mixing.records == "flood" else 8 * world.arms
    # With deadlines, messages queue up until the next barrier.
    queued = message * (1 if plan.engine.deadline_ms is None else plan.engine.barrier_every)
    return sum(fault.longest_wait_s + queued * fault.seconds_per_byte for fault in plan.faults)


def why_unpredicted(plan: Plan) -> list[str]:
    """Notes on what the local engine cannot work out."""
    if plan.engine.kind == "ray" or not _waits(plan):
        return []
    if plan.engine.deadline_ms is not None:
        return ["no time is predicted, since under a deadline it decides which messages count"]
    if 2 * plan.network.graph.edges > MAX_LINKS_WITH_MESSAGES:
        return [f"no time is predicted for more than {MAX_LINKS_WITH_MESSAGES:,} links"]
    return []


def _waits(plan: Plan) -> bool:
    return any(fault.timed and not isinstance(fault, Kill) for fault in plan.faults)


class Prediction:
    def __init__(self, plan: Plan) -> None:
        (links,) = split_links(plan.network, plan.pairing, [plan.everyone])
        planned = (
            fault.plan(FaultContext(plan.network.graph, links, plan.seed, f"fault {number}"))
            for number, fault in enumerate(plan.faults)
            if fault.timed
        )
        self._effects = [effect for effect in planned if effect is not None]
        self._links = links
        self._barrier_every = plan.engine.barrier_every
        self.needs_sizes = any(fault.seconds_per_byte for fault in plan.faults)
        """If not, it is a function of the spec, and needs neither messages nor a checkpoint."""
        self._round = np.zeros(1, dtype=np.int64)
        self._ended, self._free = np.zeros(len(links.agents)), np.zeros(len(links))

    @classmethod
    def of(cls, plan: Plan) -> "Prediction | None":
        return cls(plan) if _waits(plan) and not why_unpredicted(plan) else None

    @property
    def seconds(self) -> float:
        return float(self._ended.max())

    def catch_up(self, last: int) -> None:
        while self._round[0] < last:
            self.pass_round(0)

    def pass_round(self, message_bytes: Ints | int) -> None:
        """`message_bytes` is what each link brings its owner."""
        self._round += 1
        t, links = int(self._round[0]), self._links
        fate = Fate(len(links.agents), len(links))
        for effect in self._effects:
            effect.apply(t, fate)
        self._ended += fate.stall_s
        np.maximum(self._free, self._ended[links.neighbours], out=self._free)
        self._free += message_bytes * fate.seconds_per_byte
        np.maximum.at(self._ended, links.rows, self._free + fate.latency_s)
        if t % self._barrier_every == 0:
            self._ended.fill(self.seconds)

    def memory(self) -> Memory:
        return {"round": self._round, "ended": self._ended, "free": self._free}


class Metered(InProcess):
    """Shows a prediction the size of each message."""

    def __init__(self, links: Links, prediction: Prediction) -> None:
        super().__init__(links)
        self._prediction = prediction

    def carry(self, t: int, fate: Fate | None, outgoing: list[memoryview]) -> list[Batch]:
        batches = super().carry(t, fate, outgoing)
        self._prediction.pass_round(sizes(batches[0]).clip(0) if batches else 0)
        return batches
