import numpy as np
import pytest
from hypothesis import given

from fedftrl.coordinator.local_engine import local_host
from strategies import plan_of, reproducible, specs
from support import local, on


def played(spec, **engine):
    host = local_host(plan_of(on("local", spec, **engine)))
    return host, host.play(1, spec["rounds"]).actions


@given(specs(140))
def test_the_shortcut_gives_the_message_forms_values_and_traffic(spec):
    with reproducible(spec):
        (short, actions), (long, same) = played(spec), played(spec, measure_traffic=True)
        np.testing.assert_array_equal(actions, same)
        for one, other in zip(short.block.memory(), long.block.memory(), strict=True):
            assert one.tobytes() == other.tobytes()
        np.testing.assert_equal(vars(short.gossip.tally()), vars(long.gossip.tally()))


@pytest.mark.parametrize("name", ["fedftrl", "gossip-ucb", "drrb"])
def test_a_large_complete_graph_differs_only_by_rounding(name):
    spec = {
        "rounds": 4,
        "topology": {"kind": "complete", "agents": 257},
        "environment": {"arms": 2},
        "algorithm": {"name": name},
    }
    (short, _), (long, _) = played(spec), played(spec, measure_traffic=True)
    for one, other in zip(short.block.channels, long.block.channels, strict=True):
        np.testing.assert_allclose(one.value, other.value, rtol=1e-10)
    np.testing.assert_equal(vars(short.gossip.tally()), vars(long.gossip.tally()))


def test_the_summary_says_whether_traffic_was_measured():
    assert local({"rounds": 5}).summary["traffic"]["measured"] is False
    assert local({"rounds": 5}, measure_traffic=True).summary["traffic"]["measured"] is True
