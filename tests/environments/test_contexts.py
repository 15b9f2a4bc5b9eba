"""Contexts from a plug-in environment, to a plug-in algorithm."""

from typing import ClassVar

import numpy as np
import pytest

import fedftrl
from support import local


class Weather(fedftrl.Environment):
    arms = 2
    features: ClassVar = {"pascals": [90_000, 110_000], "sky": ["clear", "grey"]}

    def contexts(self, t):
        pascals = 90_000 + 20_000 * self.site.dice.uniform(t, "pascals")
        return {"pascals": pascals, "sky": np.full(len(pascals), "grey")}

    def means(self, t):
        low = self.contexts(t)["pascals"] < 100_000
        return np.where(low[:, None], [0.1, 0.9], [0.9, 0.1])


class Barometer(fedftrl.Algorithm):
    takes_contexts = True

    def decide(self, t, requests):
        return np.eye(2)[(requests.contexts[:, 0] > 0).astype(int)]

    def learn(self, t, feedback):
        assert feedback.contexts.shape == (len(feedback.rows), 3)


class Careless(Weather):
    def contexts(self, t):
        return super().contexts(t) | {"sky": np.full(len(self.site.agents), "gray")}


def run(algorithm, environment=Weather, **tables):
    spec = {"rounds": 40, "topology": {"agents": 4}, "environment": {"kind": environment}}
    return local(spec | {"algorithm": {"name": algorithm}} | tables).summary


@pytest.mark.parametrize("tables", [{}, {"requests": {"rate": 3.0}, "feedback": {"delay": 2}}])
def test_regret_is_against_each_requests_own_best_arm(tables):
    summary = run(Barometer, **tables)
    assert summary["regret"]["total"] == summary["wrong_choices"] == 0
    assert summary["regret"]["uniform_total"] == pytest.approx(0.4 * summary["requests"])
    assert run("linear", **tables)["wrong_choices"] < 0.25 < run("fedftrl")["wrong_choices"]


def test_a_wrong_context_is_blamed_on_the_plug_in():
    with pytest.raises(fedftrl.InputError, match=r"contexts is wrong .* did you mean grey"):
        run("linear", Careless)


@pytest.mark.parametrize(
    ("algorithm", "noise", "cause"),
    [("linear", "local", "contexts in the clear"), (Barometer, "batch", "only noisy sums")],
)
def test_noise_that_would_not_cover_the_contexts_is_refused(algorithm, noise, cause):
    with pytest.raises(fedftrl.InputError, match=cause):
        run(algorithm, privacy={"epsilon": 1.0, "noise": noise})
