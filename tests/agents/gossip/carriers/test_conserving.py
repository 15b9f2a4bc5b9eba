import tomllib

import numpy as np
import pytest
from hypothesis import given

from fedftrl.coordinator.local_engine import local_host
from strategies import plan_of, playing, reproducible, specs
from support import ROOT, local

BIASED = tomllib.loads((ROOT / "examples/faults/biased.toml").read_text())
HALF_MUTE = {"kind": "drop", "probability": 0.7, "senders": list(range(8))}


def run(mixing, faults, seed=0):
    spec = {"environment": BIASED["environment"], "algorithm": {"mixing": mixing}}
    return local(spec | {"seed": seed, "faults": faults}).summary


@given(specs(25, algorithms=["fedftrl", "fedexp3", "drrb", "gossip-ucb"]))
def test_on_a_reliable_network_conserving_equals_plain_up_to_rounding(spec):
    with reproducible(spec):
        plain, conserving = (
            local_host(plan_of(spec | {"algorithm": spec["algorithm"] | {"mixing": mixing}}))
            for mixing in ("plain", "conserving")
        )
        arms = plain.play(1, 25).actions
        decide = conserving.decide
        if not conserving.algorithm.takes_traffic():  # its choice is certain, so it is replaced
            conserving.decide = lambda t, asked: np.eye(len(decide(t, asked)[0]))[arms[t - 1]]
        with playing(arms):  # rounding may break a tie another way
            conserving.play(1, 25)
        one, other = (host.block.channels[0].value for host in (plain, conserving))
        np.testing.assert_allclose(one, other, rtol=1e-6, atol=1e-9)


def test_conserving_finds_the_arm_that_plain_misses_when_half_the_agents_are_hardly_heard():
    plain = run("plain", [HALF_MUTE])
    assert plain["last_tenth"]["most_played_arm"] != plain["best_arm"]
    assert plain["regret"]["mean"] > 250
    seeds = range(4)
    harmed = [run("auto", [HALF_MUTE], seed) for seed in seeds]
    assert all(s["last_tenth"]["most_played_arm"] == s["best_arm"] for s in harmed)
    calm = [run("auto", [], seed)["regret"]["mean"] for seed in seeds]
    assert np.mean([s["regret"]["mean"] for s in harmed]) <= 2 * np.mean(calm)


def test_a_mute_agent_does_not_swallow_the_others_mass():
    mute = {"kind": "drop", "probability": 1, "senders": [5]}
    assert run("conserving", [mute])["regret"]["mean"] < 60


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ([], "plain"),
        ([{"kind": "duplicate", "probability": 0.5}], "plain"),
        ([{"kind": "drop", "probability": 0}], "plain"),
        ([{"kind": "latency", "ms": 5}], "plain"),
        ([{"kind": "drop", "probability": 0.1}], "conserving"),
        ([{"kind": "delay", "lag": 1}], "conserving"),
        ([{"kind": "crash", "agents": [1]}], "conserving"),
    ],
)
def test_auto_conserves_just_when_a_message_can_be_lost_or_late(faults, expected):
    assert local({"rounds": 3, "faults": faults}).summary["mixing"] == expected
