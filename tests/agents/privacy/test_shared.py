"""Shared noise. Secrets are seeded here, so that the tests of its law cannot fail by chance."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import fedftrl
from fedftrl.agents.privacy import shared
from fedftrl.coordinator.local_engine import local_host
from strategies import plan_of

COLUMNS = 4000


@pytest.fixture(autouse=True)
def seeded_secrets(monkeypatch):
    monkeypatch.setattr(shared, "urandom", np.random.default_rng(0).bytes)


class Silence(fedftrl.Algorithm):
    """Asks once for a sum of zeros, and for a count of the agents."""

    @dataclass(frozen=True)
    class Parameters:
        columns: int = COLUMNS

    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.total = block.sum(parameters.columns + 1, bounded=parameters.columns)

    def choose(self, t):
        return np.zeros(len(self.block.agents), dtype=int)

    def observe(self, t, arms, losses):
        self.total.ask(np.append(np.zeros(self.parameters.columns), 1), where=t == 2)


def host_of(topology, epsilon=1.0, faults=(), **engine):
    privacy = {"noise": "shared", "epsilon": epsilon, "allow_replay": True}
    spec = {"rounds": 20, "topology": topology, "algorithm": {"name": Silence}, "privacy": privacy}
    return local_host(plan_of(spec | {"engine": {"kind": "local"} | engine, "faults": [*faults]}))


def shares_of(host, first=1):
    """(V, columns) in grains."""
    (waves,), found = host.gossip.carriers, np.zeros((len(host.block.agents), COLUMNS))
    cover = waves.masks.cover

    def covering(wave, rows, own):
        found[rows] = own[:, :-1] * waves.resolution / shared.GRAIN
        return cover(wave, rows, own)

    waves.masks.cover = covering
    host.play(first, 20)
    return found


def is_a_full_dose(grains, epsilon):
    law = stats.dlaplace(epsilon / shared.SENSITIVITY)
    edges = np.unique(law.ppf(np.linspace(0, 1, 30)[1:-1]))
    counts = np.bincount(np.searchsorted(edges, grains), minlength=len(edges) + 1)
    expected = np.diff([0, *law.cdf(edges), 1]) * len(grains)
    return stats.chisquare(counts, expected).pvalue > 1e-3


@pytest.mark.parametrize("epsilon", [0.001, 1.0, 1000.0])
def test_the_noise_of_all_agents_but_one_is_discrete_laplace(epsilon):
    shares = shares_of(host_of({"kind": "grid", "agents": 9}, epsilon))
    assert (shares == shares.round()).all()
    assert is_a_full_dose(shares[1:].sum(axis=0), epsilon)
    assert not is_a_full_dose(shares[4:].sum(axis=0), epsilon)


def test_the_leaves_of_a_path_add_a_full_dose():
    shares = shares_of(host_of({"kind": "path", "agents": 5}))
    assert [is_a_full_dose(own, 1.0) for own in shares] == [True, False, False, False, True]


def test_the_shares_follow_the_agents_that_remain():
    leave = [{"kind": "leave", "agents": [3, 4, 5, 6, 7, 8], "round": 2}]
    host = host_of({"kind": "complete", "agents": 9}, faults=leave)
    assert is_a_full_dose(shares_of(host)[1:3].sum(axis=0), 1.0)
    assert host.block.channels[0].noise_variance == pytest.approx(2 * 3 / 2, rel=0.01)


def test_a_total_has_the_variance_that_the_algorithm_is_told_and_exact_counts():
    host = host_of({"kind": "path", "agents": 5})
    shares, (total,) = shares_of(host), host.block.channels
    np.testing.assert_array_equal(total.value[0], [*shares.sum(axis=0) * shared.GRAIN, 5])
    assert total.noise_variance == pytest.approx(2 * (1 + 1 / 2 + 1 / 3 + 1 / 2 + 1), rel=0.01)
    assert total.value[0, :-1].var() == pytest.approx(total.noise_variance, rel=0.1)


def test_polya_draws_follow_the_negative_binomial_law():
    (draws,) = shared.polya([bytes(32)], 1, np.array([0.3]), 0.4, 20_000)
    law = stats.nbinom(0.3, -math.expm1(-0.4))
    expected = np.append(law.pmf(range(10)), law.sf(9)) * len(draws)
    assert stats.chisquare(np.bincount(draws.clip(0, 10)), expected).pvalue > 1e-3


@pytest.mark.parametrize(("engine", "repeats"), [({}, True), ({"deadline_ms": 50}, False)])
def test_a_replay_repeats_its_noise_only_if_it_repeats_its_amounts(engine, repeats):
    slow = [{"kind": "latency", "ms": 1}]
    first, second = (host_of({"agents": 4}, faults=slow, **engine) for _ in range(2))
    first.play(1, 1)
    second.load(first.save())
    assert np.array_equal(shares_of(first, 2), shares_of(second, 2)) == repeats
