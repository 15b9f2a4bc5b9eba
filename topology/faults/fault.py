"""What a fault is.

A *fault* is the frozen dataclass of a `[[faults]]` table. The coordinator has it plan one *effect*
for each block of agents; an effect holds only keys and masks for that block's own links. Each
round, every effect writes into the block's *fate*. A fate is a pure function of the round, so
faults replay exactly and need no checkpoint.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Protocol

import numpy as np
from annotated_types import Len

from fedftrl.base.arrays import Bools, Floats, Ints, Keys
from fedftrl.base.draws import agent_keys, branch
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_ROUNDS, Agents, Round
from fedftrl.base.links import Links
from fedftrl.topology.graph import Graph

Window = Annotated[list[Round], Len(2, 2)]


Falsifier = Callable[[int, Floats, int], Floats]
"""From a round, (rows, width) true values and their `Channel.better`, what to add to them."""


class Fate:
    """What becomes of a block's agents in one round, and of the messages sent to them in it."""

    def __init__(self, rows: int, links: int) -> None:
        self.down: Bools = np.zeros(rows, dtype=bool)
        self.stall_s: Floats = np.zeros(rows)
        self.lies: list[Falsifier] = []
        self.absent: Bools = np.zeros(links, dtype=bool)
        """Links that are not there, and on which nothing is sent."""
        self.closing: Bools = np.zeros(links, dtype=bool)
        """Links that are about to go."""
        self.lost: Bools = np.zeros(links, dtype=bool)
        self.lag: Ints = np.zeros(links, dtype=np.int64)
        self.copies: Ints = np.ones(links, dtype=np.int64)
        self.latency_s: Floats = np.zeros(links)
        self.seconds_per_byte: Floats = np.zeros(links)
        self.reach: Ints | None = None
        """How many agents each row is told that it can reach, if that ever changes."""

    @classmethod
    def of(cls, t: int, effects: "list[Effect]", rows: int, links: int) -> "Fate":
        fate = cls(rows, links)
        for effect in effects:
            effect.apply(t, fate)
        return fate


class Effect(Protocol):
    def apply(self, t: int, fate: Fate) -> None: ...


@dataclass(frozen=True)
class During:
    """The effect that acts only in a window of rounds."""

    window: range
    act: Callable[[int, Fate], None]

    def apply(self, t: int, fate: Fate) -> None:
        if t in self.window:
            self.act(t, fate)


@dataclass(frozen=True)
class FaultContext:
    """What a fault plans with. It stays with the coordinator."""

    graph: Graph
    links: Links
    seed: int
    purpose: str

    def agent_keys(self) -> Keys:
        return agent_keys(self.seed, self.purpose, self.links.agents)

    def link_keys(self) -> Keys:
        return branch(self.agent_keys()[self.links.rows], self.links.neighbours)


@dataclass(frozen=True, kw_only=True)
class Fault:
    timed: ClassVar[bool] = False
    """It acts on real time or real processes, and so on the Ray engine only."""

    @property
    def harms(self) -> bool:
        """Whether it can make a message lost or late."""
        return False

    @property
    def longest_wait_s(self) -> float:
        return 0.0

    @property
    def seconds_per_byte(self) -> float:
        return 0.0

    def check(self, graph: Graph, rounds: int) -> None:
        """Refuse what does not fit this run, as `key: cause`."""

    def selects(self, graph: Graph) -> bool:
        """Whether this graph has anything for it to act on."""
        return True

    def why_idle(self, graph: Graph) -> str | None:
        """Why it does nothing on this graph, if that is so."""
        return None

    def notes(self, graph: Graph) -> list[str]:
        """How it read its file, and which of its keys have no effect."""
        return []

    def plan(self, context: FaultContext) -> Effect | None:
        return None


@dataclass(frozen=True, kw_only=True)
class SuddenFault(Fault):
    """It befalls some agents in one round."""

    agents: Agents
    round: Round

    def check(self, graph: Graph, rounds: int) -> None:
        check_agents("agents", self.agents, graph)
        check_round("round", self.round, rounds)


@dataclass(frozen=True, kw_only=True)
class WindowedFault(Fault):
    rounds: Window | None = None

    @property
    def cuts(self) -> bool:
        """Whether it takes the same agents or links out in every round of its window."""
        return False

    @property
    def window(self) -> range:
        first, last = self.rounds or (1, MAX_ROUNDS)
        return range(first, last + 1)

    def check(self, graph: Graph, rounds: int) -> None:
        if not self.window:
            raise InputError(f"rounds: {self.rounds} ends before it starts; give [first, last]")
        if self.rounds:
            check_round("rounds", self.rounds[1], rounds)


@dataclass(frozen=True, kw_only=True)
class AgentFault(WindowedFault):
    agents: Agents | None

    def check(self, graph: Graph, rounds: int) -> None:
        super().check(graph, rounds)
        check_agents("agents", self.agents, graph)

    def touched(self, links: Links) -> Bools:
        return _among(links.agents, self.agents)


@dataclass(frozen=True, kw_only=True)
class LinkFault(WindowedFault):
    senders: Agents | None = None
    receivers: Agents | None = None

    def check(self, graph: Graph, rounds: int) -> None:
        super().check(graph, rounds)
        check_agents("senders", self.senders, graph)
        check_agents("receivers", self.receivers, graph)

    def why_idle(self, graph: Graph) -> str | None:
        return None if self.selects(graph) else "no link leads from its senders to its receivers"

    def group_of(self, graph: Graph) -> Ints:
        """(V,) each agent's group. Links within a group are spared; by default each is alone."""
        return np.arange(graph.size)

    def selects(self, graph: Graph) -> bool:
        each, group_of = np.arange(graph.size), self.group_of(graph)
        sends, hears = _among(each, self.senders), _among(each, self.receivers)
        if graph.pairs is None:
            return len(np.unique(group_of[sends | hears])) > 1
        arcs = np.vstack([graph.pairs, graph.pairs[:, ::-1]]) if graph.arcs is None else graph.arcs
        ones, others = arcs.T
        return bool((sends[ones] & hears[others] & (group_of[ones] != group_of[others])).any())

    def touched(self, links: Links) -> Bools:
        return _among(links.neighbours, self.senders) & _among(links.owners, self.receivers)


def _among(agents: Ints, chosen: list[int] | None) -> Bools:
    return np.ones(len(agents), dtype=bool) if chosen is None else np.isin(agents, chosen)


def check_agents(key: str, agents: list[int] | None, graph: Graph) -> None:
    if agents and max(agents) >= graph.size:
        raise InputError(f"{key}: there is no agent {max(agents)}; they are 0 to {graph.size - 1}")


def check_round(key: str, t: int, rounds: int) -> None:
    if t > rounds:
        raise InputError(f"{key}: there is no round {t}; the run has rounds 1 to {rounds}")
