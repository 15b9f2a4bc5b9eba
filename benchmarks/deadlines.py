"""Deadlines on the local engine's simulated clock, beside real actors that really wait.

    python benchmarks/deadlines.py

The simulated clock leaves out computing, so run it on a quiet machine.
"""

import tempfile
from pathlib import Path

import polars as pl
from scipy import stats
from side_by_side import verdict

import fedftrl

SPEC = Path(__file__).parents[1] / "examples/faults/deadlines.toml"
SEEDS = 4
SETS = [f"sweep.seeds={SEEDS}", "sweep.engine.deadline_ms=[10, 30, 60]"]


def by_deadline(engine: str) -> list[dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        runs = fedftrl.sweep(SPEC, folder, sets=[*SETS, f"engine.kind={engine}"])
    regret = pl.col("regret_mean")
    return (
        runs.group_by("engine.deadline_ms", maintain_order=True)
        .agg(
            late=100 * pl.col("late").sum() / pl.col("messages").sum(),
            regret=regret.mean(),
            margin=regret.std() * stats.t.ppf(0.975, SEEDS - 1) / SEEDS**0.5,
        )
        .to_dicts()
    )


def main() -> None:
    for simulated, real in zip(by_deadline("local"), by_deadline("ray"), strict=True):
        print(f"A deadline of {real['engine.deadline_ms']:g} ms")
        for name, row in ("simulated", simulated), ("real", real):
            print("  {}: {late:.1f}% late, regret {regret:.1f} ± {margin:.1f}".format(name, **row))
        verdict("  Points between the shares", abs(simulated["late"] - real["late"]), most=5)
        gap = abs(simulated["regret"] - real["regret"]) / real["margin"]
        verdict("  The gap in regret over the real actors' margin", gap, most=1)


if __name__ == "__main__":
    main()
