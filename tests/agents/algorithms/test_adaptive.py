import math

import numpy as np
import pytest

from support import local, shared

DEFAULTS = {
    "recency": 1.0,
    "onset": 400.0,
    "variance_scale": 1.7,
    "exploration": 3.0,
    "clip": 0.1,
    "forgetting": 0.05,
}
UNWEIGHTED = {"recency": 0.0, "variance_scale": 2.0, "clip": 0.15}
STEEP = {"recency": 2.0, "onset": 5.0, "exploration": 9.0, "forgetting": 0.4}
long = pytest.mark.long


def regrets(spec, seeds, **keys):
    spec = spec | {"algorithm": {"name": "adaptive"} | keys}
    return np.array([local(spec | {"seed": s}).summary["regret"]["mean"] for s in range(seeds)])


@pytest.mark.parametrize("keys", [{}, UNWEIGHTED, STEEP], ids=["default", "unweighted", "steep"])
def test_it_matches_rounds_worked_out_in_scalars(path, keys):
    run = path.play({"name": "adaptive"} | keys, rounds=60)
    keys = DEFAULTS | keys
    L, m, carry, n = ([[0.0] * 4 for _ in range(3)] for _ in range(4))
    Q, carried = [[0.0] for _ in range(3)], False

    for t, losses, arms, played in run.rounds:
        w = (1 + t / keys["onset"]) ** keys["recency"]
        next_L, next_Q = path.mix(L), path.mix(Q)
        for v, arm in enumerate(arms):
            r = losses[v][arm] - m[v][arm]
            if t <= 4:
                assert arm == (v + t - 1) % 4
            else:
                a = keys["variance_scale"] * math.sqrt(w * w + Q[v][0])
                e = min(0.5, keys["exploration"] * 4 / (3 * t))
                x = [(1 - e) * chance + e / 4 for chance in path.tsallis(L[v], a)]
                path.assert_close(played[v], x)
                carry[v][arm] += w * r / x[arm]
                for k in range(4):
                    limit = keys["clip"] * a / (3 * math.sqrt(x[k]))
                    carry[v][k] = max(carry[v][k], -5 * w / x[k])
                    d = max(-limit, min(limit, carry[v][k]))
                    carry[v][k] -= d
                    next_L[v][k] += 3 * (w * m[v][k] + d)
                next_Q[v][0] += 3 * (w * r) ** 2
                carried |= any(carry[v])
            n[v][arm] += 1
            m[v][arm] += max(1 / n[v][arm], keys["forgetting"]) * r
        L, Q = next_L, next_Q

    assert carried
    path.assert_close(run.algorithm.cumulative_loss.value, L)


def test_it_reads_no_diameter_and_makes_no_records():
    told, misled = (
        local({"rounds": 200, "algorithm": {"name": "adaptive"} | keys})
        for keys in ({}, {"diameter": 50})
    )
    assert np.array_equal(told.actions, misled.actions)
    assert told.summary["traffic"]["records"] == 0


@pytest.mark.parametrize("mixing", ["plain", "conserving"])
@pytest.mark.parametrize(
    "fault",
    [
        {"kind": "drop", "probability": 0.7, "senders": [0, 1, 2]},
        {"kind": "delay", "lag": 10, "jitter": 5},
        {"kind": "partition", "groups": [[0, 1, 2], [3, 4, 5]], "rounds": [20, 300]},
        {"kind": "crash", "agents": [1, 4], "rounds": [2, 300]},
        {"kind": "crash", "probability": 0.02, "downtime": 10},
    ],
    ids=["drop", "delay", "partition", "crash", "churn"],
)
def test_it_stays_sound_and_settles_on_the_best_arm_under_faults(fault, mixing):
    spec = {
        "rounds": 600,
        "environment": {"means": [[0.7, 0.3, 0.5], [0.5, 0.2, 0.8]] * 3},
        "algorithm": {"name": "adaptive", "mixing": mixing},
        "faults": [fault],
        "output": {"trace": True},
    }
    result = local(spec)
    up = result.actions >= 0
    np.testing.assert_allclose(result.x[up].sum(axis=1), 1)
    assert result.x[-100:][up[-100:]][:, 1].mean() > 0.95


@pytest.mark.parametrize("seeds", [5, pytest.param(30, marks=long)])
def test_its_regret_on_the_gaussian_grid_is_at_most_12(seeds):
    assert regrets({}, seeds).mean() <= 12


@pytest.mark.parametrize("seeds", [1, pytest.param(3, marks=long)])
@pytest.mark.parametrize("topology", [{"kind": "complete"}, {"rows": 9}], ids=["complete", "grid"])
def test_its_regret_on_movielens_is_at_most_6(topology, seeds):
    ratings = {"kind": "movielens", "path": str(shared("data/ml-latest-small"))}
    assert regrets({"environment": ratings, "topology": topology}, seeds).mean() <= 6


@pytest.mark.parametrize("seeds", [8, pytest.param(60, marks=long)])
def test_weighting_later_rounds_lowers_regret_on_a_switch_which_stays_under_100(seeds):
    spec = {"environment": {"kind": "switching"}}
    assert regrets(spec, seeds).mean() < min(100, regrets(spec, seeds, **UNWEIGHTED).mean())


@pytest.mark.parametrize("seeds", [1, pytest.param(20, marks=long)])
def test_a_long_run_does_not_lock_onto_a_wrong_arm(seeds):
    found = regrets({"rounds": 48_000}, seeds)
    assert found.max() <= 100
    assert seeds == 1 or found.mean() <= 20
