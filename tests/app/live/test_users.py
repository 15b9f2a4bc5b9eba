"""Users who return, and the holdout."""

import itertools

import networkx as nx
import numpy as np
import pytest
from live_shops import Shop

import fedftrl
from fedftrl import Agent, ManualClock
from fedftrl.live import users
from live_sites import OPEN, Network

EXPERIMENT = {"name": "shop", "arms": ["control", "treatment"]}


def arms_of(agent, count=1000):
    return np.array([agent.choose(user=user).arm for user in range(count)])


def test_experiments_with_the_same_arms_split_their_users_independently():
    arms = [arms_of(Agent(EXPERIMENT, clock=ManualClock())) for _ in range(5)]
    assert all(0.4 < np.mean(one == other) < 0.6 for one, other in itertools.combinations(arms, 2))


def test_a_network_takes_its_oldest_salt_and_a_site_keeps_it(tmp_path):
    network = Network(arms=2)
    first = arms_of(Network(arms=2).start(0))  # it has the same seed as the next
    network.start(0, [1]), network.start(1, [0, 2]), network.start(2, [1], state=tmp_path)
    network.play(12, [], [0, 0, 0])
    network.stop(2)
    assert (arms_of(network.start(2, state=tmp_path)) == first).all()


def test_a_salt_in_the_file_fixes_the_split():
    one, other = (Agent(EXPERIMENT | {"salt": "spring"}, clock=ManualClock()) for _ in range(2))
    assert (arms_of(one) == arms_of(other)).all()


def visits(seed, rates, population, steps):
    shop, visitors = Shop(seed, arms=len(rates), **OPEN), []

    def user():
        visitors.append(shop.random.randrange(population))
        return visitors[-1]

    for _ in range(steps):
        shop.step(30, shop.converts(rates), user=user)
    return visitors, shop.chosen


def test_a_poor_looking_arm_is_tried_again_though_few_users_come():
    tries = [visits(seed, [0.1, 0.6], 10, 250)[1][2000:].count(0) for seed in range(3)]
    assert 0 < min(tries) <= np.median(tries) < 50


@pytest.mark.slow
def test_users_seldom_move_between_close_arms(monkeypatch):
    def moves():
        count = 0
        for seed in range(3):
            last = {}
            for user, arm in zip(*visits(seed, [0.1, 0.1], 200, 150), strict=True):
                count += last.get(user, arm) != arm
                last[user] = arm
        return count / 600

    steady = moves()
    monkeypatch.setattr(users, "_SLACK", 0)
    assert steady < min(0.7, moves() / 2)


def test_users_keep_their_arms_through_a_restart_that_reorders_them(tmp_path):
    shop = Shop(0, arms=["a", "b", "c"], state=tmp_path, **OPEN)
    for _ in range(50):
        shop.step(30, shop.converts([0.1] * 3), user=lambda: shop.random.randrange(200))
    before = [shop.sites[0].choose(user=user).name for user in range(500)]
    shop.stop(0)
    agent = shop.start(0, arms=["c", "a", "b"])
    assert np.mean([agent.choose(user=user).name == before[user] for user in range(500)]) > 0.98


def test_users_leave_a_failed_arm_at_once():
    shop = Shop(0, step_s=0.1, arms=2)
    for rates, steps in ([0.9, 0.6], 100), ([0, 0.6], 20):
        for _ in range(steps):
            shop.step(30, shop.converts(rates), user=lambda: shop.random.randrange(500))
        assert np.mean(np.equal(shop.chosen[-60:], np.argmax(rates))) > 0.8


def test_the_log_tells_users_apart_at_every_site_without_their_ids(tmp_path):
    network = Network()
    agents = [network.start(n, [1 - n], log=tmp_path / f"{n}.csv") for n in range(2)]
    network.play(8, [], [0, 0])
    for agent in agents:
        for user in "ann", "bob", "ann", None:
            agent.choose(user=user)
        agent.close()
    one, other = (fedftrl.read_decisions(tmp_path / f"{n}.csv")["user"].to_list() for n in range(2))
    assert one == other
    assert (one[0] == one[2] != one[1], one[3]) == (True, None)
    assert "ann" not in (tmp_path / "0.csv").read_text()


def test_the_same_users_are_held_out_at_every_site_and_stay_on_the_control(tmp_path):
    network = Network(arms=["new", "control"], holdout=0.1, **OPEN)
    agents = network.start_all(nx.path_graph(2))
    network.play(100, [[0.1, 0.9]] * 2, [10, 10])
    one, other = (arms_of(agent, 3000) for agent in agents)
    assert np.mean(one) == pytest.approx(0.1, abs=0.02)
    assert np.mean(one != other) < 0.005
    assert agents[0].choose(user=int(one.argmax())).probability == pytest.approx(0.1, abs=0.01)
    assert agents[0].choose(["new"], user=int(one.argmax()))[1:3] == ("new", 1)


@pytest.mark.parametrize(("control", "held"), [({"control": "0"}, 0.1), ({}, 0.2)], ids=str)
def test_the_status_says_what_was_gained_over_the_holdout_also_after_a_restart(
    tmp_path, control, held
):
    shop = Shop(4, arms=2, holdout=0.2, reward=[0, 10], state=tmp_path, **control | OPEN)
    converts = shop.converts([0.1, 0.3])
    for _ in range(100):
        shop.step(100, lambda arm: 10 * converts(arm), user=lambda: shop.random.randrange(3000))
    shop.stop(0)
    holdout = shop.start(0).status()["holdout"]
    low, high = holdout["gain_interval"]
    assert 0 < low < 10 * (0.3 - held) < high
    assert (holdout["arm"], holdout["choices"]) == (
        control.get("control"),
        pytest.approx(2000, 0.2),
    )
    assert holdout["total_gain"] == pytest.approx(holdout["gain"] * (10_000 - holdout["choices"]))
