import numpy as np
import pytest

from fedftrl import InputError
from strategies import plan_of
from support import local

MEANS = np.array([[0.4, 0.6]] * 3 + [[1.0, 0.0]])
SPEC = {
    "rounds": 600,
    "topology": {"kind": "complete"},
    "environment": {"kind": "bernoulli", "means": MEANS.tolist()},
}


def move(kind, t, agents=(3,)):
    return {"kind": kind, "agents": list(agents), "round": t}


def test_regret_covers_those_present_each_in_its_own_rounds():
    result = local(
        SPEC | {"faults": [move("join", 401), move("leave", 101), move("join", 51, [0])]}
    )
    present = np.ones((600, 4), dtype=bool)
    present[100:400, 3] = present[:50, 0] = False
    np.testing.assert_array_equal(result.actions >= 0, present)
    losses = present @ MEANS / present.sum(axis=1, keepdims=True)
    expected = [
        losses[own, result.actions[own, agent]].sum() - losses[own].sum(axis=0).min()
        for agent, own in enumerate(present.T)
    ]
    np.testing.assert_allclose(result.summary["regret"]["per_agent"], expected)
    assert result.summary["regret"]["mean"] == pytest.approx(np.mean(expected))


def test_a_leaver_stops_weighing_on_the_others_and_on_their_traffic():
    whole, left = local(SPEC).summary, local(SPEC | {"faults": [move("leave", 21)]}).summary
    assert (whole["best_arm"], left["best_arm"]) == (1, 0)
    assert left["last_tenth"]["on_best_arm"] > 0.9
    assert left["regret"]["mean"] < left["regret"]["uniform"] / 4
    assert left["traffic"]["messages"] == 20 * 12 + 580 * 6
    assert not left["notes"]


def test_a_joiner_learns_from_the_others_at_once():
    actions = local(SPEC | {"faults": [move("join", 501, [0])]}).actions
    assert (actions[505:525, 0] == 1).mean() > 0.9


def test_a_leaver_that_parts_the_graph_gets_a_note():
    spec = {"rounds": 9, "topology": {"kind": "path", "agents": 6}, "faults": [move("leave", 5)]}
    assert (
        "rounds 5 to 9, the agents that are present fall into 2 parts"
        in local(spec).summary["notes"][0]
    )


@pytest.mark.parametrize(
    ("name", "faults", "message"),
    [
        ("fedftrl", [move("leave", 5), move("leave", 9)], "agent 3 is already out of the run"),
        ("fedftrl", [move("leave", 5), move("join", 5)], "agent 3 joins and leaves in round 5"),
        ("fedftrl", [move("leave", 1, range(4))], "every agent lies or is absent"),
        ("drrb", [move("join", 5)], "no agent can join"),
    ],
)
def test_what_cannot_happen_is_refused_with_the_reason(name, faults, message):
    with pytest.raises(InputError, match=message):
        plan_of(SPEC | {"algorithm": {"name": name}, "faults": faults})


def test_a_leaver_that_breaks_a_one_way_ring_gets_a_note():
    ring = {"kind": "ring", "agents": 6, "directed": True}
    (note,) = local({"rounds": 9, "topology": ring, "faults": [move("leave", 5)]}).summary["notes"]
    assert "rounds 5 to 9, no path of one-way links leads from agent 0 to agent 4" in note
