"""Two small tables of docs/algorithms.md: FedExp3 on its authors' test, and `adaptive`'s weights.

    python benchmarks/regret.py [fedexp3 | adaptive]

Intervals are 95% t-intervals over seeds 0, 1, ….
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import fedftrl
from fedftrl.base.arrays import Floats
from fedftrl.environments.custom import Environment

Spec = dict[str, Any]

UNWEIGHTED = {"name": "adaptive", "recency": 0.0, "variance_scale": 2.0, "clip": 0.15}


class HalfActive(Environment):
    """FedExp3's authors' test: evenly spaced means, and a random half of the agents lose 0."""

    def means(self, t: int) -> Floats:
        site = self.site
        # Every block draws the same half, from the round alone.
        active = np.random.default_rng(t).permutation(site.total_agents) % 2
        return active[site.agents, None] * np.linspace(0, 1, site.arms)


def regrets(spec: Spec, seeds: int) -> tuple[Floats, Floats]:
    """For each seed: the agents' mean regret, and that of uniform play."""
    runs = (fedftrl.run(spec | {"seed": s, "engine": {"kind": "local"}}) for s in range(seeds))
    found = [run.summary["regret"] for run in runs]
    return np.array([r["mean"] for r in found]), np.array([r["uniform"] for r in found])


def interval(values: Floats) -> str:
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    digits = 1 if abs(values.mean()) < 20 and half < 5 else 0
    return f"{values.mean():.{digits}f} ± {half:.{digits}f}".replace("-", "−")


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def fedexp3() -> None:
    heading("Graph", "Its authors", "Here, 10 seeds")
    for graph, reported in ("complete", "33"), ("grid", "34"):
        spec = {
            "topology": {"kind": graph, "agents": 36},
            "environment": {"kind": f"{Path(__file__).resolve()}:HalfActive"},
            "algorithm": {"name": "fedexp3"},
        }
        row(graph, reported, interval(regrets(spec, 10)[0]))


def adaptive() -> None:
    labels = {"`adaptive`": {"name": "adaptive"}, "unweighted": UNWEIGHTED}
    heading("Environment, graph", "Rounds", "Seeds", *(f"{label} (worst run)" for label in labels))
    for kind, rounds, seeds in ("switching", 3000, 60), ("gaussian", 48_000, 20):
        spec = {"rounds": rounds, "environment": {"kind": kind}}
        found = [regrets(spec | {"algorithm": keys}, seeds)[0] for keys in labels.values()]
        cells = (f"{interval(runs)} ({runs.max():.0f})" for runs in found)
        row(f"{kind}, grid", f"{rounds:,}", str(seeds), *cells)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["fedexp3", "adaptive"]:
        {"fedexp3": fedexp3, "adaptive": adaptive}[part]()
