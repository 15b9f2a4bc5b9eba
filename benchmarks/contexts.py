"""`linear` beside Vowpal Wabbit and MABWiser's LinUCB.

pip install mabwiser vowpalwabbit
python benchmarks/contexts.py wrong pendigits.csv   # wrong choices, over ten deals
python benchmarks/contexts.py speed                 # a live choose and report
python benchmarks/contexts.py sites                 # the requests that four live sites take

The rivals are each one learner that sees every row, with standardised features. Vowpal Wabbit gets
twelve settings on deal 1000, as many as were tried for `linear`'s defaults, and plays deals 0 to 9
with its best. MABWiser's LinUCB has `linear`'s bonus and ridge.
"""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from side_by_side import medians, verdict
from vowpalwabbit import Workspace

import fedftrl
from fedftrl.environments.labelled import Labelled
from fedftrl.environments.traffic import Traffic

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from live_contexts import FEATURES, serve

from live_sites import OPEN, Network

Step = Callable[[dict[str, float], int], int]
"""Chooses for a context, learns whether that was the right arm, and returns the loss."""

EXPLORERS = [
    "--regcbopt --mellowness 0.001",
    "--regcbopt --mellowness 0.0001",
    "--squarecb --gamma_scale 10",
    "--squarecb --gamma_scale 1000",
    "--epsilon 0.05",
    "--bag 4 --greedify --epsilon 0",
]
VW_SETTINGS = [f"{explorer} -l {rate}" for explorer, rate in product(EXPLORERS, (0.5, 2))]
BONUS_AND_RIDGE = 0.25, 1.0


def vowpal_wabbit(arms: int, setting: str | None) -> Step:
    """With no setting, its fastest form, which has no features of the arms."""
    form = f"--cb_explore_adf -q sa {setting}" if setting else f"--cb_explore {arms}"
    model, dice, each = Workspace(f"{form} --quiet"), random.Random(0), range(arms)
    actions = [f"|a {arm}" for arm in each]
    worst = int("regcb" in form)  # RegCB expects costs from 0 to 1, and the others like −1 to 0

    def step(context: dict[str, float], right: int) -> int:
        line = "|s one " + " ".join([f"{name}:{value:.5g}" for name, value in context.items()])
        chances = model.predict([f"shared {line}", *actions] if setting else line)
        (arm,) = dice.choices(each, chances)
        label = f"{arm + 1}:{worst - (arm == right)}:{chances[arm]}"
        told = [f"shared {line}", *actions[:arm], f"{label} {actions[arm]}", *actions[arm + 1 :]]
        model.learn(told if setting else f"{label} {line}")
        return arm != right

    return step


def mabwiser(arms: int, setting: tuple[float, float]) -> Step:
    model = MAB(list(range(arms)), LearningPolicy.LinUCB(*setting))
    started: list[bool] = []

    def step(context: dict[str, float], right: int) -> int:
        x = np.array([[1, *context.values()]])
        arm = model.predict(x) if started else 0
        model.partial_fit([arm], [float(arm == right)], x)
        started[:] = [True]
        return arm != right

    return step


def ours(agent: fedftrl.Agent) -> Step:
    def step(context: dict[str, float], right: int) -> int:
        choice = agent.choose(context=context)
        agent.report(choice.ticket, float(choice.arm != right))
        return choice.arm != right

    return step


def named(contexts: np.ndarray) -> list[dict[str, float]]:
    return [{f"x{j}": value for j, value in enumerate(row)} for row in contexts.tolist()]


def rival_errs(rival: Callable, setting: object, path: Path, deal: int) -> float:
    """On the rows of 16 agents, in the order in which those meet them."""
    dealt = Labelled(path).build(agents := np.arange(16), 1, deal)
    counts = np.arange(dealt.quotas.max())[:, None] < dealt.quotas
    arrivals, stream = Traffic.arrivals(1, counts.astype(np.int64)), dealt.stream(agents)
    contexts, labels = stream.contexts(arrivals), stream.expected(arrivals).argmin(axis=1)
    contexts = (contexts - contexts.mean(axis=0)) / contexts.std(axis=0).clip(1e-9)
    step = rival(len(dealt.arm_names), setting)
    return statistics.fmean(map(step, named(contexts), labels.tolist()))


def we_err(mixing: str, path: Path, deal: int) -> float:
    spec = {
        "seed": deal,
        "environment": {"kind": "labelled", "path": str(path)},
        "algorithm": {"name": "linear", "mixing": mixing},
        "engine": {"kind": "local"},
    }
    return fedftrl.run(spec).summary["wrong_choices"]


def wrong(table: str) -> None:
    def show(name: str, errs: Callable[[Path, int], float]) -> None:
        shares = [100 * errs(Path(table), deal) for deal in range(10)]
        half = 2.262 * statistics.stdev(shares) / 10**0.5
        print(f"{statistics.fmean(shares):5.1f}% ± {half:.1f}  {name}", flush=True)

    show("linear, 16 agents", partial(we_err, "auto"))
    show("linear, one central learner", partial(we_err, "central"))
    best = min(VW_SETTINGS, key=lambda one: rival_errs(vowpal_wabbit, one, Path(table), 1000))
    show(f"Vowpal Wabbit, {best}", partial(rival_errs, vowpal_wabbit, best))
    show("MABWiser, LinUCB", partial(rival_errs, mabwiser, BONUS_AND_RIDGE))


def microseconds(step: Step, contexts: list[dict[str, float]], arms: int) -> float:
    """Of the whole process's CPU time, over several ticks, so a site's own thread counts."""
    began, count = time.process_time(), 0
    while (spent := time.process_time() - began) < 0.5:
        for n, context in enumerate(contexts):
            step(context, n % arms)
        count += len(contexts)
    return 1e6 * spent / count


def speed() -> None:
    """Ours has its defaults, with privacy and a state folder, and learns on its own thread."""
    for arms, d in (10, 17), (100, 17), (10, 170):
        contexts = named(np.random.default_rng(0).uniform(-1, 1, (200, d - 1)))
        site = {"name": "a", "arms": arms, "features": {name: [-1, 1] for name in contexts[0]}}
        with (
            tempfile.TemporaryDirectory() as folder,
            fedftrl.Agent(site | {"state": f"{folder}/private"}) as private,
            fedftrl.Agent(site | OPEN | {"state": f"{folder}/open"}) as unhidden,
        ):
            steps = {
                "linear": ours(private),
                "linear, no privacy": ours(unhidden),
                "Vowpal Wabbit, tuned": vowpal_wabbit(arms, VW_SETTINGS[1]),
                "Vowpal Wabbit, cb_explore": vowpal_wabbit(arms, None),
                "MABWiser, LinUCB": mabwiser(arms, BONUS_AND_RIDGE),
            }
            timed = {name: partial(microseconds, s, contexts, arms) for name, s in steps.items()}
            taken = medians(timed, 5)
        print(f"K = {arms}, d = {d}")
        for name, each in taken.items():
            print(f"{each:9.1f} µs  {each / taken['linear']:6.2f}×  {name}", flush=True)
        if (arms, d) == (10, 17):
            fastest = min(each for name, each in taken.items() if "linear" not in name)
            verdict("times as fast as the fastest rival", fastest / taken["linear"], least=1)


def learning(keys: dict, seed: int) -> tuple[int, float]:
    """Four sites on a ring serve 40,000 requests in all. Returns how many it takes until 90% of the
    last 1,000 choices are on their best arm for good, and the share of the last 4,000 that are."""
    network, dice = Network(seed, features=FEATURES, **keys), random.Random(seed)
    agents = network.start_all({n: [(n - 1) % 4, (n + 1) % 4] for n in range(4)})
    right = serve(network, agents, 1000, 10, dice)
    for agent in agents:
        agent.close()
    short = np.flatnonzero(np.convolve(right, np.ones(1000))[: len(right)] < 900)
    return short[-1] + 2, statistics.fmean(right[-4000:])


def sites(first: str = "0") -> None:
    for name, keys in ("default privacy", {}), ("no privacy", OPEN):
        seeds = range(int(first), int(first) + 10)
        taken, late = np.sort([learning(keys, seed) for seed in seeds], axis=0).T
        print(f"{name}: {np.median(taken):,.0f} requests (median), from {taken[0]:,.0f} to "
              f"{taken[-1]:,.0f}; late, {late.mean():.1%}, at least {late[0]:.1%}")  # fmt: skip


if __name__ == "__main__":
    {"wrong": wrong, "speed": speed, "sites": sites}[sys.argv[1]](*sys.argv[2:])
