"""The rules, on made-up runs whose right verdicts are known."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from fedftrl.reports.cases import Case
from fedftrl.reports.growth import log_log_slope
from fedftrl.reports.stored import Run
from fedftrl.study.claims import judge, sublinear
from fedftrl.study.parts import BASELINES, COLUMNS, FEDFTRL, FULL, GRAPHS, INDEPENDENT, OURS

ROUNDS = np.arange(1.0, 101.0)


def case(label, values, finals, powers=(0.5, 0.5, 0.5), agents=16, arms=20, size=100, rounds=100):
    runs = [
        Run(
            Path(),
            curves=pl.DataFrame({"round": ROUNDS, "regret_mean": final * (ROUNDS / 100) ** power}),
            summary=SimpleNamespace(
                seed=seed,
                agents=agents,
                arms=arms,
                rounds=rounds,
                environment="phased",
                regret=SimpleNamespace(mean=final, total=final * agents),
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


def growing(rate, luck=(0.98, 1, 1.02)):
    return [case(FEDFTRL, {}, rate(t) * np.array(luck), rounds=t) for t in FULL.horizons]


def column():
    order, finals = [*OURS.values(), FEDFTRL, *BASELINES.values()], [9, 10, 11]
    return {
        "synthetic": [comparison(a, graph, n) for graph in GRAPHS for n, a in enumerate(order)],
        "synthetic-ablation": [case("ε = 1", {"topology.kind": "grid"}, finals)],
        "adversarial": [case(FEDFTRL, {}, finals)],
        "bytes-by-arms": [case(FEDFTRL, {}, finals, arms=k, size=80 * k) for k in (5, 40)],
        "bytes-by-agents": [case(FEDFTRL, {}, finals, agents=v) for v in (9, 64)],
        "growth-steady": growing(np.log),
        "growth-phased": growing(np.log),
        "growth-shrinking": growing(lambda t: np.sqrt(t * np.log(t))),
    }


@pytest.fixture
def results():
    """A study in which every claim is true, and our own algorithms beat everyone."""
    return {name: column() for name in COLUMNS}


def exceptions(results):
    return {(f.number, f.column): f.verdict for f in judge(results) if f.verdict != "holds"}


def test_true_claims_hold_and_our_own_algorithms_have_no_say(results):
    assert len(judge(results)) == 16
    assert exceptions(results) == {}


def test_losing_on_one_graph_fails_the_first_claim_and_the_ranking(results):
    results["paper"]["synthetic"].append(comparison(FEDFTRL, "rgg", 3.5))
    assert exceptions(results) == {(1, "paper"): "does not hold", (4, "paper"): "does not hold"}


def test_a_tie_is_unclear(results):
    results["tuned"]["synthetic"].append(case(FEDFTRL, {"topology.kind": "grid"}, [102, 504, 903]))
    assert exceptions(results) == {(1, "tuned"): "unclear", (4, "tuned"): "unclear"}


def test_one_linear_curve_fails_a_claim_of_sublinearity(results):
    linear = case(FEDFTRL, {"topology.kind": "grid"}, [9, 10, 11], [1, 1, 1])
    results["paper"]["synthetic-ablation"].append(linear)
    results["tuned"]["adversarial"].append(linear)
    assert exceptions(results) == {(3, "paper"): "does not hold", (6, "tuned"): "does not hold"}


def test_a_sublinear_independent_learner_fails_the_second_claim(results):
    alone = case(INDEPENDENT, {"topology.kind": "complete"}, [200, 600, 1000])
    results["tuned"]["synthetic"].append(alone)
    assert exceptions(results) == {(2, "tuned"): "does not hold"}


def test_a_message_that_grows_with_the_agents_is_not_of_order_k(results):
    results["paper"]["bytes-by-agents"].append(case(FEDFTRL, {}, [9, 10, 11], agents=256, size=900))
    assert exceptions(results) == {(5, "paper"): "does not hold"}


@pytest.mark.parametrize(
    ("part", "rate", "luck", "expected"),
    [
        ("growth-steady", lambda t: np.log(t) ** 2, (1, 2, 3), {}),
        ("growth-steady", np.cbrt, (1, 2, 3), {(7, "tuned"): "does not hold"}),
        ("growth-phased", float, (1, 2, 3), {(8, "tuned"): "does not hold"}),
        ("growth-shrinking", lambda t: t ** (2 / 3), (1, 2, 3), {(8, "tuned"): "does not hold"}),
        ("growth-phased", float, (-1, -1.1, -1.2), {}),
        ("growth-phased", float, (-9, 2, 3), {(8, "tuned"): "unclear"}),
    ],
)
def test_a_rate_is_judged_by_its_exponent_unless_there_is_surely_no_regret(
    results, part, rate, luck, expected
):
    results["tuned"][part] = growing(rate, luck)
    assert exceptions(results) == expected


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
