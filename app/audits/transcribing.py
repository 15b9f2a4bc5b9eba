"""Records the messages that one agent receives, and its own state, in every round."""

from typing import Any

import numpy as np

from fedftrl.agents.channels import Channel
from fedftrl.agents.gossip.carriers.conserving import ConservingAverage
from fedftrl.agents.gossip.fixed_point import FixedPoint
from fedftrl.agents.gossip.records.tree import TreeRecords
from fedftrl.agents.wire.codec import RECORD
from fedftrl.audits.view import RecordsHeard, RecordTotals, Transcript
from fedftrl.base.arrays import Floats
from fedftrl.base.links import CHILD, Links
from fedftrl.coordinator.plan import Plan
from fedftrl.simulation.gossip.exchange import MessageExchange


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
