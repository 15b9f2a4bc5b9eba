"""What a budget of bytes costs in regret, for `adaptive` on the default problem.

    python benchmarks/budget.py [--seeds 30]

Settings and default steps were chosen on seeds from 1000 on. These runs use seeds from 0.
"""

import argparse
from typing import Any

import numpy as np
from scipy import stats
from side_by_side import verdict

import fedftrl

EXACT = {"name": "adaptive", "mixing": "exact"}
DROPS = [{"kind": "drop", "probability": 0.2}]
DELAYS = [{"kind": "delay", "lag": 10}]


def measure(label: str, seeds: int, messages: dict[str, int], **spec: Any) -> tuple[float, float]:
    """Mean regret and bytes."""
    spec = {"algorithm": {"name": "adaptive"}, "engine": {"kind": "local"}} | spec
    runs = [fedftrl.run(spec | {"seed": s, "messages": messages}).summary for s in range(seeds)]
    regrets = [run["regret"]["mean"] for run in runs]
    size = float(np.mean([run["traffic"]["payload_bytes"] for run in runs]))
    margin = stats.t.ppf(0.975, seeds - 1) * stats.sem(regrets)
    uniform = np.mean([run["regret"]["uniform"] for run in runs])
    print(
        f"{label:22} {messages or 'no budget'!s:28} {np.mean(regrets):6.1f} ± {margin:4.1f}"
        f" (uniform play {uniform:.0f}) {size / 1e6:9.2f} MB",
        flush=True,
    )
    return float(np.mean(regrets)), size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    seeds = parser.parse_args().seeds

    regret, size = measure("reliable", seeds, {})
    eight = measure("reliable", seeds, {"bits": 8})
    verdict("8 bits, regret against no budget's", eight[0] / regret, most=1.1)
    verdict("8 bits, times fewer bytes", size / eight[1], least=3)
    for messages in {"bits": 4}, {"top": 5}, {"every": 4}, {"bits": 4, "every": 3}:
        measure("reliable", seeds, messages)
    waves = measure("exact mixing", seeds, {"every": 24}, algorithm=EXACT)
    verdict("Waves, regret", waves[0], most=13)
    verdict("Waves, times fewer bytes", size / waves[1], least=20)

    for label, faults in ("20% lost", DROPS), ("10 rounds late", DELAYS):
        for messages in {}, {"bits": 8}, {"top": 5, "step": 0.125}:
            measure(label, seeds, messages, faults=faults)

    wide = {"environment": {"arms": 2000}}
    whole, top = (measure("2,000 arms", seeds, m, **wide) for m in ({}, {"top": 75}))
    verdict("2,000 arms, times fewer bytes", whole[1] / top[1], least=20)
    # The first 2,000 rounds pull each arm once, so the cost of a code shows only in a longer run.
    for messages in {}, {"top": 75}:
        measure("and 10,000 rounds", max(2, seeds // 3), messages, rounds=10_000, **wide)


if __name__ == "__main__":
    main()
