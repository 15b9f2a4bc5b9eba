"""Live sites on a test clock: clicks lost on real headline tests, failing over, and late rewards.

python benchmarks/live_learning.py clicks PATH/upworthy.csv [--first 50 --tests 150]
python benchmarks/live_learning.py outage [--seeds 20]
python benchmarks/live_learning.py late [--seeds 20]
"""

import argparse
import heapq
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
from scipy import stats
from side_by_side import verdict

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from live_shops import two_days

from live_sites import OPEN, Network

REAL_SHARES = np.array([1202, 161, 104, 58.5, 16.5, 11.9, 12.8, 12.8])
ALONE = {"algorithm": {"mixing": "none"}}
FAILS, RECOVERS, END = 2000, 5000, 8000


class Clicks(Network):
    """With a `delay`, only clicks are reported, that many ticks late on average."""

    def __init__(self, seed: int, delay: float | None = None, **keys: object) -> None:
        super().__init__(seed, **keys)
        self.delay, self.dice, self.due = delay, np.random.default_rng(seed), []

    def serve(self, rates: np.ndarray, pays: np.ndarray) -> list:
        """One tick of Poisson requests at each site. Returns the arms."""
        arms = []
        for (site, agent), count in zip(self.agents.items(), self.dice.poisson(rates), strict=True):
            for draw in self.dice.random(count).tolist():
                choice = agent.choose()
                arms.append(choice.arm)
                if self.delay is None:
                    agent.report(choice.ticket, float(draw >= pays[choice.arm]))
                elif draw < pays[choice.arm]:
                    due = self.ticks + self.delay * self.random.expovariate(1)
                    heapq.heappush(self.due, (due, site, choice.ticket))
        while self.due and self.due[0][0] <= self.ticks:
            _, site, ticket = heapq.heappop(self.due)
            self.agents[site].report(ticket, reward=1)
        self.tick()
        return arms


def clicks_lost(pays: np.ndarray, shares: np.ndarray, keys: dict, seed: int) -> float:
    """Eight sites on a ring, and 40 requests in each of 1,000 ticks."""
    network = Clicks(seed, arms=len(pays), **keys)
    network.start_all(nx.cycle_graph(8))
    rates = 40 * shares / shares.sum()
    return sum((pays.max() - pays[network.serve(rates, pays)]).sum() for _ in range(1000))


def failover(keys: dict, seed: int) -> tuple[float, float]:
    """Four sites on a ring. The ticks until most requests leave the best arm, and return to it."""
    network = Clicks(seed, **keys)
    network.start_all(nx.cycle_graph(4))
    left = np.inf
    for t in range(END):
        failed = FAILS <= t < RECOVERS
        arms = network.serve(np.full(4, 10), np.array([0.9 * (not failed), 0.7, 0.6]))
        on_it = arms.count(0) > len(arms) / 2
        if failed and not on_it:
            left = min(left, t - FAILS)
        if t >= RECOVERS and on_it:
            return left, t - RECOVERS
    return left, np.inf


def clicks(path: Path, first: int, count: int) -> None:
    tests = pl.read_csv(path).partition_by("test", maintain_order=True)[first : first + count]
    pays = [(test["clicks"] / test["impressions"]).to_numpy() for test in tests]
    lost = {}
    for name, shares, keys in (
        ("real shares, default", REAL_SHARES, {}),
        ("told only of clicks", REAL_SHARES, {"delay": 0}),
        ("told only of clicks, 50 ticks late", REAL_SHARES, {"delay": 50}),
        ("real shares, privacy off", REAL_SHARES, OPEN),
        ("equal shares, default", np.ones(8), {}),
        ("equal shares, alone with privacy off", np.ones(8), OPEN | ALONE),
    ):
        each = [clicks_lost(one, shares, keys, first + n) for n, one in enumerate(pays)]
        lost[name] = np.mean(each)
        half = stats.t.ppf(0.975, len(each) - 1) * stats.sem(each)
        print(f"{name:38}{lost[name]:6.1f} ± {half:.1f} clicks lost", flush=True)
    verdict("clicks lost by default sites", lost["real shares, default"], most=80)
    for name, most in ("told only of clicks", 1.2), ("told only of clicks, 50 ticks late", 1.6):
        verdict(f"{name}, over that", lost[name] / lost["real shares, default"], most=most)
    ratio = lost["equal shares, default"] / lost["equal shares, alone with privacy off"]
    verdict("over those of sites alone", ratio, most=0.8)


def outage(seeds: int) -> None:
    for name, keys, limits in ("default", {}, (20, 1500)), ("privacy off", OPEN, (3, 400)):
        ticks = np.array([failover(keys, seed) for seed in range(seeds)]).T
        for what, each, most in zip(("leave", "return"), ticks, limits, strict=True):
            print(f"{name}, ticks to {what}:", *(f"{one:g}" for one in sorted(each)))
            verdict(f"{name}, their median", np.median(each), most=most)


def late(seeds: int) -> None:
    for name, keys in ("default", {}), ("privacy off", OPEN):
        shares = np.array([two_days(seed, **keys) for seed in range(seeds)])
        print(f"{name}, share of B in the last hour:", *(f"{one:.2f}" for one in sorted(shares)))
        verdict(f"{name}, runs that end on B", np.mean(shares > 0.5), least=0.9)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["clicks", "outage", "late"])
    parser.add_argument("path", nargs="?", type=Path)
    parser.add_argument("--first", type=int, default=50)
    parser.add_argument("--tests", type=int, default=150)
    parser.add_argument("--seeds", type=int, default=20)
    given = parser.parse_args()
    if given.what == "clicks":
        clicks(given.path, given.first, given.tests)
    else:
        {"outage": outage, "late": late}[given.what](given.seeds)
