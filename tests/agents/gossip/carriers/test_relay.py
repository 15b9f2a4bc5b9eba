import numpy as np
import pytest

import fedftrl
from fedftrl.coordinator.local_engine import local_host
from strategies import plan_of
from support import ROOT, local, on

PLUGINS = ROOT / "examples/plugins"


class Chatter(fedftrl.Algorithm):
    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.link = block.broadcast(2)

    def choose(self, t):
        return 0 * self.block.rows

    def observe(self, t, arms, losses):
        if t % 5 == 0:
            self.link.send(np.c_[self.block.agents, np.full(len(arms), t)])


def test_a_broadcast_shows_what_each_neighbour_sent_and_when():
    spec = {"topology": {"kind": "path", "agents": 3}, "algorithm": {"name": Chatter}}
    late = {"kind": "delay", "lag": 4, "senders": [2]}
    host = local_host(plan_of(on("local", spec | {"faults": [late]})))
    host.play(1, 12)
    (link,) = host.block.channels
    assert link.neighbours.tolist() == [[1, -1], [0, 2], [1, -1]]
    assert link.sent_in.tolist() == [[10, 0], [10, 5], [10, 0]]
    assert link.heard[1].tolist() == [[0, 10], [2, 5]]
    np.testing.assert_allclose(3 * link.weights, link.neighbours >= 0)
    assert host.gossip.tally().sent[:, 2].tolist() == [2] * 4


@pytest.mark.parametrize(
    "name", ["accelerated_ucb.py:AcceleratedUCB", "trimmed_mean.py:TrimmedMean"]
)
def test_the_examples_are_short_and_conform(name):
    assert len((PLUGINS / name.partition(":")[0]).read_text().splitlines()) < 50
    fedftrl.check_algorithm(f"{PLUGINS}/{name}")


def test_accelerated_gossip_agrees_within_a_stage_where_plain_steps_would_not():
    algorithm = {"name": f"{PLUGINS}/accelerated_ucb.py:AcceleratedUCB"}
    spec = on("local", {"rounds": 1000, "topology": {"kind": "ring"}, "algorithm": algorithm})
    host = local_host(plan_of(spec))
    inner = host.algorithm.inner
    host.play(1, 2 * inner.stage + 1)
    assert np.ptp(inner.known, axis=0).max() < 0.01 < inner.sigma2**inner.stage / 10
    regret = local(spec).summary["regret"]
    assert regret["mean"] < regret["uniform"] / 3
