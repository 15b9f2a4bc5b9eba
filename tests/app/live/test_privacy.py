"""Batch noise at a site: what leaves it, through kills, power cuts and a full disk."""

import shutil
from contextlib import suppress

import networkx as nx
import numpy as np
import pytest

from fedftrl import Agent, InputError, ManualClock, TicketError
from fedftrl.agents.privacy.batches import BatchNoise
from fedftrl.live import store
from live_sites import NO_WAIT, OPEN, Network, full_disk, kill, odds, untaken


@pytest.fixture
def batches(monkeypatch):
    """Of each batch that is closed: its size, its true sum, and its sum with noise."""
    closed, release = [], BatchNoise._release

    def recording(noise, row, arm):
        count, grains = noise.memory()["held"][row, :2, arm]
        released = release(noise, row, arm)
        closed.append((count, grains / 1024, count * released[3]))
        return released

    monkeypatch.setattr(BatchNoise, "_release", recording)
    return closed


def report(agent, losses):
    for loss in losses:
        agent.report(agent.choose(arms=[0]).ticket, loss)


@pytest.mark.parametrize("name", ["thompson", "adaptive", "fedftrl", "fedexp3"])
def test_by_default_nothing_that_leaves_a_site_depends_on_a_loss_until_its_batch_is_full(name):
    def seen(losses, **keys):
        network = Network(algorithm={"name": name}, **keys)
        own, neighbour = network.start_all(nx.path_graph(2))
        for loss in losses:
            report(own, [loss])
            network.play(5, [], [0, 0])
        return odds(own), [h.value.tolist() for h in neighbour._worker.host.gossip]

    assert seen([0.1, 0.9]) == seen([0.8, 0.3])
    assert seen([0.1, 0.9], **OPEN) != seen([0.8, 0.3], **OPEN)


@pytest.mark.parametrize("journal", ["kept", "lost", "cut"])
def test_after_any_crash_no_loss_is_in_two_batches_and_no_batch_is_noised_twice(
    tmp_path, batches, journal
):
    """A caller reports its tickets again after each crash. A power cut loses the journal's end,
    and with it the choices that it held."""
    network, tickets = Network(state=tmp_path, **NO_WAIT), []
    agent = network.start(0)
    for _ in range(15):
        for number in range(20):
            tickets.append(agent.choose(arms=[0]).ticket)
            agent.report(tickets[-1], 0)
            if number % 7 == 0:
                network.tick()
        kill(agent, network.clock)
        for path in tmp_path.glob("journal-*") if journal != "kept" else []:
            path.write_bytes(path.read_bytes()[: 50 * (journal == "cut")])
        agent = network.start(0)
        for ticket in tickets:
            with suppress(TicketError):
                agent.report(ticket, 0)
    network.tick()
    closed = [batch for batch in batches if batch[1] == 0]  # a start warms up on 0.5
    held = agent._worker.host.noise.memory()["held"][0, 0, 0]
    assert len(closed) > 3
    assert sum(count for count, *_ in closed) + held == 300


def test_a_batch_that_cannot_be_saved_is_neither_sent_nor_chosen_by(tmp_path, batches):
    network = Network(**NO_WAIT)
    own, _ = network.start(0, [1], state=tmp_path), network.start(1, [0])
    network.play(5, [], [0, 0])
    before = odds(own), own.choose([0, 1], "ann")[:3], own.status()["arms"][0]["estimate"]
    report(own, [1] * 200)
    with full_disk():
        for _ in range(5):
            network.tick()
            assert [name for _, name, _ in network.flying] == ["s0"]
        assert batches
        assert before == (
            odds(own),
            own.choose([0, 1], "ann")[:3],
            own.status()["arms"][0]["estimate"],
        )
        assert "cannot write" in own.status()["troubles"][0]
    network.tick()
    assert (len(network.flying), own.status()["troubles"]) == (2, [])
    assert own.status()["arms"][0]["estimate"] > 0.8


def test_a_restored_backup_never_draws_the_same_noise(tmp_path, batches):
    site, clock = {"name": "a", "arms": 2, "seed": 1} | NO_WAIT, ManualClock()
    Agent(site | {"state": tmp_path / "backup"}, clock=clock).close()
    firsts = set()
    for number in range(6):
        folder = shutil.copytree(tmp_path / "backup", tmp_path / str(number))
        with Agent(site | {"state": folder}, clock=clock) as agent:
            batches.clear()
            report(agent, [1] * 50)
            clock.advance(0.1)
        firsts.add(batches[0])
    assert len(firsts) >= 4


@pytest.mark.parametrize(
    ("before", "now", "refusal"),
    [
        ({"epsilon": False}, {}, r"privacy.epsilon = false, not 1 \(batch\)"),
        ({}, {"epsilon": 0.5}, r"1 \(batch\), not 0.5 \(batch\)"),
        ({"noise": "local"}, {"epsilon": False}, r"1 \(local\), not false"),
        ({}, {"epsilon": False}, None),
        ({}, {"epsilon": 2}, None),
    ],
)
def test_sums_never_go_out_under_a_stronger_promise_than_they_were_made_with(
    tmp_path, before, now, refusal
):
    site = {"name": "a", "arms": 2, "state": tmp_path}
    Agent(site | {"privacy": before}).close()
    if refusal is None:
        with Agent(site | {"privacy": now}) as agent:
            assert (agent.status()["privacy"] or {"epsilon": False})["epsilon"] == now["epsilon"]
    else:
        with pytest.raises(InputError, match=refusal):
            Agent(site | {"privacy": now})


def test_sites_with_and_without_noise_learn_together():
    network = Network(arms=2)
    trusting, private = network.start(0, [1], **OPEN), network.start(1, [0])
    network.play(40, [[0.2, 0.8]] * 2, [5, 0])
    assert min(odds(trusting)[0], odds(private)[0]) > 0.9


@pytest.mark.parametrize("features", [{}, {"age": [0, 1]}], ids=["losses", "contexts"])
@pytest.mark.parametrize("later", [50, False])
@pytest.mark.parametrize("killed", [False, True])
def test_waiting_reports_keep_the_noise_they_were_promised(tmp_path, features, later, killed):
    """One report is held in a batch, one waits, and one is only in the journal or the queue."""
    keys, clock, totals = {"name": "paris", "arms": 2, "features": features}, ManualClock(), []
    for start in range(12):
        agent = Agent(keys := keys | {"state": tmp_path / str(start)}, clock=clock)
        for wait_s in 0.6, 0.1, 0:
            agent.report(agent.choose([0], context={"age": 1} if features else None).ticket, 0.5)
            clock.advance(wait_s)
        kill(agent, clock) if killed else agent.close()
        with Agent(keys | {"privacy": {"epsilon": later}}, clock=clock) as agent:
            clock.advance(0.1)
            algorithm = agent._worker.host.algorithm
            totals.append(algorithm.own[0, 0, 0] if features else algorithm.totals.lost[0, 0])
            assert features or algorithm.totals.pulls[0, 0] == 3
    assert np.std(totals) > 0.2  # it is 1.4 or more at ε = 1, and under 0.03 for losses at 50


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("over", [False, True], ids=["into an empty folder", "over the state"])
def test_a_restored_backup_does_not_spend_epsilon_on_its_waiting_losses_again(
    tmp_path, batches, closed, over
):
    network, state = Network(state=tmp_path / "state"), tmp_path / "state"

    def clicks_released():
        batches.clear()
        for _ in range(100):
            agent.choose([0])
        network.play(10, [], [0])
        return sum(count - total for count, total, _ in batches)

    agent = network.start(0)
    for seconds in 10, 0.1, 0:  # held in a batch, waiting, and in the journal
        report(agent, [0])
        network.tick(seconds)
    if closed:
        agent.close()
    shutil.copytree(state, tmp_path / "backup")
    agent = network.start(0) if closed else agent
    assert clicks_released() == 3
    network.stop(0)
    if not over:
        shutil.rmtree(state)
    shutil.copytree(tmp_path / "backup", state, dirs_exist_ok=True)
    agent = network.start(0)
    assert clicks_released() == 0


def test_a_snapshot_of_a_running_sites_disk_is_known_by_the_boot(tmp_path, monkeypatch):
    network = Network(state=tmp_path)
    agent = network.start(0)
    report(agent, [0])
    kill(agent, network.clock)
    monkeypatch.setattr(store, "_booted", lambda: 0)
    assert not any(map(len, untaken(network.start(0))))


def test_the_late_rewards_of_choices_that_a_copy_drops_are_dropped_too(tmp_path):
    network = Network(state=tmp_path / "own", tickets={"wait_s": 60})
    with network.start(0) as agent:
        tickets = [agent.choose([0]).ticket for _ in range(100)]
        network.tick()
    agent = network.start(0, state=shutil.copytree(tmp_path / "own", tmp_path / "copy"))
    for ticket in tickets:
        agent.report(ticket, reward=1)
    network.tick()
    assert not agent._worker.host.noise.memory()["late"].any()
