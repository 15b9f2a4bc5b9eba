"""Plays a run with real messages, and deals out what happened: a view each, and the truth."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedftrl.agents.gossip.conserving import ConservingAverage
from fedftrl.agents.gossip.exchange import MessageExchange
from fedftrl.agents.host import Host
from fedftrl.agents.transport.transport import InProcess
from fedftrl.agents.wire.codec import RECORD
from fedftrl.audits.view import RecordsHeard, Transcript, View
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.errors import InputError
from fedftrl.coordinator.plan import Plan
from fedftrl.topology.links import Links

MEMORY_BYTES = 500_000_000
"""For all the views together."""


@dataclass(frozen=True)
class Truth:
    """For the scoring alone. Each is (T, V)."""

    arms: Ints
    """−1 where the agent was down."""
    losses: Floats
    """Before any privacy noise."""


def record(plan: Plan, reached: Callable[[int], None]) -> tuple[list[View], Truth]:
    world = plan.world
    (briefing,) = plan.briefings([plan.everyone])
    links = briefing.links
    assert links is not None
    host = Host.with_messages(briefing, InProcess(links))
    gossip = host.gossip
    assert isinstance(gossip, MessageExchange)
    channels = list(zip(host.block.channels, gossip.carriers, strict=False))
    masses = [c.held[:, -1] if isinstance(c, ConservingAverage) else None for _, c in channels]
    widths = [channel.value.shape[1] for channel, _ in channels]
    sizes = [width + (mass is not None) for width, mass in zip(widths, masses, strict=True)]

    flood = host.block.flood
    flooded = None if flood is None else host.block.channels.index(flood.into)
    curious = _curious(plan, sum(sizes), floods=flood is not None)
    books = [_Notebook(plan, links, agent, sizes, flooded) for agent in curious.tolist()]
    ears = {link: book for book in books for link in book.links}

    def tap(t: int, link: int, fields: list[Any]) -> None:
        if link in ears:
            ears[link].hear(t, link, fields)

    gossip.tap = tap
    arms = np.empty((world.rounds, world.agents), dtype=np.int64)
    losses = np.empty(arms.shape)
    own = [np.empty((len(curious), world.rounds, width)) for width in widths]
    own_mass = np.ones((len(channels), len(curious), world.rounds))
    for t in range(1, world.rounds + 1):
        for number, (channel, _) in enumerate(channels):
            own[number][:, t - 1] = channel.value[curious]
            if (mass := masses[number]) is not None:
                own_mass[number, :, t - 1] = mass[curious]
        arms[t - 1] = host.play(t, t).actions[0]
        losses[t - 1] = briefing.stream.observe(t, np.maximum(arms[t - 1], 0))
        for book in books:
            book.file_records(t)
        if t % 100 == 0:
            reached(t)

    views = [
        View(
            world=world,
            recipe=plan.recipe,
            epsilon=plan.epsilon,
            agent=book.agent,
            neighbours=links.neighbours[book.links],
            weights=links.weights[book.links],
            shares=links.shares[book.links],
            lags=np.array(book.lags),
            arms=arms[:, book.agent].copy(),
            losses=np.where(arms[:, book.agent] >= 0, losses[:, book.agent], np.nan),
            channels=[
                Transcript(own[number][row].copy(), own_mass[number, row].copy(), heard)
                for number, heard in enumerate(book.heard)
            ],
            records=book.records,
        )
        for row, book in enumerate(books)
    ]
    return views, Truth(arms, losses)


def _curious(plan: Plan, width: int, floods: bool) -> Ints:
    """Every agent; or, where their views would not fit in memory, those with most neighbours."""
    world, degrees = plan.world, plan.network.graph.degrees
    order = np.argsort(-degrees, kind="stable")
    numbers = (degrees[order] + 1) * width + 3 * world.agents * floods + 2
    sizes = 8 * world.rounds * numbers
    if sizes[0] > MEMORY_BYTES:
        raise InputError(
            f"rounds: one agent would hear {sizes[0] / 1e6:,.0f} MB, and an audit keeps at most "
            f"{MEMORY_BYTES / 1e6:,.0f} MB; audit fewer rounds, or a sparser graph"
        )
    return np.sort(order[np.cumsum(sizes) <= MEMORY_BYTES])


class _Notebook:
    """What one agent writes down of the messages that it takes in."""

    def __init__(
        self, plan: Plan, links: Links, agent: int, sizes: list[int], flooded: int | None
    ) -> None:
        self.agent = agent
        self.links = range(links.starts[agent], links.starts[agent + 1])
        self.lags = [0] * len(self.links)
        self._rounds = plan.world.rounds
        self.heard = [np.full((len(self.links), self._rounds, size), np.nan) for size in sizes]
        # Bytes are copied in place, which is faster than NumPy.
        self._pages = [heard.data.cast("B") for heard in self.heard]
        self._unfiled: list[bytes] = []
        self.records = None
        if flooded is not None:
            shape = plan.world.agents, self._rounds
            columns, arrived = np.zeros((2, *shape), dtype=np.int64)
            self.records = RecordsHeard(flooded, columns, np.zeros(shape), arrived)

    def hear(self, t: int, link: int, fields: list[Any]) -> None:
        _, sent, _, *parts = fields
        link -= self.links.start
        self.lags[link] = t - sent
        line = link * self._rounds + sent - 1
        for page, part in zip(self._pages, parts, strict=False):
            if part:
                page[line * len(part) : (line + 1) * len(part)] = part
        if self.records is not None and parts[-1]:
            self._unfiled.append(parts[-1])

    def file_records(self, t: int) -> None:
        if self.records is None or not self._unfiled:
            return
        came = np.frombuffer(b"".join(self._unfiled), RECORD)
        self._unfiled.clear()
        came = came[self.records.arrived[came["origin"], came["round"] - 1] == 0]
        cells = came["origin"], came["round"] - 1
        self.records.columns[cells] = came["column"]
        self.records.weights[cells] = came["weight"]
        self.records.arrived[cells] = t
