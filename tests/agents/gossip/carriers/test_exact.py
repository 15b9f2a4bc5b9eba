"""Exact mixing: every total is the sum of one wave, whatever the network does."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedftrl
from fedftrl.coordinator.local_engine import local_host
from strategies import plan_of, reproducible, specs, watch
from support import local

EXACT = {"name": "adaptive", "mixing": "exact"}


@st.composite
def exact_specs(draw, rounds, healed_by, timeout=10**6):
    spec = draw(specs(rounds, healed_by, ["fedftrl", "fedexp3", "adaptive", "batched"]))
    spec["algorithm"] = {k: v for k, v in spec["algorithm"].items() if k != "records"}
    spec["algorithm"]["mixing"] = "exact"
    return spec | {"messages": {"every": draw(st.sampled_from([1, 1, 7])), "timeout": timeout}}


def follow(waves, agents):
    """Each agent's shares, in the order sent, and its totals, in the order used."""
    shares, totals = [[] for _ in range(agents)], [[] for _ in range(agents)]
    share, use = waves._share, waves.use

    def sharing(t, wave, rows):
        own = share(t, wave, rows)
        for row, numbers in zip(rows, own, strict=True):
            shares[row].append(numbers.copy())
        return own

    def using(rows, sums, opening):
        for row, numbers in zip(rows, sums, strict=True):
            totals[row].append(numbers)
        use(rows, sums, opening)

    waves._share, waves.use = sharing, using
    return shares, totals


@given(exact_specs(rounds=130, healed_by=50), st.booleans())
def test_every_total_that_an_agent_uses_is_the_exact_sum_of_one_wave(spec, masks):
    spec |= {"privacy": {"masks": masks, "allow_exposed": True}}
    with reproducible(spec):
        host = local_host(plan_of(spec))
        waves = host.gossip.carriers[0]
        shares, totals = follow(waves, spec["topology"]["agents"])
        host.play(1, 60)
        before_healing = min(map(len, totals))
        host.play(61, 130)
        for own in totals:
            assert len(own) > before_healing
            for wave, total in enumerate(own):
                exact = np.sum([sent[wave] for sent in shares], axis=0)
                np.testing.assert_array_equal(total, exact * waves.resolution)


@given(exact_specs(rounds=80, healed_by=60, timeout=5), st.integers(1, 79))
def test_masks_change_no_action_under_faults_and_a_recovery(spec, saved_after):
    with reproducible(spec):
        clear = local_host(plan_of(spec)).play(1, 80).actions
        plan = plan_of(spec | {"privacy": {"masks": True, "allow_exposed": True}})
        first, second, third = (local_host(plan) for _ in range(3))
        played = [first.play(1, saved_after).actions]
        second.load(first.save())
        played.append(second.play(saved_after + 1, saved_after + 1).actions)
        third.load(second.save())
        played.append(third.play(saved_after + 2, 80).actions)
        np.testing.assert_array_equal(np.vstack(played), clear)


def test_an_average_ends_as_the_mean_of_all_that_was_added_with_the_records():
    faults = [
        {"kind": "drop", "probability": 0.3},
        {"kind": "crash", "agents": [2], "rounds": [9, 30]},
    ]
    spec = {"rounds": 200, "algorithm": {"rates": "paper", "mixing": "exact"}, "faults": faults}
    host = local_host(plan_of(spec | {"topology": {"agents": 6}, "engine": {"kind": "local"}}))
    (channel,), records = host.block.channels, host.block.flood
    added = np.zeros(20)

    def count(t):
        channel.pending *= t <= 60
        records.weights *= t <= 60
        added[:] += channel.pending.mean(axis=0)
        np.add.at(added, records.columns, records.weights)

    watch(host.gossip, "compose", count)
    host.play(1, 200)
    assert host.gossip.tally().records > 100
    assert (channel.value == channel.value[0]).all()
    np.testing.assert_allclose(channel.value[0], added, rtol=0, atol=1e-7)


@pytest.mark.parametrize(("every", "waves"), [(1, 40), (8, 40), (32, 10)])
def test_a_wave_costs_two_messages_for_each_edge_of_the_tree(every, waves):
    spec = {"rounds": 320 + every - 1, "algorithm": EXACT, "messages": {"every": every}}
    assert local(spec).summary["traffic"]["messages"] == waves * 2 * 15


def test_links_fall_silent_between_waves_on_a_lossy_network():
    faults = [{"kind": "drop", "probability": 0.1}]
    spec = {"rounds": 590, "algorithm": EXACT, "messages": {"every": 100}, "faults": faults}
    summary = local(spec).summary
    assert 5 * 30 * 2 <= summary["traffic"]["messages"] <= 5 * 30 * 5
    assert summary["notes"] == []


def test_a_cut_off_the_tree_holds_up_nothing():
    faults = [{"kind": "drop", "probability": 1.0, "senders": [1, 2], "receivers": [1, 2]}]
    spec = {"rounds": 60, "topology": {"kind": "complete", "agents": 4}, "algorithm": EXACT}
    cut = local(spec | {"faults": faults, "privacy": {"masks": True}}).summary
    assert cut["actions_sha256"] == local(spec).summary["actions_sha256"]
    assert cut["notes"] == []


def test_a_dense_graph_gets_only_the_links_that_waves_and_masks_need():
    spec = {"rounds": 30, "topology": {"kind": "complete", "agents": 2000}, "algorithm": EXACT}
    masked = local(spec | {"privacy": {"masks": True}})
    assert len(masked.links) <= 8 * 2000
    assert masked.summary["privacy"]["crowd"] == 1999
    assert masked.summary["actions_sha256"] == local(spec).summary["actions_sha256"]


class Huge(fedftrl.Algorithm):
    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.mean = block.average(1)

    def choose(self, t):
        return np.zeros(len(self.block.agents), dtype=int)

    def observe(self, t, arms, losses):
        self.mean.add(1e11 * (self.block.agents[:, None] == 3) * (t == 5))


def test_a_number_out_of_range_names_its_agent_and_round():
    spec = {"rounds": 9, "topology": {"kind": "star", "agents": 4}}
    with pytest.raises(fedftrl.InputError, match=r"agent 3 adds .* round 5 is outside ±6.87e\+10"):
        local(spec | {"algorithm": {"name": Huge, "mixing": "exact"}})


@pytest.mark.parametrize(("rounds", "said"), [(15, True), (40, False)])
def test_a_run_too_short_for_its_waves_gets_a_note(rounds, said):
    spec = {"topology": {"kind": "ring"}, "algorithm": {"mixing": "exact"}, "rounds": rounds}
    assert ("a wave takes about 16 rounds" in str(local(spec).summary["notes"])) == said
