"""The journal of a run with deadlines, replayed as a fault.

A journal lists each message that missed its deadline, as (round, sender, receiver, arrived).
Every other message arrived in its own round.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from fedftrl.base.arrays import Ints
from fedftrl.base.limits import MAX_ROUNDS
from fedftrl.base.tables import find_header, headed, read_sheet
from fedftrl.topology.faults.fault import During, Fate, Fault, FaultContext
from fedftrl.topology.graph import Graph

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


def read_journal(path: Path, graph: Graph, rounds: int) -> Journal:
    sheet = read_sheet(path).without_footnotes()
    if find_header(sheet, COLUMNS) == len(sheet) - 1:
        return Journal(entries=np.empty((0, 4), dtype=np.int64))
    body = (table := headed(sheet, COLUMNS)).body
    numbers = body.numbers(list(map(table.column, COLUMNS)), COLUMNS)
    sent, senders, receivers, arrived = numbers.T
    links = senders * graph.size + receivers
    linked = np.isin(links, graph.owners * graph.size + graph.neighbours)
    first = np.zeros(len(numbers), dtype=bool)
    first[np.unique(numbers[:, :3], axis=0, return_index=True)[1]] = True
    for bad, cause in (
        ((numbers != np.floor(numbers)).any(axis=1), "these must be whole numbers"),
        (~linked | (receivers < 0) | (receivers >= graph.size), "the graph has no such link"),
        ((sent < 1) | (sent > rounds), f"the run has rounds 1 to {rounds}"),
        (
            (arrived <= sent) | (arrived > rounds + 1),
            f"arrived must be after round, and at most {rounds + 1}",
        ),
        (~first, "this message is listed twice"),
    ):
        body.refuse(bad, cause)
    return Journal(entries=numbers.astype(np.int64))
