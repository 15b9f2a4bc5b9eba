"""Logs of adaptive play, whose true means are known."""

import json
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from fedftrl import Agent, ManualClock, evaluate
from fedftrl.agents.host import Host

ARMS = np.array(["a", "b", "c"])
BATCH, FLOOR = 100, 0.0005


@dataclass(frozen=True)
class Shop:
    rates: tuple = ((0.02, 0.05, 0.10),)
    """For each context, each arm's rate of conversion."""
    rows: int = 10_000
    adaptive: bool = True
    withheld: bool = False
    users: int = 0
    revenue: bool = False
    drift: bool = False
    changing: bool = False
    algorithm: str | None = None


CONTEXTS = (0.10, 0.02, 0.04), (0.02, 0.10, 0.04)
SHOPS = {
    "uniform": Shop(adaptive=False),
    "adaptive": Shop(),
    "close arms": Shop(rates=((0.04, 0.045, 0.05),)),
    "short": Shop(rows=1000),
    "available": Shop(withheld=True),
    "users": Shop(users=1500),
    "contexts": Shop(rates=CONTEXTS),
    "drift": Shop(drift=True),
    "arms change": Shop(changing=True, drift=True),
    "revenue": Shop(revenue=True),
    "uniform revenue": Shop(revenue=True, adaptive=False),
    "all at once": Shop(CONTEXTS, withheld=True, users=1500, revenue=True, drift=True),
    "replay": Shop(withheld=True, users=1500, algorithm="thompson"),
    "replay linear": Shop(CONTEXTS, adaptive=False, users=1500, algorithm="linear"),
}


def play(shop, seed):
    """Beta-Bernoulli Thompson sampling for each context. Returns the log, and for each row every
    arm's true mean, chance and availability. Users differ in their rates and in how often they
    come, and keep their arms by the race that a site runs."""
    dice, n, rates = np.random.default_rng(seed), shop.rows, np.array(shop.rates)
    people = shop.users or n
    keenness = dice.lognormal(size=people)
    users = dice.choice(people, n, p=keenness / keenness.sum()) if shop.users else np.arange(n)
    contexts = dice.integers(len(rates), size=people)[users]
    races = dice.exponential(size=(people, 3))[users]
    means, offered = rates[contexts], np.ones((n, 3), dtype=bool)
    if shop.drift:
        means = means * np.linspace(1.5, 0.5, n)[:, None]
    if shop.withheld:  # at busy times, when all arms do better
        busy = dice.random(n) < 0.5
        offered[busy, 2], means = False, means * np.where(busy, 1.3, 0.7)[:, None]
    if shop.changing:
        offered[: n // 3, 1] = offered[2 * n // 3 :, 2] = False
    tastes = dice.gamma(1, size=(people, 3))[users] if shop.users else 1
    converts = dice.random((n, 3)) < means * tastes
    counts, chances, arms = np.ones((2, len(rates), 3)), np.empty((n, 3)), np.empty(n, dtype=int)
    for rows in np.arange(n).reshape(-1, BATCH):
        lists, places = np.unique(offered[rows] @ [1, 2, 4], return_inverse=True)
        masks = lists[:, None, None] >> np.arange(3) & 1
        best = (dice.beta(*counts, size=(200, 1, *rates.shape)) * masks).argmax(axis=-1)
        wins = (best[..., None] == range(3)).mean(axis=0)[places, contexts[rows]]
        shares = (wins * shop.adaptive + FLOOR) * offered[rows]
        chances[rows] = shares / shares.sum(axis=1, keepdims=True)
        arms[rows] = (chances[rows] / races[rows]).argmax(axis=1)
        np.add.at(counts, (1 - converts[rows, arms[rows]], contexts[rows], arms[rows]), 1)
    orders = 40 * dice.lognormal(-0.5, 1, size=n) if shop.revenue else 1.0
    log = {"arm": ARMS[arms], "reward": converts[range(n), arms] * orders}
    log |= {"probability": chances[range(n), arms], "segment": contexts}
    if shop.users:
        log["user"] = users
    if shop.withheld:
        log["available"] = np.where(offered[:, 2], "", json.dumps(["a", "b"]))
    return pl.DataFrame(log), means * (40 if shop.revenue else 1), chances, offered


@pytest.fixture
def decided(monkeypatch):
    """The chances that a replayed algorithm gives to every arm, which set its true mean."""
    decided, decide = [], Host.decide

    def noting(host, t, requests):
        decided.append(decide(host, t, requests).copy())
        return decided[-1]

    monkeypatch.setattr(Host, "decide", noting)
    return decided


def simulated(shop, seed, path, decided):
    log, means, chances, offered = play(shop, seed)
    log.write_csv(path)
    decided.clear()
    table = evaluate(path, spec=shop.algorithm and {"algorithm": {"name": shop.algorithm}})
    policies = [chances, np.vstack(decided)] if decided else [chances]
    truths = [means[offered[:, arm], arm].mean() for arm in range(3)]
    return table, truths + [(means * policy).sum(axis=1).mean() for policy in policies]


def at_a_site(seed, path, contextual):
    """A real site with returning users, which lacks the arm c at busy times."""
    dice, clock, n = np.random.default_rng(seed), ManualClock(), 8000
    users, busy = dice.integers(2000, size=n), dice.random(n) < 0.5
    means = np.array(CONTEXTS)[users % 2 * contextual] * np.where(busy, 1.3, 0.7)[:, None]
    converts = dice.random((n, 3)) < means * dice.gamma(1, size=(2000, 3))[users]
    site = {"name": "shop", "arms": ARMS.tolist(), "log": path, "seed": seed}
    site |= {"privacy": {"epsilon": False}} | (
        {"features": {"segment": [0, 1]}} if contextual else {}
    )
    with Agent(site, clock=clock) as agent:
        for row, user in enumerate(users.tolist()):
            context = {"segment": user % 2} if contextual else None
            arms = ["a", "b"] if busy[row] else None
            choice = agent.choose(arms=arms, user=f"{seed} {user}", context=context)
            agent.report(choice.ticket, reward=float(converts[row, choice.arm]))
            if row % 40 == 0:
                clock.advance(0.1)
    return evaluate(path)[:3], [*means[:, :2].mean(axis=0), means[~busy, 2].mean()]


def coverage(title, runs):
    """Prints each policy's coverage, and its median width as a share of its true mean."""
    scores = defaultdict(list)
    for table, truths in runs:
        for (policy, _, low, high), truth in zip(table.rows(), truths, strict=True):
            scores[policy].append((low <= truth <= high, (high - low) / truth))
    covered = {policy: np.mean(own, axis=0)[0] for policy, own in scores.items()}
    widths = {policy: np.median(own, axis=0)[1] for policy, own in scores.items()}
    print(f"\n{title}:", *(f"{p} {covered[p]:.1%} ({widths[p]:.2f})" for p in scores), sep="  ")
    return covered, widths


@pytest.mark.long
@pytest.mark.parametrize("name", SHOPS)
def test_intervals_cover_every_policys_mean(name, tmp_path, decided):
    runs = (simulated(SHOPS[name], seed, tmp_path / "log.csv", decided) for seed in range(200))
    assert min(coverage(name, runs)[0].values()) >= 0.92


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("contextual", [False, True])
def test_intervals_cover_on_the_logs_of_a_real_site(contextual, tmp_path):
    runs = (at_a_site(seed, tmp_path / f"{seed}.csv", contextual) for seed in range(200))
    assert min(coverage(f"site, contexts {contextual}", runs)[0].values()) >= 0.92


def test_a_few_runs_are_covered_and_the_logged_policys_interval_is_narrow(tmp_path, decided):
    shop = Shop(CONTEXTS, rows=4000, withheld=True, users=1000)
    runs = (simulated(shop, seed, tmp_path / "log.csv", decided) for seed in range(10))
    covered, widths = coverage("quick", runs)
    assert np.mean([*covered.values()]) >= 0.9
    assert widths["logged policy"] < 0.5
