"""Which agents sum, on which tree, from which round."""

import numpy as np
import pytest

from fedftrl import InputError
from strategies import plan_of
from support import local

EXACT = {"rounds": 200, "algorithm": {"name": "adaptive", "mixing": "exact"}}
MASKS = {"privacy": {"masks": True}, "algorithm": {"name": "batched"}}


def crash(agent, first, last):
    return {"kind": "crash", "agents": [agent], "rounds": [first, last]}


def left_out(*faults, **keys):
    trees = plan_of(EXACT | {"faults": list(faults)} | keys).network.trees
    return {tree.first: np.flatnonzero(~tree.members).tolist() for tree in trees}


def test_an_agent_is_left_out_after_a_timeout_and_taken_back_when_it_returns():
    assert left_out(crash(15, 10, 99)) == {1: [], 26: [15], 101: []}
    assert left_out(crash(15, 10, 99), messages={"timeout": 50}) == {1: [], 60: [15], 110: []}


def test_a_short_crash_and_scattered_losses_change_nothing():
    assert left_out(crash(15, 10, 24), {"kind": "drop", "probability": 0.3}) == {1: []}


def test_no_tree_depends_on_what_is_yet_to_happen():
    churn = {"kind": "crash", "probability": 0.005, "downtime": 30}
    whole, early = left_out(churn), left_out(churn | {"rounds": [1, 100]})
    assert len(known := {t: out for t, out in whole.items() if t <= 101}) > 2
    assert known == {t: out for t, out in early.items() if t <= 101}


def test_the_tree_goes_around_a_link_that_is_cut_one_way():
    cut = {"kind": "drop", "probability": 1.0, "senders": [1], "receivers": [0]}
    spec = EXACT | {"faults": [cut], "topology": {"kind": "ring", "agents": 6}}
    before, after = plan_of(spec).network.trees
    assert before.parents[1] == 0
    assert after.members.all()
    assert {0, 1} not in map(set, after.edges.tolist())


def test_joining_and_leaving_take_effect_at_once():
    moves = [{"kind": "join", "agents": [3], "round": 50}]
    moves += [{"kind": "leave", "agents": [0], "round": 55}]
    assert left_out(*moves, **MASKS) == {1: [3], 50: [], 55: [0]}


def test_masks_leave_out_an_agent_that_a_crash_would_expose_unless_noise_covers_it():
    assert left_out(crash(1, 10, 200), **MASKS) == {1: [], 26: [0, 1]}
    noisy = {"privacy": {"masks": True, "epsilon": 1.0}}
    assert left_out(crash(1, 10, 200), **noisy) == {1: [], 26: [1]}
    summary = local(EXACT | noisy | {"faults": [crash(1, 10, 200)]}).summary
    assert summary["privacy"]["exposed"] == [0]


def test_the_largest_part_goes_on_and_the_run_names_the_rest():
    cut = {"kind": "partition", "groups": [[0, 1]], "rounds": [50, 150]}
    spec = EXACT | {"topology": {"kind": "path", "agents": 5}, "faults": [cut]}
    (note,) = local(spec).summary["notes"]
    assert note.startswith("exact sums go on without agents 0, 1 in up to 86 of 200 rounds")


@pytest.mark.slow
def test_faults_that_would_change_the_tree_too_often_are_refused():
    churn = {"kind": "crash", "probability": 0.2, "downtime": 2}
    with pytest.raises(InputError, match=r"messages.timeout: .* over 1,000 times; raise it from 1"):
        left_out(churn, rounds=2000, messages={"timeout": 1})
