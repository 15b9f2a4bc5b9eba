"""A block's gossip in message form: compose, carry, pass through the faults, take in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Protocol

import numpy as np

from fedftrl.agents.algorithm import Block
from fedftrl.agents.channels import Average, Channel, Maximum, PairAverage
from fedftrl.agents.gossip.carriers import Carrier, NeighbourMaximum, PlainAverage, PlainPair
from fedftrl.agents.gossip.conserving import ConservingAverage
from fedftrl.agents.gossip.flood import Flood
from fedftrl.agents.gossip.receipts import Receipts
from fedftrl.agents.gossip.tally import Tally, merge
from fedftrl.agents.wire.messages import Malformed, Message, MessageCodec
from fedftrl.base.packing import Memory
from fedftrl.topology.faults.fault import Fate
from fedftrl.topology.faults.inbox import Inbox
from fedftrl.topology.links import Links

Straggling = tuple[int, int, Fate, bytes]
"""A message that missed its round: (link, round sent, that round's fate, message)."""


class Transport(Protocol):
    def carry(self, t: int, fate: Fate | None, outgoing: list[Message]) -> list[Message]:
        """Send one message on each link, and return what each brought in this round."""

    def overdue(self, wait: bool) -> list[Straggling]:
        """Messages of earlier rounds that have come since. With `wait`, all of them."""


class InProcess:
    """Carries the links whose two ends are both in the block."""

    def __init__(self, links: Links) -> None:
        self._opposites: list[int] = links.find(links.neighbours, links.owners).tolist()

    def carry(self, t: int, fate: Fate | None, outgoing: list[Message]) -> list[Message]:
        return [outgoing[link] if link >= 0 else None for link in self._opposites]

    def overdue(self, wait: bool) -> list[Straggling]:
        return []


@dataclass(frozen=True)
class Mixing:
    conserving: bool = False
    unreliable: bool = False
    """Messages can be lost or late."""


class MessageExchange:
    def __init__(self, block: Block, links: Links, mixing: Mixing, transport: Transport) -> None:
        self._links = links
        self._transport = transport
        self._senders: list[int] = links.owners.tolist()
        self._neighbours: list[int] = links.neighbours.tolist()
        self._all_up = np.ones(len(links.agents), dtype=bool)
        self._acknowledges = mixing.conserving or mixing.unreliable
        self._receipts = Receipts(len(links))
        self.carriers = [self._carrier(channel, mixing) for channel in block.channels]
        self.flood = None
        if block.flood is not None:
            receipts = self._receipts if mixing.unreliable else None
            self.flood = Flood(block.flood, links, block.world, receipts)
            self.carriers.append(self.flood)
        self._places = list(enumerate(self.carriers, 3))
        """Each carrier, and the place of its part in a message."""
        self._codec = MessageCodec(len(self.carriers), floods=self.flood is not None)
        self.inbox = Inbox(links, block.world.rounds)
        self.tap: Callable[[int, int, list[Any]], None] | None = None
        """Is shown (round, link, fields) of each message that an agent takes in."""
        self._sizes: list[list[int]] = []
        self._messages, self._payload_bytes = np.zeros((2, len(links)), dtype=np.int64)
        self._bytes_by_round = np.zeros(block.world.rounds, dtype=np.int64)
        self._ticks, self._malformed = np.zeros((2, 1), dtype=np.int64)
        self._journal: list[tuple[int, int, int, int]] = []

    def _carrier(self, channel: Channel, mixing: Mixing) -> Carrier:
        if isinstance(channel, Maximum):
            return NeighbourMaximum(channel, self._links)
        assert isinstance(channel, Average)
        if mixing.conserving:
            return ConservingAverage(channel, self._links, self._receipts)
        if isinstance(channel, PairAverage):
            return PlainPair(channel, self._links)
        return PlainAverage(channel, self._links)

    def exchange(self, t: int, fate: Fate | None) -> None:
        """`fate` is None on a network where nothing goes wrong."""
        up = self._all_up if fate is None else ~fate.down
        outgoing = self._compose(t, up)
        self._sizes.append([len(message) if message else 0 for message in outgoing])
        incoming = self._transport.carry(t, fate, outgoing)
        if fate is None:
            self._take_in(t, enumerate(incoming))
        else:
            for link, message in enumerate(incoming):
                if message is not None:
                    self.inbox.post(link, t, t, fate, message)
            self._post_overdue(t, wait=False)
            self._take_in(t, self.inbox.collect(t, fate))
        for carrier in reversed(self.carriers):  # due records join an average's additions
            if struck := carrier.finish(t, up):
                self._malformed += struck

    def _compose(self, t: int, up: Any) -> list[Message]:
        acknowledges = self._receipts.heard if self._acknowledges else repeat(0)
        parts = [carrier.parts(t, up) for carrier in self.carriers]
        outgoing: list[Message] = []
        previous, message = None, None
        for fields in zip(self._senders, repeat(t), acknowledges, *parts, strict=False):
            if fields != previous:  # an agent mostly says the same on all its links
                silent = fields.count(None) == len(parts)
                previous, message = fields, None if silent else self._codec.encode(fields)
            outgoing.append(message)
        if up is not self._all_up:
            speaks = up[self._links.rows].tolist()
            outgoing = [m if spoken else None for m, spoken in zip(outgoing, speaks, strict=True)]
        if self._acknowledges:
            self._receipts.unanswered += np.array([m is not None for m in outgoing], dtype=bool)
        return outgoing

    def _take_in(self, t: int, deliveries: Iterable[tuple[int, Message]]) -> None:
        for link, message in deliveries:
            if message is None:
                continue
            try:
                fields = self._codec.decode(message)
                sent, acknowledges = fields[1], fields[2]
                if fields[0] != self._neighbours[link] or not 0 <= acknowledges <= t >= sent > 0:
                    raise Malformed
                for place, carrier in self._places:
                    part = fields[place]
                    if not (part is None or (type(part) is bytes and len(part) in carrier.sizes)):
                        raise Malformed
            except Malformed:
                self._malformed += 1
                continue
            for place, carrier in self._places:
                if fields[place]:
                    carrier.accept(t, link, sent, fields[place])
            if self._acknowledges:
                self._receipts.note(link, sent, acknowledges)
            if self.tap is not None:
                self.tap(t, link, fields)

    def _post_overdue(self, t: int, wait: bool) -> None:
        for link, sent, fate, message in self._transport.overdue(wait):
            self.inbox.post(link, sent, t, fate, message)
            self._journal.append((sent, self._neighbours[link], self._senders[link], t))

    def drain(self, last: int) -> None:
        """At a barrier: leave nothing on the links, and bring the counters up to date."""
        self._post_overdue(last + 1, wait=True)
        sizes = np.array(self._sizes, dtype=np.int64).reshape(len(self._sizes), len(self._links))
        self._messages += np.count_nonzero(sizes, axis=0)
        self._ticks += np.count_nonzero(sizes == 0)
        self._payload_bytes += sizes.sum(axis=0)
        self._bytes_by_round[last - len(sizes) : last] = sizes.sum(axis=1)
        self._sizes.clear()

    def tally(self) -> Tally:
        links, inbox = self._links, self.inbox
        own = Tally(
            sent=np.stack([links.owners, links.neighbours, self._messages, self._payload_bytes], 1),
            harmed=np.stack(
                [links.neighbours, links.owners, inbox.lost, inbox.late, inbox.repeated], 1
            ),
            bytes_by_round=self._bytes_by_round,
            journal=np.array(self._journal, dtype=np.int64).reshape(-1, 4),
            records=0 if self.flood is None else int(self.flood.made[0]),
            ticks=int(self._ticks[0]),
            malformed=int(self._malformed[0]),
        )
        return merge([own])

    def memory(self) -> Memory:
        counters = [self._messages, self._payload_bytes, self._bytes_by_round]
        counters += [self._ticks, self._malformed]
        carried = [part for carrier in self.carriers for part in carrier.memory()]
        return [*counters, self._journal, *carried, *self._receipts.memory(), *self.inbox.memory()]
