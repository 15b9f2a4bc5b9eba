"""Tickets, state and the decision log."""

import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import polars as pl
import pytest

import fedftrl
from fedftrl import Agent, InputError, ManualClock, RunError, TicketError
from fedftrl.live import store
from live_sites import Network
from processes import wait_for

SITE = {"name": "paris", "arms": ["a", "b", "=c, d"]}


def reason(agent, ticket):
    with pytest.raises(TicketError) as refused:
        agent.report(ticket, 0.5)
    return refused.value.reason


def play(agent, clock, ticks):
    for _ in range(ticks):
        choice = agent.choose()
        agent.report(choice.ticket, 0.2 + 0.3 * choice.arm)
        clock.advance(0.1)


def odds(agent):
    return [arm["probability"] for arm in agent.status()["arms"]]


def test_choices_follow_their_stated_probabilities():
    clock = ManualClock()
    agent = Agent(SITE | {"seed": 1}, clock=clock)
    assert sorted(agent.choose().name for _ in range(3)) == sorted(SITE["arms"])
    play(agent, clock, 15)
    choices = [agent.choose() for _ in range(20_000)]
    assert {(c.arm, c.probability) for c in choices} == set(enumerate(odds(agent)))
    shares = np.bincount([c.arm for c in choices]) / len(choices)
    assert shares == pytest.approx(odds(agent), abs=0.01)


@pytest.mark.parametrize("loss", [-0.1, 1.5, float("nan"), "0.3", None, True, 10**400], ids=type)
def test_a_bad_loss_is_refused_and_the_ticket_still_counts(loss):
    agent = Agent(SITE, clock=ManualClock())
    ticket = agent.choose().ticket
    with pytest.raises(InputError, match="loss: must be a number from 0 to 1"):
        agent.report(ticket, loss)
    agent.report(ticket, loss=np.float32(0.25))
    assert (agent.status()["reports"], agent.status()["total_loss"]) == (1, 0.25)


def test_a_ticket_counts_once_and_only_at_its_own_site():
    agent, other = Agent(SITE, clock=ManualClock()), Agent(SITE, clock=ManualClock())
    ticket = agent.choose().ticket
    altered = [ticket[:i] + "01"[ticket[i] == "0"] + ticket[i + 1 :] for i in range(len(ticket))]
    for wrong in other.choose().ticket, "", "é", None, 5, ticket[:-2], *altered:
        assert reason(agent, wrong) == "unknown"
    agent.report(ticket, 1)
    assert reason(agent, ticket) == reason(agent, ticket.upper()) == "repeated"
    assert agent.status()["reports"] == 1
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


def test_saved_state_does_not_grow_with_choices(tmp_path):
    clock = ManualClock()
    with Agent(SITE | {"state": tmp_path, "tickets": {"pending": 5000}}, clock=clock) as agent:
        sizes = []
        for _ in range(6):
            for _ in range(8192):
                agent.report(agent.choose().ticket, 0.5)
            clock.advance(10)
            sizes.append(sum(path.stat().st_size for path in tmp_path.iterdir()))
    assert max(sizes) < sizes[0] + 600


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


@pytest.mark.parametrize("name", ["adaptive", "fedftrl"])
@pytest.mark.parametrize("killed", [False, True])
def test_a_restart_loses_nothing(tmp_path, killed, name):
    """A copy of the folder is what a kill would have left."""
    clock, site = ManualClock(), SITE | {"algorithm": {"name": name}}
    agent = Agent(site | {"state": tmp_path / "own"}, clock=clock)
    play(agent, clock, 130)
    spent, kept = agent.choose(), agent.choose()
    agent.report(spent.ticket, 0.9)
    if not killed:
        agent.close()
    shutil.copytree(tmp_path / "own", tmp_path / "copy")
    with (max((tmp_path / "copy").glob("journal-*"))).open("ab") as journal:
        journal.write(b"\x01torn")
    again = Agent(site | {"state": tmp_path / "copy"}, clock=clock)
    assert odds(again) == pytest.approx(odds(agent))
    assert again._worker.report_queue.waiting.tolist() == [spent.arm, spent.probability, 0.9]
    assert reason(again, spent.ticket) == "repeated"
    again.report(again.choose().ticket, 0.1)
    again.report(kept.ticket, 0.1)


def test_a_site_back_from_an_old_save_takes_the_networks_values(tmp_path):
    network = Network()
    other = network.start(0, [1])
    network.start(1, [0], state=tmp_path)
    network.play(200, [[0.2, 0.5, 0.8]] * 2)
    network.stop(1)
    network.play(600, [[0.8, 0.5, 0.2]] * 2)
    back = network.start(1, [0], state=tmp_path)
    assert odds(back)[0] > 0.9
    network.play(5, [], [0, 0])
    assert min(odds(back)[2], odds(other)[2]) > 0.9


def test_state_is_private_and_has_one_owner(tmp_path):
    site = SITE | {"state": tmp_path / "state", "log": tmp_path / "log.csv"}
    with Agent(site) as agent:
        with pytest.raises(InputError, match="another agent is using this state"):
            Agent(site)
        files = [p for p in tmp_path.rglob("*") if p.name != ".lock"]
        assert [path.stat().st_mode & 0o077 for path in files] == [0] * 4
    agent.close()
    with pytest.raises(RunError, match="this agent is closed"):
        agent.choose()
    Agent(site).close()


def test_state_that_is_damaged_or_anothers_is_refused_and_kept(tmp_path):
    site = SITE | {"state": tmp_path}
    Agent(site).close()
    saved = (tmp_path / "saved").read_bytes()
    for key, value in ("arms", ["b", "a", "c"]), ("name", "rome"):
        with pytest.raises(InputError, match=f"this state was saved with {key} = "):
            Agent(site | {key: value})
    with pytest.raises(InputError, match=r"saved with privacy\.epsilon = none, not 0\.5"):
        Agent(site | {"privacy": {"epsilon": 0.5}})
    assert (tmp_path / "saved").read_bytes() == saved
    (tmp_path / "saved").write_bytes(saved[:-9])
    with pytest.raises(InputError, match="this state is damaged"):
        Agent(site)


def test_a_full_disk_refuses_the_report_and_changes_nothing(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    agent = Agent(SITE | {"state": tmp_path}, clock=ManualClock())
    ticket = agent.choose().ticket
    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):  # noqa: PT012
        patch.setattr(store, "append_whole", full)
        agent.report(ticket, 0.5)
    agent.report(ticket, 0.5)
    assert agent.status()["reports"] == 1


def test_a_choice_does_not_wait_for_a_disk_that_hangs(tmp_path, monkeypatch):
    stuck, freed = threading.Event(), threading.Event()
    with Agent(SITE | {"state": tmp_path}) as agent, ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(store, "append_whole", lambda *_: (stuck.set(), freed.wait(100)))
        reporting = pool.submit(agent.report, agent.choose().ticket, 0.5)
        stuck.wait(100)
        assert len({agent.choose().ticket for _ in range(100)}) == agent.status()["choices"] - 1
        assert not reporting.done()
        freed.set()


def test_the_log_has_a_row_for_each_report_and_can_be_rotated(tmp_path):
    clock, path = ManualClock(1e9), tmp_path / "log.csv"
    with Agent(SITE | {"log": path, "privacy": {"epsilon": 1}}, clock=clock) as agent:
        choices = [agent.choose() for _ in range(4)]
        clock.advance(1)
        for choice in sorted(choices[:3]):
            agent.report(choice.ticket, choice.arm / 4)
        log = pl.read_csv(path.rename(tmp_path / "old.csv"), try_parse_dates=True)
        clock.advance(10)
        agent.report(choices[3].ticket, 1)
    assert log.drop("time").rows() == [
        (0, "a", 1 / 3, 0),
        (1, "b", 1 / 3, 0.25),
        (2, "'=c, d", 1 / 3, 0.5),
    ]
    assert log["time"][0].timestamp() == 1e9
    assert pl.read_csv(path)["loss"].to_list() == [1]
    path.write_text("my notes")
    with pytest.raises(InputError, match="not a decision log"):
        Agent(SITE | {"log": path})


def test_its_own_thread_learns():
    def learnt():
        choice = agent.choose()
        agent.report(choice.ticket, float(choice.name != "b"))
        return odds(agent)[1] > 0.8

    with fedftrl.Agent(SITE | {"tick_ms": 20}) as agent:
        wait_for(learnt, "it to learn")
    assert "fedftrl-live" not in [thread.name for thread in threading.enumerate()]


def test_a_forked_copy_refuses_to_issue_the_same_tickets(monkeypatch):
    agent = Agent(SITE, clock=ManualClock())
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(RunError, match="make one after the fork"):
        agent.choose()


def test_an_agent_loads_neither_ray_nor_the_http_library():
    script = (
        "import sys, fedftrl; assert 'numpy' not in sys.modules;"
        "fedftrl.Agent({'name': 'a', 'arms': 2}).close();"
        "assert not {'ray', 'aiohttp'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
