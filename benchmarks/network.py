"""Regret on one-way and changing links, and with liars: tables of docs/network.md.

Intervals are 95% t-intervals over seeds 0 to 29.
"""

import tomllib
from pathlib import Path

from regret import Spec, heading, interval, regrets, row

SEEDS = 30
EXAMPLES = Path(__file__).parent.parent / "examples/network"
NAMES = "fedftrl", "adaptive"


def example(name: str) -> Spec:
    return tomllib.loads((EXAMPLES / f"{name}.toml").read_text())


def line(label: str, spec: Spec, *mixings: str) -> None:
    algorithms = [{"name": name, "mixing": mixing} for mixing in mixings for name in NAMES]
    found = [regrets(spec | {"algorithm": algorithm}, SEEDS) for algorithm in algorithms]
    row(label, *(interval(regret) for regret, _ in found), f"{found[0][1].mean():.0f}")


if __name__ == "__main__":
    heading("Ring of 8", *NAMES, "Uniform play")
    line("Fixed", {"topology": {"kind": "ring", "agents": 8}}, "auto")
    line("One-way", example("one-way"), "auto")
    line("Redrawn every 100 rounds", example("redrawn"), "auto")

    liars = example("liars")
    (praise,) = liars.pop("faults")
    both = "plain", "clipped"
    heading("Liars", *(f"{name}, {mixing}" for mixing in both for name in NAMES), "Uniform play")
    line("None", liars, *both)
    line("Praise", liars | {"faults": [praise]}, *both)
    line("Praise, just inside the radius", liars | {"faults": [praise | {"strength": 0.99}]}, *both)
    for how in "flip", "noise":
        lie = {"kind": "lie", "agents": praise["agents"], "how": how}
        line(how.title(), liars | {"faults": [lie]}, *both)
