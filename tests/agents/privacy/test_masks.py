"""What masks hide, by linear algebra over what a curious agent sees.

Waves are linear and treat columns alike. So the real code is run with one column for each unknown:
each amount that an agent adds, and each output of the PRF. A message is then its own equation.
"""

import pickle
from collections import defaultdict
from copy import deepcopy
from dataclasses import replace
from itertools import cycle
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import matrix_rank
from scipy import stats

from fedftrl.agents.algorithm import Block
from fedftrl.agents.gossip.carriers.history import History
from fedftrl.agents.privacy import masks
from fedftrl.agents.wire.parts import Batch
from fedftrl.base.errors import RunError
from fedftrl.base.packing import pack, restore, unpack
from fedftrl.coordinator.local_engine import local_host
from fedftrl.simulation.gossip.exchange import MessageExchange
from fedftrl.simulation.transport.transport import InProcess
from fedftrl.topology import crowds
from fedftrl.topology.faults.fault import Fate
from strategies import plan_of
from support import local

WIDTH, ROUNDS = 1000, 20
MASKED = {"algorithm": {"name": "adaptive"}, "privacy": {"masks": True, "allow_exposed": True}}


@st.composite
def graphs(draw):
    """A random tree, and more edges: from none to so many that only some have keys."""
    size, seed = draw(st.integers(3, 10)), draw(st.integers(0, 10**6))
    more = nx.gnp_random_graph(size, draw(st.sampled_from([0, 0.15, 0.3, 1])), seed)
    return nx.compose(more, nx.random_labeled_tree(size, seed=seed))


class Equations:
    def __init__(self, graph, patch, one_mask_for_all_waves=False, exact_replay=True, **keys):
        spec = {"rounds": ROUNDS, "topology": graph, "messages": {"every": 5}} | keys
        plan = plan_of(MASKED | spec | {"engine": {"kind": "local"}})
        self.graph, self.world = graph, plan.world
        self.mixing = replace(plan.mixing, exact_replay=exact_replay)
        (briefing,) = plan.briefings([plan.everyone])
        self.links, self.effects = briefing.links, briefing.effects
        self.columns = defaultdict(lambda: len(self.columns))
        self.seen, self.keys = defaultdict(list), defaultdict(set)
        self.attempts = []
        """For each, the agents' shares by wave and agent."""

        def words(key, label, run, count):
            waves = [0, 0] if one_mask_for_all_waves else [2 * run, 2 * run + 1]
            return np.concatenate([self.unknown("mask", key, label, wave) for wave in waves])

        patch.setattr(masks, "words", words)
        patch.setattr(masks, "_WORDS_AT_ONCE", 2 * WIDTH)

    def unknown(self, *name):
        return (np.arange(WIDTH) == range(WIDTH)[self.columns[name]]).astype(np.int64)

    def play(self, saved=None, save_after=0, adding_until=ROUNDS):
        """One attempt, in which agents add amounts that are all new unknowns."""
        links, block = self.links, Block(self.world, self.links.agents, None)
        channel = block.average(WIDTH)
        block.take_names(SimpleNamespace(channel=channel))
        exchange, wire = MessageExchange(block, links, self.mixing), InProcess(links)
        (waves,), handshake = exchange.carriers, exchange.handshake
        done, state, shares = saved or (0, None, defaultdict(dict))
        self.attempts.append(shares)
        if state:
            restore(exchange.memory(), unpack(state))
        handshake.agree(wire.carry(0, None, handshake.greet(wire.routes)))
        for row, key in zip(handshake.rows, handshake.keys, strict=True):
            self.keys[row].add(key.tobytes())

        def hear(t, link, message):
            words = np.frombuffer(message[3], "<i8")[1:]  # a sum, and perhaps a history's
            lines = words[: len(words) // WIDTH * WIDTH].reshape(-1, WIDTH)
            self.seen[links.owners[link]].extend(lines)

        exchange.tap = hear
        for t in range(done + 1, ROUNDS + 1):
            amounts = [self.unknown("amount", v, t, len(self.attempts)) for v in block.agents]
            channel.add(waves.resolution * np.array(amounts) * (t <= adding_until))
            fate = Fate(len(block.agents), len(links))
            for effect in self.effects:
                effect.apply(t, fate)
            cover = waves.masks.cover

            def covering(wave, rows, own, cover=cover):
                shares[wave] |= dict(zip(rows.tolist(), own.copy(), strict=True))
                return cover(wave, rows, own)

            waves.masks.cover = covering
            for batch in wire.carry(t, fate, exchange.compose(t, fate, wire.routes)):
                exchange.receive(t, fate, batch)
            exchange.finish(t, fate)
            waves.masks.cover = cover
            if t == save_after:
                saved = t, pack(exchange.memory()), deepcopy(shares)
        return saved

    def surplus(self, c):
        """How many independent facts about the others c has, beyond the sums over the parts of
        G − c; and how many of those sums it lacks, among the waves that it has finished."""
        names = list(self.columns)
        amounts = [n for n, name in enumerate(names) if name[0] == "amount" and name[1] != c]
        hidden = [
            n for n, name in enumerate(names) if name[0] == "mask" and name[1] not in self.keys[c]
        ]
        parts = list(nx.connected_components(self.graph.subgraph(set(self.graph) - {c})))
        sums = [
            (wave < max(shares), np.sum([own[v] for v in part], axis=0))
            for shares in self.attempts
            for wave, own in shares.items()
            for part in parts
            if part <= own.keys()
        ]

        def rank(rows, columns):
            return matrix_rank(np.array(rows)[:, columns]) if rows and columns else 0

        def facts(rows):
            return rank(rows, amounts + hidden) - rank(rows, hidden)

        allowed, finished = [row for _, row in sums], [row for over, row in sums if over]
        seen = self.seen[c]
        assert seen
        return facts(seen + allowed) - facts(allowed), facts(seen + finished) - facts(seen)

    def singles_out(self, victim):
        """Whether some agent can work out anything of the victim's amounts alone."""
        for c in set(self.graph) - {victim}:
            known, seen = {c, *self.keys[c]}, np.array(self.seen[c])
            unknown = [n for n, name in enumerate(self.columns) if name[1] not in known]
            rest = [n for n, name in enumerate(self.columns) if name[1] not in {*known, victim}]
            if matrix_rank(seen[:, unknown]) > matrix_rank(seen[:, rest]):
                return True
        return False

    def leaks(self):
        return any(self.surplus(c)[0] for c in self.graph)


@given(graphs())
def test_an_agent_can_work_out_the_sums_over_the_parts_without_it_and_nothing_else(graph):
    with pytest.MonkeyPatch.context() as patch:
        equations = Equations(graph, patch)
        equations.play()
    assert {equations.surplus(c) for c in graph} == {(0, 0)}


def test_masks_on_the_tree_alone_are_found_out(monkeypatch):
    def tree_only(network):
        children = np.flatnonzero(network.tree.parents >= 0)
        return np.stack([children, network.tree.parents[children]], axis=1)

    monkeypatch.setattr(crowds, "key_pairs", tree_only)
    equations = Equations(nx.cycle_graph(5), monkeypatch)
    equations.play()
    assert equations.leaks()


def test_one_mask_for_all_waves_is_found_out(monkeypatch):
    equations = Equations(nx.cycle_graph(5), monkeypatch, one_mask_for_all_waves=True)
    equations.play()
    assert equations.leaks()


@pytest.mark.parametrize("save_after", [4, 5, 6, 7, 8, 9, 10])
@pytest.mark.parametrize("graph", [nx.cycle_graph(7), nx.lollipop_graph(4, 3)])
def test_a_replay_that_comes_out_otherwise_shows_only_more_sums(graph, save_after, monkeypatch):
    equations = Equations(graph, monkeypatch, exact_replay=False)
    equations.play(equations.play(save_after=save_after))
    assert not equations.leaks()


def test_an_old_mask_on_another_value_is_found_out(monkeypatch):
    equations = Equations(nx.cycle_graph(7), monkeypatch, exact_replay=True)
    equations.play(equations.play(save_after=5))
    assert equations.leaks()


def dying(patch, victim, last):
    """Nothing is added after its death, so no later sum could blur a difference."""
    dead = [{"kind": "crash", "agents": [victim], "rounds": [last + 1, ROUNDS]}]
    equations = Equations(nx.wheel_graph(6), patch, faults=dead, messages={"timeout": 3})
    equations.play(adding_until=last)
    return equations


@pytest.mark.parametrize("last", [4, 5, 6])
@pytest.mark.parametrize("victim", [0, 3])
def test_a_change_of_tree_shows_nothing_of_the_dead_agent(victim, last, monkeypatch):
    assert not dying(monkeypatch, victim, last).singles_out(victim)


def test_starting_the_sums_again_among_the_living_is_found_out(monkeypatch):
    own_part, calls = History.own_part, cycle([1, 0])
    monkeypatch.setattr(History, "own_part", lambda *args: own_part(*args) * next(calls))
    assert dying(monkeypatch, 3, 5).singles_out(3)


@pytest.mark.parametrize(("name", "combine"), [("fedexp3", np.mean), ("batched", np.sum)])
def test_a_void_wave_loses_nothing(name, combine):
    spec = MASKED | {"rounds": 60, "algorithm": {"name": name}, "environment": {"arms": 2}}
    spec |= {"topology": {"kind": "ring", "agents": 7}, "faults": [{"kind": "latency", "ms": 1}]}
    plan = plan_of(spec | {"engine": {"kind": "local", "deadline_ms": 50}})
    first, host = local_host(plan), local_host(plan)
    first.play(1, 2)
    host.load(first.save())
    numbers = []
    host.gossip.tap = lambda t, link, message: numbers.extend(np.frombuffer(message[3], "<i8")[:1])
    (channel,), (waves,) = host.block.channels, host.gossip.carriers
    added = waves.unsent + waves.outstanding * waves.resolution * (name == "fedexp3")
    host.algorithm.learn = lambda *_: None
    for t in range(3, 61):
        host.play(t, t)
        if channel.value.any(axis=1).all():
            break
    assert min(numbers) == -1
    np.testing.assert_allclose(channel.value, np.tile(combine(added, axis=0), (7, 1)), atol=1e-6)


def sent_up_to_agent_0(spec):
    """(waves, children, K)"""
    spec |= {"rounds": 600, "topology": {"kind": "complete", "agents": 4}}
    host, heard = local_host(plan_of(spec | {"engine": {"kind": "local"}})), []
    host.gossip.tap = lambda t, link, message: link < 3 and heard.append(message[3][8:])
    host.play(1, 600)
    return np.frombuffer(b"".join(heard), "<i8").reshape(-1, 3, 20)


def uniform(numbers):
    """Each of the eight bytes is tested. It is wrong once in a million times."""
    places = np.ascontiguousarray(numbers).view(np.uint8).reshape(-1, 8).T
    counts = [np.bincount(place, minlength=256) for place in places]
    return stats.chisquare(counts, axis=1).pvalue.min() > 1e-7


def test_masked_numbers_are_uniform_and_so_are_their_differences():
    masked = sent_up_to_agent_0(dict(MASKED))
    assert uniform(masked)
    assert all(uniform(np.diff(masked, axis=axis)) for axis in range(3))
    assert not uniform(sent_up_to_agent_0({"algorithm": {"name": "adaptive", "mixing": "exact"}}))


def test_one_mask_for_all_waves_is_not_uniform(monkeypatch):
    real = masks.words
    monkeypatch.setattr(masks, "words", lambda key, *rest: np.resize(real(key, 0, 0, 20), rest[-1]))
    assert not uniform(np.diff(sent_up_to_agent_0(dict(MASKED)), axis=0))


def test_keys_come_from_the_agents_alone_and_stay_with_them():
    plan = plan_of(MASKED | {"rounds": 30, "engine": {"kind": "local"}})
    hosts = local_host(plan), local_host(plan)
    told = pickle.dumps([(plan.briefings([plan.everyone]), h.play(1, 30)) for h in hosts])
    keys = [{key.tobytes() for key in host.handshake.keys} for host in hosts]
    assert len(keys[0]) == len(keys[1]) == 24
    assert not keys[0] & keys[1]
    assert not any(key in told for key in keys[0] | keys[1])


def test_no_wave_starts_without_a_neighbours_key():
    plan = plan_of(MASKED | {"engine": {"kind": "local"}, "topology": {"agents": 2}})
    with pytest.raises(RunError, match="agent 0 got no public key from agent 1"):
        local_host(plan).handshake.agree([Batch.of(b"\xc0\xc0", np.arange(2))])


def test_the_handshake_is_all_that_masks_add_to_the_traffic():
    clear = local({"rounds": 40, "algorithm": {"name": "adaptive", "mixing": "exact"}}).summary
    masked = local(MASKED | {"rounds": 40}).summary
    added = masked["traffic"]["payload_bytes"] - clear["traffic"]["payload_bytes"]
    assert added == masked["privacy"]["handshake_bytes"] == 48 * (6 + 32 + 2 * 4)
