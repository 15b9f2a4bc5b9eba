"""Mean regret of every algorithm on every kind of environment: the tables of docs/algorithms.md.

    fedftrl reproduce --movielens FOLDER --out runs/study
    python benchmarks/regret.py [--study runs/study] [--seattle CSV] [PART…]

The tuned constants and the seeds are the study's. Intervals are 95% t-intervals over seeds 0, 1, ….
Rows whose data are not given are left out.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import fedftrl
from fedftrl.base.arrays import Floats
from fedftrl.environments.custom import Environment
from fedftrl.study.parts import AS_PUBLISHED, parts
from fedftrl.study.reproducing import stored_study, tune_all

Spec = dict[str, Any]

ROWS: dict[str, tuple[str, Spec]] = {
    "gaussian, complete": ("synthetic", {"topology.kind": "complete"}),
    "gaussian, grid": ("synthetic", {"topology.kind": "grid"}),
    "bernoulli, grid": ("bernoulli", {}),
    "phased, grid": ("adversarial", {"environment.kind": "phased"}),
    "switching, grid": ("adversarial", {"environment.kind": "switching"}),
    "Seattle, 3×4 grid": ("seattle", {}),
    "MovieLens, complete": ("movielens", {"topology.kind": "complete"}),
    "MovieLens, 9×12 grid": ("movielens", {"topology.kind": "grid"}),
}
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


def table(paths: argparse.Namespace, name: str, column: Mapping[str, Spec]) -> None:
    """The study's own sweeps are only read. The others are made beside them."""
    study = stored_study(paths.study)
    specs = parts(study.size, Path(study.movielens) if study.movielens else None, column)
    sweep = {key: specs["synthetic"]["sweep"][key] for key in ("seeds", "variants")}
    specs["bernoulli"] = {"sweep": sweep, "environment": {"kind": "bernoulli"}}
    if paths.seattle:
        seattle = {"environment": {"path": paths.seattle}, "topology": {"rows": 3}}
        specs["seattle"] = {"sweep": sweep} | seattle
    heading("Environment, graph", "Uniform", *column)
    for title, (part, where) in ROWS.items():
        if part in specs:
            runs = fedftrl.sweep(
                specs[part], paths.study / name / part, jobs=paths.jobs, resume=True
            )
            own = [runs.filter(label=label, **where) for label in column]
            cells = (interval(each["regret_mean"].to_numpy()) for each in own)
            row(title, f"{own[0]['regret_uniform'].to_numpy().mean():.0f}", *cells)


def published(paths: argparse.Namespace) -> None:
    table(paths, "paper", AS_PUBLISHED)


def tuned(paths: argparse.Namespace) -> None:
    found = tune_all(paths.study, stored_study(paths.study).size, paths.jobs, fedftrl.Watcher())
    heading("Algorithm", "Tuned constants")
    for label, own in found.items():
        row(label, ", ".join(f"`{key}` {value:g}" for key, value in own.constants.items()))
    table(paths, "tuned", {label: own.spec["algorithm"] for label, own in found.items()})


def defaults(paths: argparse.Namespace) -> None:
    names, seeds = ("fedftrl", "adaptive", "thompson"), stored_study(paths.study).size.seeds
    heading("Environment, on the grid", *(f"`{name}`" for name in names))
    for kind in "gaussian", "bernoulli", "phased", "switching":
        specs = ({"environment": {"kind": kind}, "algorithm": {"name": name}} for name in names)
        row(kind, *(interval(regrets(spec, seeds)[0]) for spec in specs))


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
    labels = {"`adaptive`": {"name": "adaptive"}, "unweighted": UNWEIGHTED}
    heading("Environment, graph", "Rounds", "Seeds", *(f"{label} (worst run)" for label in labels))
    for kind, rounds, seeds in ("switching", 3000, 60), ("gaussian", 48_000, 20):
        spec = {"rounds": rounds, "environment": {"kind": kind}}
        found = [regrets(spec | {"algorithm": keys}, seeds)[0] for keys in labels.values()]
        cells = (f"{interval(runs)} ({runs.max():.0f})" for runs in found)
        row(f"{kind}, grid", f"{rounds:,}", str(seeds), *cells)


def main() -> None:
    known = {part.__name__: part for part in (published, tuned, defaults, fedexp3, adaptive)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seattle", type=Path, help="the Seattle round trips, as a loss table")
    parser.add_argument("--jobs", type=int, help="at most this many runs at once")
    parser.add_argument("--study", type=Path, default="runs/study", help="the study's folder")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(known)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(known):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    for name in arguments.parts or known:
        known[name](arguments)


if __name__ == "__main__":
    main()
