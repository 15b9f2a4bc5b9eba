"""The inbox, shared and wide draws, metrics, and files beside a plug-in."""

import numpy as np
import pytest

import fedftrl
from fedftrl.coordinator.local_engine import local_host
from strategies import plan_of
from support import ROOT, local, on

COOP = f"{ROOT}/examples/plugins/exp3_coop.py:Exp3Coop"
ELIMINATION = f"{ROOT}/examples/plugins/elimination.py:Elimination"
SMALL = {"rounds": 300, "topology": {"agents": 4}, "environment": {"means": [0.5, 0.2, 0.8]}}
JITTER = [{"kind": "delay", "jitter": 12}, {"kind": "duplicate", "probability": 0.3}]


class Reader(fedftrl.Algorithm):
    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.inbox, self.read = block.inbox(1), []

    def choose(self, t):
        inbox = self.inbox
        for row, place in np.argwhere(inbox.sent_in):
            assert (
                inbox.heard[row, place]
                == 1000 * inbox.neighbours[row, place] + inbox.sent_in[row, place]
            )
            self.read.append((row, inbox.neighbours[row, place], inbox.sent_in[row, place]))
        return np.zeros_like(self.block.rows)

    def observe(self, t, arms, losses):
        self.inbox.send(1000 * self.block.agents[:, None] + t)
        self.inbox.open[:] = t <= 200


def test_an_inbox_has_every_message_once_whatever_the_order():
    spec = SMALL | {"topology": {"kind": "path", "agents": 2}, "algorithm": {"name": Reader}}
    host = local_host(plan_of(on("local", spec | {"faults": JITTER})))
    host.play(1, 300)
    expected = [(row, 1 - row, t) for row in (0, 1) for t in range(1, 201)]
    assert sorted(host.algorithm.inner.read) == expected != host.algorithm.inner.read


def test_shared_draws_are_the_same_for_all_and_wide_ones_are_independent():
    block, other = (local_host(plan_of(on("local", {"seed": seed}))).block for seed in (0, 1))
    shared = block.shared_dice.normal(3, width=5)
    assert (shared == shared[0]).all()
    assert len({*shared[0], *other.shared_dice.normal(3, width=5)[0]}) == 10
    wide = np.vstack([block.dice.uniform(t, width=3) for t in range(1, 200)])
    assert abs(np.corrcoef(wide.T) - np.eye(3)).max() < 0.06


@pytest.mark.parametrize(("means", "topology", "agents"), [
    ([0.5, 0.2], {}, 16), ([[0.5, 0.2]], {"agents": 3}, 3), ([[0.5, 0.2]], {}, 1)
])  # fmt: skip
def test_one_row_of_means_serves_all_agents(means, topology, agents):
    plan = plan_of({"topology": topology, "environment": {"kind": "bernoulli", "means": means}})
    assert plan.environment.means[0].tolist() == [[0.5, 0.2]] * agents


def test_elimination_stops_on_the_best_arm_and_says_when(tmp_path):
    result = local(SMALL | {"algorithm": {"name": ELIMINATION}}, tmp_path)
    stopped, active = (
        result.summary["metrics"]["stopping_round"],
        result.curves["metric_active_arms"],
    )
    assert (active[0], active[-1]) == (3, 1)
    assert abs((active > 1).sum() - stopped) < 3
    assert (result.actions[round(stopped) + 3 :] == 1).all()
    assert "metric_stopping_round" not in fedftrl.load(tmp_path).curves.columns


def test_exp3_coop_learns_sooner_with_neighbours_than_alone():
    together, alone = (
        local(SMALL | {"algorithm": {"name": COOP, "mixing": mixing, "eta": 0.3}}).summary["regret"]
        for mixing in ("auto", "none")
    )
    assert together["max"] < min(alone["max"], 0.15 * together["uniform"])


@pytest.mark.slow
@pytest.mark.parametrize("name", [COOP, ELIMINATION], ids=["coop", "elimination"])
def test_the_examples_conform(name):
    assert fedftrl.check_algorithm(name) is None


@pytest.fixture
def split_plugin(tmp_path):
    greedy = (ROOT / "examples/plugins/gossip_greedy.py").read_text()
    (tmp_path / "mine.py").write_text("from shared_part import Base\nclass Mine(Base): pass\n")
    (tmp_path / "shared_part.py").write_text("import deeper\nBase = deeper.GossipGreedy\n")
    (tmp_path / "deeper.py").write_text(greedy)
    (tmp_path / "numpy.py").write_text("raise SystemExit\n")
    return SMALL | {"rounds": 40, "algorithm": {"name": f"{tmp_path}/mine.py:Mine"}}


def test_a_plugin_imports_files_beside_it_and_they_count_as_inputs(split_plugin):
    names = [path.rpartition("/")[2] for path in local(split_plugin).summary["inputs"]]
    assert names == ["mine.py", "shared_part.py", "deeper.py"]


@pytest.mark.ray
@pytest.mark.usefixtures("shared_ray")
def test_actors_get_those_files_an_inbox_and_metrics_as_the_local_engine_does(split_plugin):
    kill = {"kind": "kill", "agents": [0], "round": 25}
    for spec in (
        split_plugin,
        split_plugin | {"algorithm": {"name": COOP}, "faults": JITTER},
        split_plugin | {"algorithm": {"name": ELIMINATION, "radius_scale": 0.5}, "faults": [kill]},
    ):
        engine = {"agents_per_actor": 2, "barrier_every": 10, "checkpoint_every_s": 0}
        real, expected = fedftrl.run(on("ray", spec, **engine)), local(spec, measure_traffic=True)
        assert np.array_equal(real.actions, expected.actions)
        assert real.curves.equals(expected.curves)
