"""Mean regret against an independent NumPy implementation, which drew other random numbers."""

import numpy as np
import pytest

from support import local, shared

pytestmark = pytest.mark.slow

ALGORITHMS = {
    "paper": {"rates": "paper"},
    "tuned": {"rates": "tuned"},
    "fedexp3": {"name": "fedexp3"},
    "adaptive": {"name": "adaptive", "recency": 0.0, "variance_scale": 2.0, "clip": 0.15},
}
# For each of ALGORITHMS, over 30 seeds: the mean, and half of its 95% interval.
SYNTHETIC = {
    ("gaussian", "complete"): [(367, 30), (35, 3), (53, 3), (9.5, 0.3)],
    ("gaussian", "grid"): [(392, 32), (41, 4), (55, 3), (10.3, 0.4)],
    ("bernoulli", "grid"): [None, (55, 8), (71, 4), (43, 3)],
    ("phased", "grid"): [None, (80, 15), (89, 6), (64, 6)],
    ("switching", "grid"): [None, (-54, 40), (-83, 51), (33, 46)],
}
# These came from 10 seeds (Seattle) or 3, with no interval.
REAL = {
    ("table", "latency/seattle-losses.csv", "grid"): [88, 8.0, 13.5, 5.6],
    ("movielens", "ml-latest-small", "complete"): [186, 14, 33, 3.1],
    ("movielens", "ml-latest-small", "grid"): [190, 50, 35, 3.4],
}


def regrets(spec, seeds, of_uniform=0.98):
    """Seeds differ by more than the paper's rates gain, so each run must also beat uniform play on
    its own losses. Uniform play itself comes within 2% of that figure."""
    found = [local(spec | {"seed": seed}).summary["regret"] for seed in range(seeds)]
    assert max(each["mean"] / each["uniform"] for each in found) < of_uniform
    return np.array([each["mean"] for each in found])


def test_uniform_play_would_not_pass(tmp_path):
    (tmp_path / "blind.py").write_text(
        "import numpy, fedftrl\n"
        "class InTurn(fedftrl.Algorithm):\n"
        "    def choose(self, t): return numpy.full(len(self.block.agents), t % 20)\n"
        "    def observe(self, t, arms, losses): pass\n"
    )
    with pytest.raises(AssertionError, match=r"< 0\.98"):
        regrets({"algorithm": {"name": f"{tmp_path}/blind.py:InTurn"}}, 1)


@pytest.mark.parametrize("seeds", [4, pytest.param(30, marks=pytest.mark.long)])
@pytest.mark.parametrize(
    ("kind", "graph", "name", "expected", "half"),
    [
        (*case, name, *figure)
        for case, figures in SYNTHETIC.items()
        for name, figure in zip(ALGORITHMS, figures, strict=True)
        if figure
    ],
)
def test_synthetic_regret_agrees_within_three_standard_errors(
    kind, graph, name, expected, half, seeds
):
    spec = {"environment": {"kind": kind}, "topology": {"kind": graph}}
    found = regrets(spec | {"algorithm": ALGORITHMS[name]}, seeds)
    error = half / 2.045 * np.sqrt(1 + 30 / seeds)
    assert found.mean() == pytest.approx(expected, abs=3 * error)


@pytest.mark.parametrize(
    ("kind", "file", "graph", "name", "expected"),
    [
        pytest.param(*case, name, figure, marks=[] if case[0] == "table" else pytest.mark.long)
        for case, figures in REAL.items()
        for name, figure in zip(ALGORITHMS, figures, strict=True)
    ],
)
def test_regret_on_real_data_agrees_within_three_standard_errors(kind, file, graph, name, expected):
    rows, their_seeds = (3, 10) if kind == "table" else (9, 3)
    spec = {
        "environment": {"kind": kind, "path": str(shared(f"data/{file}"))},
        "topology": {"kind": graph} | ({"rows": rows} if graph == "grid" else {}),
        "algorithm": ALGORITHMS[name],
    }
    stuck = (kind, graph, name) == ("movielens", "grid", "paper")  # as bad as uniform play
    found = regrets(spec, 10, of_uniform=1.02 if stuck else 0.98)
    error = found.std(ddof=1) * np.sqrt(1 / 10 + 1 / their_seeds)
    rounding = 0.5 if isinstance(expected, int) else 0.05
    assert found.mean() == pytest.approx(expected, abs=3 * error + rounding)
