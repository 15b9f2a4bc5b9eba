"""Choices that are never reported, and rewards that come late."""

import random
import re
import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from live_shops import HOUR, Shop, two_days

import fedftrl
from fedftrl import Agent, InputError, ManualClock, TicketError
from fedftrl.live.metrics import AgentMetrics
from live_sites import OPEN, SITE, Network, kill, odds
from support import ROOT

LOCAL = {"privacy": {"epsilon": 3, "noise": "local"}}
PRIVACY = pytest.mark.parametrize("keys", [{}, OPEN], ids=["private", "open"])


def estimates(agent):
    return [arm["estimate"] for arm in agent.status()["arms"]]


@pytest.mark.parametrize(
    "keys",
    [
        {},
        OPEN,
        LOCAL,
        {"algorithm": {"name": "adaptive"}},
        OPEN | {"algorithm": {"name": "linear"}},
    ],
    ids=str,
)
@pytest.mark.parametrize("delay_s", [0, 2])
def test_a_site_that_is_told_only_of_rewards_finds_the_best_arm(keys, delay_s):
    shop = Shop(1, step_s=0.1, **keys)
    for _ in range(300):
        shop.step(30, shop.converts([0.1, 0.3, 0.15]), lambda arm: delay_s)
    assert np.mean(np.equal(shop.chosen[-1000:], 1)) > 0.8
    assert shop.sites[0].status()["troubles"] == []


@pytest.mark.slow
def test_the_manual_opens_with_a_shop_that_finds_its_best_page(monkeypatch, capsys):
    program = re.search(r"```python\n(.*?)```", (ROOT / "docs/live.md").read_text(), re.S)[1]
    network = Network()
    monkeypatch.setattr(fedftrl, "Agent", partial(network.start_from, 0))
    monkeypatch.setattr("live_sites.fedftrl", SimpleNamespace(Agent=Agent))
    monkeypatch.setattr(time, "sleep", network.clock.advance)
    monkeypatch.setattr(random, "random", network.random.random)
    monkeypatch.setattr(random, "uniform", network.random.uniform)
    exec(program, {})
    shown = re.search(r"reviews +shown to +(\d+)%, earns ([\d.]+)", capsys.readouterr().out)
    assert len(program.splitlines()) < 30
    assert (int(shown[1]) > 80, float(shown[2])) == (True, pytest.approx(5.6, abs=1.2))


@PRIVACY
def test_late_rewards_keep_their_contexts(keys):
    network = Network(arms=2, features={"side": ["left", "right"]}, tickets={"wait_s": 0}, **keys)
    agent, due = network.start(0), []
    for _ in range(120):
        for ticket in due:
            agent.report(ticket, reward=1)
        sides = [(side, agent.choose(context={"side": side})) for side in ["left", "right"] * 40]
        right = [choice.ticket for side, choice in sides if choice.arm == (side == "right")]
        due = right[::2] if len(right) % 2 else right[1::2]
        network.tick()
    assert len(right) > 70


@PRIVACY
def test_rewards_count_a_day_later_though_no_more_choices_are_made(keys):
    network = Network(arms=2, reward=[0, 1], **keys)
    agent = network.start(0)
    choices = [agent.choose() for _ in range(4000)]
    network.tick(24 * HOUR)
    for choice in choices:
        if network.random.random() < [0.1, 0.2][choice.arm]:
            agent.report(choice.ticket, reward=1)
    for _ in range(30):
        network.tick(HOUR)
    assert estimates(agent) == pytest.approx([0.1, 0.2], abs=0.025)


@pytest.mark.slow
def test_an_arm_whose_rewards_come_hours_later_is_not_shut_out():
    assert two_days(0, step_s=120) > 0.5


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_after_two_days_most_shops_are_on_the_arm_that_converts_later():
    assert sum(two_days(seed) > 0.5 for seed in range(20)) >= 18


@PRIVACY
def test_the_wait_grows_to_the_delay_of_most_reports_and_shrinks_again(keys):
    shop = Shop(2, step_s=0.5, **keys)
    for steps, delay_s, least, most in (120, 5, 5, 20), (300, 0, 0.5, 0.5):
        for _ in range(steps):
            shop.step(20, shop.converts([0.9, 0.6, 0.6]), lambda arm: delay_s)  # noqa: B023
        assert least <= shop.sites[0].status()["wait_s"] <= most
    assert odds(shop.sites[0])[0] > 0.9


@pytest.mark.parametrize("delay_s", [10, 100], ids=["in its youth", "later"])
def test_small_losses_that_all_come_late_are_learnt(delay_s):
    network, due = Network(arms=2, loss=[0, 5000], **OPEN), []
    agent = network.start(0)
    for _ in range(40):
        for _ in range(10):
            due.append([agent.choose() for _ in range(10)])
            for choice in due.pop(0) if len(due) > 10 else []:
                agent.report(choice.ticket, network.random.gauss([150, 100][choice.arm], 20))
            network.tick(delay_s / 10)
    assert odds(agent)[1] > 0.9


def test_wait_s_says_how_long_silence_is_given():
    clock = ManualClock()
    agent = Agent(SITE | {"tickets": {"wait_s": 60}}, clock=clock)
    for _ in range(300):
        agent.choose()
    clock.advance(59.5)
    assert estimates(agent) == [0.5] * 3
    clock.advance(1)
    assert min(estimates(agent)) > 0.95


def test_choices_that_wait_outlive_a_kill(tmp_path):
    clock, site = ManualClock(), SITE | {"state": tmp_path, "tickets": {"wait_s": 5}}
    agent = Agent(site, clock=clock)
    tickets = [agent.choose([0]).ticket for _ in range(400)]
    clock.advance(0.1)
    kill(agent, clock)
    agent = Agent(site, clock=clock)
    for ticket in tickets[::4]:
        agent.report(ticket, reward=1)
    clock.advance(6)
    assert estimates(agent)[0] == pytest.approx(0.75, abs=0.01)


def serve(report, **keys):
    """Arm 1 fails least."""
    network = Network(**keys)
    agent = network.start(0)
    for _ in range(150):
        for choice in [agent.choose() for _ in range(30)]:
            report(
                agent, choice.ticket, float(network.random.random() < [0.4, 0.1, 0.5][choice.arm])
            )
        network.tick()
    return agent


def only_failures(agent, ticket, loss):
    if loss:
        agent.report(ticket, loss)


def a_sample(agent, ticket, loss):
    if int(ticket[:16], 16) % 4 == 0:
        agent.report(ticket, loss)


@PRIVACY
@pytest.mark.parametrize(("report", "silence"), [(only_failures, "success"), (a_sample, "unknown")])
def test_other_meanings_of_silence_have_a_key_and_a_trouble_that_names_it(keys, report, silence):
    (trouble,) = serve(report, **keys).status()["troubles"]
    assert f'tickets.silence = "{silence}"' in trouble
    agent = serve(report, tickets={"silence": silence}, **keys)
    assert (agent.status()["troubles"], odds(agent)[1] > 0.8) == ([], True)
    assert estimates(agent)[1] == pytest.approx(0.1, abs=0.05)


def test_a_site_that_changes_the_meaning_of_silence_reads_its_log_anew(tmp_path):
    keys = {"state": tmp_path / "state", "log": tmp_path / "log.csv"}
    serve(only_failures, **keys).close()
    keys["tickets"] = {"silence": "success"}
    with pytest.raises(InputError, match=r"saved with tickets\.silence = failure, not success"):
        Network(**keys).start(0)
    assert odds(Network(**keys).start(0, warm_start=keys["log"]))[1] > 0.8


def test_reports_that_come_after_their_tickets_expired_are_a_trouble_and_a_metric():
    clock = ManualClock()
    agent = Agent(SITE | {"tickets": {"expire_s": 60}}, clock=clock)
    tickets = [agent.choose().ticket for _ in range(50)]
    clock.advance(61)
    for ticket in tickets:
        with pytest.raises(TicketError):
            agent.report(ticket, reward=1)
    clock.advance(1)
    (trouble,) = agent.status()["troubles"]
    assert "expired, after tickets.expire_s = 60" in trouble
    metrics = {family.name: family for family in AgentMetrics(agent).collect()}
    assert metrics["fedftrl_expired_reports"].samples[0].value == agent.status()["expired"] == 50
