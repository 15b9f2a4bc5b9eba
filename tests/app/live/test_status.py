"""A status that is true, however often people look. Seeds below 5,000 set none of its constants."""

import math

import numpy as np
import pytest
from live_shops import HOUR, Shop

from live_sites import OPEN

CASES = {
    "equal": [0.1, 0.1],
    "equal under a rhythm": [0.1, 0.1, 0.1],
    "rhythm": [0.08, 0.09, 0.1],
    "unequal variances": [0.1, 0.09, 0.05],
}
PRIVACY = pytest.mark.parametrize("keys", [{}, OPEN], ids=["private", "open"])


def looks(case, seed, sites=1, **keys):
    """The status after each hour of three days, with 300 visitors an hour."""
    means = CASES[case]
    shop = Shop(seed, sites, 900, arms=len(means), reward=[0, 1], timeout_s=HOUR, **keys)
    phase = shop.random.random()

    def reward(arm):
        if case == "unequal variances" and arm == 0:
            return means[0] + shop.random.uniform(-0.01, 0.01)
        return float(shop.random.random() < level * means[arm])

    for step in range(3 * 96):
        level = 1 + 0.5 * math.sin(2 * math.pi * (step / 96 + phase)) if "rhythm" in case else 1
        shop.step(75, reward)
        if step % 4 == 3:
            yield shop.sites[0].status()


def judged(case, seeds, **keys):
    """The least coverage of an arm's mean at the end; and the shares of runs in which every lift
    was covered at every look, and in which a winner was ever named that is not one."""
    means, runs = np.array(CASES[case]), []
    best = str(means.argmax()) if np.ptp(means) else None
    for seed in range(seeds):
        statuses = list(looks(case, seed, **keys))
        low, high = np.array([arm["interval"] for arm in statuses[-1]["arms"]]).T
        lifts = np.array([[arm["lift_interval"] for arm in one["arms"]] for one in statuses])
        held = (lifts[..., 0] <= means - means[0]) & (means - means[0] <= lifts[..., 1])
        named = {one["winner"] for one in statuses}
        named |= {a["name"] for one in statuses for a in one["arms"] if a["chance_best"] >= 0.95}
        runs.append([*(low <= means) & (means <= high), held.all(), bool(named - {None, best})])
    *covered, always, wrong = np.mean(runs, axis=0)
    print(f"{case}, {keys}: means {min(covered):.1%}, lifts {always:.1%}, wrong {wrong:.1%}")
    return min(covered), always, wrong


@pytest.mark.long
@pytest.mark.timeout(1800)
@PRIVACY
@pytest.mark.parametrize(
    ("case", "more"),
    [
        *((case, {}) for case in CASES),
        ("equal under a rhythm", {"sites": 2}),
        ("rhythm", {"algorithm": {"name": "adaptive"}}),
    ],
    ids=str,
)
def test_intervals_cover_and_few_runs_ever_name_a_false_winner(case, more, keys):
    covered, always, wrong = judged(case, 200, **keys | more)
    assert min(covered, always) >= 0.92
    assert wrong <= 0.07


@pytest.mark.slow
@pytest.mark.parametrize("case", ["rhythm", "unequal variances"])
def test_intervals_cover_in_a_few_runs(case):
    covered, _, wrong = judged(case, 2, **OPEN)
    assert (covered, wrong) == (1, 0)


@PRIVACY
def test_a_clear_winner_is_named_with_its_lift_over_the_control(keys):
    shop = Shop(0, arms=["new", "old"], control="old", holdout=0.1, reward=[0, 1], **keys)
    for _ in range(100):
        shop.step(100, shop.converts([0.2, 0.1]))
    status = shop.sites[0].status()
    (low, high), control = status["arms"][0]["lift_interval"], status["arms"][1]
    assert (status["winner"], status["control"], control["lift"]) == ("new", "old", 0)
    assert 0 < low < 0.1 < high < 0.2


def test_an_interval_has_width_though_an_arms_outcomes_all_agree():
    shop = Shop(0, **OPEN)
    for _ in range(20):
        shop.step(20, lambda arm: 0)
    assert all(np.ptp(arm["interval"]) > 0.002 for arm in shop.sites[0].status()["arms"])


@PRIVACY
@pytest.mark.parametrize("gap_s", [2, 2 * HOUR], ids=["quiet", "idle"])
@pytest.mark.slow
def test_quiet_hours_forget_no_more_than_they_teach(keys, gap_s):
    shop = Shop(1, step_s=0.1, arms=2, **keys)
    for _ in range(300):
        shop.step(200, shop.converts([0.04, 0.05]))
    before, shop.step_s = shop.sites[0].status()["arms"][1], gap_s
    for _ in range(2 * HOUR // gap_s):
        shop.step(1, shop.converts([0.04, 0.05]))
    after = shop.sites[0].status()["arms"][1]
    assert np.ptp(after["lift_interval"]) < 1.1 * np.ptp(before["lift_interval"])
    assert min(before["chance_best"], after["chance_best"]) > 0.85
