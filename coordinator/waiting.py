"""How long agents wait for latency, bandwidth and stragglers, and what then misses a deadline.

The simulated clock follows the rules of `simulation/transport/timed.py`, and only waiting moves it.
An agent stalls, sends, and ends its round when every link has brought its frame, or at the
deadline. A link carries one message after another, and its latency comes on top. At a barrier all
wait for the last.
"""

import numpy as np

from fedftrl.agents.wire.codec import select, sizes
from fedftrl.agents.wire.parts import Batch
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.limits import MAX_LINKS_WITH_MESSAGES
from fedftrl.base.links import Links
from fedftrl.base.packing import Memory
from fedftrl.coordinator.plan import Plan
from fedftrl.simulation.transport.transport import InProcess, Overdue
from fedftrl.topology.faults.fault import Fate
from fedftrl.topology.links import split_links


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
    if plan.engine.kind == "ray" or not plan.waits:
        return []
    if plan.engine.deadline_ms is not None and plan.replays:
        return ["no time is predicted, since the journal says which messages were late"]
    if 2 * plan.wired.graph.edges > MAX_LINKS_WITH_MESSAGES:
        return [f"no time is predicted for more than {MAX_LINKS_WITH_MESSAGES:,} links"]
    return []


class SimulatedClock:
    def __init__(self, plan: Plan) -> None:
        (links,) = split_links(plan.wired, plan.pairing, [plan.everyone])
        self._effects = plan.planned(links, lambda fault: fault.timed)
        self._links = links
        self._barrier_every = plan.engine.barrier_every
        deadline_ms = plan.engine.deadline_ms
        self._deadline_s = np.inf if deadline_ms is None else deadline_ms / 1e3
        capped = any(fault.seconds_per_byte for fault in plan.faults)
        self.needs_messages = (capped or deadline_ms is not None) and not plan.mixing.silent
        """If not, the times follow from the spec alone, and the clock needs no checkpoint."""
        self._round = np.zeros(1, dtype=np.int64)
        self._ended, self._free = np.zeros(len(links.agents)), np.zeros(len(links))

    @classmethod
    def of(cls, plan: Plan) -> "SimulatedClock | None":
        return cls(plan) if plan.waits and not why_unpredicted(plan) else None

    @property
    def seconds(self) -> float:
        return float(self._ended.max())

    def catch_up(self, last: int) -> None:
        while self._round[0] < last:
            self.pass_round(0)

    def pass_round(self, message_bytes: Ints | int) -> Floats:
        """Given the size of the message on each link, returns when each arrives."""
        self._round += 1
        t, links = int(self._round[0]), self._links
        fate = Fate.of(t, self._effects, len(links.agents), len(links))
        self._ended += fate.stall_s
        np.maximum(self._free, self._ended[links.neighbours], out=self._free)
        self._free += message_bytes * fate.seconds_per_byte
        arrivals, deadlines = self._free + fate.latency_s, self._ended + self._deadline_s
        np.maximum.at(self._ended, links.rows, np.minimum(arrivals, deadlines[links.rows]))
        if t % self._barrier_every == 0 and not self.needs_messages:
            self.pass_barrier([])
        return arrivals

    def pass_barrier(self, arrivals: list[Floats]) -> None:
        self._ended.fill(np.concatenate([self._ended, *arrivals]).max())

    def have_come(self, arrivals: Floats, links: Ints) -> Bools:
        come: Bools = arrivals <= self._ended[self._links.rows[links]]
        return come

    def memory(self) -> Memory:
        return {"round": self._round, "ended": self._ended, "free": self._free}


class OnTheClock(InProcess):
    """Shows the clock the size of each message, and holds back those that miss their deadline."""

    def __init__(self, links: Links, clock: SimulatedClock) -> None:
        super().__init__(links)
        self._clock = clock
        self._missed: list[tuple[Overdue, Floats]] = []

    def carry(self, t: int, fate: Fate | None, outgoing: list[memoryview]) -> list[Batch]:
        batches = super().carry(t, fate, outgoing)
        arrivals = self._clock.pass_round(sizes(batches[0]).clip(0) if batches else 0)
        if fate is None or not batches:
            return batches
        kept = batches[0]._replace(data=memoryview(bytes(batches[0].data)))  # the codec reuses it
        return [come.batch for come in self._sort(Overdue(t, fate, kept), arrivals)]

    def overdue(self, wait: bool) -> list[Overdue]:
        missed, self._missed = self._missed, []
        if wait:
            self._clock.pass_barrier([arrivals for _, arrivals in missed])
        return [come for held in missed for come in self._sort(*held)]

    def _sort(self, sent: Overdue, arrivals: Floats) -> list[Overdue]:
        """Give those that have come, and keep the rest."""
        come = self._clock.have_come(arrivals, sent.batch.links)
        if come.all():
            return [sent]
        if not come.any():
            self._missed.append((sent, arrivals))
            return []
        self._missed.append((sent._replace(batch=select(sent.batch, ~come)), arrivals[~come]))
        return [sent._replace(batch=select(sent.batch, come))]
