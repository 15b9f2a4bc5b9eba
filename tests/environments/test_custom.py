"""Plug-in worlds under traffic take few calls, and give each request its own draws."""

from collections import Counter

import numpy as np
import pytest

import fedftrl
from fedftrl.base.draws import Dice, agent_keys
from strategies import plan_of

CALLS = Counter()


class Even(fedftrl.Environment):
    def means(self, t):
        CALLS[t] += 1
        return np.full((len(self.site.agents), self.site.arms), 0.5)


class SpeltOut(Even):
    def losses(self, t, arms):
        return super().losses(t, arms)


@pytest.mark.parametrize(("kind", "calls"), [(Even, 1), (SpeltOut, 2)])
def test_a_round_takes_a_call_or_two_and_each_request_keeps_its_own_draw(kind, calls):
    rates = {"rate": [1500, 0, 4]}  # the first has more requests than one call holds
    spec = {"rounds": 2, "topology": {"agents": 3}, "requests": rates}
    plan = plan_of(spec | {"environment": {"kind": kind}})
    stream, dice = plan.environment.stream(plan.everyone), Dice(agent_keys(0, "loss", range(3)))
    arrivals = plan.traffic(plan.everyone).arrivals(2, plan.demand.counts[1:])
    CALLS.clear()
    losses = stream.observe(2, 0 * arrivals.rows, arrivals)
    assert {2: calls} == CALLS
    for i in [*range(0, len(losses), 50), *range(-4, 0)]:
        with dice.at(arrivals.places[i]):
            assert losses[i] == (dice.uniform(2, "bernoulli")[arrivals.rows[i]] < 0.5)
