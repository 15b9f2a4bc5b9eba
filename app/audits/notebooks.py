"""What one agent writes down of the messages that it takes in, and of its own state."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fedftrl.agents.channels import Channel, Sum
from fedftrl.agents.gossip.carriers.conserving import ConservingAverage
from fedftrl.agents.gossip.carriers.waves import Waves
from fedftrl.agents.gossip.exchange import MessageExchange
from fedftrl.agents.gossip.fixed_point import FixedPoint
from fedftrl.agents.gossip.records.stream import Stream
from fedftrl.agents.privacy.masks import Handshake
from fedftrl.agents.wire.codec import RECORD
from fedftrl.audits.view import RecordsHeard, RecordTotals, Timetable, Transcript, WavesHeard
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.coordinator.plan import Plan
from fedftrl.topology.links import CHILD, Links


class Notebook:
    """It has a page for each part of a message."""

    def __init__(
        self, plan: Plan, links: Links, channels: list[Channel], gossip: MessageExchange, agent: int
    ) -> None:
        self.agent = agent
        self.links = range(links.starts[agent], links.starts[agent + 1])
        self.neighbours = links.neighbours[self.links]
        self.lags = [0] * len(self.links)
        self.rounds = plan.world.rounds
        roles = np.zeros(len(self.links)) if links.tree is None else links.tree.roles[self.links]
        self.children = {
            n: int(self.neighbours[n]) for n in np.flatnonzero(roles == CHILD).tolist()
        }
        carried = list(zip(channels, gossip.carriers, strict=False))
        self.waves = [WavePage(self, c) for _, c in carried if isinstance(c, Waves)]
        self.gossip = [GossipPage(self, *pair) for pair in carried if not self.waves]
        self.records: FloodPage | StreamPage | None = None
        if plan.declared.flood is not None and plan.mixing.records != "averaged":
            into = plan.declared.channels.index(plan.declared.flood.into)
            self.records = (
                StreamPage(self, plan, into, gossip.records)
                if isinstance(gossip.records, Stream)
                else FloodPage(plan, into)
            )
        self._pages: Sequence[GossipPage | WavePage | FloodPage | StreamPage] = [
            *self.waves,
            *self.gossip,
            *([self.records] if self.records else []),
        ]

    def hear(self, t: int, link: int, fields: list[Any]) -> None:
        _, sent, _, *parts = fields
        link -= self.links.start
        self.lags[link] = t - sent
        for page, part in zip(self._pages, parts, strict=False):
            if part:
                page.hear(link, sent, part)

    def close(self, t: int) -> None:
        """Round t is over; 0 before the first."""
        for page in self._pages:
            page.close(t)


class GossipPage:
    def __init__(self, book: Notebook, channel: Channel, carrier: object) -> None:
        self._value = channel.value[book.agent]
        conserving = isinstance(carrier, ConservingAverage)
        self._held = carrier.held[book.agent] if isinstance(carrier, ConservingAverage) else [1.0]
        self._rounds, width = book.rounds, len(self._value)
        heard = np.full((len(book.links), book.rounds, width + conserving), np.nan)
        self.written = Transcript(np.empty((book.rounds, width)), np.ones(book.rounds), heard)
        # Bytes are copied in place, which is faster than NumPy.
        self._bytes = heard.data.cast("B")

    def hear(self, link: int, sent: int, part: bytes) -> None:
        line = link * self._rounds + sent - 1
        self._bytes[line * len(part) : (line + 1) * len(part)] = part

    def close(self, t: int) -> None:
        if t < self._rounds:
            self.written.own[t], self.written.own_mass[t] = self._value, self._held[-1]


class FloodPage:
    def __init__(self, plan: Plan, channel: int) -> None:
        shape = plan.world.agents, plan.world.rounds
        columns, arrived = np.zeros((2, *shape), dtype=np.int64)
        self.written = RecordsHeard(channel, columns, np.zeros(shape), arrived)
        self._unfiled: list[bytes] = []

    def hear(self, link: int, sent: int, part: bytes) -> None:
        self._unfiled.append(part)

    def close(self, t: int) -> None:
        if not self._unfiled:
            return
        came, records = np.frombuffer(b"".join(self._unfiled), RECORD), self.written
        self._unfiled.clear()
        came = came[records.arrived[came["origin"], came["round"] - 1] == 0]
        cells = came["origin"], came["round"] - 1
        records.columns[cells], records.weights[cells] = came["column"], came["weight"]
        records.arrived[cells] = t


class StreamPage:
    def __init__(self, book: Notebook, plan: Plan, channel: int, stream: Stream) -> None:
        self._book, self._plan, self._channel = book, plan, channel
        self._said = stream.part.said[book.agent :: plan.world.agents]  # up, and down
        self._newest = {link: stream.part.heard[book.links[link]] for link in book.children}
        self._totals = np.zeros((book.rounds + 1, 2 + len(self._newest), self._said.shape[1]))

    def hear(self, link: int, sent: int, part: bytes) -> None:
        """The carrier keeps each link's newest total."""

    def close(self, t: int) -> None:
        self._totals[t] = [*self._said, *self._newest.values()]

    @property
    def written(self) -> RecordTotals:
        book, tree = self._book, self._plan.network.tree
        resolution = FixedPoint.of(self._plan.world).resolution

        def as_made(column: int, lag: int) -> Floats:
            rounds = np.arange(1, book.rounds + 1) + lag
            return self._totals[:, column].take(rounds, axis=0, mode="clip") * resolution

        columns = {book.agent: 0} | {child: 2 + n for n, child in enumerate(book.children.values())}
        subtrees = {v: as_made(n, tree.height - tree.depths[v]) for v, n in columns.items()}
        network = as_made(1, tree.height + max(tree.depths[book.agent], 1) - 1)
        return RecordTotals(self._channel, subtrees, network)


class WavePage:
    def __init__(self, book: Notebook, waves: Waves) -> None:
        self._book, self._waves = book, waves
        self._said = waves.part.said[book.agent : -1 : len(waves.part.said) // 2]  # up, and down
        self._own: tuple[list[Ints], list[Ints]] = [], []
        self._heard: dict[int, list[Ints]] = {link: [] for link in book.children}

    def hear(self, link: int, sent: int, part: bytes) -> None:
        if link in self._heard:
            _file(self._heard[link], np.frombuffer(part, "<i8"))

    def close(self, t: int) -> None:
        for filed, part in zip(self._own, self._said, strict=True):
            _file(filed, part)

    def written(self, clock: "WaveClock", up: Bools, handshake: Handshake | None) -> WavesHeard:
        book, timetable = self._book, clock.timetable(up)

        def table(filed: list[Ints]) -> Ints:
            return np.array(filed, dtype=np.int64).reshape(-1, self._said.shape[1] - 1)

        subtrees = {book.children[link]: table(filed) for link, filed in self._heard.items()}
        subtrees[book.agent] = table(self._own[0])
        masks = {}
        if handshake is not None and (of_channel := self._waves.masks) is not None:
            for key in np.flatnonzero(handshake.rows == book.agent).tolist():
                runs = range(len(timetable.closed) // len(of_channel.of_key(key, 0)) + 1)
                neighbour = int(book.neighbours[handshake.keyed[key] - book.links.start])
                masks[neighbour] = np.concatenate([of_channel.of_key(key, r) for r in runs])[1:]
        totals = table(self._own[1])
        return WavesHeard(self._waves.resolution, clock.noise, timetable, subtrees, totals, masks)


def _file(filed: list[Ints], part: Ints) -> None:
    if part[0] == len(filed) + 1:
        filed.append(part[1:].copy())


class WaveClock:
    """Counts, after each round, the waves that each agent has joined and has the total of."""

    def __init__(self, channel: Channel, waves: Waves, rounds: int) -> None:
        self._numbers = waves.part.said[:-1, 0].reshape(2, -1)
        self._asked = channel.asked if isinstance(channel, Sum) else None
        self.noise = channel.noise_variance if isinstance(channel, Sum) else 0.0
        self._counts = np.zeros((rounds, *self._numbers.shape), dtype=np.int32)
        self._timetable: Timetable | None = None

    def close(self, t: int) -> None:
        joined = self._numbers.max(axis=0) if self._asked is None else self._asked
        self._counts[t - 1] = joined, self._numbers[1]

    def timetable(self, up: Bools) -> Timetable:
        if self._timetable is None:
            waves = np.arange(1, max(1, self._counts.max()) + 1)
            closed, answered = (
                np.stack([1 + own.searchsorted(waves) for own in counts.T], axis=1)
                for counts in self._counts.swapaxes(0, 1)
            )
            self._timetable = Timetable(closed, answered, up)
        return self._timetable
