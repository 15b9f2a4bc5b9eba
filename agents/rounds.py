"""Drives a host through an experiment's rounds. It is the same in an actor and in process."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, cast

import numpy as np

from fedftrl.agents import format_3
from fedftrl.agents.algorithm import Block, Feedback, Requests, World
from fedftrl.agents.awaited import Simulated
from fedftrl.agents.format_1 import name_the_state
from fedftrl.agents.gossip.alone import Alone
from fedftrl.agents.gossip.changing import ChangingExchange, Stretch
from fedftrl.agents.gossip.exchange import MessageExchange
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.gossip.tally import Tally
from fedftrl.agents.host import Host, Noise
from fedftrl.agents.maths.solver import draw
from fedftrl.agents.privacy.masks import Handshake
from fedftrl.agents.recipe import Recipe
from fedftrl.agents.transport.transport import Transport
from fedftrl.base.arrays import Actions, Bools, Floats, Ints, Keys
from fedftrl.base.draws import Dice
from fedftrl.base.packing import Memory, pack, restore, unpack
from fedftrl.environments.environment import ContextStream, Stream
from fedftrl.environments.streams import MeanStream
from fedftrl.environments.traffic import Arrivals, Traffic
from fedftrl.topology.faults.fault import Effect, Fate
from fedftrl.topology.links import Links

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
    traffic: Traffic | None = None
    """None if every agent has one request in every round, and hears its loss at once."""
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
        if briefing.traffic and not briefing.traffic.prompt:
            self._awaited = Simulated(block, briefing.noise, self.algorithm.revises)
            self.memory["awaited"] = self._awaited.memory()
        self._reacting: MeanStream | None = None
        if isinstance(self._stream, MeanStream) and self._stream.reacts:
            self._reacting, self.memory["environment"] = self._stream, self._stream.memory()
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
        counts = traffic.counts(first, last) if traffic else np.ones(shape, dtype=np.int64)
        arrivals = Traffic.arrivals(first, counts) if traffic else None
        ends = [0, *counts.sum(axis=1).cumsum().tolist()]
        actions, seconds = np.empty(ends[-1], dtype=np.int16), np.empty(shape[0])
        x = np.full((*shape, self.block.world.arms), np.nan) if self._briefing.trace else None
        metrics = np.empty((*shape, len(self.block.metrics)))
        if self._messages and (handshake := self.handshake) and handshake.due:
            in_process = self._messages[1]  # an actor has shaken hands while connecting
            handshake.agree(in_process.carry(0, None, handshake.greet(in_process.routes)))
        one_pull, started = self.block.world.one_pull, time.perf_counter()
        for i, t in enumerate(range(first, last + 1)):
            self.round = t
            fate = None if self._calm else self._fate(t)
            down = fate.down if fate is not None and fate.down.any() else None
            now = slice(ends[i], ends[i + 1])
            asked = arrivals and arrivals.where(now)
            # With one pull a round, an agent whose data have run out plays on, and is not counted.
            told, counted = (None, asked.rows) if asked and one_pull else (asked, slice(None))
            arms = self._act(t, told, None) if down is None else self._act_without(t, told, down)
            actions[now] = arms[counted]
            if self._reacting:
                rows = asked.rows if asked else np.arange(len(arms))
                self._reacting.hear(t, rows, arms[counted], self.block.world.arms)
            if x is not None:
                self._trace(arms, told, down, x[i])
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
        uneven = traffic and traffic.uneven
        return Report(actions if uneven else actions.reshape(shape), seconds, x, metrics)

    def _act(self, t: int, arrivals: Arrivals | None, down: Bools | None) -> Ints:
        if arrivals is None:
            arms = self.choose(t)
            self.observe(t, arms)
            return arms
        traffic = self._briefing.traffic
        assert traffic is not None
        rows = np.zeros_like(arrivals.rows) if self._central else arrivals.rows
        available = traffic.available(arrivals)
        contexts = None
        if self.algorithm.takes_contexts and self.block.world.features:
            contexts = cast(ContextStream, self._stream).contexts(arrivals)
        self._chances = self.decide(t, Requests(rows, available, contexts))
        arms, probabilities = draw(self._chances, arrivals.uniforms(self._arm_keys))
        losses = self._stream.observe(t, arms, arrivals)
        feedback = Feedback(rows, arms, probabilities, losses, contexts, available)
        if not traffic.prompt:
            due = traffic.due(arrivals, arms, losses)
            feedback, late = self._awaited.trade(t, feedback, due, down)
            if late is not None and len(late.rows):
                self.hold_late(late)
        self.learn(t, feedback)
        return arms

    def choose(self, t: int) -> Ints:
        return self.algorithm.choose(t)

    def observe(self, t: int, arms: Ints) -> None:
        losses = self._stream.observe(t, arms)
        if self.noise:
            losses = self.noise.hide(t, Feedback(self.block.rows, arms, losses, losses)).losses
        self.algorithm.observe(t, arms, losses)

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

    def _act_without(self, t: int, arrivals: Arrivals | None, down: Bools) -> Ints:
        """Algorithms never ask about faults: all rows play, then those down are put back."""
        idle = np.zeros(1, dtype=bool) if self._central else down
        frozen = [(array, array[idle]) for array in self.block.memory()]
        if arrivals is None:
            arms = np.where(down, DOWN, self._act(t, None, None))
        else:
            arms, served = np.full(len(arrivals.rows), DOWN), ~down[arrivals.rows]
            arms[served] = self._act(t, arrivals.where(served), idle)
        for array, rows in frozen:
            array[idle] = rows
        for channel in self.block.channels:
            channel.pending[idle] = channel.neutral
        if self.block.flood is not None:
            self.block.flood.weights[idle] = 0
        return arms

    def _trace(self, arms: Ints, arrivals: Arrivals | None, down: Bools | None, x: Floats) -> None:
        if self.algorithm.x is not None:
            x[:] = self.algorithm.x
        elif arrivals is None:
            x[:] = np.arange(x.shape[1]) == arms[:, None]
        else:
            x[arrivals.rows[arms != DOWN]] = self._chances
        if down is not None:
            x[down] = np.nan

    def keep(self, name: str, memory: Memory) -> None:
        """Save and load this along with the block."""
        self.memory[name] = memory

    def save(self) -> bytes:
        """The block's whole state. Call it at a barrier, when the links are drained."""
        return pack(self.memory)

    def load(self, saved: bytes) -> None:
        state = unpack(saved)
        if isinstance(state, list):
            state = name_the_state(state, self.memory)
        if format_3.is_thompson(state["algorithm"]):
            state = format_3.upgraded(state, self.memory)
        if "unsent" in state["algorithm"]:  # the first `linear` kept no `powers` or `weights`
            state["algorithm"] = self.memory["algorithm"] | state["algorithm"]
        restore(self.memory, self.memory | state)  # format 2 had no clock under a deadline
        if self.handshake:
            self.handshake.due = True
