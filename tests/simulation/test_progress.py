"""Where agents are alike, each part that a lasting crash or cut leaves goes on learning."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.coordinator.local_engine import local_host
from fedftrl.topology.parts import part_labels
from strategies import plan_of
from support import local

ROUNDS = 1200
LOSSES = [0.9, 0.3, 0.85]
SLACK = 25
"""Uniform play has a regret of 460."""
SLOWER_TOGETHER = "gossip-ucb", "drrb"
"""Their confidence bounds widen with V, so even on a sound network they do worse than alone."""


def spec_of(name, kind, agents, seed=0):
    return {
        "rounds": ROUNDS,
        "seed": seed,
        "topology": {"kind": kind, "agents": agents},
        "environment": {"kind": "bernoulli", "means": [LOSSES]},
        "algorithm": {"name": name},
        "engine": {"barrier_every": ROUNDS},
    }


def regrets(spec):
    return np.array(local(spec).summary["regret"]["per_agent"])


def lasting(kind, agents, first):
    who = {"agents": agents} if kind == "crash" else {"groups": [agents]}
    return {"kind": kind, "rounds": [first, ROUNDS]} | who


def check_progress(spec, kind, hit, first, others=()):
    graph = plan_of(spec).network.graph
    is_hit = np.isin(np.arange(graph.size), hit)
    ends = np.stack([graph.owners, graph.neighbours], axis=1)
    parts = part_labels(graph.size, ends[is_hit[ends[:, 0]] == is_hit[ends[:, 1]]])
    found = regrets(spec | {"faults": [lasting(kind, hit, first), *others]})
    alone = regrets(spec | {"algorithm": spec["algorithm"] | {"mixing": "none"}})
    usual = alone.clip(np.median(alone))  # nobody need match an agent's good luck alone
    if spec["algorithm"]["name"] in SLOWER_TOGETHER:
        usual = usual.clip(regrets(spec).mean())
    for part in np.unique(parts[~is_hit] if kind == "crash" else parts):
        own = parts == part
        assert found[own].mean() <= 1.5 * usual[own].mean() + SLACK, (found, alone)


@st.composite
def cases(draw, name):
    agents = draw(st.integers(2, 16))
    graph = draw(st.sampled_from(["grid", "complete", "star", "path", "ring"]))
    graph = "complete" if agents < 3 else graph
    hit = draw(st.lists(st.integers(0, agents - 1), min_size=1, max_size=agents - 1, unique=True))
    spec = spec_of(name, graph, agents, draw(st.integers(0, 1000)))
    return spec, draw(st.sampled_from(["crash", "partition"])), hit, draw(st.integers(1, 400))


def check_many(name, examples):
    @settings(max_examples=examples, phases=[Phase.generate])
    @given(cases(name))
    def check(case):
        check_progress(*case)

    check()


@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_part_does_about_as_well_as_its_agents_would_alone(name):
    check_many(name, 3)


@pytest.mark.long
@pytest.mark.parametrize("name", ALGORITHMS)
def test_so_does_each_part_in_many_more_cases(name):
    check_many(name, 60)


@pytest.mark.parametrize("kind", ["crash", "partition"])
@pytest.mark.parametrize("name", ["thompson", "adaptive"])
def test_three_of_four_agents_stay_on_the_best_arm(name, kind):
    check_progress(spec_of(name, "grid", 4), kind, [0], 300)


def test_drrb_is_not_slowed_by_a_dead_agents_weight_or_by_a_graph_that_it_has_left():
    check_progress(spec_of("drrb", "complete", 2), "crash", [0], 5)
    check_progress(spec_of("drrb", "path", 10, seed=128), "partition", [9], 238)


@pytest.mark.parametrize(
    ("keys", "others"),
    [
        ({"messages": {"bits": 8}}, []),
        ({}, [{"kind": "drop", "probability": 0.3}]),
        ({}, [{"kind": "delay", "lag": 2, "jitter": 2}]),
        ({"algorithm": {"name": "adaptive", "mixing": "clipped"}}, []),
        ({"topology": {"kind": "ring", "agents": 4, "directed": True}}, []),
    ],
)
def test_they_do_so_under_other_gossip_and_further_faults(keys, others):
    check_progress(spec_of("thompson", "grid", 4) | keys, "crash", [0], 300, others)


@pytest.mark.parametrize("bits", [64, 8])
def test_survivors_take_back_the_weight_that_they_sent_to_a_dead_agent(bits):
    keys = {"faults": [lasting("crash", [0], 50)], "messages": {"bits": bits}}
    host = local_host(plan_of(spec_of("fedexp3", "grid", 4) | keys))
    host.play(1, 150)
    assert host.gossip.carriers[0].held[1:, -1].sum() >= 3 - 1e-6
    assert host.block.reach.tolist() == [1, 3, 3, 3]


@pytest.mark.parametrize(
    "keys",
    [
        {"topology": {"kind": "star", "agents": 16}, "faults": [lasting("crash", [0], 100)]},
        {"algorithm": {"name": "adaptive", "mixing": "clipped"}, "seed": 1},
    ],
    ids=["stranded", "clipped"],
)
def test_one_lucky_pull_does_not_hold_an_adaptive_agent_that_little_gossip_reaches(keys):
    spec = spec_of("adaptive", "grid", 16)
    alone = regrets(spec | {"algorithm": {"name": "adaptive", "mixing": "none"}})
    assert regrets(spec | keys)[1:].max() <= 1.5 * alone.max()
