"""The problems on which `adaptive` is tuned. None of them, and none of their seeds, is reported.

    python benchmarks/regret_tuning.py [--seeds 20] [--first 1000] recency=0 recency=1,clip=0.1 …

Each argument is one setting of its keys, and becomes a row of mean regrets (worst run in brackets).
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedftrl.base.arrays import Ints
from fedftrl.base.draws import generator
from fedftrl.coordinator.local_engine import local_host
from fedftrl.environments.environment import DataSizes, LossModel, Source
from fedftrl.environments.recorded import TableLosses
from fedftrl.environments.stochastic import Bernoulli, BernoulliLosses, Gaussian, numbered
from fedftrl.spec.document import Document
from fedftrl.spec.resolve import resolve
from fedftrl.spec.sections import parse


@dataclass(frozen=True)
class Changing:
    """Bernoulli losses. In phase p, arm `best[p]` lies `gap` under the others' `levels[p]`."""

    arms: int
    gap: float
    best: list[int]
    levels: list[float]
    phase: Callable[[int], int]

    def sizes(self) -> DataSizes:
        return DataSizes(self.arms)

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        means = np.array(self.levels)[:, None] - self.gap * np.eye(self.arms)[self.best]
        offsets = generator(seed, "offsets").uniform(-0.15, 0.15, (len(order), self.arms))
        biased = np.clip(means[:, None] + offsets - offsets.mean(axis=0), 0, 1)
        return BernoulliLosses(biased, self.phase, rounds, seed)


@dataclass(frozen=True)
class Steps:
    """No noise: each agent's loss for an arm jumps to a new level at a pace of its own."""

    arms: int

    def sizes(self) -> DataSizes:
        return DataSizes(self.arms)

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        draws, shape = generator(seed, "steps"), (len(order), self.arms)
        levels = draws.uniform(0.3, 0.5, self.arms) + draws.normal(0, 0.2, (200, *shape))
        step = np.arange(rounds)[:, None, None] * draws.integers(1, 200, shape) // rounds
        losses = np.take_along_axis(levels.clip(0, 1), step, axis=0)
        return TableLosses(losses, (), tuple(numbered(self.arms)))


def _lure(t: int) -> int:
    """Arm 1 is best for just long enough to tempt a learner who forgets, again and again."""
    return int(np.log2(t) % 1 > 0.6)


# name: (graph, agents, rounds, losses)
PROBLEMS: dict[str, tuple[str, int, int, Source]] = {
    "ring": ("ring", 10, 2000, Gaussian(12, noise=0.2)),
    "quiet": ("rgg", 24, 2000, Gaussian(16, noise=0.05)),
    "wide": ("grid", 64, 1500, Gaussian(10, noise=0.15)),
    "coins": ("complete", 12, 2500, Bernoulli(15)),
    "few": ("path", 4, 2000, Bernoulli(5)),
    "steps": ("grid", 30, 2000, Steps(12)),
    "long": ("star", 8, 12_000, Gaussian(14, noise=0.12)),
    "early": ("ring", 12, 2500, Changing(10, 0.2, [3, 7], [0.5, 0.5], lambda t: int(t > 500))),
    "late": ("rgg", 20, 2000, Changing(24, 0.4, [5, 2], [0.7, 0.7], lambda t: int(t > 900))),
    "often": ("grid", 9, 2400, Changing(8, 0.25, [0, 1, 2], [0.55] * 3, lambda t: t // 400 % 3)),
    "tides": ("star", 10, 2000, Changing(12, 0.15, [4, 4], [0.4, 0.7], lambda t: t // 150 % 2)),
    "lure": ("grid", 12, 2048, Changing(6, 0.3, [0, 1], [0.6, 0.6], _lure)),
}


def regret(problem: str, keys: dict[str, Any], seed: int) -> float:
    graph, agents, rounds, source = PROBLEMS[problem]
    spec = {
        "rounds": rounds,
        "seed": seed,
        "topology": {"kind": graph, "agents": agents} | ({"radius": 0.4} if graph == "rgg" else {}),
        "environment": {"arms": source.sizes().arms},
        "algorithm": {"name": "adaptive"} | keys,
        "engine": {"kind": "local"},
    }
    plan = replace(resolve(parse(Document.read(spec, ()))).plan, source=source)
    actions = local_host(plan).play(1, rounds).actions
    return float(plan.regret(actions, rounds).mean[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("settings", nargs="+", metavar="KEY=VALUE,…")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    print("".join(f"{name:>12}" for name in PROBLEMS))
    for setting in arguments.settings:
        keys = {key: float(value) for key, value in (p.split("=") for p in setting.split(","))}
        found = [[regret(problem, keys, seed) for seed in seeds] for problem in PROBLEMS]
        cells = [f"{np.mean(runs):.1f} ({max(runs):.0f})" for runs in found]
        print("".join(f"{cell:>12}" for cell in cells), "", setting, flush=True)


if __name__ == "__main__":
    main()
