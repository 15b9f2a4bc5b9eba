"""Planned absences of a block's links and agents. Unlike faults, agents know these in advance."""

import numpy as np

from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.links import Links
from fedftrl.topology.faults.fault import Fate
from fedftrl.topology.faults.membership import Presence
from fedftrl.topology.graph import Graph

_WIND_DOWN = 8
"""A lossy link takes no new gossip mass in the last 8 rounds of a contact (half of a shorter one),
since mass that is lost then might never be sent again."""


class Spans:
    """Tracks which items are inside one of their ranges of rounds. Call `at` in order of time."""

    def __init__(self, count: int, items: Ints, firsts: Ints, lasts: Ints) -> None:
        rounds = np.append(firsts, lasts + 1)
        order = np.argsort(rounds, kind="stable")
        self._rounds, self._items = rounds[order], np.tile(items, 2)[order]
        self._changes = np.repeat([1, -1], len(items))[order]
        self._open = np.zeros(count, dtype=np.int64)
        self._done = 0

    def at(self, t: int) -> Bools:
        due = slice(self._done, int(self._rounds.searchsorted(t, side="right")))
        np.add.at(self._open, self._items[due], self._changes[due])
        self._done = due.stop
        return self._open > 0


class Contacts:
    def __init__(self, graph: Graph, links: Links, lossy: bool, rounds: int) -> None:
        assert graph.contacts is not None
        low, high, *span = graph.contacts.T
        found = np.append(links.find(low, high), links.find(high, low))
        own, (firsts, lasts) = found[found >= 0], np.tile(span, 2)[:, found >= 0]
        wind_down = np.minimum(_WIND_DOWN, (lasts - firsts + 1) // 2)
        margins = np.where(lossy & (lasts < rounds), wind_down, 0)
        self._up = Spans(len(links), own, firsts, lasts)
        self._lasting = Spans(len(links), own, firsts, lasts - margins)

    def apply(self, t: int, fate: Fate) -> None:
        fate.absent |= ~self._up.at(t)
        fate.closing |= ~self._lasting.at(t)


class Members:
    def __init__(self, presence: Presence, links: Links) -> None:
        self._firsts = presence.firsts
        self._away = ~presence.present[:, links.agents]
        self._absent = self._away[:, links.rows] | ~presence.present[:, links.neighbours]

    def apply(self, t: int, fate: Fate) -> None:
        stretch = self._firsts.searchsorted(t, side="right") - 1
        fate.down |= self._away[stretch]
        fate.absent |= self._absent[stretch]
