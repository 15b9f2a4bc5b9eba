import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from strategies import playing
from support import local, shared


@pytest.mark.parametrize("number", range(4))
def test_it_follows_an_independent_implementation_round_by_round(start, number):
    reference = json.loads(shared("reference/trajectories.json").read_text())
    run = reference["runs"][number]
    keys = {"rates": run["rates"], "delay_scale": run["delay_scale"]}
    plan, host = start(reference["edges"], reference["losses"], keys)
    assert plan.world.diameter == reference["diameter"]
    assert plan.world.sigma2 == pytest.approx(reference["sigma2"], abs=1e-14)

    for t in range(1, plan.world.rounds + 1):
        with playing([run["arms"][t - 1]]):
            (x,) = host.play(t, t).x
        np.testing.assert_allclose(x, run["x"][t - 1], rtol=1e-7, atol=0)
        cumulative_loss = host.algorithm.cumulative_loss.value
        np.testing.assert_allclose(cumulative_loss, run["L_after"][t - 1], rtol=1e-7, atol=0)
        assert host.gossip.tally().records == sum(run["records_made"][:t])


def widest_ratio(topology, means, rates, seed=0):
    """The largest x(u, k)/x(v, k) in any round."""
    spec = {
        "rounds": 300,
        "seed": seed,
        "topology": topology,
        "environment": {"kind": "bernoulli", "means": means},
        "algorithm": {"rates": rates},
        "output": {"trace": True},
    }
    x = local(spec).x
    return (x.max(axis=1) / x.min(axis=1)).max()


def two_camps(agents, arms):
    """Half of the agents lose only on arm 0, and the others on every arm but that."""
    return [[float((k == 0) == (2 * v < agents)) for k in range(arms)] for v in range(agents)]


@given(
    topology=st.sampled_from([{"kind": kind} for kind in ("path", "star", "grid", "complete")])
    | st.floats(0.3, 0.9).map(lambda p: {"kind": "erdos_renyi", "probability": p})
    | st.floats(0.5, 0.9).map(lambda radius: {"kind": "rgg", "radius": radius}),
    weights=st.sampled_from(["max-degree", "metropolis"]),
    agents=st.integers(2, 14),
    arms=st.integers(2, 12),
    opposed=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_theory_rates_keep_any_two_agents_within_the_ratio_of_lemma_1(
    topology, weights, agents, arms, opposed, seed
):
    random_means = np.random.default_rng(seed).random((agents, arms)).tolist()
    means = two_camps(agents, arms) if opposed else random_means
    assert widest_ratio(topology | {"weights": weights}, means, "theory", seed) <= 1.5


def test_tuned_rates_do_not_keep_to_lemma_1():
    assert widest_ratio({"kind": "path"}, two_camps(8, 4), "tuned") > 1.5


@pytest.mark.parametrize(("rates", "least", "most"), [("paper", 0.93, 0.99), ("tuned", 0, 0.01)])
def test_nearly_every_pull_makes_a_record_under_paper_rates_and_few_under_tuned(rates, least, most):
    result = local({"algorithm": {"rates": rates}})
    assert least <= result.summary["traffic"]["records"] / result.actions.size <= most
