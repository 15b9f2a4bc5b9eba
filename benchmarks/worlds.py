"""Every algorithm in every world: the table of docs/algorithms.md.

    python benchmarks/worlds.py CLICKS DAYS [table | growth] [--jobs N]

The worlds are those of `world_specs.py`. Seeds 0 to 29 are reported, or for clicks tests 50 to 199.
No constant was chosen on those. Growth takes the first 12.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from world_specs import TUNED_ON, score, worlds

import fedftrl

NAMES = "thompson", "adaptive", "fedftrl", "fedexp3", "linear", "batched", "gossip-ucb", "drrb"
ROWS = {f"`{name}`": {"algorithm": {"name": name}} for name in (*NAMES, "dislinucb", "independent")}
ROWS["`thompson`, each agent alone"] = {"algorithm": {"name": "thompson", "mixing": "none"}}
ROWS["`thompson`, batch noise at ε = 1"] = ROWS["`thompson`"] | {
    "privacy": {"epsilon": 1.0, "noise": "batch"}
}


def played(spec):
    """The score, that of uniform play, and the regret against each round's best arm."""
    try:
        summary = fedftrl.run(spec, watcher=fedftrl.Watcher()).summary
    except fedftrl.InputError:  # the algorithm takes no traffic
        return [np.nan] * 3
    return score(summary), score(summary, uniform=True), summary["regret"]["dynamic"]


def number(value):
    text = f"{value:.1f}" if abs(value) < 10 else f"{value:,.0f}"
    return "–" if np.isnan(value) else text.replace("-", "−")


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def table(pool, every):
    def runs(name, keys):
        seeds = range(TUNED_ON, 200) if name == "clicks" else range(30)
        return np.array(list(pool.map(played, (every[name](seed) | keys for seed in seeds))))

    found = {label: [runs(name, keys) for name in every] for label, keys in ROWS.items()}
    means = {label: np.array([each.mean(axis=0) for each in own]) for label, own in found.items()}
    best = np.nanmin([own[:, 2] for own in means.values()], axis=0)
    row("Algorithm", *map(str.capitalize, every), "Worst ratio")
    row(*["---"] * (len(every) + 2))
    for label, own in means.items():
        row(label, *map(number, own[:, 0]), number(np.nanmax(own[:, 2] / best)))
    row("Uniform play", *map(number, means["`thompson`"][:, 1]), "")
    row(
        "`thompson`, its worst run", *(number(each[:, 0].max()) for each in found["`thompson`"]), ""
    )
    for label in "`thompson`", "`thompson`, batch noise at ε = 1":
        beaten = [int((each[:, 0] >= each[:, 1]).sum()) for each in found[label]]
        print(f"{label}: runs no better than uniform play: {beaten}")


def growth(pool, every):
    for name in "gaussian", "bernoulli":
        specs = [every[name](seed) | ROWS["`thompson`"] for seed in range(12)]
        short, long = (
            np.mean([run[0] for run in pool.map(played, (s | {"rounds": t} for s in specs))])
            for t in (12_000, 192_000)
        )
        print(
            f"{name}: {short:.1f} and {long:.1f}; exponent {np.log(long / short) / np.log(16):.2f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clicks", help="a table of tests, arms, impressions and clicks")
    parser.add_argument("days", help="a table of tests, days, visits and conversions")
    parser.add_argument("part", nargs="?", choices=["table", "growth"], default="table")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    with ProcessPoolExecutor(given.jobs) as pool:
        {"table": table, "growth": growth}[given.part](pool, worlds(given.clicks, given.days))
