"""The Ray engine: one actor for each block of agents, wired to its neighbours and nobody else."""

import os
import pickle
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from fedftrl.agents.wire.sockets import Binding
from fedftrl.base.arrays import Ints
from fedftrl.base.errors import InputError, RunError, quantity
from fedftrl.base.packing import unpack
from fedftrl.coordinator import nodes
from fedftrl.coordinator.actor_group import ActorGroup, Call
from fedftrl.coordinator.barriers import Watcher
from fedftrl.coordinator.engine import Accounts, BlockLocation
from fedftrl.coordinator.nodes import Node
from fedftrl.coordinator.plan import Plan
from fedftrl.coordinator.ray_session import ray_session
from fedftrl.coordinator.stretches import Stretches
from fedftrl.coordinator.waiting import longest_wait_s
from fedftrl.simulation.actor import ActorAddress
from fedftrl.simulation.gossip.tally import Tally, merge
from fedftrl.simulation.rounds import Report
from fedftrl.simulation.transport.lockstep import Peer, Wiring
from fedftrl.simulation.warm_up import warm_up
from fedftrl.topology.shards import shard

_SURVEY_S = 20.0
_COMPILE_S = 120.0


@contextmanager
def ray_engine(plan: Plan, watcher: Watcher, blocks: list[Ints] | None) -> Iterator["RayEngine"]:
    """`blocks` are those of a checkpoint, where there is one."""
    blocks = blocks or _split(plan)
    warming = partial(warm_up, plan.recipe.built_in, plan.mixing)
    watcher.stage("Joining Ray" if plan.engine.address else "Starting Ray")
    with ray_session(plan.engine.address, len(blocks), warming) as private:
        engine = RayEngine(plan, watcher, blocks, private)
        try:
            watcher.stage(f"Starting {quantity(len(blocks), 'actor')}")
            engine.create()
            nodes.ask_each(engine.nodes, lambda: warming(), _COMPILE_S)
            yield engine
        finally:
            engine.close()


def _split(plan: Plan) -> list[Ints]:
    """Agents share an actor only with others of their site."""
    if plan.mixing.scheme == "central":
        return [plan.everyone]
    placed = [np.array(agents) for agents in (plan.engine.placement or {}).values() if agents]
    groups = [*placed, np.setdiff1d(plan.everyone, np.concatenate([[], *placed]))]
    graph, size = plan.network.graph, plan.engine.agents_per_actor
    return [block for agents in groups for block in shard(graph, agents, size)]


class RayEngine:
    def __init__(self, plan: Plan, watcher: Watcher, blocks: list[Ints], private: bool) -> None:
        options = plan.engine
        self._plan, self._watcher, self._private = plan, watcher, private
        self.blocks = blocks
        self._block_of = np.empty(plan.world.agents, dtype=np.int64)
        for number, agents in enumerate(blocks):
            self._block_of[agents] = number
        placement = options.placement or {}
        site_of = {agent: site for site, agents in placement.items() for agent in agents}
        self._sites = [site_of.get(agents[0]) for agents in blocks]
        self._run, self._epoch = secrets.randbits(32), 0
        waits = longest_wait_s(plan)
        self._actors = ActorGroup(len(blocks), options.timeout_s, waits)
        endless = np.inf if waits else None
        self._wait_s = endless if options.deadline_ms is None else options.deadline_ms / 1e3

        self.nodes = self._answering_nodes(_SURVEY_S)
        nodes.check_placement(list(placement), self.nodes)
        remote = not all(node.on_loopback for node in self.nodes)
        self._encrypt = remote if options.encrypt == "auto" else bool(options.encrypt)

    def _answering_nodes(self, patience_s: float) -> list[Node]:
        listed = nodes.listed_nodes()
        answering = listed if self._private else nodes.survey(listed, patience_s)
        if not answering:
            raise RunError(f"no node of the cluster answered within {patience_s:g} s")
        for node in listed:
            if node not in answering:
                self._watcher.note(f"{node} does not answer, and is left out")
        return answering

    def create(self) -> None:
        chosen = nodes.spread(self._sites, self.nodes)
        if not self._private:
            nodes.refuse_crowding(chosen)
        for block, node in enumerate(chosen):
            self._actors.create(block, self.blocks[block], node)
        plan, graph = self._plan, self._plan.wired.graph
        self._stretches = Stretches(plan, self.blocks) if plan.in_stretches else None
        briefings = self._stretches.briefings() if self._stretches else plan.briefings(self.blocks)
        by_agent = np.split(graph.neighbours, graph.starts[1:-1])
        self._neighbours = [
            np.unique(np.concatenate([by_agent[v] for v in b])) for b in self.blocks
        ]
        self._briefings = [pickle.dumps(briefing) for briefing in briefings]

    def start(self, saved: list[bytes] | None) -> list[BlockLocation]:
        if self._epoch:
            self._replace_lost()
        self._epoch += 1
        options, members = self._plan.engine, self._actors.present
        ports = (options.ports[0], options.ports[1]) if options.ports else None
        # With deadlines an actor does not wait for its neighbours until the next barrier.
        kept = 2 if options.deadline_ms is None else options.barrier_every + 1
        states: Sequence[bytes | None] = saved or [None] * len(members)
        when = "during a recovery" if self._epoch > 1 else "while starting"
        bindings = [Binding(one.node.ip, ports, self._encrypt, kept) for one in members]
        own = zip(self._briefings, states, bindings, strict=True)
        calls = [("open", *arguments, self._wait_s) for arguments in own]
        self._addresses: list[ActorAddress] = self._actors.ask(calls, when)
        # Longer than a frozen actor takes to be noticed, so that the two are not confused.
        patience_s = options.timeout_s + 4
        unheard = self._actors.ask([("connect", w, patience_s) for w in self._wirings()], when)
        for member, where, agents in zip(members, self._addresses, unheard, strict=True):
            if agents:
                raise InputError(
                    f"engine.ports: {where.address.endpoint} on {member.node} cannot be reached "
                    f"from {members[self._block_of[agents[0]]].node}; "
                    "let the nodes reach a range of each other's ports, and name it here"
                )
        return self._locations()

    def _replace_lost(self) -> None:
        self._actors.regroup()
        self.nodes = self._answering_nodes(self._plan.engine.timeout_s)
        load = Counter(member.node.id for member in self._actors.present)
        for block, member in enumerate(self._actors.members):
            if member is None:
                node = min(nodes.eligible(self._sites[block], self.nodes), key=lambda n: load[n.id])
                load[node.id] += 1
                self._actors.create(block, self.blocks[block], node)

    def _wirings(self) -> list[Wiring]:
        tokens: dict[tuple[int, int], bytes] = defaultdict(partial(os.urandom, 8))
        wirings = []
        for block, neighbours in enumerate(self._neighbours):
            homes = self._block_of[neighbours]
            peers = [
                Peer(
                    self._addresses[other].address,
                    neighbours[homes == other],
                    token_out=tokens[block, other],
                    token_in=tokens[other, block],
                )
                for other in np.unique(homes[homes != block]).tolist()
            ]
            wirings.append(Wiring(self._run, self._epoch, peers))
        return wirings

    def play(self, first: int, last: int, killed: list[int]) -> list[Report]:
        doomed = set(self._block_of[killed].tolist())
        calls: list[Call] = [("play", first, last)] * len(self.blocks)
        if self._stretches:
            calls = [(*calls[0], pickle.dumps(s)) for s in self._stretches.between(first, last)]
        calls = [("die",) if block in doomed else call for block, call in enumerate(calls)]
        when = f"in round {first}" if killed or first == last else f"in rounds {first}–{last}"
        return [Report(**unpack(answer)) for answer in self._actors.ask(calls, when)]

    def save(self) -> list[bytes]:
        return self._actors.ask([("save",)] * len(self.blocks), "at a checkpoint")

    def accounts(self) -> Accounts:
        answers = self._actors.ask([("tally",)] * len(self.blocks), "after the last round")
        return Accounts(
            merge([Tally(**unpack(answer)) for answer in answers]),
            self._locations(),
            hosts=len({member.node.id for member in self._actors.present}),
            encrypted=self._encrypt,
            overhead=self._actors.overhead,
        )

    def _locations(self) -> list[BlockLocation]:
        return [
            BlockLocation(one.agents.tolist(), at.host, one.node.ip, at.pid, at.address.endpoint)
            for one, at in zip(self._actors.present, self._addresses, strict=True)
        ]

    def close(self) -> None:
        for block in range(len(self.blocks)):
            self._actors.dismiss(block)
