import numpy as np
import pytest

import fedftrl
from fedftrl.coordinator import plan
from fedftrl.coordinator.local_engine import LocalEngine
from strategies import plan_of

RING = {"rounds": 130, "topology": {"kind": "ring", "agents": 24, "redraw_every": 7}}
DROP = {"kind": "drop", "probability": 0.3, "burst": 4}
DELAY = {"kind": "delay", "lag": 2, "jitter": 9}
LEAVE = {"kind": "leave", "agents": [3], "round": 50}
HARMED = RING | {"faults": [DROP, DELAY, {"kind": "duplicate", "probability": 0.2}, LEAVE]}
long = pytest.mark.long


def in_stretches(monkeypatch):
    monkeypatch.setattr(plan, "MOST_EDGES_AT_ONCE", 0)


def assert_same(found, whole):
    assert np.array_equal(found.actions, whole.actions)
    assert found.summary["traffic"] == whole.summary["traffic"]
    assert found.curves.equals(whole.curves)
    assert found.links["receiver"].to_list() == [-1] * 24
    sent = whole.links.group_by("sender").sum().sort("sender")
    assert found.links["payload_bytes"].equals(sent["payload_bytes"])


@pytest.mark.parametrize(
    "spec",
    [
        RING,
        HARMED,
        pytest.param(HARMED | {"algorithm": {"mixing": "plain"}}, marks=long),
        pytest.param(HARMED | {"algorithm": {"mixing": "clipped"}}, marks=long),
        pytest.param(HARMED | {"messages": {"bits": 8}}, marks=long),
        pytest.param(RING | {"messages": {"bits": 4, "every": 3}}, marks=long),
        pytest.param(RING | {"algorithm": {"name": "gossip-ucb"}}, marks=long),
        pytest.param(
            RING | {"algorithm": {"name": "gossip-ucb"}, "messages": {"bits": 8}, "faults": [DROP]},
            marks=long,
        ),
        pytest.param(
            RING | {"faults": [{"kind": "lie", "agents": [5], "how": "noise"}]}, marks=long
        ),
    ],
)
def test_a_stretch_at_a_time_plays_and_counts_as_all_links_at_once_do(spec, monkeypatch):
    whole = fedftrl.run(spec | {"engine": {"kind": "local"}})
    in_stretches(monkeypatch)
    assert_same(fedftrl.run(spec | {"engine": {"kind": "local"}}), whole)


def test_a_checkpoint_of_all_links_at_once_is_that_of_stretches(monkeypatch):
    def engine(saved):
        (started := LocalEngine(plan_of(HARMED))).start(saved)
        return started

    (whole := engine(None)).play(1, 60, [])
    saved, expected = whole.save(), whole.play(61, 130, [])[0].actions
    in_stretches(monkeypatch)
    middle = (resumed := engine(saved)).play(61, 90, [])[0].actions
    end = (again := engine(resumed.save())).play(91, 130, [])[0].actions
    assert np.array_equal(np.vstack([middle, end]), expected)
    assert again.accounts().tally.ticks == whole.accounts().tally.ticks


@long
@pytest.mark.ray
def test_actors_change_their_links_at_barriers_and_recover(monkeypatch):
    whole = fedftrl.run(HARMED | {"engine": {"kind": "local"}})
    in_stretches(monkeypatch)
    faults = [*HARMED["faults"], {"kind": "kill", "agents": [1], "round": 70}]
    engine = {"agents_per_actor": 8, "barrier_every": 15, "checkpoint_every_s": 0}
    found = fedftrl.run(HARMED | {"faults": faults, "engine": engine})
    assert found.summary["recoveries"] == 1
    assert_same(found, whole)
