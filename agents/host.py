"""The host of one block of agents. It plays rounds, and is the same in an actor and in process."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fedftrl.agents.algorithm import Block, World
from fedftrl.agents.format_1 import name_the_state
from fedftrl.agents.gossip.exchange import MessageExchange
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.gossip.tally import Tally
from fedftrl.agents.privacy.local import PrivateStream
from fedftrl.agents.privacy.masks import Handshake
from fedftrl.agents.recipe import Recipe
from fedftrl.agents.transport.transport import Transport
from fedftrl.base.arrays import Actions, Bools, Floats, Ints, Keys
from fedftrl.base.draws import Dice
from fedftrl.base.packing import Memory, pack, restore, unpack
from fedftrl.environments.environment import Stream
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
    epsilon: float | None
    trace: bool


@dataclass(frozen=True)
class Report:
    """All that a block tells the coordinator at a barrier."""

    actions: Actions
    """(rounds, rows)"""
    seconds: Floats
    """(rounds,) when each round ended, from the start of the first."""
    x: Floats | None
    """(rounds, rows, K), only with `trace`."""


class Gossip(Protocol):
    """The message form, or the shortcut."""

    def finish(self, t: int, fate: Fate | None) -> None: ...
    def settle(self, last: int) -> None: ...
    def tally(self) -> Tally: ...
    def memory(self) -> Memory: ...


class Host:
    def __init__(self, briefing: Briefing, gossip: Callable[[Block], Gossip]) -> None:
        self._briefing = briefing
        self.block = Block(briefing.world, briefing.agents, Dice(briefing.keys))
        self.algorithm = briefing.recipe.build(self.block)
        self.gossip = gossip(self.block)
        self._messages: tuple[MessageExchange, Transport] | None = None
        self._stream = briefing.stream
        self._memory = {"algorithm": self.block.named_memory(), "gossip": self.gossip.memory()}
        if briefing.epsilon is not None:
            self._stream = PrivateStream(briefing.stream, len(briefing.agents), briefing.epsilon)
            self._memory["privacy"] = self._stream.memory()
        self._calm = not briefing.effects and briefing.mixing.network == "reliable"
        self.round = 0
        """The round being played, or the last one played."""

    @classmethod
    def with_messages(cls, briefing: Briefing, transport: Transport) -> "Host":
        links = briefing.links
        assert links is not None
        host = cls(briefing, lambda block: MessageExchange(block, links, briefing.mixing))
        assert isinstance(host.gossip, MessageExchange)
        host._messages = host.gossip, transport
        return host

    @property
    def handshake(self) -> Handshake | None:
        return self._messages[0].handshake if self._messages else None

    def play(self, first: int, last: int) -> Report:
        """Play up to a barrier, and leave nothing on the links."""
        shape = last - first + 1, len(self.block.agents)
        actions, seconds = np.empty(shape, dtype=np.int16), np.empty(shape[0])
        x = np.zeros((*shape, self.block.world.arms)) if self._briefing.trace else None
        if self._messages and (handshake := self.handshake) and handshake.due:
            in_process = self._messages[1]  # an actor has shaken hands while connecting
            handshake.agree(in_process.carry(0, None, handshake.greet(in_process.routes)))
        started = time.perf_counter()
        for i, t in enumerate(range(first, last + 1)):
            self.round = t
            fate = None if self._calm else self._fate(t)
            if fate is not None and fate.down.any():
                actions[i] = self._act_without(t, fate.down)
            else:
                actions[i] = arms = self.choose(t)
                self.observe(t, arms)
            if x is not None:
                self._trace(actions[i], x[i])
            if self._messages:
                self._talk(t, fate, *self._messages)
            self.gossip.finish(t, fate)
            seconds[i] = time.perf_counter() - started
        if self._messages:
            exchange, transport = self._messages
            for overdue in transport.overdue(wait=True):
                exchange.receive_overdue(last + 1, *overdue)
        self.gossip.settle(last)
        return Report(actions, seconds, x)

    def choose(self, t: int) -> Ints:
        return self.algorithm.choose(t)

    def observe(self, t: int, arms: Ints) -> None:
        self.algorithm.observe(t, arms, self._stream.observe(t, arms))

    @staticmethod
    def _talk(t: int, fate: Fate | None, exchange: MessageExchange, transport: Transport) -> None:
        for batch in transport.carry(t, fate, exchange.compose(t, fate, transport.routes)):
            exchange.receive(t, fate, batch)
        if fate is not None:
            for overdue in transport.overdue(wait=False):
                exchange.receive_overdue(t, *overdue)

    def _fate(self, t: int) -> Fate:
        fate = Fate(len(self.block.agents), len(self._briefing.links or ()))
        for effect in self._briefing.effects:
            effect.apply(t, fate)
        return fate

    def _act_without(self, t: int, down: Bools) -> Ints:
        """Algorithms never ask about faults: all rows play, then those down are put back."""
        frozen = [(array, array[down]) for array in self.block.memory()]
        arms = self.choose(t)
        self.observe(t, arms)
        for array, rows in frozen:
            array[down] = rows
        for channel in self.block.channels:
            channel.pending[down] = channel.neutral
        if self.block.flood is not None:
            self.block.flood.weights[down] = 0
        return np.where(down, DOWN, arms)

    def _trace(self, arms: Actions, x: Floats) -> None:
        if self.algorithm.x is None:
            x[self.block.rows, arms] = 1
        else:
            x[:] = self.algorithm.x
        x[arms == DOWN] = np.nan

    def keep(self, name: str, memory: Memory) -> None:
        """Save and load this along with the block."""
        self._memory[name] = memory

    def save(self) -> bytes:
        """The block's whole state. Call it at a barrier, when the links are drained."""
        return pack(self._memory)

    def load(self, saved: bytes) -> None:
        state = unpack(saved)
        if isinstance(state, list):
            state = name_the_state(state, self._memory)
        restore(self._memory, state)
        if self.handshake:
            self.handshake.due = True
