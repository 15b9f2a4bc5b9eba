"""A block's gossip in message form. It does no I/O: bytes go out of `compose` and into `receive`.

A round is `compose`, any number of `receive`, and `finish`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from fedftrl.agents.algorithm import Block
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.gossip.carriers.relay import InboxRelay
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.gossip.ways import carriers_of
from fedftrl.agents.privacy.masks import Handshake
from fedftrl.agents.wire.codec import RECORD, Codec, fields, spoken
from fedftrl.agents.wire.parts import Batch, Part, Receipts, RecordsPart, Routes
from fedftrl.base.arrays import Bools
from fedftrl.base.links import Links
from fedftrl.base.packing import Memory
from fedftrl.simulation.gossip.receiver import Receiver, StallLog
from fedftrl.simulation.gossip.tally import Tally, merge
from fedftrl.topology.faults.fault import Falsifier, Fate

_GREETING = 64
"""What a greeting, with its public key, can take beyond a message."""


class MessageExchange:
    """A `fate` of None is a round in which nothing goes wrong."""

    def __init__(self, block: Block, links: Links, mixing: Mixing) -> None:
        self._links = links
        self._receipts = Receipts(len(links))
        self._sends, self._hears = (
            (weights > 0) | (not mixing.one_way) for weights in (links.shares, links.weights)
        )
        self._usable = self._sends.copy()
        masked = mixing.masks and block.channels
        self.handshake = Handshake(links, block.channels, mixing.exact_replay) if masked else None
        context = CarrierContext(
            links, block.world, mixing, self._receipts, self._usable, self.handshake
        )
        self.carriers = carriers_of(block, context)
        self._block = block
        self.records = self.carriers[-1] if len(self.carriers) > len(block.channels) else None
        self._inboxes = [c for c in self.carriers if isinstance(c, InboxRelay)]
        parts = [carrier.part for carrier in self.carriers]
        flood = next((part for part in parts if isinstance(part, RecordsPart)), None)
        self._codec = Codec(
            links.owners,
            links.neighbours,
            [part for part in parts if isinstance(part, Part)],
            flood,
            self._receipts if mixing.acknowledges else None,
        )
        # An origin makes one record a round. On a lossy network all of them may be unacknowledged.
        rounds = block.world.rounds if mixing.network == "lossy" else mixing.period
        records = block.world.agents * rounds * RECORD.itemsize if flood else 0
        self.longest_entries = self._codec.room + len(links) * (records + _GREETING)
        """The most bytes that the block's neighbours can send it in one round, or as greetings."""
        self._schedule = Schedule(mixing.period, block) if mixing.period > 1 else None
        self.inbox = Receiver(links, block.world.rounds)
        self._stalls = StallLog(context)
        self.tap: Callable[[int, int, list[Any]], None] | None = None
        """Is shown (round, link, fields) of each message that reaches an agent."""
        self._all_up = np.ones(len(links.agents), dtype=bool)
        self._bytes_by_round = np.zeros(block.world.rounds, dtype=np.int64)
        self._played, self._absences = np.zeros((2, 1), dtype=np.int64)
        self._journal: list[tuple[int, int, int, int]] = []

    def compose(self, t: int, fate: Fate | None, routes: Routes) -> list[memoryview]:
        """The messages of each route, good until the next round."""
        if fate is None:
            return self._on_schedule(t, self._all_up, self._sends, routes)
        speaking, there = ~fate.down, self._sends & ~fate.absent
        np.logical_and(there, ~fate.closing, out=self._usable)
        self._absences += np.count_nonzero(self._sends & fate.absent)
        with self._lying(t, fate.lies):
            return self._on_schedule(t, speaking, there & speaking[self._links.rows], routes)

    @contextmanager
    def _lying(self, t: int, lies: list[Falsifier]) -> Iterator[None]:
        """A carrier that can lie has `shift`, which adds amounts to the values that it sends."""
        arms, told = self._block.world.arms, []
        for lie in lies:
            for channel, carrier in zip(self._block.channels, self.carriers, strict=False):
                if shift := getattr(carrier, "shift", None):
                    better = channel.better if channel.value.shape[1] == arms else 0
                    told.append((shift, lie(t, channel.value, better)))
        for shift, error in told:
            shift(error)
        yield
        for shift, error in told:
            shift(-error)

    def _on_schedule(
        self, t: int, speaking: Bools, live: Bools, routes: Routes
    ) -> list[memoryview]:
        if self._schedule is None:
            return self._encode(t, speaking, live, routes)
        with self._schedule.turn(t, speaking) as talks:
            return self._encode(t, speaking & talks, live & talks, routes)

    def _encode(self, t: int, speaking: Bools, live: Bools, routes: Routes) -> list[memoryview]:
        for carrier in self.carriers:
            carrier.compose(t, speaking)
        outgoing = self._codec.encode(t, live, routes)
        self._bytes_by_round[t - 1] = self._codec.last_bytes
        return outgoing

    def receive(self, t: int, fate: Fate | None, batch: Batch) -> None:
        """Take messages of this round."""
        if fate is None:
            self._deliver(t, batch)
        else:
            self.inbox.post(batch, t, t, fate)

    def receive_overdue(self, t: int, sent: int, fate: Fate, batch: Batch) -> None:
        """Take messages that missed the deadline of round `sent`, with that round's fate."""
        self.inbox.post(batch, sent, t, fate)
        links = self._links
        for link in batch.links[spoken(batch)].tolist():
            self._journal.append((sent, int(links.neighbours[link]), int(links.owners[link]), t))

    def finish(self, t: int, fate: Fate | None) -> None:
        up = self._all_up
        if fate is not None:
            up = ~fate.down
            for batch in self.inbox.collect(t, fate):
                self._deliver(t, batch)
            self._stalls.note(t, fate, self.inbox.missed)
        for carrier in reversed(self.carriers):
            carrier.finish(t, up)

    def _deliver(self, t: int, batch: Batch) -> None:
        self._codec.decode(t, batch)
        for inbox in self._inboxes:
            inbox.hear()
        if self.tap is not None:
            for link, message in fields(batch):
                self.tap(t, link, message)

    def settle(self, last: int) -> None:
        self._played[0] = last

    def tally(self) -> Tally:
        links, inbox, codec = self._links, self.inbox, self._codec
        sent = links.owners, links.neighbours, codec.messages, codec.payload_bytes
        harmed = links.neighbours, links.owners, inbox.lost, inbox.late, inbox.repeated
        link_rounds = self._played[0] * self._sends.sum() - self._absences[0]
        own = Tally(
            sent=np.column_stack(sent)[self._sends],
            harmed=np.column_stack(harmed)[self._hears],
            bytes_by_round=self._bytes_by_round,
            journal=np.array(self._journal, dtype=np.int64).reshape(-1, 4),
            records=int(self._records_memory().get("made", [0])[0]),
            ticks=int(link_rounds - codec.messages.sum()),
            malformed=codec.malformed,
            largest_message=codec.largest,
            flood_bytes=codec.flood_bytes,
            stalls=self._stalls.stretches(int(self._played[0])),
        )
        return merge([own if self.handshake is None else _with_greetings(own, self.handshake)])

    def _records_memory(self) -> Memory:
        if self.records is not None:
            return self.records.memory()
        return {} if self._block.flood is None else {"made": self._block.flood.averaged}

    def memory(self) -> Memory:
        named = zip(map(self._block.name_of, self._block.channels), self.carriers, strict=False)
        return {
            "channels": {name: carrier.memory() for name, carrier in named},
            "records": self._records_memory(),
            "receipts": self._receipts.memory(),
            **({} if self._schedule is None else {"schedule": self._schedule.memory()}),
            "inbox": self.inbox.memory(),
            "stalls": self._stalls.memory(),
            "traffic": self._codec.memory(),
            "bytes_by_round": self._bytes_by_round,
            "absences": self._absences,
            "played": self._played,
            "journal": self._journal,
        } | ({} if self.handshake is None else {"handshake": self.handshake.memory()})


def _with_greetings(tally: Tally, handshake: Handshake) -> Tally:
    """Their bytes go with those of round 1."""
    codec, sent, by_round = handshake.codec, tally.sent.copy(), tally.bytes_by_round.copy()
    sent[:, 2] += codec.messages
    sent[:, 3] += codec.payload_bytes
    by_round[0] += (size := int(codec.payload_bytes.sum()))
    largest = max(tally.largest_message, codec.largest)
    return replace(
        tally, sent=sent, bytes_by_round=by_round, largest_message=largest, handshake_bytes=size
    )


class Schedule:
    """`messages.every`: agents talk only in each n-th round.

    A row that would have spoken since the last talk speaks in the next, even if its channel has
    closed again. Otherwise one that opens now and then might never be heard.
    """

    def __init__(self, every: int, block: Block) -> None:
        self._every = every
        self._channels = block.channels
        self._waiting = np.zeros((len(block.channels), len(block.agents)), dtype=bool)

    @contextmanager
    def turn(self, t: int, up: Bools) -> Iterator[bool]:
        """Whether round t has talk. Within it, channels are open for the rows that have waited."""
        as_left = [channel.open.copy() for channel in self._channels]
        for channel, waiting in zip(self._channels, self._waiting, strict=True):
            waiting |= channel.open & up
            channel.open[:] = waiting
        talks = t % self._every == 0
        yield talks
        for channel, was_open in zip(self._channels, as_left, strict=True):
            channel.open[:] = was_open
        if talks:
            self._waiting[:, up] = False

    def memory(self) -> Memory:
        return {"waiting": self._waiting}
