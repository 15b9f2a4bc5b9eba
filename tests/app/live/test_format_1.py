"""What sites of release 0.1 stored and sent. `format-1/make.py` made it."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from fedftrl import read_decisions
from live_sites import Network, odds, reason

FOLDER = Path(__file__).with_name("format-1")
ARMS = ["north", "central", "south"]
CASES = sorted(path.parent.name for path in FOLDER.glob("*/expected.json"))


def copy_of(case, tmp_path):
    folder = shutil.copytree(FOLDER / case, tmp_path / case)
    return folder, json.loads((folder / "expected.json").read_text())


def upgraded(folder, expected, **keys):
    network = Network()
    network.clock.now = expected["now"]
    files = {"arms": ARMS, "state": folder / "state", "log": folder / "decisions.csv"}
    return network, network.start(0, [1], **files | expected["keys"] | keys)


@pytest.mark.parametrize("case", CASES)
def test_a_state_folder_opens_whole_with_its_journal_and_tickets(case, tmp_path):
    folder, expected = copy_of(case, tmp_path)
    for start in range(2):
        _, agent = upgraded(folder, expected)
        assert (agent.status()["age"], agent.status()["troubles"]) == (expected["age"], [])
        assert odds(agent) == pytest.approx(expected["probabilities"])
        assert len(agent._worker.report_queue.waiting) == 1
        assert reason(agent, expected["spent"]) == "repeated"
        if start:
            agent.report(expected["kept"]["ticket"], 0.5)
            assert agent.status()["arms"][expected["kept"]["arm"]]["reports"] == 1
        agent.close()


def test_an_impossible_loss_in_its_journal_is_named(tmp_path):
    folder, expected = copy_of("fedftrl", tmp_path)
    (path,) = folder.glob("state/journal-*")
    data = bytearray(path.read_bytes())
    data[26] ^= 0x40
    path.write_bytes(data)
    _, agent = upgraded(folder, expected)
    assert "is damaged in 27 bytes" in agent.status()["troubles"][0]
    assert odds(agent) == pytest.approx(expected["probabilities"], abs=0.05)


@pytest.mark.parametrize("truncated", [False, True])
def test_a_decision_log_keeps_its_rows_and_goes_on(tmp_path, truncated):
    folder, expected = copy_of("adaptive", tmp_path)
    path = folder / "decisions.csv"
    before = pl.read_csv(path, try_parse_dates=True)
    if truncated:
        path.write_bytes(path.read_bytes().partition(b"\n")[2])
    assert read_decisions(path).select(before.columns).equals(before)
    _, agent = upgraded(folder, expected)
    agent.choose()
    agent.close()
    after = read_decisions(path)
    assert after.select(before.columns)[:-1].equals(before)
    assert after["id"].null_count() == len(before)
