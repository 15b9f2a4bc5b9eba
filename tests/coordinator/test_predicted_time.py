"""`timing.predicted_s`, against times that can be worked out by hand."""

import pytest

from fedftrl.base.errors import InputError
from fedftrl.coordinator.local_engine import LocalEngine
from strategies import plan_of
from support import local, on

PAIR = {"rounds": 100, "topology": {"kind": "path", "agents": 2}, "algorithm": {"name": "fedexp3"}}
MESSAGE_BITS = 8 * (4 + 2 + 8 * 20)
LATENCY = {"kind": "latency", "ms": 30}
CAP = {"kind": "bandwidth", "kbit_s": MESSAGE_BITS / 20}  # 20 ms a message
SLOW = {"kind": "straggler", "agents": [0], "ms": 50}


def predicted(*faults, **spec):
    return local(PAIR | spec | {"faults": list(faults)}).summary["timing"]["predicted_s"]


@pytest.mark.parametrize(
    ("faults", "seconds"),
    [
        ([LATENCY], 3),
        ([LATENCY | {"rounds": [1, 10]}], 0.3),
        ([LATENCY | {"senders": [0]}], 1.5),  # the two take turns to wait
        ([SLOW], 5),
        ([SLOW, SLOW | {"agents": [1]}], 5),
        ([CAP], 2),
        ([CAP | {"senders": [0]}], 2),  # one message after another
        ([CAP, CAP | {"kbit_s": 1e6}], 2),
        ([CAP, LATENCY, SLOW | {"agents": [0, 1]}], 10),
    ],
)
def test_waits_add_up_as_they_would_on_real_links(faults, seconds):
    assert predicted(*faults) == pytest.approx(seconds)


def test_at_a_barrier_all_wait_for_the_last():
    assert predicted(LATENCY | {"senders": [0]}, engine={"barrier_every": 1}) == pytest.approx(3)


def test_a_budget_saves_the_time_of_the_bytes_that_it_saves():
    summary = local(PAIR | {"faults": [CAP], "messages": {"bits": 8, "every": 4}}).summary
    one_way_bits = 8 * summary["traffic"]["payload_bytes"] / 2
    assert summary["timing"]["predicted_s"] == pytest.approx(one_way_bits / CAP["kbit_s"] / 1e3)


def test_latency_alone_keeps_the_shortcut():
    assert not local(PAIR | {"faults": [LATENCY]}).summary["traffic"]["measured"]


def test_nothing_is_predicted_without_waits():
    assert predicted() is None


@pytest.mark.parametrize(
    ("faults", "deadline_ms", "late", "seconds"),
    [
        ([LATENCY], 31, 0, 3),
        ([LATENCY], 8, 200, 0.8 + 0.022),  # the barrier waits for the last message
        ([LATENCY | {"rounds": [1, 10]}], 29, 20, 0.291),
        ([CAP], 10, 200, 2),  # a link's queue only grows
        ([SLOW], 10, 100, 5),  # the quick agent never hears the slow one in time
    ],
)
def test_a_message_that_would_miss_its_deadline_is_late(faults, deadline_ms, late, seconds):
    summary = local(PAIR | {"faults": faults}, deadline_ms=deadline_ms).summary
    assert summary["traffic"]["late"] == late
    assert summary["timing"]["predicted_s"] == pytest.approx(seconds, rel=0.15)


def test_missing_a_deadline_is_the_same_as_a_delay_of_that_many_rounds():
    spec = PAIR | {"rounds": 90}
    missed = local(spec | {"faults": [LATENCY]}, deadline_ms=8)
    delayed = local(spec | {"faults": [{"kind": "delay", "lag": 3}]})
    assert missed.summary["actions_sha256"] == delayed.summary["actions_sha256"]


def test_a_simulated_deadline_survives_a_checkpoint():
    spec = {"rounds": 200, "faults": [SLOW, CAP, LATENCY | {"jitter_ms": 40}]}
    first, second = (LocalEngine(plan_of(on("local", spec, deadline_ms=45))) for _ in range(2))
    first.start(None)
    first.play(1, 100, [])
    second.start(first.save())
    assert (second.play(101, 200, [])[0].actions == first.play(101, 200, [])[0].actions).all()
    assert second.accounts().predicted_s == first.accounts().predicted_s


@pytest.mark.parametrize("faults", [[SLOW], [CAP | {"senders": [1]}]])
def test_it_survives_a_checkpoint(faults):
    spec = {"rounds": 200, "faults": [*faults, LATENCY | {"jitter_ms": 40}]}
    first, second = (LocalEngine(plan_of(on("local", spec))) for _ in range(2))
    first.start(None)
    first.play(1, 100, [])
    second.start(first.save())
    second.play(101, 200, [])
    assert second.accounts().predicted_s == local(spec).summary["timing"]["predicted_s"]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"faults": [CAP | {"kbit_s": 0}]}, "faults.0.kbit_s"),
        ({"faults": [CAP], "engine": {"agents_per_actor": 2}}, "a real bandwidth needs one agent"),
    ],
)
def test_a_cap_that_cannot_be_is_refused(spec, words):
    with pytest.raises(InputError, match=words):
        plan_of(spec)
