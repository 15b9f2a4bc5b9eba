"""How often the reports' 95% intervals hold the true mean, beside Student's.

Each case is run under many seeds, and their mean stands for the truth. Studies of a few seeds are
then drawn from that pool with replacement. The interval's constants were chosen on other seeds.
"""

import argparse

import numpy as np
from scipy import stats

import fedftrl
from fedftrl.base.arrays import Floats
from fedftrl.reports.growth import log_log_slope
from fedftrl.reports.intervals import DIFFERENCE_TAILS, REGRET_TAILS, Tails, band

SEEDS = 3, 5, 10, 30
FIRST_SEED = 10_000
STUDIES = 4000
HORIZONS = np.array([250, 500, 1000, 2000])
CASES = {
    "`fedftrl` on `phased`": ("phased", {"name": "fedftrl"}),
    "`fedftrl` on `switching`": ("switching", {"name": "fedftrl"}),
    "`fedexp3` on `switching`": ("switching", {"name": "fedexp3"}),
    "`adaptive` on `bernoulli`": ("bernoulli", {"name": "adaptive"}),
    "Greedy `gossip-ucb` on `bernoulli`": ("bernoulli", {"name": "gossip-ucb", "confidence": 1e-3}),
}
PAIRS = {
    "`fedftrl` less `fedexp3` on `switching`": (1, 2),
    "`adaptive` less greedy `gossip-ucb`": (3, 4),
}


def pool(kind: str, algorithm: dict[str, object], seeds: int) -> Floats:
    """(seeds, horizons) regrets of nine agents with ten arms."""
    spec = {
        "rounds": int(HORIZONS[-1]),
        "topology": {"agents": 9},
        "environment": {"kind": kind, "arms": 10},
        "algorithm": algorithm,
        "engine": {"kind": "local"},
    }
    runs = (fedftrl.run(spec | {"seed": FIRST_SEED + seed}) for seed in range(seeds))
    return np.array([run.curves["regret_mean"].to_numpy()[HORIZONS - 1] for run in runs])


def studies(values: Floats, seeds: int) -> Floats:
    """(seeds, studies, …)"""
    return np.random.default_rng(seeds).choice(values, (seeds, STUDIES))


def covered(low: Floats, high: Floats, truth: float) -> str:
    return f"{100 * np.mean((low <= truth) & (truth <= high)):.0f}"


def of_means(values: Floats, tails: Tails, seeds: int) -> tuple[str, str]:
    """The coverage with Student's in brackets, and the median width as a multiple of Student's."""
    samples, truth = studies(values, seeds), values.mean()
    ours = band(samples, tails)[1:]
    students = stats.ttest_1samp(samples, 0).confidence_interval()
    widths = np.median(np.ptp(ours, axis=0)) / np.median(np.ptp(students, axis=0))
    return f"{covered(*ours, truth)} ({covered(*students, truth)})", f"{widths:.2f}"


def of_exponents(regrets: Floats, seeds: int) -> str:
    found = [log_log_slope(HORIZONS, each) for each in studies(regrets, seeds).swapaxes(0, 1)]
    low, high = np.array([(each.low, each.high) for each in found]).T
    return covered(low, high, log_log_slope(HORIZONS, regrets).mean)


def table(title: str, rows: dict[str, list[str]]) -> None:
    print(f"\n| {title} |", *(f"{seeds} seeds |" for seeds in SEEDS))
    print("|---" * (len(SEEDS) + 1) + "|")
    for name, cells in rows.items():
        print(f"| {name} |", *(f"{cell} |" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=300, help="in each pool")
    seeds = parser.parse_args().seeds
    pools = {name: pool(*case, seeds) for name, case in CASES.items()}
    finals = {name: regrets[:, -1] for name, regrets in pools.items()}
    listed = list(finals.values())
    finals |= {name: listed[ours] - listed[theirs] for name, (ours, theirs) in PAIRS.items()}
    draws = np.random.default_rng(0)
    finals |= {
        "Normal": draws.normal(size=100_000),
        "Lognormal": draws.lognormal(size=100_000),
        "One seed in ten is ten times worse": draws.normal(10, 2, 100_000)
        * draws.choice([1, 10], 100_000, p=[0.9, 0.1]),
    }
    found = {
        name: [
            of_means(values, DIFFERENCE_TAILS if name in PAIRS else REGRET_TAILS, n) for n in SEEDS
        ]
        for name, values in finals.items()
    }
    for place, title in enumerate(["Coverage in %, and Student's", "Width against Student's"]):
        table(title, {name: [cell[place] for cell in row] for name, row in found.items()})
    # Where `switching` switches depends on the horizon, so its curve is not of shorter runs.
    rising = {name: regrets for name, regrets in pools.items() if "switching" not in name}
    table("Exponents covered", {k: [of_exponents(v, n) for n in SEEDS] for k, v in rising.items()})


if __name__ == "__main__":
    main()
