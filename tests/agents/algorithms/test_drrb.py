import math

import numpy as np
import pytest

from support import local


@pytest.mark.parametrize("keys", [{}, {"radius_scale": 0.1, "consensus_scale": 0.2}])
def test_it_matches_sweeps_worked_out_in_scalars(path, keys):
    T = 500
    run = path.play({"name": "drrb"} | keys, rounds=T, means=(0.55, 0.2, 0.8, 0.7))
    mu = [[0.0] * 4 for _ in range(3)]
    deadlines = [[math.inf] * 4 for _ in range(3)]
    active, t, tau = [0, 1, 2, 3], 0, 0

    while t + len(active) <= T:
        tau += 1
        mu = [[(1 - 1 / tau) * value for value in row] for row in path.mix(mu)]
        for arm in active:
            t, losses, arms, _ = run.rounds[t]
            assert arms == [arm] * 3
            for v in range(3):
                mu[v][arm] += (1 - losses[v][arm]) / tau
        deadlines = [
            [min(deadlines[u][k] for u in (v, *path.neighbours[v])) for k in range(4)]
            for v in range(3)
        ]
        radius = keys.get("radius_scale", 1) * math.sqrt(math.log(T**2) / (2 * 3 * tau))
        radius += keys.get("consensus_scale", 1) / ((1 - path.sigma2) * (tau + 1))
        for v in range(3):
            for arm in active:
                if mu[v][arm] < max(mu[v][k] for k in active) - 2 * radius:
                    deadlines[v][arm] = min(deadlines[v][arm], t + len(active) * path.diameter)
        active = [arm for arm in active if deadlines[0][arm] > t]

    assert 1 in active
    assert 2 not in active


@pytest.mark.parametrize("graph", ["path", "grid", "star", "complete"])
def test_agents_who_disagree_drop_each_worse_arm_in_the_same_round(graph):
    # Agents 0 to 2 would each choose arm 0, but arm 2 is best for all six.
    means = [[0.0, 0.9, 0.2, 0.8]] * 3 + [[1.0, 0.9, 0.0, 0.6]] * 3
    spec = {
        "topology": {"kind": graph},
        "environment": {"means": means},
        "algorithm": {"name": "drrb"},
    }
    actions = local(spec).actions
    assert (actions == actions[:, :1]).all()
    last_pull = [np.flatnonzero(actions[:, 0] == arm)[-1] for arm in range(4)]
    assert last_pull[1] < last_pull[3] < last_pull[0] < 2000
    assert (actions[2000:] == 2).all()


def test_one_arm_stays_when_every_arm_is_flagged():
    spec = {
        "rounds": 40,
        "topology": {"kind": "path"},
        "environment": {"means": [[0.0, 1.0], [1.0, 0.0]], "noise": 0.0},
        "algorithm": {"name": "drrb", "radius_scale": 0.0, "consensus_scale": 0.0},
    }
    actions = local(spec).actions
    assert actions[:4, 0].tolist() == [0, 1, 0, 1]
    assert len(np.unique(actions[4:])) == 1


@pytest.mark.parametrize(
    "fault", [{"kind": "crash", "agents": [0], "rounds": [30, 36]}, {"kind": "delay", "lag": 1}]
)
def test_a_mild_fault_does_not_make_it_drop_arms_early(fault):
    spec = {"rounds": 150, "topology": {"kind": "complete"}, "algorithm": {"name": "drrb"}}
    for agent in local(spec | {"seed": 1, "faults": [fault]}).actions.T:
        assert len(set(agent[-20:])) == 20


@pytest.mark.parametrize(
    ("row", "q", "other"), [([0.5, 0.25, 0.25], 1, 3**0.5), ([0.5, 0.4, 0.1], 3**0.5, 1)]
)
def test_q_is_one_only_for_symmetric_weights(tmp_path, row, q, other):
    np.savetxt(tmp_path / "p.csv", [np.roll(row, n) for n in range(3)], delimiter=",")

    def actions(**keys):
        spec = {
            "rounds": 400,
            "topology": {"kind": "complete", "weights": tmp_path / "p.csv"},
            "environment": {"means": [[0.1, 0.9]] * 3},
            "algorithm": {"name": "drrb"} | keys,
        }
        return local(spec).actions.tolist()

    assert actions() == actions(q="one", consensus_scale=q)
    assert actions() != actions(q="one", consensus_scale=other)
    assert actions(q="sqrt") == actions(q="one", consensus_scale=3**0.5)
