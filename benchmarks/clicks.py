"""The click benchmark: eight sites on a ring choose among real headlines.

    python benchmarks/clicks.py TABLE [regret | speed]

TABLE has the columns test, arm, impressions and clicks. Its first 50 tests were used to choose
`thompson`'s constants, so the rest are reported. The speed needs `pip install vowpalwabbit`.
"""

import sys
import time

import numba
import numpy as np
import polars as pl
from scipy import stats
from side_by_side import verdict

import fedftrl

SHARES = np.array([1202, 161, 104, 58.5, 16.5, 11.9, 12.8, 12.8])
REAL, EQUAL = 40 * SHARES / SHARES.sum(), np.full(8, 5.0)
ROUNDS, TUNED_ON = 1000, 50
LATE = {"feedback": {"delay": 50, "missing": 0.1}}
PRIVATE = {"privacy": {"epsilon": 1.0, "noise": "batch"}}
CASES = {
    "thompson": {},
    "thompson, a delay of 50 and a tenth missing": LATE,
    "thompson, batch noise at ε = 1": PRIVATE,
    "thompson, each site alone": {"algorithm": {"name": "thompson", "mixing": "none"}},
    'thompson, aim = "agents"': {"aim": "agents"},
}


def tests_of(path):
    """Each test's name and its arms' rates."""
    rows = pl.read_csv(path).with_columns(rate=pl.col("clicks") / pl.col("impressions"))
    return rows.group_by("test", maintain_order=True).agg("rate").rows()


def lost(path, test, seed, rates, keys):
    spec = {
        "rounds": ROUNDS,
        "seed": seed,
        "topology": {"kind": "ring", "agents": 8},
        "environment": {"kind": "clicks", "path": path, "test": test},
        "requests": {"rate": rates},
        "algorithm": {"name": "thompson"},
        "engine": {"kind": "local"},
    }
    return fedftrl.run(spec | keys, watcher=fedftrl.Watcher()).summary["regret"]["total"]


@numba.njit
def beta_bernoulli(clicked, requests, draws):
    """The clicks that one Thompson sampler loses, when it learns after every request."""
    wins, misses, total = np.ones(len(clicked)), np.ones(len(clicked)), 0.0
    for _ in range(requests):
        arm = np.argmax(np.array([draws.beta(wins[k], misses[k]) for k in range(len(wins))]))
        click = draws.random() < clicked[arm]
        wins[arm], misses[arm] = wins[arm] + click, misses[arm] + 1 - click
        total += clicked.max() - clicked[arm]
    return total


def references(clicked, seed, rates):
    clicked, draws = np.array(clicked), np.random.default_rng(seed)
    requests = draws.poisson(ROUNDS * rates)
    return {
        "uniform play": requests.sum() * (clicked.max() - clicked.mean()),
        "Beta-Bernoulli, each site alone": sum(beta_bernoulli(clicked, n, draws) for n in requests),
        "Beta-Bernoulli, one central learner": beta_bernoulli(clicked, requests.sum(), draws),
    }


def with_interval(values):
    return f"{np.mean(values):.1f} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.1f}"


def regret(path):
    columns = [
        pl.DataFrame(
            references(clicked, seed, rates)
            | {name: lost(path, test, seed, rates, keys) for name, keys in CASES.items()}
            for seed, (test, clicked) in list(enumerate(tests_of(path)))[TUNED_ON:]
        )
        for rates in (REAL, EQUAL)
    ]
    print("| Clicks lost | Real shares | Equal shares |\n|---|---|---|")
    for name in columns[0].columns:
        print(f"| {name} | {' | '.join(with_interval(c[name].to_numpy()) for c in columns)} |")


def vowpal_wabbit(clicked, requests):
    from vowpalwabbit import Workspace

    learner, draws = Workspace(f"--cb_explore {len(clicked)} --quiet"), np.random.default_rng(0)
    for pick, luck in draws.random((requests, 2)).tolist():
        chances, arm = learner.predict("| x"), 0
        while arm < len(clicked) - 1 and (pick := pick - chances[arm]) > 0:
            arm += 1
        learner.learn(f"{arm + 1}:{-int(luck < clicked[arm])}:{chances[arm]} | x")


def speed(path):
    """Whole runs, from reading the spec to the summary, in turn with Vowpal Wabbit's."""
    requests, ours, theirs = 40 * ROUNDS, [], []
    for seed, (test, clicked) in enumerate(tests_of(path)[:11]):
        began = time.process_time()
        lost(path, test, seed, REAL, {})
        between = time.process_time()
        vowpal_wabbit(clicked, requests)
        ours.append((between - began) / requests * 1e6)
        theirs.append((time.process_time() - between) / requests * 1e6)
    ours, theirs = np.mean(ours[1:]), np.mean(theirs[1:])  # the first loads the kernels
    print(f"µs a request: {ours:.2f} here, {theirs:.1f} for Vowpal Wabbit")
    verdict("times as fast as Vowpal Wabbit", theirs / ours, least=10)


if __name__ == "__main__":
    for part in sys.argv[2:] or ["regret", "speed"]:
        {"regret": regret, "speed": speed}[part](sys.argv[1])
