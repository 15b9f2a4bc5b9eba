import json
import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import fedftrl
from fedftrl.agents.privacy import local as privacy
from fedftrl.audits import recording
from fedftrl.audits.estimators import estimate
from fedftrl.audits.scoring import Scoreboard
from fedftrl.spec.document import Document
from fedftrl.spec.resolve import resolve
from fedftrl.spec.sections import parse
from support import ROOT, local, on

COMPLETE = {"rounds": 400, "topology": {"kind": "complete", "agents": 5}}


def shares(spec, **algorithm):
    findings = fedftrl.audit(spec | {"algorithm": algorithm}, compare=False)
    (found,) = findings["algorithms"].values()
    return {place: (found[place] or {}).get("losses") for place in found if place[0] in "nb"}


def recorded(spec):
    plan = resolve(parse(Document.read(on("local", spec, measure_traffic=True)))).plan
    return recording.record(plan, lambda t: None)


@pytest.mark.parametrize("mixing", ["plain", "conserving"])
@pytest.mark.parametrize("name", ["fedftrl", "fedexp3", "drrb", "adaptive"])
def test_on_the_complete_graph_a_neighbour_recovers_nearly_every_loss(name, mixing):
    found = shares(COMPLETE, name=name, mixing=mixing)
    assert found["neighbour"] > (0.9 if name == "drrb" else 0.95)  # DRRB's last sweep is not sent
    assert found["non_neighbour"] is None
    assert found["blind"] < 0.3


def test_gossip_ucb_gives_away_every_loss_to_an_only_neighbour():
    pair = {"rounds": 400, "topology": {"kind": "path", "agents": 2}}
    assert shares(pair, name="gossip-ucb")["neighbour"] > 0.95


def test_an_agent_that_sends_nothing_gives_nothing_away():
    found = shares(COMPLETE, name="independent")
    assert found["neighbour"] == found["blind"]


def test_records_give_losses_away_to_non_neighbours():
    ring = {"rounds": 400, "topology": {"kind": "ring", "agents": 8}}
    assert shares(ring, rates="paper")["non_neighbour"] > 0.9
    silent = shares(ring, name="fedexp3")
    assert silent["non_neighbour"] <= silent["blind"]


def test_a_plugin_is_audited_from_its_code_alone():
    spec = COMPLETE | {"environment": {"arms": 4}}
    found = shares(spec, name=f"{ROOT}/examples/plugins/gossip_greedy.py:GossipGreedy")
    assert found["neighbour"] > 0.9


def test_with_an_epsilon_of_1_under_a_fifth_is_recovered(monkeypatch):
    monkeypatch.setattr(privacy, "os", SimpleNamespace(urandom=random.Random(0).randbytes))
    spec = {"rounds": 1000, "topology": {"kind": "complete"}, "privacy": {"epsilon": 1.0}}
    assert shares(spec)["neighbour"] < 0.2


SENDERS = {"fedftrl", "fedexp3", "gossip-ucb", "drrb", "adaptive"}


@pytest.mark.parametrize(
    ("fault", "exposed"),
    [
        ({"kind": "drop", "probability": 0.3}, SENDERS),
        ({"kind": "drop", "probability": 1.0}, set()),
        ({"kind": "delay", "lag": 3, "jitter": 2}, SENDERS - {"adaptive"}),
        ({"kind": "crash", "agents": [1], "rounds": [1, 60]}, SENDERS),
    ],
)
def test_under_faults_a_neighbour_beats_blind_guessing_if_it_hears_anything(fault, exposed):
    spec = {"rounds": 60, "topology": {"agents": 4}, "environment": {"arms": 3}, "faults": [fault]}
    found = fedftrl.audit(spec)["algorithms"]
    gains = {
        name: found[name]["neighbour"]["losses"] - found[name]["blind"]["losses"]
        for name in SENDERS
    }
    ahead = {name for name, gain in gains.items() if gain > 0.03}
    assert ahead >= exposed if exposed else not ahead


@pytest.mark.parametrize("rounds", [1, 2, 3, 4, 5])
def test_a_run_shorter_than_its_arms_gives_an_only_neighbour_all_but_the_last_loss(rounds):
    spec = {"rounds": rounds, "topology": {"agents": 2}, "environment": {"arms": 3}}
    assert fedftrl.audit(spec)["recovered"] == pytest.approx((rounds - 1) / rounds)


def test_the_audited_run_is_the_run_of_the_spec():
    assert np.array_equal(recorded(COMPLETE)[1].arms, local(COMPLETE).actions)


def test_a_view_holds_only_its_neighbours_messages():
    views, _ = recorded({"rounds": 20, "topology": {"kind": "path", "agents": 4}})
    assert [view.neighbours.tolist() for view in views] == [[1], [0, 2], [1, 3], [2]]
    assert np.array_equal(views[0].channels[0].heard, views[1].channels[0].own[None])


def test_the_score_falls_to_chance_against_another_truth():
    views, truth = recorded(COMPLETE)
    board = Scoreboard(replace(truth, losses=np.roll(truth.losses, 1, axis=0)))
    board.enter(views[0], *estimate(views[0]))
    assert board.result()["neighbour"]["losses"] < 0.2


def test_only_the_best_connected_agents_are_curious_where_memory_is_short(monkeypatch):
    monkeypatch.setattr(recording, "MEMORY_BYTES", 130_000)
    views, _ = recorded({"rounds": 100, "topology": {"kind": "star", "agents": 6}})
    assert [view.agent for view in views] == [0]


def test_the_command_writes_audit_json_and_overwrites_none_unasked(cli, tmp_path):
    words = "audit", "--out", tmp_path, "--set=rounds=50", "--set=topology.agents=3"
    status, out, _ = cli(*words)
    findings = json.loads((tmp_path / "audit.json").read_text())
    assert status == 0
    assert findings["recovered"] == findings["algorithms"]["fedftrl"]["neighbour"]["losses"]
    assert f"{findings['recovered']:.1%}" in out
    assert cli(*words)[0] == 2
    assert cli(*words, "--overwrite", "--no-compare")[0] == 0


@pytest.mark.parametrize(
    ("setting", "cause"), [("topology.agents=1", "at least 2"), ("rounds=2000000", "fewer rounds")]
)
def test_what_cannot_be_audited_is_refused_in_one_line(cli, tmp_path, setting, cause):
    status, _, error = cli("audit", "--out", tmp_path, "--set", setting)
    assert status == 2
    assert cause in error.splitlines()[-1]
