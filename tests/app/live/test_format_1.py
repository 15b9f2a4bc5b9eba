"""What sites of release 0.1 stored and sent. `format-1/make.py` made it."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fedftrl import InputError, read_decisions
from fedftrl.base.packing import unpack
from fedftrl.live.journal import OUTCOME
from live_sites import OPEN, Network, odds, reason, untaken

FOLDER = Path(__file__).with_name("format-1")
ARMS = ["north", "central", "south"]
BATCHES = {"noise": "batch", "epsilon": 1}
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
def test_a_save_opens_with_its_sums_and_its_algorithms_state_to_the_bit(case, tmp_path):
    folder, expected = copy_of(case, tmp_path)
    next(folder.glob("state/journal-*")).write_bytes(b"")
    saved = unpack((folder / "state/saved").read_bytes()[4:])["learner"]
    host = upgraded(folder, expected)[1]._worker.host
    assert [h.value.tolist() for h in host.gossip] == [v.tolist() for v in saved["values"]]
    for name in saved["algorithm"].keys() & {"means", "pulls", "carry"}:
        assert (host.memory["algorithm"][name] == saved["algorithm"][name]).all()


@pytest.mark.parametrize("case", CASES)
def test_a_state_folder_opens_whole_with_its_journal_and_tickets(case, tmp_path):
    folder, expected = copy_of(case, tmp_path)
    for start in range(2):
        _, agent = upgraded(folder, expected)
        assert (agent.status()["age"], agent.status()["troubles"]) == (expected["age"], [])
        assert np.argmax(odds(agent)) == 1
        assert (agent.status()["aim"], agent.status()["algorithm"]) == (
            "agents",
            case.split("-")[0],
        )
        noise = {"noise": "local", "epsilon": 3} if "epsilon" in case else BATCHES
        assert agent.status()["privacy"] == noise
        assert untaken(agent).reports["kind"].tolist() == [OUTCOME]
        assert reason(agent, expected["spent"]) == "repeated"
        if start:
            agent.report(expected["kept"]["ticket"], 0.5)
            assert agent.status()["arms"][expected["kept"]["arm"]]["reports"] == 1
        agent.close()


@pytest.mark.parametrize("case", ["adaptive", "fedftrl"])
def test_without_noise_it_chooses_much_as_it_did(case, tmp_path):
    """The reports in its journal are weighted by today's rule."""
    folder, expected = copy_of(case, tmp_path)
    _, agent = upgraded(folder, expected, **OPEN)
    assert odds(agent) == pytest.approx(expected["probabilities"], abs=0.1)


def test_its_tickets_name_the_same_arms_after_the_arms_change(tmp_path):
    folder, expected = copy_of("adaptive", tmp_path)
    with pytest.raises(InputError, match="was saved with aim = agents, not requests"):
        upgraded(folder, expected, aim="requests")
    _, agent = upgraded(folder, expected, arms=["south", "north", "central"])
    assert np.argmax(odds(agent)) == 2
    agent.report(expected["kept"]["ticket"], 0.5)
    assert [arm["reports"] for arm in agent.status()["arms"]] == [0, 0, 1]


def test_a_neighbour_of_that_release_is_refused_by_name(tmp_path, caplog):
    folder, expected = copy_of("adaptive", tmp_path)
    network, agent = upgraded(folder, expected)
    for frames in expected["frames"]:
        network.flying = [(0, "s0", bytes.fromhex(frame)) for frame in frames["s0"]]
        network.tick()
    assert "s0 refuses s1: it runs a release of fedftrl that this one cannot" in caplog.text
    assert agent.status()["neighbours"][0]["state"] == "refused"


def test_an_impossible_loss_in_its_journal_is_named(tmp_path):
    folder, expected = copy_of("fedftrl", tmp_path)
    (path,) = folder.glob("state/journal-*")
    data = bytearray(path.read_bytes())
    data[26] ^= 0x40
    path.write_bytes(data)
    _, agent = upgraded(folder, expected)
    assert "is damaged in 27 bytes" in agent.status()["troubles"][0]
    assert np.argmax(odds(agent)) == 1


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
