"""Gossip on a graph with far more edges over time than at any one time.

The block is told its links a stretch of rounds at a time, and works on those alone. Between
stretches, what each link remembers is put away by the link's number among all that the block ever
has. A link's state starts as zeros, and zeros that are never written take no memory.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedftrl.agents.algorithm import Block
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.base.arrays import Ints
from fedftrl.base.links import Links
from fedftrl.base.packing import Memory
from fedftrl.simulation.gossip.exchange import MessageExchange
from fedftrl.simulation.gossip.tally import EVERY_NEIGHBOUR, Tally
from fedftrl.topology.faults.fault import Effect


@dataclass(frozen=True)
class Stretch:
    links: Links
    """Those that are up in it, or may still hold a late message."""
    numbers: Ints
    """(links,) ascending: each one's place among all of the block's."""
    effects: list[Effect]


class ChangingExchange(MessageExchange):
    def __init__(self, block: Block, none: Links, mixing: Mixing, degrees: Ints) -> None:
        """`none` has no link, and `degrees` counts all that each row ever has."""
        super().__init__(block, none, mixing)
        self._mixing, self._degrees = mixing, degrees
        self._stretch = Stretch(none, none.neighbours, [])
        self._total = int(degrees.sum())
        self.longest_entries = self._total * self._codec.room_a_link
        self._kept: Memory = {}
        self._by_link = set(self._make_room(self._kept, super().memory()))

    def _make_room(self, kept: Memory, state: Memory) -> list[int]:
        """An array that is empty where there is no link has a row for each. Returns their ids."""
        by_link = []
        for name, own in state.items():
            kept[name] = {} if isinstance(own, dict) else own
            if isinstance(own, dict):
                by_link += self._make_room(kept[name], own)
            elif isinstance(own, np.ndarray) and not len(own):
                kept[name] = np.zeros((self._total, *own.shape[1:]), own.dtype)
                by_link.append(id(kept[name]))
        return by_link

    def _pairs(self, kept: Memory, live: Memory) -> list[tuple[Any, Any]]:
        pairs = []
        for name, own in kept.items():
            pairs += self._pairs(own, live[name]) if isinstance(own, dict) else [(own, live[name])]
        return [(own, other) for own, other in pairs if own is not other]

    def relink(self, stretch: Stretch) -> None:
        super().__init__(self._block, stretch.links, self._mixing)
        self._stretch, self._bytes_by_round = stretch, self._kept["bytes_by_round"]
        for kept, live in self._pairs(self._kept, super().memory()):
            live[:] = kept[stretch.numbers] if id(kept) in self._by_link else kept
        self.inbox.renumber(stretch.numbers.searchsorted)

    def settle(self, last: int) -> None:
        numbers = self._stretch.numbers
        self._absences += (self._total - len(numbers)) * (last - self._played)
        super().settle(last)
        self.inbox.renumber(numbers.take)
        for kept, live in self._pairs(self._kept, super().memory()):
            if id(kept) not in self._by_link:
                kept[:] = live
            elif kept[numbers].tobytes() != live.tobytes():
                kept[numbers] = live

    def tally(self) -> Tally:
        """With one row for each agent: what it sent, and what befell the messages to it."""
        self.relink(self._stretch)  # a checkpoint may have been loaded since
        kept, firsts = self._kept, self._degrees.cumsum() - self._degrees
        ends = self._block.agents, np.full(len(firsts), EVERY_NEIGHBOUR)

        def summed(counts: Memory, *names: str) -> Ints:
            return np.column_stack([*ends, *(np.add.reduceat(counts[n], firsts) for n in names)])

        sent = summed(kept["traffic"], "messages", "payload_bytes")
        ticks = self._played[0] * self._total - self._absences[0] - sent[:, 2].sum()
        harmed = summed(kept["inbox"], "lost", "late", "repeated")
        return replace(super().tally(), sent=sent, harmed=harmed, ticks=int(ticks))

    def memory(self) -> Memory:
        return self._kept
