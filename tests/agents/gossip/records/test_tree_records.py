"""Records summed on the tree. test_invariants.py follows them through faults."""

import numpy as np
import pytest
from hypothesis import given

from fedftrl import InputError
from fedftrl.agents.gossip.carrier import FixedPoint
from fedftrl.coordinator.local_engine import local_host
from strategies import follow_records, plan_of, reproducible, specs
from support import local


@given(specs(40, algorithms=["fedftrl"]))
def test_each_agent_applies_in_each_round_what_it_would_under_the_flood(spec):
    spec["engine"] |= {"measure_traffic": True}
    spec["algorithm"] = {"rates": "paper", "records": "tree"}
    with reproducible(spec):
        plan = plan_of(spec)
        told = {"rates": "paper", "records": "flood", "diameter": plan.world.diameter}
        tree, flood = local_host(plan), local_host(plan_of(spec | {"algorithm": told}))
        (made, by_tree), (_, by_flood) = follow_records(tree, 40), follow_records(flood, 40)
        # Both are given the same records, so that rounding cannot part the two runs.
        for t in range(1, 41):
            flood.algorithm.cumulative_loss.value[:] = tree.algorithm.cumulative_loss.value
            tree.play(t, t), flood.play(t, t)
        assert made.any()
        within = plan.world.agents * FixedPoint.of(plan.world).resolution
        np.testing.assert_allclose(by_tree, by_flood, rtol=0, atol=within)


CUT = {"kind": "partition", "groups": [[0, 1, 2]]}


@pytest.mark.parametrize("faults", [[], [CUT], [{"kind": "delay", "lag": 30}]])
@pytest.mark.parametrize("rates", ["paper", "theory"])
@pytest.mark.parametrize(("agents", "arms"), [(300, 2), (9, 40)])
def test_no_message_has_more_than_16k_plus_64_bytes(faults, rates, agents, arms):
    spec = {
        "rounds": 260,
        "topology": {"agents": agents},
        "environment": {"arms": arms},
        "algorithm": {"rates": rates, "records": "tree"},
        "faults": faults,
    }
    traffic = local(spec, measure_traffic=True).summary["traffic"]
    assert 16 * arms < traffic["largest_message"] <= 16 * arms + 64


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, "tree"),
        ({"faults": [{"kind": "duplicate", "probability": 0.5}]}, "tree"),
        ({"topology": {"kind": "complete", "agents": 25}}, "tree"),
        ({"topology": {"agents": 16}}, "flood"),
        ({"topology": {"kind": "ring", "agents": 25}}, "flood"),
        ({"faults": [CUT]}, "flood"),
        ({"algorithm": {"diameter": 5}}, "flood"),
        ({"algorithm": {"name": "adaptive"}}, None),
    ],
)
def test_auto_takes_the_tree_only_where_it_is_smaller_and_in_time(change, expected):
    assert local({"rounds": 3, "topology": {"agents": 25}} | change).summary["records"] == expected


def test_on_a_ring_the_tree_lengthens_the_delay_and_says_so():
    spec = {"rounds": 3, "topology": {"kind": "ring"}, "algorithm": {"records": "tree"}}
    summary = local(spec).summary
    assert (summary["diameter"], summary["record_delay"]) == (8, 15)
    assert "agents are told D = 14, not 8" in summary["notes"][0]


@pytest.mark.parametrize("measure_traffic", [False, True])
@pytest.mark.parametrize(("weight", "t"), [(1e30, 1), (2.0**36.5, 3)])
def test_a_sum_out_of_range_names_its_agent_and_round(measure_traffic, weight, t):
    spec = {"topology": {"agents": 1}, "algorithm": {"records": "tree"}}
    host = local_host(
        plan_of(spec | {"engine": {"kind": "local", "measure_traffic": measure_traffic}})
    )
    host.algorithm.learn = lambda *_: host.block.flood.make(0, weight)
    with pytest.raises(InputError, match=f"agent 0's sum in round {t} is outside ±2.75e"):
        host.play(1, 5)
