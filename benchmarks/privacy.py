"""What a curious agent recovers, and what privacy costs: the tables and plot of docs/privacy.md.

    python benchmarks/privacy.py [modes] [drift] [audit_table] [audit_sums] [audit_batches]
                                 [local_noise] [size]

Privacy noise comes from the operating system, so figures with an ε differ a little between runs.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from regret import Spec, heading, regrets, row
from side_by_side import command

import fedftrl
from fedftrl.audits.scoring import PLACES
from fedftrl.plots.pens import Pens
from fedftrl.reports.intervals import bars, interval
from fedftrl.reports.style import add_legend, grid, paper_style

EPSILONS = [0.25, 0.5, 1, 2, 4, 8]
SEEDS = 30
AUDITED_SEEDS = range(100, 105)
NAMES = {"fedftrl": "FedFTRL", "adaptive": "Adaptive"}
COMPLETE: Spec = {"topology": {"kind": "complete"}}
ADAPTIVE: Spec = {"algorithm": {"name": "adaptive"}}
BATCHED: Spec = {"algorithm": {"name": "batched"}}
THOMPSON: Spec = {"algorithm": {"name": "thompson"}}
MASKS: Spec = {"privacy": {"masks": True}}


def noised(epsilon: float, noise: str) -> Spec:
    return {"privacy": {"epsilon": epsilon, "noise": noise}}


MODES: dict[str, Spec] = {
    "`fedftrl`": {},
    "`fedftrl`, masks": MASKS,
    "`adaptive`": ADAPTIVE,
    "`adaptive`, masks": ADAPTIVE | MASKS,
    "`adaptive`, masks, every 32 rounds": ADAPTIVE | MASKS | {"messages": {"every": 32}},
    "`adaptive`, local noise, ε = 1": ADAPTIVE | noised(1, "local"),
    "`thompson`, batch noise, ε = 1": THOMPSON | noised(1, "batch"),
    "`batched`, masks": BATCHED | MASKS,
    **{f"`batched`, shared noise, ε = {e}": BATCHED | noised(e, "shared") for e in (4, 1, 0.25)},
}


def modes(_: argparse.Namespace) -> None:
    heading("Mode", "Regret", "Payload, bytes", "Of which the handshake")
    for label, spec in MODES.items():
        one = fedftrl.run(spec | {"engine": {"kind": "local"}}).summary
        sizes = one["traffic"]["payload_bytes"], one["privacy"]["handshake_bytes"]
        row(label, str(interval(regrets(spec, SEEDS)[0])), *map("{:,}".format, sizes))


def drift(paths: argparse.Namespace) -> None:
    """Problems that `batched` was not made for."""
    cases: dict[str, tuple[Spec, int]] = {
        kind: ({"environment": {"kind": kind}}, SEEDS) for kind in ("bernoulli", "switching")
    }
    if paths.movielens:
        ratings = {"kind": "movielens", "path": str(paths.movielens)}
        cases["MovieLens, 9×12"] = {"environment": ratings, "topology": {"rows": 9}}, 10
    labels = "`adaptive`, masks", "`batched`, masks", "`batched`, shared noise, ε = 1"
    heading("Environment", "Uniform", *labels)
    for name, (spec, seeds) in cases.items():
        found = [regrets(spec | MODES[label], seeds) for label in labels]
        row(name, f"{found[0][1].mean():.0f}", *(str(interval(regret)) for regret, _ in found))


def size(_: argparse.Namespace) -> None:
    """The paper's 3963 agents on the grid, in two actors."""
    common = "algorithm.name=batched", "engine.agents_per_actor=1982"
    private = "privacy.noise=shared", "privacy.epsilon=1"
    command(*common, *private, "rounds=50")  # compiles the kernels
    heading("Run", "Seconds", "To start", "For the rounds", "Regret", "Payload, MB")
    for label, sets in ("In the clear", ()), ("Masks and shared noise", private):
        summary, seconds, *_ = command("topology.agents=3963", *common, *sets)
        times = seconds, summary["timing"]["startup_s"], summary["timing"]["rounds_s"]
        figures = *times, summary["regret"]["mean"], summary["traffic"]["payload_bytes"] / 1e6
        row(label, *map("{:.1f}".format, figures))


def audit_table(_: argparse.Namespace) -> None:
    def shares(found: dict[str, Any] | None) -> str:
        return f"{found['losses']:.0%} / {found['arms']:.0%}" if found else "–"

    heading("Graph", "Algorithm", "Best neighbour", "Non-neighbour", "Blind guess")
    for graph in "complete", "grid":
        spec = {"topology": {"kind": graph}}
        paper = fedftrl.audit(spec, sets=["algorithm.rates=paper"], compare=False)["algorithms"]
        found = {f"`{name}`": own for name, own in fedftrl.audit(spec)["algorithms"].items()}
        for label, own in ({"`fedftrl`, `paper` rates": paper["fedftrl"]} | found).items():
            row(graph, label, *(shares(own[place]) for place in PLACES))


def shares(spec: Spec, curious: Any, leaves: bool = False) -> str:
    pairs = []
    for seed in AUDITED_SEEDS:
        found = fedftrl.audit(spec | {"seed": seed}, curious=curious, compare=False)
        (own,) = found["algorithms"].values()
        pair = own["anyone"]["losses"], own["blind"]["losses"]
        pairs.append((own["exposed"]["losses"], own["exposed"]["blind"]) if leaves else pair)
    return "{:.1%} / {:.1%}".format(*np.mean(pairs, axis=0))


def audit_sums(_: argparse.Namespace) -> None:
    """What is recovered under masks, and by agents that pool."""

    path = {"topology": {"kind": "path"}, "privacy": {"masks": True, "allow_exposed": True}}
    most = range(15)
    rows: dict[str, tuple[Spec, Any]] = {
        "Masks, complete": (MASKS | COMPLETE, None),
        "Masks, grid": (MASKS, None),
        "Masks, the two ends of a path": (path, None),
        "Masks, grid, 3 and 7 pool": (MASKS, [3, 7]),
        "Masks, complete, all but one pool": (MASKS | COMPLETE, most),
        "No masks, grid, all but one pool": ({}, most),
        "Shared noise, complete": (noised(1, "shared") | COMPLETE, None),
        "Shared noise, complete, all but one pool": (noised(1, "shared") | COMPLETE, most),
    }
    heading("Run", "`fedftrl`", "`adaptive`", "`batched`")
    for label, (spec, curious) in rows.items():
        cells = [
            shares(spec | algorithm, curious, leaves="path" in label)
            if algorithm is BATCHED or "noise" not in label
            else "–"
            for algorithm in ({}, ADAPTIVE, BATCHED)
        ]
        row(label, *cells)


def audit_batches(_: argparse.Namespace) -> None:
    heading("`thompson`", "Best neighbour", "All but one pool")
    for label, privacy in ("No noise", {}), ("Batch noise, ε = 1", noised(1, "batch")):
        row(label, *(shares(THOMPSON | privacy, curious) for curious in (None, range(15))))


def price(name: str, epsilon: float | None) -> dict[str, Any]:
    spec = COMPLETE | {"algorithm": {"name": name}}
    spec |= {"privacy": {"epsilon": epsilon}} if epsilon else {}
    regret, uniform = regrets(spec, SEEDS)
    found = fedftrl.audit(spec, compare=False)["algorithms"][name]
    shares = {place: 100 * found[place]["losses"] for place in ("neighbour", "blind")}
    return {"regret": interval(regret), "uniform": uniform.mean(), **shares}


def plot(prices: dict[str, list[dict[str, Any]]], path: Path) -> None:
    figure, (cost, leak) = grid(["The price", "What the best-placed neighbour recovers"])
    across = np.arange(len(EPSILONS) + 1)
    labels, baseline = list(NAMES.values()), "Uniform play (left); blind guess (right)"
    pens, first = Pens([*labels, baseline]), prices["fedftrl"]
    for label, found in zip(labels, prices.values(), strict=True):
        regrets = [p["regret"] for p in found]
        cost.errorbar(across, [r.mean for r in regrets], bars(regrets), capsize=2, **pens[label])
        leak.plot(across, [p["neighbour"] for p in found], **pens[label])
    cost.plot(across, [p["uniform"] for p in first], **pens[baseline])
    leak.plot(across, [p["blind"] for p in first], **pens[baseline])
    for axes, label in (cost, "mean regret"), (leak, "% of losses, within 0.01"):
        axes.set_xticks(across, [*map("{:g}".format, EPSILONS), "no noise"])
        axes.set(xlabel="ε", ylabel=label, ylim=(0, None))
    add_legend(figure, pens.keys([*labels, baseline]))
    figure.savefig(path, dpi=150)


def local_noise(paths: argparse.Namespace) -> None:
    prices = {name: [price(name, epsilon) for epsilon in (*EPSILONS, None)] for name in NAMES}
    heading("ε", *map("{:g}".format, EPSILONS), "no noise")
    for name, found in prices.items():
        row(f"`{name}`: regret", *(str(p["regret"]) for p in found))
        row("Losses recovered", *(f"{p['neighbour']:.0f}%" for p in found))
        row("Blind guess", *(f"{p['blind']:.0f}%" for p in found))
    with paper_style():
        plot(prices, paths.png)


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (modes, drift, audit_table, audit_sums, audit_batches, local_noise, size)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--movielens", type=Path, help="ml-latest-small, as a folder or zip")
    parser.add_argument("--png", type=Path, default=Path("privacy.png"), help="the plot's file")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    for name in arguments.parts or parts:
        parts[name](arguments)
