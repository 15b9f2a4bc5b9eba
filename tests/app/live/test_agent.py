"""Choices, reports and tickets."""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import fedftrl
from fedftrl import Agent, InputError, ManualClock, RunError, TicketError
from fedftrl.live.journal import Journal
from live_sites import SITE, odds, play, reason
from processes import wait_for


def test_choices_follow_their_stated_probabilities():
    clock = ManualClock()
    agent = Agent(SITE | {"seed": 1}, clock=clock)
    play(agent, clock, 15)
    choices = [agent.choose() for _ in range(20_000)]
    assert {(c.arm, c.probability) for c in choices} == set(enumerate(odds(agent)))
    shares = np.bincount([c.arm for c in choices]) / len(choices)
    assert shares == pytest.approx(odds(agent), abs=0.01)


@pytest.mark.parametrize(
    "loss",
    [
        -0.1,
        1.5,
        float("nan"),
        "0.3",
        None,
        True,
        10**400,
        Decimal("sNaN"),
        np.ones(1),
        np.True_,
        1j,
    ],
    ids=type,
)
def test_a_bad_loss_is_refused_and_the_ticket_still_counts(loss):
    agent = Agent(SITE, clock=ManualClock())
    ticket = agent.choose().ticket
    with pytest.raises(InputError, match="loss: must be a number from 0 to 1"):
        agent.report(ticket, loss)
    agent.report(ticket, loss=np.float32(0.25))
    assert (agent.status()["reports"], agent.status()["total_loss"]) == (1, 0.25)


@pytest.mark.parametrize(
    "reward", [0.75, Decimal("0.75"), Fraction(3, 4), np.array(0.75)], ids=type
)
def test_a_reward_is_one_less_the_loss(reward):
    agent = Agent(SITE, clock=ManualClock())
    ticket = agent.choose().ticket
    with pytest.raises(InputError, match="not both"):
        agent.report(ticket, 0.25, reward=reward)
    with pytest.raises(InputError, match="reward: must be a number from 0 to 1"):
        agent.report(ticket, reward=2 * reward)
    agent.report(ticket, reward=reward)
    agent.report(agent.choose().ticket, reward)
    assert agent.status()["total_loss"] == 0.25 + 0.75


def test_a_ticket_counts_once_and_only_at_its_own_site():
    agent, other = Agent(SITE, clock=ManualClock()), Agent(SITE, clock=ManualClock())
    ticket = agent.choose().ticket
    altered = [ticket[:i] + "01"[ticket[i] == "0"] + ticket[i + 1 :] for i in range(len(ticket))]
    for wrong in other.choose().ticket, "", "é", None, 5, ticket[:-2], *altered:
        assert reason(agent, wrong) == "unknown"
    agent.report(ticket, 1)
    assert reason(agent, ticket) == reason(agent, ticket.upper()) == "repeated"
    agent.report((ticket := agent.choose().ticket).upper(), 1)
    assert reason(agent, ticket) == "repeated"
    assert agent.status()["reports"] == 2
    assert pickle.loads(pickle.dumps(TicketError("late", "expired"))).reason == "expired"


def test_tickets_expire_by_age_and_by_number():
    clock = ManualClock()
    agent = Agent(SITE | {"tickets": {"expire_s": 60, "pending": 100}}, clock=clock)
    tickets = [agent.choose().ticket for _ in range(101)]
    assert reason(agent, tickets[0]) == "expired"
    clock.advance(59)
    agent.report(tickets[1], 0)
    clock.advance(2)
    assert reason(agent, tickets[2]) == "expired"


def test_threads_that_race_for_tickets_report_each_once(tmp_path):
    def report_all(_):
        for ticket in tickets:
            with suppress(TicketError):
                agent.report(ticket, 0.5)

    site = SITE | {"state": tmp_path, "tick_ms": 1, "save_every_s": 0.01}
    with Agent(site) as agent, ThreadPoolExecutor(4) as pool:
        tickets = list(pool.map(lambda _: agent.choose().ticket, range(2000)))
        list(pool.map(report_all, range(4)))
        assert agent.status()["reports"] == len(set(tickets)) == 2000
        assert agent.status()["troubles"] == []


def test_a_choice_does_not_wait_for_a_disk_that_hangs(tmp_path, monkeypatch):
    stuck, freed = threading.Event(), threading.Event()
    with Agent(SITE | {"state": tmp_path}) as agent, ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(Journal, "add", lambda *_: (stuck.set(), freed.wait(100)))
        reporting = pool.submit(agent.report, agent.choose().ticket, 0.5)
        stuck.wait(100)
        assert len({agent.choose().ticket for _ in range(100)}) == agent.status()["choices"] - 1
        assert not reporting.done()
        freed.set()


def test_its_own_thread_learns():
    def learnt():
        choice = agent.choose()
        agent.report(choice.ticket, float(choice.name != "b"))
        return odds(agent)[1] > 0.8

    with fedftrl.Agent(SITE | {"tick_ms": 20}) as agent:
        wait_for(learnt, "it to learn")
    assert "fedftrl-live" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_copy_refuses_to_issue_the_same_tickets():
    agent = Agent(SITE, clock=ManualClock())
    if not (child := os.fork()):
        try:
            agent.choose()
        except RunError as error:
            os._exit(7 * ("make one after the fork" in str(error)))
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    assert agent.choose().ticket


def test_an_agent_loads_neither_ray_nor_the_http_library():
    script = (
        "import sys, fedftrl; assert 'numpy' not in sys.modules;"
        "fedftrl.Agent({'name': 'a', 'arms': 2}).close();"
        "assert not {'ray', 'aiohttp'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
