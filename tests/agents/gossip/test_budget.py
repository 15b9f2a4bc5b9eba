"""`[messages]`: codes and schedules, on random graphs under random faults."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedftrl
from fedftrl.agents.channels import Average, Maximum
from fedftrl.agents.wire.parts import Batch, Routes
from fedftrl.base.errors import InputError
from fedftrl.coordinator.local_engine import local_host
from fedftrl.environments.traffic import Arrivals
from fedftrl.simulation.rounds import Rounds
from fedftrl.simulation.transport.transport import InProcess
from strategies import fewer_cases, plan_of, reproducible, specs, watch
from support import ROOT, local, on

ROUNDS = 60
TALKING = ["fedftrl", "fedexp3", "gossip-ucb", "drrb", "adaptive"]
NAMING = ("agents", "groups", "senders", "receivers")
ONE_WAY = {"kind": "ring", "directed": True}
REDRAWN = {"kind": "erdos_renyi", "probability": 0.7, "redraw_every": 20}
BROADCASTING = f"{ROOT}/examples/plugins/trimmed_mean.py:TrimmedMean"
DROPS = [{"kind": "drop", "probability": 0.3}]


@st.composite
def budgeted(draw, algorithms=TALKING):
    spec = draw(specs(ROUNDS, 30, algorithms) | specs(ROUNDS, None, algorithms))
    keys = {
        "every": st.integers(2, 5),
        "bits": st.sampled_from([4, 8, 16, 32]),
        "top": st.integers(1, 4),
    }
    if "records" in spec["algorithm"]:
        spec["algorithm"]["records"] = draw(st.sampled_from(["auto", "flood", "tree"]))
    links = draw(st.sampled_from([{}, {}, ONE_WAY, REDRAWN]))
    if links is REDRAWN or (links and "faults" not in spec):
        spec["topology"] = links | {"agents": max(3, spec["topology"]["agents"])}
        spec["algorithm"].pop("records", None)
    messages = draw(st.fixed_dictionaries({}, optional=keys).filter(bool))
    if "top" in messages and "faults" in spec:
        messages["step"] = messages["top"] / 24
    return spec | {"messages": messages, "environment": {"arms": draw(st.integers(2, 12))}}


def mass(channel, carrier):
    """What agents hold and what is in flight, with its weight."""
    if hasattr(carrier, "held"):
        return carrier.held.sum(axis=0) + carrier.sent.sum(axis=0) - carrier.received.sum(axis=0)
    return [*channel.value.sum(axis=0), len(channel.value)]


@fewer_cases
@given(budgeted())
def test_the_networks_sum_is_kept_in_every_round(spec):
    if spec["algorithm"]["name"] == "drrb":  # whose agents then speak in the same rounds
        spec["algorithm"]["radius_scale"] = 100
    spec["engine"]["measure_traffic"] = True  # a `top` that cuts nothing would take the shortcut
    with reproducible(spec):
        host = local_host(plan_of(spec))
        channels = zip(host.block.channels, host.gossip.carriers, strict=False)
        pairs = [pair for pair in channels if isinstance(pair[0], Average)]
        added = [np.zeros(channel.value.shape[1]) for channel, _ in pairs]
        for (channel, carrier), total in zip(pairs, added, strict=True):
            watch(carrier, "finish", lambda t, c=channel, s=total: s.__iadd__(c.pending.sum(0)))
        for t in range(1, ROUNDS + 1):
            host.play(t, t)
            for pair, total in zip(pairs, added, strict=True):
                expected = [*total, spec["topology"]["agents"]]
                np.testing.assert_allclose(mass(*pair), expected, rtol=1e-9, atol=1e-7)
            assert all(np.isfinite(array).all() for array in host.block.memory())


@fewer_cases
@given(budgeted(["adaptive", "gossip-ucb"]))
def test_once_nothing_is_added_all_agents_come_to_agree(spec):
    spec["topology"]["agents"] = min(spec["topology"]["agents"], 4)
    spec["faults"] = [f for f in spec.get("faults", []) if f.keys().isdisjoint(NAMING)]
    last = 1200 * spec["messages"].get("every", 1)
    spec |= {"rounds": last, "environment": {"arms": 3}}
    if "step" in spec["messages"]:
        spec["messages"]["step"] = spec["messages"]["top"] / 6
    with reproducible(spec):
        host = local_host(plan_of(spec))
        host.play(1, ROUNDS)
        host.learn = lambda t, feedback: None
        largest = [channel.value.max(axis=0) for channel in host.block.channels]
        for t in range(ROUNDS, last, 60):
            host.play(t + 1, t + 60)
            if all(np.allclose(c.value, c.value[0], 1e-3, 1e-3) for c in host.block.channels):
                break
        else:
            pytest.fail("the agents still differ")
        for channel, most in zip(host.block.channels, largest, strict=True):
            assert not isinstance(channel, Maximum) or (channel.value == most).all()


def play_apart(plan, blocks):
    """As the Ray engine does, with a host for each block, and new hosts from checkpoints."""
    briefings = plan.briefings(blocks)
    actions = np.zeros((ROUNDS, plan.world.agents), dtype=int)
    hosts = [Rounds.with_messages(each, InProcess(each.links)) for each in briefings]
    for t in range(1, ROUNDS + 1):
        fates, messages = [host._fate(t) for host in hosts], {}
        for host, fate, links in zip(hosts, fates, (b.links for b in briefings), strict=True):
            asked = Arrivals.one_each(t, len(links.agents))
            actions[t - 1, links.agents] = host._serve(t, asked, fate.down, None)
            routes = Routes.of(list(np.arange(len(links))[:, None]))
            outgoing = map(bytes, host.gossip.compose(t, fate, routes))
            ends = zip(links.owners, links.neighbours, strict=True)
            messages |= zip(ends, outgoing, strict=True)
        for host, fate, links in zip(hosts, fates, (b.links for b in briefings), strict=True):
            data = b"".join(map(messages.get, zip(links.neighbours, links.owners, strict=True)))
            host.gossip.receive(t, fate, Batch.of(data, np.arange(len(links))))
            host.gossip.finish(t, fate)
        if t % 17 == 0:
            saved = [host.save() for host in hosts]
            hosts = [Rounds.with_messages(each, InProcess(each.links)) for each in briefings]
            for host, state in zip(hosts, saved, strict=True):
                host.load(state)
    return actions, sum(host.gossip.tally().bytes_by_round for host in hosts)


@pytest.mark.slow
@fewer_cases
@given(budgeted(), st.integers(2, 9))
def test_neither_blocks_nor_checkpoints_change_an_action_or_a_byte(spec, blocks):
    with reproducible(spec):
        plan = plan_of(spec)
        host = local_host(plan)
        together = host.play(1, ROUNDS).actions
        blocks = np.array_split(plan.everyone, min(blocks, plan.world.agents))
        actions, sent = play_apart(plan, blocks)
        assert (actions == together).all()
        assert (sent == host.gossip.tally().bytes_by_round).all()


@pytest.mark.ray
@pytest.mark.parametrize("faults", [[], [*DROPS, {"kind": "delay", "jitter": 4}]])
@pytest.mark.long
def test_both_engines_play_the_same_actions(faults):
    spec = {
        "rounds": 120,
        "topology": {"agents": 4},
        "algorithm": {"name": "adaptive"},
        "messages": {"every": 2, "bits": 8, "top": 5, "step": 0.125},
        "faults": faults,
    }
    here, there = local(spec).summary, fedftrl.run(on("ray", spec, agents_per_actor=2)).summary
    assert there["actions_sha256"] == here["actions_sha256"]
    assert there["traffic"] == here["traffic"]


@pytest.mark.parametrize("faults", [[], DROPS])
def test_eight_bits_learn_as_well_on_a_third_of_the_bytes(faults):
    spec = {"rounds": 600, "algorithm": {"name": "adaptive"}, "faults": faults}
    whole, coded = (local(spec | {"messages": {"bits": bits}}).summary for bits in (64, 8))
    assert coded["traffic"]["payload_bytes"] < whole["traffic"]["payload_bytes"] / 3
    assert coded["regret"]["mean"] < 1.3 * whole["regret"]["mean"] < whole["regret"]["uniform"]


@pytest.mark.parametrize(("name", "talks"), [("fedftrl", 15), ("drrb", 5), ("gossip-ucb", 13)])
def test_agents_talk_in_each_seventh_round_if_they_have_had_something_to_say(name, talks):
    spec = {"rounds": 105, "algorithm": {"name": name}, "messages": {"every": 7}}
    host = local_host(plan_of(spec))
    host.play(1, 105)
    rounds = np.flatnonzero(host.gossip.tally().bytes_by_round) + 1
    assert not (rounds % 7).any()
    assert len(rounds) == talks


@pytest.mark.parametrize("how", ["flip", "noise"])
def test_a_liar_does_under_a_fine_code_what_it_does_without(how):
    spec = {"rounds": 18, "algorithm": {"name": "fedexp3", "gamma": 1, "gamma_decay": 0}}
    spec["faults"] = [{"kind": "lie", "agents": [5], "how": how}]
    whole, coded = (local_host(plan_of(spec | {"messages": {"bits": bits}})) for bits in (64, 32))
    whole.play(1, 18), coded.play(1, 18)
    values = (host.block.channels[0].value for host in (whole, coded))
    np.testing.assert_allclose(*values, rtol=1e-3, atol=1e-3)


def test_records_ride_their_channel_under_a_budget_unless_told_otherwise():
    spec = {"rounds": 5, "messages": {"bits": 8}}
    assert local(spec).summary["records"] == "averaged"
    assert local(spec | {"algorithm": {"records": "flood"}}).summary["records"] == "flood"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"messages": {"bits": 7}}, r"messages.bits: .*4, 8, 16, 32"),
        ({"messages": {"top": 0}}, "messages.top"),
        ({"messages": {"top": 2, "step": 0}}, "messages.step"),
        ({"messages": {"bits": 8}, "algorithm": {"mixing": "exact"}}, "needs whole values"),
        ({"messages": {"bits": 8}, "algorithm": {"mixing": "clipped"}}, "needs whole values"),
        (
            {"messages": {"bits": 8}, "algorithm": {"name": BROADCASTING}},
            "an algorithm that broadcasts",
        ),
        (
            {"messages": {"bits": 8}, "topology": ONE_WAY, "faults": DROPS},
            "a directed graph .* two-way links",
        ),
        (
            {"messages": {"top": 2}, "algorithm": {"mixing": "plain"}, "faults": DROPS},
            "messages.top: .* a change that is lost",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(spec, words):
    with pytest.raises(InputError, match=words):
        local(spec)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"messages": {"step": 0.5}}, "messages.step has no effect"),
        ({"messages": {"top": 2, "step": 1}}, "may diverge"),
        ({"messages": {"top": 19}}, "messages.top cuts no average"),
        ({"messages": {"every": 6}}, "more than the run's 5 rounds"),
        ({"messages": {"bits": 8}, "algorithm": {"name": "independent"}}, "sends nothing"),
    ],
)
def test_a_key_that_is_idle_or_unsafe_gets_a_note(spec, words):
    assert words in "".join(local(spec | {"rounds": 5}).summary["notes"])


def test_gossip_that_diverges_ends_in_one_line_before_it_overflows():
    spec = {"rounds": 20_000, "topology": {"kind": "complete", "agents": 4}}
    with pytest.raises(InputError, match=r"messages\.step: coded gossip has diverged by round"):
        local(spec | {"messages": {"top": 2, "step": 1.0}})
