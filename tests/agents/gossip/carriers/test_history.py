"""Exact sums pass from tree to tree, and nothing is lost, counted twice or shown twice."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedftrl
from fedftrl.coordinator.local_engine import local_host
from strategies import faults, fewer_cases, plan_of, reproducible, topologies, watch
from support import local, on

MASKS = {"privacy": {"masks": True, "allow_exposed": True}}
DEAD = {"faults": [{"kind": "crash", "agents": [15], "rounds": [10, 400]}], "rounds": 400}


@st.composite
def changing_specs(draw, name):
    """Faults until round 60, with timeouts so short that waves are cut at every stage."""
    topology = draw(topologies(least=3))
    harms = draw(st.lists(faults(topology["agents"], 60), min_size=1, max_size=3))
    if draw(st.booleans()):
        away = {"agents": [draw(st.integers(0, topology["agents"] - 1))]}
        harms += [away | {"kind": "leave", "round": draw(st.integers(1, 30))}]
        harms += [away | {"kind": "join", "round": draw(st.integers(31, 60))}]
    return {
        "rounds": 150,
        "seed": draw(st.integers(0, 10**6)),
        "topology": topology,
        "environment": {"arms": 3},
        "algorithm": {"name": name},
        "messages": {"timeout": draw(st.integers(1, 9))},
        "privacy": {"masks": True, "allow_exposed": True},
        "engine": {"kind": "local"},
        "faults": harms,
    }


@fewer_cases
@given(changing_specs("fedexp3"))
def test_an_average_ends_as_the_mean_of_all_that_was_added(spec):
    with reproducible(spec):
        host = local_host(plan_of(spec))
        (channel,), added = host.block.channels, np.zeros(3)

        def count(t):
            channel.pending *= t <= 60
            added[:] += channel.pending.mean(axis=0)

        watch(host.gossip, "compose", count)
        host.play(1, 150)
        assert (channel.value == channel.value[0]).all()
        np.testing.assert_allclose(channel.value[0], added, rtol=0, atol=1e-6)


@fewer_cases
@given(changing_specs("batched"))
def test_what_an_agent_asks_to_have_summed_goes_into_one_wave_at_most(spec):
    with reproducible(spec):
        host = local_host(plan_of(spec | {"algorithm": {"name": "batched", "growth": 1}}))
        (channel,), (waves,), sent = host.block.channels, host.gossip.carriers, []
        cover = waves.masks.cover

        def covering(wave, rows, own):
            sent.extend((row, channel.asked[row]) for row in rows[own.any(axis=1)])
            return cover(wave, rows, own)

        waves.masks.cover = covering
        host.play(1, 100)
        before = channel.answered.copy()
        host.play(101, 150)
        assert len(set(sent)) == len(sent)
        assert (channel.answered > before).all()
        assert len(np.unique(channel.value, axis=0)) <= 2  # a total may be on its way down


@pytest.mark.slow
@pytest.mark.parametrize("name", ["adaptive", "thompson", "batched"])
def test_masked_agents_learn_without_a_dead_one(name):
    spec = DEAD | MASKS | {"algorithm": {"name": name}}
    stalled = local(spec | {"messages": {"timeout": 400}}).summary["regret"]["mean"]
    assert local(spec).summary["regret"]["mean"] < 0.7 * stalled


@pytest.mark.parametrize("name", ["adaptive", "batched"])
def test_an_agent_that_joins_late_starts_from_what_the_others_have_learnt(name):
    joins = [{"kind": "join", "agents": [5], "round": 300}]
    means = {"means": [[0.8, 0.2, 0.8, 0.8]] * 5 + [[0.1, 0.9, 0.1, 0.1]]}
    spec = {"rounds": 340, "algorithm": {"name": name}, "environment": means, "faults": joins}
    assert (local(spec | MASKS).actions[-20:, 5] == 1).mean() > 0.9


def test_the_total_of_a_wave_that_was_given_up_never_reaches_those_who_gave_it_up():
    """The root and agent 1 are cut off just as the total of wave 5 leaves the root."""
    cut = [{"kind": "partition", "groups": [[0, 1]], "rounds": [10, 40]}]
    spec = {"rounds": 70, "topology": {"kind": "complete", "agents": 6}, "faults": cut}
    host = local_host(plan_of(on("local", spec | MASKS | {"algorithm": {"name": "fedexp3"}})))
    (waves,), heard = host.gossip.carriers, []
    host.gossip.tap = lambda t, link, message: link >= 10 and heard.append(message[3] or b"")
    host.play(1, 12)
    cut_off, left = waves.history.held[[0, 2], :20].copy()
    host.play(13, 70)
    assert (cut_off != left).any()
    assert any(left.tobytes() in part for part in heard)
    assert not any(cut_off.tobytes() in part for part in heard)


@pytest.mark.ray
@pytest.mark.parametrize("name", ["thompson", "batched"])
def test_actors_play_as_the_local_engine_through_changes_of_tree_and_a_recovery(shared_ray, name):
    harms = [
        {"kind": "drop", "probability": 0.1},
        {"kind": "crash", "agents": [4], "rounds": [10, 50]},
        {"kind": "leave", "agents": [0], "round": 70},
    ]
    spec = {"rounds": 100, "topology": {"agents": 9}, "algorithm": {"name": name}} | MASKS
    killed = spec | {"faults": [*harms, {"kind": "kill", "agents": [2], "round": 32}]}
    engine = {"agents_per_actor": 3, "barrier_every": 10, "checkpoint_every_s": 0}
    on_ray = fedftrl.run(on("ray", killed, **engine))
    assert on_ray.summary["recoveries"] == 1
    np.testing.assert_array_equal(on_ray.actions, local(spec | {"faults": harms}).actions)
