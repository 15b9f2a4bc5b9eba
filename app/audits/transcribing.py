"""Records the messages that one agent receives, and its own state, in every round."""

from typing import Any

import numpy as np

from fedftrl.agents.channels import Channel, Sum
from fedftrl.agents.gossip.carrier import FixedPoint
from fedftrl.agents.gossip.carriers.conserving import ConservingAverage
from fedftrl.agents.gossip.carriers.exact import Waves
from fedftrl.agents.gossip.records.tree import TreeRecords
from fedftrl.agents.privacy.masks import Handshake
from fedftrl.agents.wire.codec import RECORD
from fedftrl.audits.view import RecordsHeard, RecordTotals, Timetable, Transcript, WavesHeard
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.links import CHILD, Links
from fedftrl.coordinator.plan import Plan
from fedftrl.simulation.gossip.exchange import MessageExchange
from fedftrl.topology.network import Tree


class Transcriber:
    """One agent's record, with a *page* for each part of a message. `WaveLog` records waves."""

    def __init__(
        self, plan: Plan, links: Links, channels: list[Channel], gossip: MessageExchange, agent: int
    ) -> None:
        self.agent = agent
        self.links = range(links.starts[agent], links.starts[agent + 1])
        self.neighbours = links.neighbours[self.links]
        self.lags = [0] * len(self.links)
        self.rounds = plan.world.rounds
        roles = links.trees[0].roles[self.links] if links.trees else np.zeros(len(self.links))
        children = np.flatnonzero(roles == CHILD).tolist()
        self.children = {link: int(self.neighbours[link]) for link in children}
        carried = list(zip(channels, gossip.carriers, strict=False))
        self.gossip = [GossipPage(self, *pair) for pair in carried if plan.mixing.scheme != "exact"]
        self.records: FloodPage | TreePage | None = None
        if plan.declared.flood is not None and plan.mixing.records != "averaged":
            into = plan.declared.channels.index(plan.declared.flood.into)
            self.records = (
                TreePage(self, plan, into, gossip.records)
                if isinstance(gossip.records, TreeRecords)
                else FloodPage(plan, into)
            )
        self._pages: list[Any] = [*self.gossip, *filter(None, [self.records])]

    def hear(self, t: int, link: int, fields: list[Any]) -> None:
        _, sent, _, *parts = fields
        link -= self.links.start
        self.lags[link] = t - sent
        for page, part in zip(self._pages, parts, strict=False):
            if part:
                page.hear(link, sent, part)

    def close(self, t: int) -> None:
        """Call this at the end of round t, and with 0 before the first round."""
        for page in self._pages:
            page.close(t)


class GossipPage:
    def __init__(self, book: Transcriber, channel: Channel, carrier: object) -> None:
        self._value = channel.value[book.agent]
        conserving = isinstance(carrier, ConservingAverage)
        self._held = carrier.held[book.agent] if isinstance(carrier, ConservingAverage) else [1.0]
        self._rounds, width = book.rounds, len(self._value)
        heard = np.full((len(book.links), book.rounds, width + 1 if conserving else width), np.nan)
        self.written = Transcript(np.empty((book.rounds, width)), np.ones(book.rounds), heard)
        # Bytes are copied in place, which is faster than NumPy.
        self._bytes, self._size = heard.data.cast("B"), heard.shape[2] * heard.itemsize

    def hear(self, link: int, sent: int, part: bytes) -> None:
        line = link * self._rounds + sent - 1
        self._bytes[line * self._size : (line + 1) * self._size] = part[: self._size]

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


class TreePage:
    def __init__(self, book: Transcriber, plan: Plan, channel: int, carrier: TreeRecords) -> None:
        self._book, self._plan, self._channel = book, plan, channel
        self._said = carrier.part.said[book.agent :: plan.world.agents]  # up, and down
        self._newest = {link: carrier.part.heard[book.links[link]] for link in book.children}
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


class WaveLog:
    """Records one channel's waves (exact sums on a tree), and gives each agent what it saw."""

    def __init__(self, channel: Channel, waves: Waves, rounds: int, trees: tuple[Tree, ...]):
        self._channel, self._waves, self._trees = channel, waves, trees
        self._firsts = np.array([tree.first for tree in trees])
        agents, width = channel.value.shape
        self._said = waves.part.said[:-1].reshape(2, agents, -1)[..., : 1 + width]
        self._parts: dict[int, Ints] = {}
        """By wave, what each agent sent up and down. An unsent message has the wave number 0."""
        self._numbers = np.zeros((2, agents), dtype=np.int64)
        self._asked, self._answered = np.zeros((2, agents), dtype=np.int64)
        self._waiting = np.ones((rounds, agents), dtype=bool)
        """Whether a round's additions are yet to go into a wave, or into a sum that is asked."""
        self._in_ask = np.zeros_like(self._waiting)
        self._carried = np.zeros((2, rounds, agents), dtype=np.int64)
        self._values: list[Floats] = [channel.value[0].copy()]
        self._held = np.zeros((rounds + 1, agents), dtype=np.int64)
        self._noise = np.zeros(rounds)

    def close(self, t: int) -> None:
        numbers, channel = self._said[..., 0].copy(), self._channel
        for way, agent in np.argwhere(numbers != self._numbers).tolist():
            parts = self._parts.setdefault(numbers[way, agent], np.zeros_like(self._said))
            parts[way, agent] = self._said[way, agent]
        joined = numbers.max(axis=0) > self._numbers.max(axis=0)
        told, self._numbers = numbers[1] != self._numbers[1], numbers
        opening = np.isin(numbers.max(axis=0), self._firsts[1:])
        if isinstance(channel, Sum):
            for agent in np.flatnonzero(channel.asked > self._asked).tolist():
                self._in_ask[:t, agent], self._waiting[:t, agent] = self._waiting[:t, agent], False
            self._enter(self._in_ask[:t], joined & ~opening)
            told, self._noise[t - 1] = channel.answered > self._answered, channel.noise_variance
            self._asked[:], self._answered[:] = channel.asked, channel.answered
        else:
            self._enter(self._waiting[:t], joined)
            self._take_back(t, told & opening)
        self._held[t] = self._held[t - 1]
        if told.any():
            values, places = np.unique(channel.value[told], axis=0, return_inverse=True)
            known = len(values) == 1 and np.array_equal(values[0], self._values[-1])
            if not known or isinstance(channel, Sum):
                self._values.extend(values)
            self._held[t, told] = len(self._values) - len(values) + places.ravel()

    def _enter(self, due: Bools, joined: Bools) -> None:
        for agent in np.flatnonzero(joined):
            rounds, (first, last) = np.flatnonzero(due[:, agent]), self._carried[..., agent]
            last[rounds], due[rounds, agent] = self._numbers[:, agent].max(), False
            first[rounds] = np.where(first[rounds], first[rounds], last[rounds])

    def _take_back(self, t: int, settled: Bools) -> None:
        """Additions that were in an abandoned wave wait for the next one."""
        for agent in np.flatnonzero(settled):
            assert self._waves.history is not None
            waves, counted = self._carried[1, :t, agent], self._waves.history.held[agent]
            trees = self._firsts.searchsorted(waves, side="right") - 1
            self._waiting[:t, agent] |= waves > counted[-len(self._firsts) :][trees]

    def timetable(self, up: Bools) -> Timetable:
        numbers = np.array(sorted(self._parts), dtype=np.int64)
        trees = self._firsts.searchsorted(numbers, side="right") - 1
        first, last = np.where(up & (self._carried > 0), numbers.searchsorted(self._carried), -1)
        values, held = np.array(self._values), self._held[:-1]
        return Timetable(numbers, trees, first, last, values, held, self._noise)

    def heard_by(
        self, agent: int, timetable: Timetable, links: Links, handshake: Handshake | None
    ) -> WavesHeard:
        """A part that a child sent counts as heard, even if it was lost."""
        numbers, width = timetable.numbers, self._channel.value.shape[1]

        def table(way: int, sender: int, heard: Bools | bool = True) -> Ints:
            parts = np.array([self._parts[n][way, sender] for n in numbers], dtype=np.int64)
            parts = parts.reshape(-1, 1 + width)
            missing = ~((parts[:, 0] > 0) & heard)
            return np.ma.array(parts[:, 1:], mask=missing[:, None].repeat(width, axis=1))

        subtrees, masks = {agent: table(0, agent)}, {}
        for other in links.neighbours[links.owners == agent].tolist():
            is_child = np.array([tree.parents[other] == agent for tree in self._trees])
            if is_child.any():
                subtrees[other] = table(0, other, is_child[timetable.trees])
        if handshake is not None and (own := self._waves.masks) is not None:
            for key in np.flatnonzero(handshake.rows == agent).tolist():
                runs = range(numbers.max(initial=0) // len(own.of_key(key, 0)) + 1)
                other = int(links.neighbours[handshake.keyed[key]])
                masks[other] = np.concatenate([own.of_key(key, run) for run in runs])[numbers]
        return WavesHeard(self._waves.resolution, timetable, subtrees, table(1, agent), masks)
