"""The ten worlds in which algorithms are compared. Each is a spec without an algorithm.

    WORLDS["tides"](seed) | {"algorithm": {"name": "thompson"}}

The first eight have 16 agents on a grid, 20 arms and 3,000 rounds, and their score is the mean
regret. The last two have eight sites with real shares of the traffic, and their score is the clicks
lost in all. `python benchmarks/world_specs.py [CLICKS DAYS]` prints the score of uniform play.
"""

import sys
from functools import cache, partial

import numpy as np
import polars as pl

SHARES = np.array([1202, 161, 104, 58.5, 16.5, 11.9, 12.8, 12.8])
TUNED_ON = 50
"""The first tests of the table of clicks are kept for choosing constants."""

_GAP = {"kind": "bernoulli", "gap": 0.1, "best": "random"}
ON_THE_GRID = {
    "gaussian": {"kind": "gaussian"},
    "bernoulli": {"kind": "bernoulli"},
    "phased": {"kind": "phased"},
    "switching": {"kind": "switching"},
    "tides": _GAP | {"tide": 0.25, "tide_period": 600},
    "zones": _GAP | {"tide": 0.25, "tide_period": 600, "time_zones": True},
    "trend": _GAP | {"level": 0.8, "trend": -0.55, "trend_rounds": 500},
    "corrupted": _GAP | {"gap": 0.2, "corruption": 0.55, "corruption_rounds": 150},
}


def on_the_grid(environment, seed):
    return {"seed": seed, "environment": dict(environment), "engine": {"kind": "local"}}


def at_eight_sites(environment, requests, seed):
    return on_the_grid(environment, seed) | {
        "rounds": 1000,
        "topology": {"kind": "ring", "agents": 8},
        "requests": {"rate": (requests * SHARES / SHARES.sum()).tolist()},
    }


@cache
def tests_in(path):
    return pl.read_csv(path, infer_schema=False)["test"].unique(maintain_order=True).to_list()


def clicks(path, seed):
    """Seed n plays test n, from 0. The benchmark is seeds 50 to 199, and so again from 200 on."""
    tests = tests_in(path)
    place = seed if seed < TUNED_ON else TUNED_ON + (seed - TUNED_ON) % (len(tests) - TUNED_ON)
    return at_eight_sites({"kind": "clicks", "path": str(path), "test": tests[place]}, 40, seed)


def days(path, seed):
    """The seeds take the tests in turn. Four arms convert at 1.15 to 0.95 times the day's rate."""
    tests = tests_in(path)
    environment = {
        "kind": "bernoulli",
        "means": [0.954, 0.958, 0.96, 0.962],
        "days": str(path),
        "days_test": tests[seed % len(tests)],
        "days_baseline": 0.04,
    }
    return at_eight_sites(environment, 400, seed)


WORLDS = {name: partial(on_the_grid, keys) for name, keys in ON_THE_GRID.items()}
"""By name, the function from a seed to a spec."""


def worlds(clicks_path, days_path):
    """All ten."""
    return WORLDS | {"clicks": partial(clicks, clicks_path), "days": partial(days, days_path)}


def score(summary, uniform=False):
    """The score of a run in one of these worlds, or that of uniform play in it."""
    on_grid = summary["topology"] == "grid"
    keys = ("uniform", "uniform_total") if uniform else ("mean", "total")
    return summary["regret"][keys[0] if on_grid else keys[1]]


if __name__ == "__main__":
    from side_by_side import plan_of

    for name, world in (worlds(*sys.argv[1:]) if sys.argv[1:] else WORLDS).items():
        scores = []
        for seed in {"clicks": range(50, 200), "days": range(9)}.get(name, range(10)):
            plan = plan_of(world(seed))
            totals = plan.global_losses.sum(axis=0)
            requests = 1 if plan.rates is None else plan.rates.sum()
            scores.append(requests * (totals.mean() - totals.min()))
        print(f"{name:<10}{np.mean(scores):8,.1f}")
