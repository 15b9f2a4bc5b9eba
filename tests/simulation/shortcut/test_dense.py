import numpy as np
import pytest

from fedftrl.agents.channels import Average
from fedftrl.agents.gossip.carriers import plain
from fedftrl.simulation.shortcut import dense
from fedftrl.topology.kinds import KINDS
from fedftrl.topology.links import link_weights
from fedftrl.topology.weights import weigh


@pytest.mark.parametrize(
    ("kind", "rule", "width", "share_open"),
    [
        ("rgg", "max-degree", 20, 1),
        ("rgg", "max-degree", 17, 1),
        ("rgg", "metropolis", 1, 1),
        ("erdos_renyi", "metropolis", 35, 1),
        ("complete", "max-degree", 20, 1),
        ("rgg", "metropolis", 20, 0.5),
        ("grid", "max-degree", 20, 1),
    ],
)
def test_averages_are_those_of_the_message_form_to_the_bit(
    kind, rule, width, share_open, monkeypatch
):
    monkeypatch.setattr(dense, "_LINKS_A_THREAD", 1000)
    network = weigh(KINDS[kind]().build(500, 0), rule)
    links = network.graph.neighbours, network.graph.starts, link_weights(network)
    draws = np.random.default_rng(0)
    value = draws.standard_normal((500, width)) * 10.0 ** draws.integers(-6, 6, (500, width))
    expected, channel = value.copy(), Average(500, width, 0)
    channel.value[:], average = value, dense.averager(network, [channel])
    for _ in range(3):
        channel.pending[:], channel.open[:] = (
            draws.random(value.shape),
            draws.random(500) < share_open,
        )
        plain.average(expected, channel.pending.copy(), expected.copy(), channel.open, *links)
        average()
        assert channel.value.tobytes() == expected.tobytes()
        assert not channel.pending.any()
