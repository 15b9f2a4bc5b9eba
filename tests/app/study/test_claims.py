"""The rules, on made-up runs whose right verdicts are known."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from fedftrl.reports.cases import Case
from fedftrl.study.claims import judge, sublinear
from fedftrl.study.growth import log_log_slope
from fedftrl.study.parts import ADAPTIVE, BASELINES, GRAPHS, INDEPENDENT, RATES

ROUNDS = np.arange(1.0, 101.0)
TUNED, PAPER = RATES["tuned"], RATES["paper"]


def case(label, values, finals, powers=(0.5, 0.5, 0.5), agents=16, arms=20, size=100):
    runs = [
        SimpleNamespace(
            curves=pl.DataFrame({"round": ROUNDS, "regret_mean": final * (ROUNDS / 100) ** power}),
            summary=SimpleNamespace(
                seed=seed,
                agents=agents,
                arms=arms,
                rounds=100,
                environment="phased",
                regret=SimpleNamespace(mean=final),
                traffic=SimpleNamespace(payload_bytes=size + seed, messages=1),
            ),
        )
        for seed, (final, power) in enumerate(zip(finals, powers, strict=True))
    ]
    return Case(label, values, {}, runs)


def comparison(label, graph, level):
    """Seeds differ far more than algorithms do, so only pairing tells these apart."""
    finals = np.array([100, 500, 900]) + level * np.array([1, 1.01, 0.99])
    return case(label, {"topology.kind": graph}, finals, [1 if label == INDEPENDENT else 0.5] * 3)


@pytest.fixture
def results():
    """A study in which every claim is true, and `adaptive` beats everyone."""
    order = [ADAPTIVE, TUNED, PAPER, *BASELINES.values()]
    scaled = {"topology.kind": "grid", "algorithm.delay_scale": 1}
    both, finals = (TUNED, PAPER), [9, 10, 11]
    return {
        "synthetic": [comparison(a, graph, n) for graph in GRAPHS for n, a in enumerate(order)],
        "synthetic-ablation": [case(label, scaled, finals) for label in both],
        "adversarial": [case(label, {}, finals) for label in both],
        "bytes-by-arms": [case(a, {}, finals, arms=k, size=80 * k) for a in both for k in (5, 40)],
        "bytes-by-agents": [case(a, {}, finals, agents=v) for a in both for v in (9, 64)],
    }


def exceptions(results):
    return {(f.number, f.rates): f.verdict for f in judge(results) if f.verdict != "holds"}


def test_true_claims_hold_and_adaptive_has_no_say(results):
    assert len(judge(results)) == 11
    assert exceptions(results) == {}


def test_losing_on_one_graph_fails_the_first_claim_and_the_ranking(results):
    results["synthetic"].append(comparison(PAPER, "rgg", 3.5))
    assert exceptions(results) == {(1, "paper"): "does not hold", (4, "paper"): "does not hold"}


def test_a_tie_is_unclear(results):
    results["synthetic"].append(case(TUNED, {"topology.kind": "grid"}, [102, 504, 903]))
    assert exceptions(results) == {(1, "tuned"): "unclear", (4, "tuned"): "unclear"}


def test_one_linear_curve_fails_a_claim_of_sublinearity(results):
    scaled = {"topology.kind": "grid", "algorithm.delay_scale": 10}
    results["synthetic-ablation"].append(case(PAPER, scaled, [9, 10, 11], [1, 1, 1]))
    results["adversarial"].append(case(TUNED, {}, [9, 10, 11], [1, 1, 1]))
    assert exceptions(results) == {(3, "paper"): "does not hold", (6, "tuned"): "does not hold"}


def test_a_sublinear_independent_learner_fails_the_second_claim(results):
    results["synthetic"].append(case(INDEPENDENT, {"topology.kind": "complete"}, [200, 600, 1000]))
    assert exceptions(results) == {(2, "any"): "does not hold"}


def test_a_message_that_grows_with_the_agents_is_not_of_order_k(results):
    results["bytes-by-agents"].append(case(PAPER, {}, [9, 10, 11], agents=256, size=900))
    assert exceptions(results) == {(5, "paper"): "does not hold"}


@pytest.mark.parametrize(
    ("finals", "powers", "verdict"),
    [
        ([9, 10, 11], [0.84, 0.85, 0.86], "holds"),
        ([9, 10, 11], [0.7, 0.85, 1.0], "unclear"),
        ([9, 10, 11], [0.94, 0.95, 0.96], "does not hold"),
        ([-9, -10, 11], [1, 1, 1], "holds"),
        ([-9, 2, 11], [0.5, 0.5, 0.5], "unclear"),
    ],
)
def test_sublinear_means_a_slope_below_the_limit_or_no_regret(finals, powers, verdict):
    assert sublinear("", case("", {}, finals, powers)).verdict == verdict


def test_the_slopes_interval_covers_the_truth_nineteen_times_in_twenty():
    draws = np.random.default_rng(0)
    studies = ROUNDS**0.7 * draws.uniform(0.5, 1.5, (1000, 20, len(ROUNDS)))
    slopes = [log_log_slope(ROUNDS, samples) for samples in studies]
    assert 0.93 < np.mean([slope.low < 0.7 < slope.high for slope in slopes]) < 0.97
