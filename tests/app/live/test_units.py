"""Rewards and losses in their own units."""

import math
import re

import networkx as nx
import numpy as np
import pytest
from live_shops import Shop

import fedftrl
from fedftrl import Agent, InputError, ManualClock, TicketError
from live_sites import OPEN, SITE, Network, kill, odds

EVENTS = {"reward": {"purchase": [0, 200], "click": [0, 1]}}


@pytest.mark.parametrize(
    ("unit", "span", "values", "best"),
    [("loss", [0, 5000], [900, 300, 2000], 1), ("reward", [-50, 200], [20, -10, 80], 2)],
)
def test_reports_the_status_and_the_log_are_in_the_declared_units(
    tmp_path, unit, span, values, best
):
    network = Network(log=tmp_path / "log.csv", holdout=0.5, **{unit: span}, **OPEN)
    agent = network.start(0)
    for _ in range(100):
        for choice in [agent.choose() for _ in range(10)]:
            agent.report(choice.ticket, **{unit: values[choice.arm]})
        network.tick()
    status, log = agent.status(), fedftrl.read_decisions(tmp_path / "log.csv")
    assert (status["unit"], status["winner"]) == (unit, str(best))
    assert [arm["estimate"] for arm in status["arms"]] == pytest.approx(values, abs=span[1] / 200)
    assert status["arms"][best]["lift"] == pytest.approx(abs(values[best] - values[0]), rel=0.02)
    assert log[unit].to_list() == [values[arm] for arm in log["arm"]]
    assert status[f"total_{unit}"] == log[unit].sum()
    evaluated = dict(fedftrl.evaluate(tmp_path / "log.csv")["policy", "estimate"].rows())
    assert [evaluated[arm] for arm in "012"] == pytest.approx(values, rel=0.1)


def test_a_value_outside_the_range_counts_as_the_nearer_end_and_is_counted():
    agent = Agent(SITE | {"reward": [0, 200]}, clock=ManualClock())
    for reward in 50, 900, -3, math.inf, 10**400:
        agent.report(agent.choose().ticket, reward=reward)
    assert (agent.status()["total_reward"], agent.status()["clipped"]) == (650, 4)


@pytest.mark.parametrize(
    ("keys", "given", "message"),
    [
        ({"reward": [0, 200]}, {"loss": 3}, "reward: this key is missing"),
        ({"loss": [0, 200]}, {"reward": 3}, "loss: this key is missing"),
        ({"reward": [0, 200]}, {"reward": math.nan}, "reward: must be a number, not nan"),
        ({"reward": [0, 200]}, {"reward": "3"}, "reward: must be a number, not '3'"),
        ({}, {"reward": 30}, "declare reward = [low, high]"),
        ({}, {"reward": 1, "event": "click"}, "event: this site takes one reward a ticket"),
        (EVENTS, {"reward": 1}, "event: name one of click, purchase"),
        (EVENTS, {"reward": 1, "event": "clik"}, "did you mean click"),
    ],
)
def test_a_bad_report_is_refused_and_changes_nothing(keys, given, message):
    agent = Agent(SITE | keys, clock=ManualClock())
    with pytest.raises(InputError, match=re.escape(message)):
        agent.report(agent.choose().ticket, **given)
    assert agent.status()["reports"] == 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"reward": [5, 5]}, "reward: give [low, high]"),
        ({"reward": {"click": [1, 0]}}, "reward.click: give [low, high]"),
        ({"reward": 200}, "reward: must be a list"),
        ({"reward": [0, 1], "loss": [0, 1]}, "not both"),
        (EVENTS | {"tickets": {"silence": "success"}}, "tickets.silence: with several"),
        ({"control": "bb"}, "control: there is no arm bb; did you mean b"),
        ({"holdout": 10}, "holdout: must be less than 1"),
        ({"tickets": {"reward": [0, 200]}}, "tickets.reward: write this key above"),
    ],
)
def test_a_bad_declaration_is_refused(keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Agent(SITE | keys, clock=ManualClock())


def test_a_ticket_takes_each_of_its_rewards_once_also_through_a_kill(tmp_path):
    clock, site = ManualClock(), SITE | EVENTS | {"state": tmp_path, "log": tmp_path / "log.csv"}
    agent = Agent(site, clock=clock)
    tickets = [agent.choose([0]).ticket for _ in range(1000)]
    for ticket in tickets:
        agent.report(ticket, reward=1, event="click")
    clock.advance(0.1)
    kill(agent, clock)
    agent = Agent(site, clock=clock)
    for ticket in tickets[::2]:
        agent.report(ticket, reward=40, event="purchase")
    for event in "click", "purchase":
        with pytest.raises(TicketError, match="reported already"):
            agent.report(tickets[0], reward=1, event=event)
    clock.advance(1)
    assert agent.status()["arms"][0]["estimate"] == pytest.approx(21, abs=0.2)
    assert fedftrl.read_decisions(site["log"])["reward"].mean() == 21


def revenue(top, **keys):
    shop = Shop(3, step_s=0.1, reward=[0, top], **keys)
    converts = shop.converts([0.05, 0.12, 0.04])
    for _ in range(150):
        shop.step(40, lambda arm: converts(arm) * shop.random.uniform(20, 80))
    return shop


def test_a_range_that_is_far_too_wide_does_not_stop_learning_without_noise():
    shop = revenue(1e6, **OPEN)
    assert np.mean(np.equal(shop.chosen[-3000:], 1)) > 0.9
    assert shop.sites[0].status()["troubles"] == []


def test_with_noise_a_trouble_says_what_a_wide_range_costs():
    (trouble,) = revenue(8000).sites[0].status()["troubles"]
    assert "up to 100 times as many requests; declare a narrower one, as reward =" in trouble
    assert revenue(200).sites[0].status()["troubles"] == []


def test_a_fixed_price_near_the_top_of_the_range_is_no_trouble():
    shop = Shop(0, reward=[0, 50])
    for _ in range(20):
        shop.step(100, lambda arm: 49.9 * (shop.random.random() < 0.1))
    assert shop.sites[0].status()["troubles"] == []


def test_sites_and_states_with_other_ranges_are_refused(tmp_path):
    network = Network()
    one = network.start(0, [1], reward=[0, 200], state=tmp_path)
    network.start(1, [0], reward=[0, 100])
    network.play(3, [], [0, 0])
    assert "range = reward from 0 to 100" in one.status()["neighbours"][0]["reason"]
    one.close()
    with pytest.raises(InputError, match="saved with range = reward from 0 to 200, not none"):
        network.start(0, state=tmp_path)


def test_a_range_from_0_to_1_is_the_same_as_none():
    network = Network(arms=2, **OPEN)
    declared = network.start(0, [1], reward=[0, 1])
    network.start(1, nx.path_graph(2)[1])
    network.play(40, [[], [0.7, 0.2]], [0, 10])
    assert odds(declared)[1] > 0.9
    assert declared.status()["arms"][1]["estimate"] == pytest.approx(0.8, abs=0.05)
