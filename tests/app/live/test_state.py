"""The state folder through kills, damage, backups and a full disk."""

import shutil
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedftrl import Agent, InputError, ManualClock, RunError
from fedftrl.live import journal, tickets
from fedftrl.live.report_queue import replayed
from fedftrl.live.site import TicketLimits
from fedftrl.live.tickets import Tickets
from live_sites import ADAPTIVE, OPEN, SITE, Network, full_disk, odds, play, reason, untaken


def start(folder, clock=None, **keys):
    return Agent(SITE | {"state": folder} | keys, clock=clock or ManualClock())


def killed(folder):
    """A copy of the folder is what a kill would have left."""
    return shutil.copytree(folder, folder.with_name(f"{folder.name}+"))


def report(agent, count):
    issued = [agent.choose().ticket for _ in range(count)]
    for ticket in issued:
        agent.report(ticket, 0.5)
    return issued


def spent(agent, issued):
    """How many of the tickets are known to have been reported."""
    before = agent.status()["reports"]
    for ticket in issued:
        try:
            agent.report(ticket, 0.5)
        except InputError as error:
            assert error.reason == "repeated"  # noqa: PT017
    return len(issued) - agent.status()["reports"] + before


@pytest.mark.parametrize("name", ["thompson", "adaptive", "fedftrl", "fedexp3", "independent"])
@pytest.mark.parametrize("closed", [False, True])
def test_a_restart_loses_nothing(tmp_path, closed, name):
    clock, keys = ManualClock(), {"algorithm": {"name": name}}
    agent = start(tmp_path / "own", clock, **keys)
    play(agent, clock, 130)
    used, kept = agent.choose(), agent.choose()
    agent.report(used.ticket, 0.9)
    if closed:
        agent.close()
    again = start(killed(tmp_path / "own"), clock, **keys)
    assert odds(again) == pytest.approx(odds(agent))
    before, after = (untaken(one) for one in (agent, again))
    assert len(after.reports) == 1
    assert after.reports.tobytes() == before.reports.tobytes()
    chosen = ["number", "arm", "probability"]
    assert after.choices[chosen].tolist() == before.choices[chosen].tolist()[: 1 + closed]
    assert reason(again, used.ticket) == "repeated"
    again.report(again.choose().ticket, 0.1)
    again.report(kept.ticket, 0.1)
    assert again.status()["troubles"] == []


def flip(data):
    data[5 * 45 + 31] ^= 0x40
    return data


@pytest.mark.parametrize(
    ("harm", "named", "kept"),
    [
        (flip, "journal-1 is damaged in 45 bytes", 19),
        (lambda data: data[:50] + data[60:], "journal-1 is damaged", 19),
        (lambda data: data[: 8 * 45], "journal-1 has lost its end", 8),
        (lambda data: data[:100], "journal-1 has lost its end", 2),
        (lambda data: b"", "journal-1 has lost its end", 0),
        (lambda data: None, "journal-1 is missing", 0),
    ],
)
def test_damage_to_a_journal_is_named_and_the_rest_is_kept(tmp_path, harm, named, kept):
    clock = ManualClock()
    issued = report(start(tmp_path / "own"), 20)
    path = killed(tmp_path / "own") / "journal-1"
    data = harm(bytearray(path.read_bytes()))
    path.unlink() if data is None else path.write_bytes(data)
    with start(path.parent, clock) as again:
        play(again, clock, 10)
        (trouble,) = again.status()["troubles"]
        assert named in trouble
        assert sum(odds(again)) == pytest.approx(1)
        assert spent(again, issued) == kept
    assert start(path.parent).status()["troubles"] == []


def test_any_change_to_a_journal_is_noticed_and_invents_no_entry(tmp_path):
    entries = [journal.Entry(1, 2**60 + n, 2**63 + n, 0.5, n / 9) for n in range(9)]
    written = journal.Journal(tmp_path / "journal")
    for entry in entries:
        written.add(journal.packed(*entry))
    written.close()
    whole = (tmp_path / "journal").read_bytes()
    assert journal.read(whole) == (entries, None)

    @given(st.integers(0, len(whole) - 1), st.integers(1, 255), st.booleans())
    def check(place, change, cut):
        rest = b"" if cut else bytes([whole[place] ^ change]) + whole[place + 1 :]
        found, damage = journal.read(whole[:place] + rest)
        assert damage
        assert set(found) <= set(entries)
        assert len(found) == min(9, place // 45) if cut else len(found) >= 8

    check()


def test_a_backup_copied_over_a_later_state_names_the_gap_once(tmp_path):
    clock, own = ManualClock(), tmp_path / "own"
    start(own).close()
    backup = killed(own)
    agent = start(own, clock, save_every_s=0.05)
    play(agent, clock, 5)
    issued = report(agent, 3)
    later = shutil.copytree(own, tmp_path / "later")
    again = start(shutil.copytree(backup, later, dirs_exist_ok=True), clock)
    assert again.status()["troubles"][0].count("is missing") == 1
    assert spent(again, issued) == 3


def test_a_save_that_is_gone_is_named(tmp_path):
    report(start(tmp_path / "own"), 1)
    (killed(tmp_path / "own") / "saved").unlink()
    assert "saved is missing" in start(tmp_path / "own+").status()["troubles"][0]


@pytest.mark.parametrize("clock_set_back", [False, True])
def test_no_ticket_repeats_after_a_backup_is_restored(tmp_path, monkeypatch, clock_set_back):
    start(tmp_path / "own").close()
    backup = killed(tmp_path / "own")
    if clock_set_back:
        monkeypatch.setattr(tickets.time, "time_ns", lambda: 5)
    with start(tmp_path / "own") as agent:
        since = [agent.choose().ticket for _ in range(400)]
    restored = start(backup)
    assert spent(restored, since) == 0
    assert spent(restored, [restored.choose().ticket for _ in range(600)]) == 0


def test_seeded_draws_repeat_from_nothing_and_go_on_after_each_kill(tmp_path):
    def draws(folder):
        agent = start(folder, seed=3, arms=2)
        return tuple(agent.choose().arm for _ in range(40))

    first = draws(tmp_path / "own")
    assert first == draws(tmp_path / "other")
    assert len({first, draws(killed(tmp_path / "own")), draws(killed(tmp_path / "own+"))}) == 3


@pytest.mark.parametrize("room", [0, 100])
def test_on_a_full_disk_a_site_chooses_and_restarts_and_loses_nothing(tmp_path, room):
    clock, folder, keys = ManualClock(), tmp_path / "own", {"log": tmp_path / "log.csv"}
    agent = start(folder, clock, **keys)
    play(agent, clock, 50)
    issued, learnt = report(agent, 5), odds(agent)
    with full_disk(room):
        waiting = agent.choose().ticket
        with pytest.raises(RunError, match="cannot write"):
            agent.report(waiting, 0.5)
        for _ in range(20):
            clock.advance(10)
        assert len(list(folder.glob("journal-*"))) <= 2
        with pytest.raises(RunError, match="cannot write"):
            agent.close()
        for _ in range(3):
            agent = start(folder, clock, **keys)
            assert odds(agent) == pytest.approx(learnt, abs=0.1)
            assert "cannot write" in agent.status()["troubles"][0]
            with pytest.raises(RunError, match="cannot write"):
                agent.report(agent.choose().ticket, 0.5)
            with pytest.raises(RunError, match="cannot write"):
                agent.close()
        assert len(list(folder.glob("journal-*"))) <= 2
        agent = start(folder, clock, **keys)
    clock.advance(10)
    assert agent.status()["troubles"] == []
    assert spent(agent, [*issued, waiting]) == 5


def test_saved_state_does_not_grow_with_choices(tmp_path):
    clock = ManualClock()
    with start(tmp_path, clock, tickets={"pending": 5000}) as agent:
        sizes = []
        for _ in range(6):
            for _ in range(8192):
                agent.report(agent.choose().ticket, 0.5)
            clock.advance(10)
            sizes.append(sum(path.stat().st_size for path in tmp_path.iterdir()))
    assert max(sizes) < sizes[0] + 600


@pytest.mark.parametrize(
    ("keys", "ticks"), [(OPEN, 20), (ADAPTIVE, 5)], ids=["thompson", "adaptive"]
)
def test_a_site_back_from_an_old_save_takes_the_networks_values(tmp_path, keys, ticks):
    """`thompson` moves its probabilities 12% of the way in a tick, so it needs 19 to pass 0.9."""
    network = Network(**keys)
    other = network.start(0, [1])
    network.start(1, [0], state=tmp_path)
    network.play(200, [[0.2, 0.5, 0.8]] * 2)
    network.stop(1)
    network.play(600, [[0.8, 0.2, 0.8]] * 2)
    back = network.start(1, [0], state=tmp_path)
    assert odds(back)[0] > 0.9
    network.play(ticks, [], [0, 0])
    assert min(odds(back)[1], odds(other)[1]) > 0.9


def test_a_state_keeps_its_aim_and_algorithm_where_the_file_is_silent(tmp_path):
    start(tmp_path, **ADAPTIVE).close()
    with start(tmp_path) as agent:
        assert (agent.status()["algorithm"], agent.status()["aim"]) == ("adaptive", "agents")
    with pytest.raises(InputError, match=r"saved with algorithm\.name = adaptive, not thompson"):
        start(tmp_path, algorithm={"name": "thompson"})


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
    start(tmp_path).close()
    saved = (tmp_path / "saved").read_bytes()
    with pytest.raises(InputError, match="this state was saved with name = paris"):
        start(tmp_path, name="rome")
    assert (tmp_path / "saved").read_bytes() == saved
    (tmp_path / "saved").write_bytes(saved[:-9])
    with pytest.raises(InputError, match="this state is damaged"):
        start(tmp_path)


def test_a_tick_holds_its_choices_and_damage_to_them_costs_no_report():
    choices = b"".join(struct.pack(">2q3d", serial, 7, 0.5, 1e9, -1.0) for serial in range(3))
    tick = journal.Entry(journal.TICK, 4, 3, 0, 1e9, rest=choices)
    report = journal.Entry(16, 1, 7, 1, 0, delay=2.5, rest=bytes(8))
    whole = journal.packed(*tick) + journal.packed(*report) + journal.END
    assert journal.read(whole, features=1) == ([tick, report], None)
    for place in 12, 60:  # the number of choices, and one of them
        found, damage = journal.read(whole[:place] + b"\xff" + whole[place + 1 :], features=1)
        assert (found, bool(damage)) == ([report], True)


def test_the_reported_choices_of_a_damaged_tick_still_count():
    saved = {"tickets": {"next": 10}, "choices": b"", "reports": b""}
    tick = journal.Entry(journal.TICK, 2, 1, 0, 1e9, rest=struct.pack(">2q2d", 12, 7, 0.5, 1e9))
    entries = [journal.Entry(16, 11, 7, 0.25, -1, delay=3), tick]
    (_, _, events), _ = replayed(saved, entries, Tickets(TicketLimits(), None), 0)
    assert [choice[:4] for choice in events.choices.tolist()] == [
        (11, 7, 0.25, 0),
        (12, 7, 0.5, 1e9),
    ]
