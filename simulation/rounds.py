"""Drives a host through an experiment's rounds. It is the same in an actor and in process."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Protocol, cast

import numpy as np

from fedftrl.agents.algorithm import Block, Feedback, Requests, World
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.host import Host, Noise
from fedftrl.agents.maths.solver import draw
from fedftrl.agents.privacy.masks import Handshake
from fedftrl.agents.recipe import Recipe
from fedftrl.base.arrays import Actions, Bools, Floats, Ints, Keys
from fedftrl.base.draws import Dice
from fedftrl.base.errors import InputError
from fedftrl.base.links import Links
from fedftrl.base.packing import Memory, Unfit, pack, restore, unpack
from fedftrl.environments.environment import ContextStream, Stream
from fedftrl.environments.streams import MeanStream
from fedftrl.environments.traffic import Arrivals, Traffic
from fedftrl.simulation.awaited import Simulated
from fedftrl.simulation.gossip.alone import Alone
from fedftrl.simulation.gossip.changing import ChangingExchange, Stretch
from fedftrl.simulation.gossip.exchange import MessageExchange
from fedftrl.simulation.gossip.tally import Tally
from fedftrl.simulation.transport.transport import Transport
from fedftrl.topology.faults.fault import Effect, Fate

DOWN = -1


@dataclass(frozen=True)
class Briefing:
    """All that a block is ever told: no graph, no seed, and no other agent's data."""

    world: World
    agents: Ints
    keys: Keys
    recipe: Recipe
    stream: Stream
    links: Links | None
    """None where the in-process shortcut stands in for messages."""
    effects: list[Effect]
    mixing: Mixing
    noise: Noise | None
    trace: bool
    traffic: Traffic
    degrees: Ints | None = None
    """Where links come a stretch at a time, how many each agent has in all."""


@dataclass(frozen=True)
class Report:
    """All that a block tells the coordinator at a barrier."""

    actions: Actions
    """(rounds, rows); or if the traffic is uneven, in one line by round, row and request."""
    seconds: Floats
    """(rounds,) when each round ended, from the start of the first."""
    x: Floats | None
    """(rounds, rows, K), only with `trace`."""
    metrics: Floats
    """(rounds, rows, M) those that a plug-in declares."""


class Gossip(Protocol):
    """The message form, or the shortcut."""

    def finish(self, t: int, fate: Fate | None) -> None: ...
    def settle(self, last: int) -> None: ...
    def tally(self) -> Tally: ...
    def memory(self) -> Memory: ...


class Rounds(Host[Gossip]):
    def __init__(self, briefing: Briefing, gossip: Callable[[Block], Gossip]) -> None:
        self._briefing = briefing
        self._central = briefing.mixing.scheme == "central"
        learners = slice(1 if self._central else None)
        block = Block(briefing.world, briefing.agents[learners], Dice(briefing.keys[learners]))
        super().__init__(block, briefing.recipe, briefing.noise, gossip)
        self._messages: tuple[MessageExchange, Transport] | None = None
        self._stream, self._arm_keys = briefing.stream, Dice(briefing.keys).keys("arm")
        if not briefing.traffic.prompt:
            self._awaited = Simulated(block, briefing.noise, self.algorithm.revises)
            self.memory["awaited"] = self._awaited.memory()
        self._reacting: MeanStream | None = None
        if isinstance(self._stream, MeanStream) and self._stream.reacts:
            self._reacting, self.memory["environment"] = self._stream, self._stream.memory()
        self._takes_traffic = briefing.recipe.kind.takes_traffic()
        self._calm = not briefing.effects and briefing.mixing.network == "reliable"
        self.round = 0
        """The round being played, or the last one played."""

    @classmethod
    def with_messages(cls, briefing: Briefing, transport: Transport) -> "Rounds":
        links = briefing.links
        assert links is not None
        if briefing.mixing.silent:
            return cls(briefing, Alone)
        mixing, degrees = briefing.mixing, briefing.degrees
        if degrees is None:
            host = cls(briefing, lambda block: MessageExchange(block, links, mixing))
        else:
            host = cls(briefing, lambda block: ChangingExchange(block, links, mixing, degrees))
        assert isinstance(host.gossip, MessageExchange)
        host._messages = host.gossip, transport
        return host

    def relink(self, stretch: Stretch, transport: Transport) -> None:
        """Play the rounds up to the next barrier on these links."""
        assert isinstance(self.gossip, ChangingExchange)
        self.gossip.relink(stretch)
        self._briefing = replace(self._briefing, links=stretch.links, effects=stretch.effects)
        self._messages, self._calm = (self.gossip, transport), False

    @property
    def handshake(self) -> Handshake | None:
        return self._messages[0].handshake if self._messages else None

    def play(self, first: int, last: int) -> Report:
        """Play up to a barrier, and leave nothing on the links."""
        traffic, shape = self._briefing.traffic, (last - first + 1, len(self._briefing.agents))
        counts = traffic.counts(first, last)
        arrivals, ends = Traffic.arrivals(first, counts), [0, *counts.sum(axis=1).cumsum().tolist()]
        actions, seconds = np.empty(ends[-1], dtype=np.int16), np.empty(shape[0])
        x = np.full((*shape, self.block.world.arms), np.nan) if self._briefing.trace else None
        metrics = np.empty((*shape, len(self.block.metrics)))
        if self._messages and (handshake := self.handshake) and handshake.due:
            in_process = self._messages[1]  # an actor has shaken hands while connecting
            handshake.agree(in_process.carry(0, None, handshake.greet(in_process.routes)))
        started = time.perf_counter()
        for i, t in enumerate(range(first, last + 1)):
            self.round = t
            fate = None if self._calm else self._fate(t)
            down = fate.down if fate is not None and fate.down.any() else None
            now = slice(ends[i], ends[i + 1])
            asked = arrivals.where(now)
            actions[now] = self._serve(t, asked, down, None if x is None else x[i])
            if self._reacting:
                self._reacting.hear(t, asked.rows, actions[now], self.block.world.arms)
            for number, metric in enumerate(self.block.metrics.values()):
                metrics[i, :, number] = metric.values
            if self._messages:
                self._talk(t, fate, *self._messages)
            self.gossip.finish(t, fate)
            seconds[i] = time.perf_counter() - started
        if self._messages:
            exchange, transport = self._messages
            for overdue in transport.overdue(wait=True):
                exchange.receive_overdue(last + 1, *overdue)
        self.gossip.settle(last)
        return Report(actions if traffic.uneven else actions.reshape(shape), seconds, x, metrics)

    def _serve(self, t: int, asked: Arrivals, down: Bools | None, x: Floats | None) -> Ints:
        """The arm of each request, or `DOWN`. `x` is where the round's trace goes."""
        if self._takes_traffic:
            playing = asked if down is None else asked.where(~down[asked.rows])
        else:  # `choose` and `observe` need every row, so rows with no request play uncounted
            playing = Arrivals.one_each(t, len(self.block.rows))
        if down is None:
            arms, chances = self._act(t, playing, None)
        else:
            with self._frozen(down) as idle:
                arms, chances = self._act(t, playing, idle)
        if x is not None:
            self._trace(playing, chances, down, x)
        if down is None:
            return arms if self._takes_traffic else arms[asked.rows]
        served, all_arms = ~down[asked.rows], np.full(len(asked.rows), DOWN)
        all_arms[served] = arms if self._takes_traffic else arms[asked.rows[served]]
        return all_arms

    def _act(self, t: int, arrivals: Arrivals, down: Bools | None) -> tuple[Ints, Floats]:
        """Decide, draw the arms, and learn from the feedback that is due."""
        traffic = self._briefing.traffic
        rows = np.zeros_like(arrivals.rows) if self._central else arrivals.rows
        available = traffic.available(arrivals)
        contexts = None
        if self.algorithm.takes_contexts and self.block.world.features:
            contexts = cast(ContextStream, self._stream).contexts(arrivals)
        chances = self.decide(t, Requests(rows, available, contexts))
        if available is not None:
            withheld = np.zeros((len(self.block.rows), self.block.world.arms))
            np.add.at(withheld, rows, ~available)
            self.block.availability.count(np.bincount(rows, minlength=len(withheld)), withheld)
        arms, probabilities = draw(chances, arrivals.uniforms(self._arm_keys))
        losses = self._stream.observe(t, arms, arrivals)
        feedback = Feedback(rows, arms, probabilities, losses, contexts, available)
        if not traffic.prompt:
            due = traffic.due(arrivals, arms, losses)
            feedback, late = self._awaited.trade(t, feedback, due, down)
            if late is not None and len(late.rows):
                self.hold_late(late)
        self.learn(t, feedback)
        return arms, chances

    @staticmethod
    def _talk(t: int, fate: Fate | None, exchange: MessageExchange, transport: Transport) -> None:
        for batch in transport.carry(t, fate, exchange.compose(t, fate, transport.routes)):
            exchange.receive(t, fate, batch)
        if fate is not None:
            for overdue in transport.overdue(wait=False):
                exchange.receive_overdue(t, *overdue)

    def _fate(self, t: int) -> Fate:
        briefing = self._briefing
        fate = Fate.of(t, briefing.effects, len(briefing.agents), len(briefing.links or ()))
        if fate.reach is not None:
            self.block.reach[:] = fate.reach
        return fate

    @contextmanager
    def _frozen(self, down: Bools) -> Iterator[Bools]:
        """Algorithms never ask about faults: all rows take their step, and those that are down are
        then put back. Yields those rows. A central learner is never down."""
        idle = np.zeros(1, dtype=bool) if self._central else down
        frozen = [(array, array[idle]) for array in self.block.memory()]
        yield idle
        for array, rows in frozen:
            array[idle] = rows
        for channel in self.block.channels:
            channel.pending[idle] = channel.neutral
        if self.block.flood is not None:
            self.block.flood.weights[idle] = 0

    def _trace(self, played: Arrivals, chances: Floats, down: Bools | None, x: Floats) -> None:
        if self.algorithm.x is None:
            x[played.rows] = chances
        else:
            x[:] = self.algorithm.x
        if down is not None:
            x[down] = np.nan

    def save(self) -> bytes:
        """The block's whole state. Call it at a barrier, when the links are drained."""
        return pack(self.memory)

    def load(self, saved: bytes) -> None:
        try:
            restore(self.memory, unpack(saved))
        except Unfit as cause:
            raise InputError(f"the checkpoint does not fit this run: {cause}") from None
        if self.handshake:
            self.handshake.due = True
