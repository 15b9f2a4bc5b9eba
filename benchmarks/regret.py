"""Mean regret of every algorithm on every kind of environment: the tables of docs/algorithms.md.

    python benchmarks/regret.py [--seattle CSV] [--movielens FOLDER] [PART…]

Intervals are 95% t-intervals over seeds 0, 1, …. Rows whose data are not given are left out.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import fedftrl
from fedftrl.base.arrays import Floats
from fedftrl.environments.custom import Environment

Spec = dict[str, Any]

COLUMNS: dict[str, Spec] = {
    "`paper`": {"rates": "paper"},
    "`tuned`": {"rates": "tuned"},
    **{f"`{name}`": {"name": name} for name in ("fedexp3", "gossip-ucb", "drrb")},
    "`drrb`, Q = √V": {"name": "drrb", "q": "sqrt"},
    **{f"`{name}`": {"name": name} for name in ("independent", "adaptive")},
    "unweighted": {"name": "adaptive", "recency": 0.0, "variance_scale": 2.0, "clip": 0.15},
}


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


def cases(paths: argparse.Namespace) -> Iterator[tuple[str, Spec, Spec, int]]:
    yield "gaussian, complete", {"kind": "gaussian"}, {"kind": "complete"}, 30
    for kind in "gaussian", "bernoulli", "phased", "switching":
        yield f"{kind}, grid", {"kind": kind}, {"kind": "grid"}, 30
    if paths.seattle:
        yield "Seattle, 3×4 grid", {"kind": "table", "path": str(paths.seattle)}, {"rows": 3}, 10
    if paths.movielens:
        ratings = {"kind": "movielens", "path": str(paths.movielens)}
        yield "MovieLens, complete", ratings, {"kind": "complete"}, 3
        yield "MovieLens, 9×12 grid", ratings, {"rows": 9}, 3


def table(paths: argparse.Namespace) -> None:
    heading("Environment, graph", "Uniform", *COLUMNS)
    for label, environment, topology, seeds in cases(paths):
        spec = {"environment": environment, "topology": topology}
        found = [regrets(spec | {"algorithm": column}, seeds) for column in COLUMNS.values()]
        row(label, f"{found[0][1].mean():.0f}", *(interval(regret) for regret, _ in found))


def fedexp3(_: argparse.Namespace) -> None:
    heading("Graph", "Its authors", "Here, 10 seeds")
    for graph, reported in ("complete", "33"), ("grid", "34"):
        spec = {
            "topology": {"kind": graph, "agents": 36},
            "environment": {"kind": f"{Path(__file__).resolve()}:HalfActive"},
            "algorithm": {"name": "fedexp3"},
        }
        row(graph, reported, interval(regrets(spec, 10)[0]))


def adaptive(_: argparse.Namespace) -> None:
    labels = "`adaptive`", "unweighted"
    heading("Environment, graph", "Rounds", "Seeds", *(f"{label} (worst run)" for label in labels))
    for kind, rounds, seeds in ("switching", 3000, 60), ("gaussian", 48_000, 20):
        spec = {"rounds": rounds, "environment": {"kind": kind}}
        found = [regrets(spec | {"algorithm": COLUMNS[label]}, seeds)[0] for label in labels]
        cells = (f"{interval(runs)} ({runs.max():.0f})" for runs in found)
        row(f"{kind}, grid", f"{rounds:,}", str(seeds), *cells)


def main() -> None:
    parts = {part.__name__: part for part in (table, fedexp3, adaptive)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seattle", type=Path, help="the Seattle round trips, as a loss table")
    parser.add_argument("--movielens", type=Path, help="ml-latest-small, as a folder or zip")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    for name in arguments.parts or parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
