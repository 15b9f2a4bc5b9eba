import json
import random
import shutil
import struct
from contextlib import ExitStack

import numpy as np
import pytest
from live_contexts import FEATURES, serve

import fedftrl
from fedftrl.base.features import Features
from fedftrl.runs.as_sites import write_sites
from fedftrl.spec.document import Document
from live_sites import OPEN, TICK, Network
from support import ROOT

SITE = {"name": "paris", "arms": 3, "features": FEATURES}
USER = {"age": 31, "device": "phone"}


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(**keys):
            return stack.enter_context(fedftrl.Agent(SITE | keys, clock=start.clock))

        start.clock = fedftrl.ManualClock()
        yield start


def learnt(agent):
    return agent._worker.host.algorithm.own.copy()


@pytest.mark.parametrize(
    ("context", "cause"),
    [
        (None, "give a value for each of age, device"),
        ([31, "phone"], "give a value for each"),
        ({"age": 31}, "context.device: this feature is missing"),
        (USER | {"agee": 3}, "no feature 'agee'; did you mean age"),
        (USER | {"device": "Phony"}, "no category 'Phony'; did you mean phone"),
        (USER | {"device": ["phone"]}, "no category"),
        *((USER | {"age": bad}, "must be a finite") for bad in (np.inf, "old", [31], 10**400)),
    ],
)
def test_a_wrong_context_is_refused_and_changes_nothing(start, context, cause):
    agent, twin = start(seed=1), start(seed=1)
    with pytest.raises(fedftrl.InputError, match=cause):
        agent.choose(context=context, arms=[0, 1])
    assert agent.status() == twin.status()
    assert [agent.choose(context=USER).arm for _ in range(9)] == [
        twin.choose(context=USER).arm for _ in range(9)
    ]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"features": {"age": [80, 18]}}, "ends before it starts"),
        ({"features": {"age": "number"}}, "features.age: give a range"),
        ({"features": FEATURES | {"log": "a.csv"}}, "above the first"),
        ({"features": {"id": list(map(str, range(900)))}}, "make messages of"),
        ({"privacy": {"noise": "local"}}, "contexts in the clear"),
    ],
)
def test_a_site_that_cannot_work_is_refused(start, keys, cause):
    with pytest.raises(fedftrl.InputError, match=cause):
        start(**keys)


def test_a_context_needs_features(start):
    with pytest.raises(fedftrl.InputError, match="no features are declared"):
        start(features={}).choose(context=USER)


def test_a_ticket_hides_its_context(start):
    agent = start()
    tickets = [agent.choose(context=c).ticket for c in (USER, USER, USER | {"age": 80})]
    sealed = [bytes.fromhex(ticket)[32:] for ticket in tickets]
    assert len(set(map(len, sealed))) == 1
    assert sum(a == b for a, b in zip(*sealed[:2], strict=True)) < 8
    assert struct.pack("<f", 1) not in b"".join(sealed)


def test_pending_and_reported_contexts_outlive_a_kill(start, tmp_path):
    agent = start(state=str(tmp_path / "a"), **OPEN)
    first, pending = (agent.choose(context=USER | {"age": age}) for age in (18, 500))
    agent.report(first.ticket, 1.0)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    heir = start(state=str(tmp_path / "b"), **OPEN)
    for one in agent, heir:
        one.report(pending.ticket, 0.0)
    start.clock.advance(TICK)
    assert (learnt(heir) == learnt(agent)).all()
    assert learnt(heir).sum(axis=(0, 1))[:5].tolist() == [2, 0, 0, 2, 0]
    assert learnt(heir).sum(axis=(0, 1))[5] == 2  # the ages were at the two ends of their range


def test_a_state_keeps_its_features(start, tmp_path):
    start(state=str(tmp_path)).close()
    start(state=str(tmp_path), features={"device": ["desktop", "phone"], "age": [18.0, 80]}).close()
    with pytest.raises(fedftrl.InputError, match="saved with features"):
        start(state=str(tmp_path), features=FEATURES | {"age": [0, 80]})


@pytest.mark.parametrize("name", ["linear", "thompson"])
def test_the_log_has_the_context_as_it_was_given(start, tmp_path, name):
    agent, context = start(log=str(tmp_path / "log"), algorithm={"name": name}, **OPEN), dict(USER)
    choice = agent.choose(context=context, arms=[0, 2])
    context["age"] = 99
    agent.report(choice.ticket, 0.5)
    (row,) = fedftrl.read_decisions(tmp_path / "log").rows(named=True)
    assert (json.loads(row["context"]), row["probability"]) == (USER, choice.probability)
    assert choice.probability == pytest.approx(0.5, abs=0.01)


def test_until_a_batch_closes_the_algorithm_has_seen_nothing(start):
    agent = start()
    for _ in range(50):
        agent.report(agent.choose(context=USER).ticket, 0.0)
        start.clock.advance(TICK)
    assert not learnt(agent).any()
    assert agent.status()["privacy"] == {"noise": "batch", "epsilon": 1.0, "delta": 1e-6}


@pytest.mark.slow
def test_four_private_sites_learn_and_teach_one_that_has_had_no_request():
    network = Network(features=FEATURES)
    *busy, idle = network.start_all({n: [(n - 1) % 5, (n + 1) % 5] for n in range(5)})
    dice = random.Random(0)
    assert np.mean(serve(network, busy, 200, 30, dice)[-2000:]) > 0.9
    assert np.mean(serve(network, [idle], 1, 500, dice)) > 0.85


def test_sites_with_other_features_refuse_each_other():
    network = Network()
    network.start(0, [1], features=FEATURES | {"age": [0, 99]})
    agent = network.start(1, [0], features=FEATURES)
    for _ in range(20):
        network.tick()
    assert "features" in agent.status()["neighbours"][0]["reason"]


def test_a_quiet_site_does_not_forget_what_little_it_has(start):
    agent = start(memory_ticks=100, **OPEN)
    for tick in range(400):
        if tick % 8 == 0:
            agent.report(agent.choose(context=USER).ticket, 0.5)
        start.clock.advance(TICK)
    assert learnt(agent)[0, :, 0].sum() == 50


def test_an_experiments_sites_take_its_features(tmp_path, start):
    spec = Document.read(ROOT / "examples/contexts.toml")
    path = write_sites(spec, tmp_path, [], [], 7000, print)[0]
    agent = Network().start_from(0, path)
    assert agent.choose(context=USER | {"basket": 52.5, "visits": 3}).name in agent.arms
    agent.close()


def test_when_a_batch_closes_does_not_tell_who_got_an_arm_since_removed(start, tmp_path):
    def noise_after(choices):
        state = tmp_path / str(choices)
        with start(state=state) as before:
            for _ in range(choices):
                before.report(before.choose(arms=[2], context=USER).ticket, 0.0)
        agent = start(state=state, arms=2)
        for _ in range(6):
            start.clock.advance(TICK)
        return agent._worker.host.noise

    few = noise_after(10)
    assert (few.releases, few.memory()["held"].any()) == (0, False)
    assert noise_after(200).releases


@pytest.mark.parametrize(
    ("declared", "given"),
    [
        (["1", "2", "3"], [1, 2.0, np.int64(3)]),
        ([1, 2, 3], ["1", 2, 3.0]),
        (["0.5", "1.50"], [0.5, 1.5]),
        (["False", "True"], [False, np.True_]),
        (["0", "1"], [False, True]),
        ([True, False], [False, True]),
    ],
    ids=str,
)
def test_categories_may_be_numbers_or_booleans(declared, given):
    features = Features({"zone": declared})
    assert [features.one({"zone": value}) for value in given] == np.eye(len(given)).tolist()
    with pytest.raises(fedftrl.InputError, match="there is no category 7"):
        features.one({"zone": 7})


def test_features_that_would_be_ignored_are_refused(tmp_path):
    plain, features = {"name": "paris", "arms": 2}, {"features": {"age": [18, 80]}}
    stored = plain | {"state": tmp_path, "privacy": {"epsilon": False}}
    fedftrl.Agent(stored, clock=fedftrl.ManualClock()).close()
    with pytest.raises(fedftrl.InputError, match="was learnt by thompson, which cannot use them"):
        fedftrl.Agent(stored | features)
    with pytest.raises(fedftrl.InputError, match="its noise does not hide the arms"):
        fedftrl.Agent(plain | features | {"algorithm": {"name": "thompson"}})
    fedftrl.Agent(stored, clock=fedftrl.ManualClock()).close()
