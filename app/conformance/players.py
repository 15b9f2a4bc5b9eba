"""A plug-in on a block of agents, as a function from one round's inputs to its outputs.

Every input and output has one row an agent. A trial can therefore replay any rows of a recorded
run, in any company, and expect the recorded outputs.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fedftrl.agents.algorithm import Block, Feedback, Requests, World
from fedftrl.agents.channels import Sum
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.host import Host
from fedftrl.agents.recipe import CheckedAlgorithm, Recipe
from fedftrl.base.arrays import Floats, Ints, Keys
from fedftrl.base.draws import Dice
from fedftrl.base.plugins import Plugin
from fedftrl.environments.custom import CheckedEnvironment, Site
from fedftrl.simulation.gossip.alone import Alone
from fedftrl.simulation.gossip.exchange import MessageExchange
from fedftrl.simulation.transport.transport import InProcess
from fedftrl.spec.gossip import usual_scheme
from fedftrl.topology.kinds import Ring
from fedftrl.topology.links import draw_pairing, split_links
from fedftrl.topology.weights import weigh

Inputs = list[NDArray[Any]]
Outputs = dict[str, NDArray[Any]]
"""Outputs by the name that error messages give them."""
ROUNDING = 1e-9
"""The tolerance for rounding, since NumPy may sum a single row in another order than many."""
_SLOTS = 4


class ConformanceError(AssertionError):
    """A plug-in breaks one of the rules. The message says which."""


@dataclass(frozen=True)
class Subject:
    """A plug-in under test, with the values of its parameters and the world that it meets."""

    kind: Any
    plugin: Plugin
    values: dict[str, Any]
    world: World

    def breach(self, fault: str) -> ConformanceError:
        return ConformanceError(str(self.plugin.fault(f" {fault}")))


class Player(Protocol):
    instance: object
    """The user's own object."""
    memory: list[NDArray[Any]]
    """What a checkpoint would hold."""
    dice: str
    cure_for_state: str
    tolerance: float
    """How far a row may move when other rows change."""

    def next_inputs(self, luck: np.random.Generator) -> Inputs:
        """Lifelike inputs for the next round. Only for a block of all agents."""

    def play(self, t: int, inputs: Inputs) -> Outputs: ...


class AlgorithmPlayer:
    tolerance, under_traffic = 0.0, False
    dice = "block.dice"
    cure_for_state = "declare it with block.state, and update it in place"

    def __init__(self, subject: Subject, agents: Ints, keys: Keys) -> None:
        self._subject, self._block = subject, Block(subject.world, agents, Dice(keys))
        self._host = Host(self._block, Recipe(subject.plugin, subject.values), None, Alone)
        assert isinstance(self._host.algorithm, CheckedAlgorithm)
        self.instance: object = self._host.algorithm.inner
        if self._block.flood is not None and not self.under_traffic:
            self._block.flood.hold()
        self.memory = self._block.memory()
        self._added = [channel.pending.copy() for channel in self._block.channels]
        self._gossiped = self.memory[len(self._block.states) :]
        self._round = 0

    @cached_property
    def _ring(self) -> tuple[MessageExchange, InProcess]:
        block = self._block
        mixing = Mixing(usual_scheme(block), "averaged" if self.under_traffic else "flood")
        network = weigh(Ring().build(block.world.agents, 0), "metropolis")
        pairing = draw_pairing(network.graph, block.world.rounds, 0)
        (links,) = split_links(network, pairing, [block.agents], mixing.needs_tree)
        return MessageExchange(block, links, mixing), InProcess(links)

    def next_inputs(self, luck: np.random.Generator) -> Inputs:
        """The channels after gossip on a ring, and then what each agent meets."""
        exchange, ring = self._ring
        if t := self._round:
            for channel, added in zip(self._block.channels, self._added, strict=True):
                channel.pending[:] = added
            for batch in ring.carry(t, None, exchange.compose(t, None, ring.routes)):
                exchange.receive(t, None, batch)
            exchange.finish(t, None)
        return [*(array.copy() for array in self._gossiped), *self._draw(luck)]

    def _draw(self, luck: np.random.Generator) -> Inputs:
        """A loss for each arm, some of them 0 or 1."""
        world = self._block.world
        means = np.linspace(0.1, 0.9, world.arms)
        return [luck.normal(means, 0.25, (world.agents, world.arms)).clip(0, 1)]

    def _act(self, t: int, inputs: Inputs) -> Outputs:
        host, rows = self._host, self._block.rows
        chances = host.decide(t, Requests(rows))
        outputs: Outputs = {"the arm": (arms := self._block.sample(t, chances))}
        outputs["x"] = (chances if host.algorithm.x is None else host.algorithm.x).copy()
        host.learn(t, Feedback(rows, arms.copy(), chances[rows, arms], inputs[0][rows, arms]))
        return outputs

    def play(self, t: int, inputs: Inputs) -> Outputs:
        block, self._round = self._block, t
        for array, value in zip(self._gossiped, inputs, strict=False):
            array[:] = value
        outputs = self._act(t, inputs[len(self._gossiped) :])
        for state in block.states:
            outputs[self._name(state)] = state.copy()
        self._added = [channel.pending.copy() for channel in block.channels]
        for channel, added in zip(block.channels, self._added, strict=True):
            outputs[f"what is added to {self._name(channel)}"] = added
            outputs[f"{self._name(channel)}.value"] = channel.value.copy()
            outputs[f"{self._name(channel)}.open"] = channel.open.copy()
            if isinstance(channel, Sum):
                outputs[f"{self._name(channel)}.asked"] = channel.asked.copy()
            channel.pending.fill(channel.neutral)
        if (flood := block.flood) is not None:
            columns = np.where(flood.weights != 0, flood.columns, 0)
            outputs["the record"] = np.c_[columns, flood.weights]
            flood.weights.fill(0)
        return outputs

    def _name(self, declared: object) -> str:
        name = self._block.name_of(declared)
        return f"self.{name}" if name.isidentifier() else name


class EnvironmentPlayer:
    tolerance = 0.0
    dice = "site.dice"
    cure_for_state = "compute it from t, or declare it with site.state and update it in react"

    def __init__(self, subject: Subject, agents: Ints, keys: Keys) -> None:
        self._subject, world = subject, subject.world
        site = Site(agents, world.agents, world.arms, world.rounds, Dice(keys))
        self._checked = CheckedEnvironment(subject.kind, site, subject.plugin, subject.values)
        self.instance: object = self._checked.inner
        self.memory = site.states

    def next_inputs(self, luck: np.random.Generator) -> Inputs:
        """Each agent's arm, and its pulls: a round under traffic may have several, or none."""
        agents, arms = self._subject.world.agents, self._subject.world.arms
        played = luck.integers(arms, size=agents)
        busy = luck.poisson(1, (agents, arms))
        busy[luck.random(agents) >= 0.5] = 0
        one_each = np.eye(arms, dtype=np.int64)[played]
        return [played, np.where(luck.random((agents, 1)) < 0.7, one_each, busy)]

    def play(self, t: int, inputs: Inputs) -> Outputs:
        # Losses come first: a copy that is asked for losses may never be asked for its means.
        checked, before = self._checked, [state.tobytes() for state in self.memory]
        outputs = {"the context": checked.contexts(t)} if checked.features else {}
        outputs |= {"the loss": checked.losses(t, inputs[0]), "the mean": checked.means(t)}
        if before != [state.tobytes() for state in self.memory]:
            fault = f"changes a site.state outside react, in round {t}; change it only there"
            raise self._subject.breach(fault)
        checked.react(t, inputs[1].copy())
        return outputs


class TrafficPlayer(AlgorithmPlayer):
    """An algorithm under traffic: uneven requests, unavailable arms and feedback out of order.

    Each agent has a few slots for requests and for outcomes, so all inputs have one row an agent.
    A slot's turn orders it among the whole block's, and is 0 where the slot is empty.
    """

    tolerance = ROUNDING  # other rows' requests change the arrays' sizes
    under_traffic = True

    def _draw(self, luck: np.random.Generator) -> Inputs:
        """Outcomes bear no relation to this round's requests, as late ones do not."""
        world = self._block.world
        slots = 2, world.agents, _SLOTS  # of requests, and of outcomes
        rates = np.geomspace(0.8, 0.05, world.agents)[:, None]
        busy = np.where(luck.random((2, 1, 1)) < 0.9, rates, 0)
        turns = luck.uniform(1, 2, slots)
        turns[luck.random(slots) >= busy] = 0
        arms = luck.integers(world.arms, size=slots)
        available = luck.random((*slots, world.arms)) < 0.6
        available |= arms[..., None] == np.arange(world.arms)
        contexts = luck.normal(size=(*slots, world.features))
        chances = luck.uniform(0.1, 1, slots[1:])
        losses = luck.normal(np.linspace(0.1, 0.9, world.arms)[arms[1]], 0.25).clip(0, 1)
        return [*turns, *available, *contexts, arms[1], chances, losses]

    def _act(self, t: int, inputs: Inputs) -> Outputs:
        asking, hearing, allowed, was_allowed, contexts, old_contexts, *outcomes = inputs
        asked, heard, features = _in_turn(asking), _in_turn(hearing), self._block.world.features

        def decide(slots: tuple[Ints, ...]) -> Floats:
            available = allowed[slots] if t % 4 else None
            requests = Requests(slots[0], available, contexts[slots] if features else None)
            return self._host.decide(t, requests)

        chances = np.zeros(allowed.shape)
        chances[asked] = decide(asked)
        lasting = [*self.memory, *(channel.pending for channel in self._block.channels)]
        before, again = [array.copy() for array in lasting], tuple(a[::-2] for a in asked)
        if not np.allclose(decide(again), chances[again], ROUNDING, ROUNDING):
            raise self._lasts(f"some of round {t}'s requests get other chances when asked again")
        for array, earlier in zip(lasting, before, strict=True):
            if not np.allclose(array, earlier, ROUNDING, ROUNDING):
                raise self._lasts(f"its state or a channel changes when round {t} is asked again")
        arms, probabilities, losses = (array[heard] for array in outcomes)
        old = old_contexts[heard] if features else None
        self._host.learn(
            t, Feedback(heard[0], arms, probabilities, losses, old, was_allowed[heard])
        )
        return {"the chance of an arm": chances}

    def _lasts(self, evidence: str) -> ConformanceError:
        cure = "decide for each request on its own, and change state and channels only in learn"
        fault = "has a decide that depends on what else is asked"
        return self._subject.breach(f"{fault}: {evidence}; {cure}")


def _in_turn(turns: Floats) -> tuple[Ints, ...]:
    """The rows and slots that are filled."""
    filled = np.nonzero(turns)
    return tuple(places[turns[filled].argsort()] for places in filled)
