"""Experiments in which silence counts, and the waiting that they share with live sites."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedftrl import InputError
from fedftrl.agents.algorithm import Block, World
from fedftrl.agents.host import Noise
from fedftrl.agents.waiting import LOSS, REPORTED, REST, TIME, Numbered, Waiting
from fedftrl.environments.traffic import NEVER, FeedbackOptions, RequestOptions, Traffic
from support import local

SPEC = {
    "rounds": 300,
    "topology": {"agents": 2},
    "environment": {"kind": "bernoulli", "means": [0.9, 0.7, 0.85]},
    "algorithm": {"name": "thompson"},
    "requests": {"rate": 10},
}


def regret(**feedback):
    summary = local(SPEC | {"feedback": feedback}).summary["regret"]
    return summary["total"] / summary["uniform_total"]


def test_clicks_alone_are_enough_if_silence_counts_and_useless_if_it_does_not():
    assert (
        regret(reported="successes") < 0.15 < 0.6 < regret(reported="successes", silence="unknown")
    )
    assert regret(reported="failures") < 0.15


def test_the_best_arm_is_found_though_its_rewards_come_last():
    assert regret(reported="successes", success_delay=[0, 30, 0]) < 0.5


def test_delays_depend_on_the_arm_and_the_outcome():
    options = FeedbackOptions(success_delay=[10, 100], failure_delay=3.0, reported="all")
    traffic = Traffic(RequestOptions(), options, None, np.zeros(1, dtype=np.int64), 2, 0)
    arrivals = Traffic.arrivals(1, np.full((1, 1), 4000))
    for arm, loss, mean in (0, 0, 10), (1, 0, 100), (1, 1, 3):
        due = traffic.due(arrivals, np.full(4000, arm), np.full(4000, loss))
        assert NEVER not in due
        assert due.mean() - 1 == pytest.approx(mean, rel=0.06)
    with pytest.raises(InputError, match=r"feedback\.success_delay: this gives 2 delays"):
        regret(success_delay=[1, 2])


@given(st.lists(st.none() | st.integers(0, 9), min_size=1, max_size=20), st.booleans())
def test_every_choice_counts_once_in_order_and_every_reward_once(delays, private):
    """Choice n is made in round n. Under noise, it counts when its wait is over, and no sooner."""
    block = Block(World(1, 2, 1, 1, 0.0, silence=1.0, wait=4), np.zeros(1, dtype=np.int64), None)
    waiting = Waiting(block, 0, Noise("batch", 1) if private else None, 1)
    counted, rewards = [], 0
    for now in range(len(delays) + 10):
        chosen = np.arange(now, min(now + 1, len(delays)))
        due = [n for n, delay in enumerate(delays) if delay is not None and n + delay == now]
        choices, reports = np.zeros((len(chosen), REST)), np.zeros((len(due), REST))
        choices[:, TIME], reports[:, LOSS], reports[:, REPORTED] = now, -1, 1
        outcomes, late = waiting.trade(
            now, Numbered(chosen, choices), Numbered(np.array(due, dtype=np.int64), reports)
        )
        assert (outcomes[:, TIME] == now - 4).all() or not private
        counted += outcomes[:, TIME].tolist()
        rewards += (1 - outcomes[:, LOSS]).sum() - late[:, LOSS].sum()
    assert counted == list(range(len(delays)))
    assert rewards == sum(delay is not None for delay in delays)
