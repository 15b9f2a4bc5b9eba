"""What a neighbour sees, and when, on two inputs that differ in whether one click is reported."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from live_sites import OPEN, Network, kill

FEATURES = {"features": {"age": [0, 1]}}


def seen(seed, clicked, tick, keys):
    """All that reaches a neighbour without traffic, at each tick: the age and every channel."""
    network, history = Network(seed, arms=2, **keys), []
    agent, neighbour = network.start(0, [1]), network.start(1, [0], **OPEN if keys == {} else {})
    context, each = ({"age": 1}, 12) if "features" in keys else (None, 2)
    ticket = agent.choose([0], context=context).ticket
    for now in range(40):
        if clicked and now == tick:
            agent.report(ticket, reward=1)
        for _ in range(each * (now < 30)):
            agent.choose([0], context=context)
        network.tick()
        host = neighbour._worker.host
        history.append([host.age, *np.concatenate([held.value for held in host.gossip])])
    network.stop(0), network.stop(1)
    return np.array(history)


@pytest.mark.parametrize("keys", [{}, FEATURES], ids=["losses", "contexts"])
def test_nothing_that_is_sent_changes_before_a_batch_that_was_due_anyway(keys):
    silent, clicked = (seen(0, clicked, 2, keys) for clicked in (False, True))
    assert (silent[:, 0] == clicked[:, 0]).all()
    first = np.flatnonzero((silent != clicked).any(axis=1))[0]
    assert first == np.flatnonzero(silent[:, 1:].any(axis=1))[0] > 5


def test_a_start_after_a_kill_does_not_tell_of_a_report(tmp_path):
    def ticks_to_age(clicked):
        network = Network(state=tmp_path / str(clicked), tickets={"wait_s": 5})
        agent = network.start(0)
        ticket = agent.choose().ticket
        network.tick(), network.tick(3)
        if clicked:
            agent.report(ticket, reward=1)
        network.tick()
        kill(agent, network.clock)
        agent = network.start(0)
        return next(t for t in range(99) if network.tick() or agent.status()["age"])

    assert ticks_to_age(True) == ticks_to_age(False)


def surest_ratio(runs, tick, keys):
    """The most that can be claimed, at 99.9%, of how much likelier one input makes an event.

    An event is a tick's age, whether a channel has moved by then, or its place among quartiles."""
    both = [
        np.array([seen(2 * n + clicked, clicked, tick, keys) for n in range(runs)])
        for clicked in (False, True)
    ]
    cuts = np.quantile(np.concatenate(both), [0.1, 0.25, 0.5, 0.75, 0.9], axis=0)[:, None]
    counts = []
    for own in both:
        moved = np.diff(own, axis=1, prepend=0) != 0
        events = np.concatenate([own > cuts, own <= cuts, [moved, ~moved]])
        counts.append(events.sum(axis=1).ravel())
    pairs = Counter(zip(*counts, strict=True))
    miss = 0.001 / (4 * len(pairs))
    one, other = np.array([*pairs, *(pair[::-1] for pair in pairs)]).T
    least = np.nan_to_num(stats.beta.ppf(miss, one, runs - one + 1))
    return (least / np.nan_to_num(stats.beta.isf(miss, other + 1, runs - other), nan=1)).max()


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("tick", [2, 20], ids=["in time", "late"])
@pytest.mark.parametrize(
    "keys", [{}, FEATURES, {"privacy": {"noise": "local"}}], ids=["batch", "contexts", "local"]
)
def test_one_click_makes_nothing_that_is_sent_more_than_e_times_as_likely(tick, keys):
    ratio = surest_ratio(400, tick, keys)
    print(f"{ratio:.2f}")
    assert ratio <= math.e


@pytest.mark.long
def test_that_test_catches_a_site_without_noise():
    assert surest_ratio(60, 20, OPEN) > math.e
