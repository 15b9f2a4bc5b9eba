"""Latency, stragglers and deadlines. Waits are checked from below: a busy machine is slower."""

import numpy as np
import pytest

import fedftrl
from support import local

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("shared_ray")]

LINE = {"topology": {"kind": "path", "agents": 3}, "algorithm": {"rates": "paper"}}


def test_latency_and_a_straggler_take_real_time_and_change_no_action():
    faults = [
        {"kind": "latency", "ms": 30, "jitter_ms": 5, "rounds": [1, 10]},
        {"kind": "straggler", "agents": [2], "ms": 40, "rounds": [11, 20]},
    ]
    spec = LINE | {"rounds": 20, "faults": faults, "engine": {"barrier_every": 10}}
    result = fedftrl.run(spec)
    seconds = result.times["seconds"]
    assert seconds[9] >= 10 * 0.03
    assert seconds[19] - seconds[9] >= 10 * 0.04
    np.testing.assert_array_equal(result.actions, local(spec).actions)


@pytest.mark.parametrize("mixing", ["auto", "plain"])
def test_the_local_engine_replays_a_run_with_deadlines_from_its_journal(tmp_path, mixing):
    faults = [
        {"kind": "latency", "ms": 0, "jitter_ms": 12},
        {"kind": "straggler", "agents": [0], "ms": 8, "rounds": [20, 60]},
        {"kind": "drop", "probability": 0.1},
        {"kind": "delay", "jitter": 2, "senders": [2]},
        {"kind": "crash", "agents": [1], "rounds": [70, 75]},
        {"kind": "kill", "agents": [2], "round": 90},
    ]
    engine = {"deadline_ms": 4, "barrier_every": 25, "checkpoint_every_s": 0}
    spec = LINE | {"rounds": 150, "faults": faults[: 5 + (mixing == "auto")], "engine": engine}
    real = fedftrl.run(spec, tmp_path, sets=[f"algorithm.mixing={mixing}"])
    replayed = fedftrl.run(tmp_path / "replay.toml")
    assert len(real.journal) > 50
    assert replayed.summary["engine"] == "local"
    np.testing.assert_array_equal(replayed.actions, real.actions)
    assert replayed.links.equals(real.links)
    assert not local(real.spec).links.equals(real.links)


def test_a_cap_on_bandwidth_takes_at_least_the_predicted_time_and_changes_no_action():
    faults = [
        {"kind": "bandwidth", "kbit_s": 40, "senders": [0]},
        {"kind": "latency", "ms": 10},
    ]
    spec = LINE | {"rounds": 20, "faults": faults}
    real, predicted = fedftrl.run(spec), local(spec)
    assert real.summary["timing"]["predicted_s"] is None
    # Actors start their clocks a little apart.
    assert (
        real.summary["timing"]["rounds_s"] > 0.9 * predicted.summary["timing"]["predicted_s"] > 0.6
    )
    np.testing.assert_array_equal(real.actions, predicted.actions)


@pytest.mark.long
def test_messages_that_a_link_has_no_time_for_queue_up_and_miss_the_deadline():
    faults = [{"kind": "bandwidth", "kbit_s": 20, "senders": [0]}]
    real = fedftrl.run(LINE | {"rounds": 20, "faults": faults, "engine": {"deadline_ms": 5}})
    assert real.journal["sender"].to_list().count(0) >= 15
