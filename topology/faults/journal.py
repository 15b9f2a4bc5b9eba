"""The journal of a run with deadlines, replayed as a fault.

A journal lists each message that missed its deadline, as (round, sender, receiver, arrived).
Every other message arrived in its own round.
"""

from dataclasses import dataclass

import numpy as np

from fedftrl.base.arrays import Ints
from fedftrl.topology.faults.fault import Effect, Fate, Fault, FaultContext

COLUMNS = ("round", "sender", "receiver", "arrived")


@dataclass(frozen=True, kw_only=True)
class Journal(Fault):
    entries: Ints
    """(n, 4)"""

    @property
    def harms(self) -> bool:
        return True

    def plan(self, context: FaultContext) -> Effect:
        sent, senders, receivers, arrived = self.entries[np.argsort(self.entries[:, 0])].T
        links = context.links.find(receivers, senders)
        own = links >= 0
        return _Replay(sent[own], links[own], (arrived - sent)[own])


@dataclass
class _Replay:
    sent: Ints
    links: Ints
    lag: Ints

    def apply(self, t: int, fate: Fate) -> None:
        entries = slice(*np.searchsorted(self.sent, [t, t + 1]))
        fate.lag[self.links[entries]] += self.lag[entries]
