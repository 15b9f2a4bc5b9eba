"""What sites stored when `thompson` held mean losses. `format-2/make.py` made it."""

import json
import shutil
from pathlib import Path

import pytest

from fedftrl import read_decisions
from live_sites import Network, odds, reason, untaken

ARMS = ["north", "central", "south"]


@pytest.fixture(params=["default", "open"])
def upgraded(request, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format-2") / request.param, tmp_path / "s0")
    expected, network = json.loads((folder / "expected.json").read_text()), Network()
    network.clock.now, network.keys = expected["now"], {"arms": ARMS} | expected["keys"]
    return network, {"state": folder / "state", "log": folder / "decisions.csv"}, expected


def test_a_state_folder_opens_with_the_networks_estimates_its_tickets_and_its_log(upgraded):
    network, files, expected = upgraded
    logged = len(read_decisions(files["log"]))
    for start in range(2):
        agent = network.start(0, [1], **files)
        status = agent.status()
        assert (status["age"], status["troubles"]) == (expected["age"], [])
        for arm, before in zip(status["arms"], expected["arms"], strict=True):
            assert arm["estimate"] == pytest.approx(before["estimate"], abs=0.03)
            assert arm["probability"] == pytest.approx(before["probability"], abs=0.03)
        assert reason(agent, expected["spent"]) == "repeated"
        if start:
            agent.report(expected["kept"]["ticket"], 0.5)
        agent.close()
    assert len(read_decisions(files["log"])) >= logged > 100


def test_an_upgraded_site_teaches_a_new_neighbour_and_goes_on_learning(upgraded):
    network, files, _ = upgraded
    agent, newcomer = network.start(0, [1], **files), network.start(1, [0])
    network.play(60, [[0.5, 0.3, 0.7]] * 2, [0.3, 0])
    assert min(odds(agent)[1], odds(newcomer)[1]) > 0.6
    network.play(300, [[0.5, 0.9, 0.7]] * 2, [3, 3])
    assert min(odds(agent)[0], odds(newcomer)[0]) > 0.8


def test_its_arms_may_change_in_the_same_start(upgraded):
    network, files, _ = upgraded
    status = network.start(0, [1], **files, arms=["south", "central"]).status()
    assert status["arms"][1]["probability"] > 0.9


@pytest.fixture
def with_contexts(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format-2") / "contexts", tmp_path / "s0")
    expected = json.loads((folder / "expected.json").read_text())
    files = {"state": folder / "state", "log": folder / "decisions.csv"}
    return expected["keys"] | files, expected["tickets"]


def test_reports_keep_their_contexts_from_the_save_and_from_the_journal(with_contexts):
    keys, (*spent, kept) = with_contexts
    agent = Network().start(0, **keys)
    assert [reason(agent, ticket) for ticket in spent] == ["repeated"] * 5
    agent.report(kept, 0.5)
    reports = untaken(agent).reports
    assert reports["value"].tolist() == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5])
    assert reports["context"][:, 0] == pytest.approx([age / 49.5 - 1 for age in range(0, 60, 10)])
    assert agent.status()["troubles"] == []


@pytest.mark.parametrize("damaged", [False, True])
def test_its_features_may_change_at_once_if_it_relearns_from_its_log(with_contexts, damaged):
    keys, tickets = with_contexts
    if damaged:
        journal = keys["state"] / "journal-2"
        journal.write_bytes(b"\1\0\0" + journal.read_bytes()[3:])
        del tickets[3]
    keys |= {"features": {"age": [0, 99], "visits": [0, 9]}, "warm_start": [keys["log"]]}
    agent = Network().start(0, **keys)
    assert [reason(agent, ticket) for ticket in tickets[:-1]] == ["repeated"] * (5 - damaged)
    assert len(agent.status()["troubles"]) == damaged
