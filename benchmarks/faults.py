"""Masked sums without a dead agent, and clipping under delay and loss: tables of docs/network.md.

    python benchmarks/faults.py [crash] [clipping] [churn]

Intervals are 95% t-intervals over seeds 0 to 29.
"""

import sys

from network import NAMES, SEEDS, example
from regret import Spec, heading, interval, regrets, row
from side_by_side import verdict

MASKS: Spec = {"privacy": {"masks": True, "allow_exposed": True}}
LATE_AND_LOST = [{"kind": "delay", "lag": 2}, {"kind": "drop", "probability": 0.2}]


def masked_and_not(fault: Spec) -> None:
    heading("Algorithm", "No masks", "Masks")
    for name in "adaptive", "thompson":
        spec = {"algorithm": {"name": name}, "faults": [fault]}
        clear, masked = (regrets(spec | privacy, SEEDS)[0] for privacy in ({}, MASKS))
        row(name, interval(clear), interval(masked))
        verdict(f"{name}, masked against not", masked.mean() / clear.mean(), most=1.3)
    batched = {"algorithm": {"name": "batched"}, "faults": [fault]} | MASKS
    row("batched", "–", interval(regrets(batched, SEEDS)[0]))


def crash() -> None:
    masked_and_not({"kind": "crash", "agents": [15], "rounds": [10, 3000]})


def churn() -> None:
    masked_and_not({"kind": "crash", "probability": 0.005, "downtime": 50})


def clipping() -> None:
    liars = example("liars")
    cases = ("auto", []), ("clipped", []), ("clipped", liars["faults"])
    heading("Algorithm", "auto", "clipped", "clipped, two liars")
    for name in NAMES:
        specs = [
            liars | {"algorithm": {"name": name, "mixing": mixing}, "faults": LATE_AND_LOST + lies}
            for mixing, lies in cases
        ]
        (auto, _), (clipped, _), (lied_to, uniform) = (regrets(spec, SEEDS) for spec in specs)
        row(name, *map(interval, (auto, clipped, lied_to)))
        verdict(f"{name}, clipped against auto", clipped.mean() / auto.mean(), most=2)
        verdict(f"{name}, two liars against uniform", lied_to.mean() / uniform.mean(), most=0.1)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (crash, clipping, churn)}
    for name in sys.argv[1:] or parts:
        parts[name]()
