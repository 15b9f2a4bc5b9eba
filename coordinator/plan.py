"""A run, validated and with its data loaded: all that the coordinator works from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Annotated, Literal, cast

import numpy as np
from annotated_types import Ge, Le, Len

from fedftrl.agents.algorithm import Block, World
from fedftrl.agents.channels import Broadcast
from fedftrl.agents.gossip.mixing import Messages, Mixing
from fedftrl.agents.host import Noise
from fedftrl.agents.recipe import Recipe
from fedftrl.base.arrays import Actions, Floats, Ints
from fedftrl.base.draws import Dice, agent_keys, derive_key
from fedftrl.base.errors import InputError
from fedftrl.base.features import Features
from fedftrl.base.limits import Agent, AgentCount, Milliseconds, Needs, Round
from fedftrl.base.links import Links
from fedftrl.coordinator.demand import Demand
from fedftrl.coordinator.regret import Regret, count_regret
from fedftrl.coordinator.scoring import Counted
from fedftrl.environments.environment import ContextStream, Finite, LossModel, Scale, Source
from fedftrl.environments.streams import Choices, RoundByRound
from fedftrl.environments.traffic import FeedbackOptions, RequestOptions, Traffic
from fedftrl.simulation.rounds import Briefing
from fedftrl.simulation.shortcut.whole_graph import has_shortcut
from fedftrl.topology.changing import most_at_once
from fedftrl.topology.crowds import crowds_on, key_pairs, with_cover
from fedftrl.topology.faults.crash import Kill
from fedftrl.topology.faults.drop import Delay
from fedftrl.topology.faults.fault import Effect, Fault, FaultContext, WindowedFault
from fedftrl.topology.faults.journal import Journal
from fedftrl.topology.faults.lie import Lie
from fedftrl.topology.faults.membership import Presence
from fedftrl.topology.faults.schedule import Contacts, Members
from fedftrl.topology.graph import Graph
from fedftrl.topology.links import draw_pairing, split_links
from fedftrl.topology.network import Network
from fedftrl.topology.survivors import PartSizes

_Ports = Annotated[list[Annotated[int, Ge(1024), Le(65535)]], Len(2, 2)]
_ON_RAY, _LOCALLY = Needs("kind", "ray"), Needs("kind", "local")
_MOST_IDLE_EDGES = 5000
MOST_EDGES_AT_ONCE = 10_000


@dataclass(frozen=True)
class EngineOptions:
    kind: Literal["ray", "local"] = "ray"
    address: Annotated[str, Len(1)] | None = None
    placement: Annotated[dict[str, list[Agent]] | None, _ON_RAY] = None
    agents_per_actor: Annotated[AgentCount, _ON_RAY] = 1
    barrier_every: Round = 100
    max_recoveries: Annotated[int, Ge(0), Le(1000), _ON_RAY] = 3
    measure_traffic: Annotated[bool, _LOCALLY] = False
    deadline_ms: Milliseconds | None = None
    ports: Annotated[_Ports | None, _ON_RAY] = None
    encrypt: Annotated[bool | Literal["auto"], _ON_RAY] = "auto"
    timeout_s: Annotated[float, Ge(1), Le(86_400), _ON_RAY] = 10.0
    checkpoint_every_s: Annotated[float, Ge(0), Le(1e9)] = 10.0

    def __post_init__(self) -> None:
        if self.ports and self.ports[0] > self.ports[1]:
            raise InputError(f"ports: {self.ports} ends before it starts; give [first, last]")


@dataclass(frozen=True, eq=False)
class Plan:
    world: World
    seed: int
    network: Network
    source: Source
    order: Ints
    """(V,) each agent's place among the source's agents."""
    agent_names: tuple[str, ...] | None
    recipe: Recipe
    faults: list[Fault]
    trace: bool
    engine: EngineOptions
    mixing: Mixing = field(default_factory=Mixing)
    noise: Noise | None = None
    requests: RequestOptions = field(default_factory=RequestOptions)
    feedback: FeedbackOptions = field(default_factory=FeedbackOptions)
    scale: Scale = field(default_factory=Scale)
    features: Features | None = None
    history: tuple[Choices, int] | None = None
    """For a world that reacts: the choices of each round, and how many rounds were played."""

    @property
    def epsilon(self) -> float | None:
        """Of the noise that each agent adds by itself."""
        return self.noise.epsilon if self.noise else None

    @property
    def losses_come_singly(self) -> bool:
        """Whether each agent's algorithm gets one loss in each round, that of its last choice."""
        traffic = (self.requests, self.feedback) != (RequestOptions(), FeedbackOptions())
        contexts = self.world.features and self.recipe.kind.takes_contexts
        batches = self.noise is not None and self.noise.kind == "batch"
        return not (traffic or contexts or batches or self.mixing.scheme == "central")

    @property
    def longest_lag(self) -> int:
        """The most rounds by which delay faults can hold a message."""
        return sum(fault.lag + fault.jitter for fault in self.faults if isinstance(fault, Delay))

    @property
    def waits(self) -> bool:
        """Whether any fault makes agents wait in real time."""
        return any(fault.timed and not isinstance(fault, Kill) for fault in self.faults)

    @property
    def replays(self) -> bool:
        """Whether a journal says which messages are late."""
        return any(isinstance(fault, Journal) for fault in self.faults)

    @property
    def liars(self) -> list[int]:
        """The agents with a `lie` fault. They break the protocol, so they are never scored."""
        return sorted({v for fault in self.faults if isinstance(fault, Lie) for v in fault.agents})

    @cached_property
    def rates(self) -> Floats | None:
        rate = self.requests.rate
        return None if rate is None else np.full(self.world.agents, rate, dtype=np.float64)

    @cached_property
    def quotas(self) -> Ints | None:
        """(V,) each agent's requests in all, if some agent's data run out before the end."""
        quotas = None
        if self.features and isinstance(self.environment, Finite):
            quotas = self.environment.quotas
        if quotas is not None and self.rates is not None:
            raise InputError(
                "requests.rate: each row is played once, one a round; to draw rows at any rate, "
                "set environment.repeat = true"
            )
        return None if quotas is None or quotas.min() >= self.world.rounds else quotas

    def traffic(self, agents: Ints) -> Traffic:
        rates = None if self.rates is None else self.rates[agents]
        quotas = None if self.quotas is None else self.quotas[agents]
        arms = self.world.arms
        return Traffic(self.requests, self.feedback, rates, agents, arms, self.seed, quotas)

    @cached_property
    def demand(self) -> Demand:
        own = None
        if self.features:
            own = cast(ContextStream, self.environment.stream(self.everyone)).expected
        return Demand(self.traffic(self.everyone), self.world.rounds, self.world.agents, own)

    @cached_property
    def weights(self) -> Floats:
        """(V,) what each agent counts for in the global loss."""
        rates = np.ones(self.world.agents) if self.rates is None else self.rates
        return rates if self.world.aim == "requests" else np.sign(rates)

    @property
    def reacts(self) -> bool:
        return isinstance(self.environment, RoundByRound) and self.environment.reacts

    def after(self, actions: Actions, played: int) -> "Plan":
        """The plan by which to score these rounds. A world that reacts is shown the actions again,
        so that its losses are those that the agents met."""
        if not self.reacts:
            return self
        return replace(self, history=(partial(self.demand.choices, actions), played))

    def regret(self, actions: Actions, played: int, after: int = 0) -> Regret:
        """In the units of the user's data."""
        worth = np.sign(self.weights)
        if self.rates is not None and self.world.aim == "agents":  # as if all were equally busy
            worth *= self.rates[worth > 0].mean() / self.rates.clip(1e-300)
        run = self.demand, self.global_losses, actions, self.counted.stretches
        return count_regret(*run, slice(after, played), worth, self.scale.span)

    def on_best_arm(self, actions: Actions, rounds: slice) -> float:
        """The share of the counted requests in these rounds that got their best arm.

        It is NaN while a world that reacts is being played, since its best arm is not yet known.
        """
        if self.features:
            return self.regret(actions, rounds.stop, rounds.start).share_on_best()
        if self.reacts and not self.history:
            return np.nan
        pulls = self.pulls(actions, rounds)
        return float(pulls[1 + self.best_arm] / max(1, pulls.sum()))

    def pulls(self, actions: Actions, rounds: slice) -> Ints:
        """(1 + K,) how many of the requests that count found their agent down, or got each arm."""
        pulls = np.zeros(1 + self.world.arms, dtype=np.int64)
        for *_, arms in self.demand.requests(actions, self.counted.stretches, rounds):
            pulls += np.bincount(arms + 1, minlength=len(pulls))
        return pulls

    @cached_property
    def told(self) -> World:
        """What agents are told. An agent that learns alone is told that V is 1."""
        world = replace(self.world, shared_key=derive_key(self.seed, "shared dice"))
        if not self.mixing.silent:
            return world
        return replace(world, agents=1, diameter=0, sigma2=0.0, leavers=False)

    @cached_property
    def environment(self) -> LossModel:
        built = self.source.build(self.order, self.world.rounds, self.seed)
        return cast(RoundByRound, built).after(*self.history) if self.history else built

    @cached_property
    def global_losses(self) -> Floats:
        """(T, K) each arm's expected loss, as the mean over the agents that count."""
        return self.counted.global_losses(self.environment, self.weights)

    @cached_property
    def counted(self) -> Counted:
        return Counted.of(self.liars, self.presence, self.world.agents, self.world.rounds)

    @cached_property
    def presence(self) -> Presence | None:
        return Presence.of(self.faults, self.world.agents)

    @cached_property
    def best_arm(self) -> int:
        return int(self.global_losses.sum(axis=0).argmin())

    @cached_property
    def pairing(self) -> Ints:
        return draw_pairing(self.network.graph, self.world.rounds, self.seed)

    @cached_property
    def declared(self) -> Block:
        """A block of one agent that never plays, to show which channels the algorithm has."""
        first = self.everyone[:1]
        block = Block(self.told, first, Dice(agent_keys(self.seed, "algorithm", first)))
        self.recipe.build(block)
        return block

    @cached_property
    def crowds(self) -> Ints:
        """(V,) among how many agents masks hide each one, on the tree where they are fewest."""
        keyed = key_pairs(self.wired)
        least: Ints = np.min([crowds_on(tree, keyed) for tree in self.wired.trees], axis=0)
        return least

    @cached_property
    def wired(self) -> Network:
        """The part of the network over which messages go. Exact sums use only a tree and the links
        that masks need, so the other links of a dense graph are never opened."""
        network = self.network
        if self.mixing.silent:
            no_edges = np.empty((0, 2), np.int64)
            return replace(network, graph=Graph(network.graph.size, no_edges), weights=None)
        in_waves = self.mixing.scheme == "exact" and self.mixing.records == "averaged"
        if not in_waves or network.graph.edges <= _MOST_IDLE_EDGES:
            return network
        return replace(network, graph=Graph(network.graph.size, key_pairs(network)), weights=None)

    @property
    def in_stretches(self) -> bool:
        """Whether a changing graph has so many edges that blocks get only those of the next rounds.

        That is not possible with real waits or deadlines, since a late message may then be on a
        link for any time, nor with a broadcast, which keeps a fixed place for every neighbour.
        """
        graph = self.wired.graph
        return (
            graph.contacts is not None
            and graph.edges > MOST_EDGES_AT_ONCE
            and self.engine.deadline_ms is None
            and not any(isinstance(channel, Broadcast) for channel in self.declared.channels)
            and not (self.waits or self.replays)
        )

    @property
    def links_with_messages(self) -> int:
        contacts = self.wired.graph.contacts
        if contacts is not None and self.in_stretches and self.mixing.way == "plain":
            at_once = most_at_once(contacts, self.engine.barrier_every)
            return 2 * min(self.wired.graph.edges, at_once)
        return 2 * self.wired.graph.edges if self.sends_messages else 0

    @property
    def sends_messages(self) -> bool:
        """False where the local engine takes the whole-graph shortcut."""
        return (
            self.engine.kind == "ray"
            or self.mixing.silent
            or self.engine.measure_traffic
            or self.mixing.acknowledges
            or self.mixing.changing
            or self.mixing.one_way
            or self.mixing.message_keys != Messages().message_keys
            or not has_shortcut(self.declared, self.mixing)
            or any(not fault.timed or fault.seconds_per_byte for fault in self.faults)
            # The shortcut applies each record everywhere at once, which needs the true diameter.
            or self.world.diameter < self.network.diameter
        )

    def briefings(self, blocks: list[Ints]) -> list[Briefing]:
        split = split_links(self.wired, self.pairing, blocks, self.mixing.needs_tree)
        split = with_cover(self.wired, split) if self.mixing.masks else split
        return [self.briefing(agents, links) for agents, links in zip(blocks, split, strict=True)]

    def effects(self, links: Links, graph: Graph) -> list[Effect]:
        """What the faults, and the changes of `graph`, do to these links."""
        effects = self.planned(links, lambda fault: self.engine.kind == "ray" or not fault.timed)
        if graph.contacts is not None:
            lossy = self.mixing.network == "lossy"
            effects.append(Contacts(graph, links, lossy, self.world.rounds))
        if self.presence is not None:
            effects.append(Members(self.presence, links))
        if parts := self.part_sizes:
            effects.append(replace(parts, sizes=parts.sizes[:, links.agents]))
        return effects

    def planned(self, links: Links, chosen: Callable[[Fault], bool]) -> list[Effect]:
        effects = (
            fault.plan(FaultContext(self.network.graph, links, self.seed, f"fault {number}"))
            for number, fault in enumerate(self.faults)
            if chosen(fault)
        )
        return [effect for effect in effects if effect is not None]

    @cached_property
    def part_sizes(self) -> PartSizes | None:
        """None if no fault parts the agents, or if exact sums go on by trees of their own."""
        cuts = [fault for fault in self.faults if isinstance(fault, WindowedFault) and fault.cuts]
        if not (cuts or self.presence) or self.mixing.silent or self.mixing.scheme == "exact":
            return None
        (links,) = split_links(self.wired, self.pairing, [self.everyone])
        effects = self.planned(links, lambda fault: isinstance(fault, WindowedFault) and fault.cuts)
        changes = [t for cut in cuts for t in (cut.window.start, cut.window.stop)]
        if self.presence:
            effects.append(Members(self.presence, links))
            changes += self.presence.firsts.tolist()
        return PartSizes.of(self.network.graph, links, effects, np.unique(changes))

    def briefing(self, agents: Ints, links: Links | None) -> Briefing:
        return Briefing(
            world=self.told,
            agents=agents,
            keys=agent_keys(self.seed, "algorithm", agents),
            recipe=self.recipe,
            stream=self.environment.stream(agents),
            links=links,
            effects=[] if links is None else self.effects(links, self.wired.graph),
            mixing=self.mixing,
            noise=self.noise,
            trace=self.trace,
            traffic=self.traffic(agents),
        )

    @property
    def everyone(self) -> Ints:
        return np.arange(self.world.agents)
