"""The journal of a run with deadlines, replayed as a fault.

A journal lists each message that missed its deadline, as (round, sender, receiver, arrived).
Every other message arrived in its own round.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fedftrl.base.arrays import Ints
from fedftrl.base.limits import MAX_ROUNDS
from fedftrl.topology.faults.fault import During, Fate, Fault, FaultContext

COLUMNS = ("round", "sender", "receiver", "arrived")


@dataclass(frozen=True, kw_only=True)
class Journal(Fault):
    entries: Ints
    """(n, 4)"""

    harms = True

    def plan(self, context: FaultContext) -> During:
        sent, senders, receivers, arrived = self.entries[np.argsort(self.entries[:, 0])].T
        links = context.links.find(receivers, senders)
        own = links >= 0
        replay = partial(_replay, sent[own], links[own], (arrived - sent)[own])
        return During(range(1, MAX_ROUNDS + 1), replay)


def _replay(sent: Ints, links: Ints, lag: Ints, t: int, fate: Fate) -> None:
    entries = slice(*np.searchsorted(sent, [t, t + 1]))
    fate.lag[links[entries]] += lag[entries]
