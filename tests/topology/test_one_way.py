import math

import numpy as np
import pytest

from fedftrl import InputError
from fedftrl.coordinator.local_engine import local_host
from strategies import ALGORITHMS, plan_of
from support import local, on

RING = {"kind": "ring", "agents": 8, "directed": True}


def test_a_one_way_ring_has_its_own_diameter_and_sends_one_way_only():
    result = local({"rounds": 30, "topology": RING})
    summary = result.summary
    assert (summary["diameter"], summary["mixing"]) == (7, "conserving")
    assert summary["sigma2"] == pytest.approx(math.cos(math.pi / 8))
    links = result.links.select("sender", "receiver", "messages").rows()
    assert links == [(v, (v + 1) % 8, 30) for v in range(8)]


@pytest.mark.parametrize("faults", [[], [{"kind": "drop", "probability": 0.5}]])
def test_push_sum_finds_the_plain_mean_where_some_are_heard_more_than_others(tmp_path, faults):
    (tmp_path / "g.edges").write_text("a b\nb c\nc d\nd a\nb a\nc a\n")
    topology = {"path": str(tmp_path / "g.edges"), "directed": True}
    host = local_host(plan_of(on("local", {"topology": topology, "faults": faults})))
    channel = host.algorithm.cumulative_loss
    host.algorithm.learn = lambda t, *_: channel.add(np.array([[0], [0], [0], [8]]) * (t == 1))
    host.play(1, 400)
    np.testing.assert_allclose(channel.value, 2, rtol=1e-6)


@pytest.mark.parametrize("name", [name for name in ALGORITHMS if name != "independent"])
def test_every_algorithm_finds_the_best_arm_that_most_agents_would_not_pick(name):
    means = [[0.5, 0.6]] * 3 + [[1.0, 0.0]]
    algorithm = {"name": name} | ({"radius_scale": 0.3} if name == "drrb" else {})
    spec = {"topology": RING | {"agents": 4}, "environment": {"means": means}, "rounds": 1500}
    assert local(spec | {"algorithm": algorithm}).summary["last_tenth"]["on_best_arm"] > 0.6


@pytest.mark.parametrize("keys", [{"mixing": "plain"}, {"mixing": "clipped"}, {"records": "tree"}])
def test_what_needs_an_answer_is_refused(keys):
    with pytest.raises(InputError, match="needs answers"):
        plan_of({"topology": RING, "algorithm": keys})


def test_a_file_of_weights_must_follow_the_arcs(tmp_path):
    onward = (np.eye(8) + np.roll(np.eye(8), 1, axis=1)) / 2
    spec = {"topology": RING | {"weights": str(tmp_path / "p.csv")}}
    np.savetxt(tmp_path / "p.csv", onward, delimiter=",")
    np.testing.assert_array_equal(
        plan_of(spec).network.weights, plan_of({"topology": RING}).network.weights
    )
    np.savetxt(tmp_path / "p.csv", onward.T, delimiter=",")
    with pytest.raises(InputError, match="from agent 1 to agent 0, but no link leads that way"):
        plan_of(spec)


def test_no_link_is_listed_against_an_arc_even_if_nothing_is_sent():
    ring = {"kind": "ring", "agents": 5, "directed": True}
    result = local({"rounds": 4, "topology": ring, "algorithm": {"name": "independent"}})
    assert (len(result.links), result.summary["traffic"]["ticks"]) == (5, 20)


@pytest.mark.parametrize(("agents", "said"), [(5, False), (1100, True)])
def test_a_graph_on_which_mass_halves_at_every_hop_runs_with_a_note(agents, said):
    arcs = "".join(f"{v},{v + 1}\n{v + 1},0\n" for v in range(agents - 1))
    graph = {"kind": "inline", "directed": True, "graph": f"source,target\n{arcs}"}
    notes = local({"rounds": 3, "topology": graph}).summary["notes"]
    assert ("so little mass" in str(notes)) == said
