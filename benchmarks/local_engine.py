"""The local engine against a vectorised NumPy FedFTRL on one thread, and how its time grows.

The NumPy version is timed with two solvers: SciPy's closed form, and the product's own Newton
method written in NumPy, which is the harder one to beat. The local engine is timed through
`fedftrl.run`, from the spec to the result.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")

import time
from functools import partial

import numpy as np
from scipy.sparse import csr_array, diags_array
from side_by_side import medians, plan_of, verdict
from solver import scipy_solve

import fedftrl
from fedftrl.agents.maths.rates import Rates
from fedftrl.base.arrays import Floats

REGRET = {}


def newton(losses: Floats, a: float, b: float, y: Floats) -> Floats:
    """The product's own warm-started joint Newton step, over all rows at once."""
    gaps = losses - losses.min(axis=1, keepdims=True)
    while True:
        root = np.exp(-y)
        x, scale = root * root, 1 / (a + 2 * b * root)
        slope, offset = root * scale, (root * (gaps - 2 * b * y) - a) * scale
        short = 0.5 * (x.sum(axis=1) - 1) - np.einsum("vk,vk->v", x, offset)
        step = slope * (short / np.einsum("vk,vk->v", x, slope))[:, None] + offset
        y += np.clip(step, -1, 1)
        if np.abs(step).max() < 1e-6:
            return np.exp(-2 * y)


def numpy_fedftrl(agents: int, solver: str) -> float:
    plan = plan_of({"topology": {"agents": agents}, "engine": {"kind": "local"}})
    (V, K, T, D), graph = list(vars(plan.world).values())[:4], plan.network.graph
    heard = csr_array((plan.network.weights, graph.neighbours, graph.starts))
    P = csr_array(heard + diags_array(1 - heard.sum(axis=1)))
    mix = P.toarray() if V < 100 else P
    means, rates, rows = plan.environment.means, Rates(plan.world, "tuned", 1.0), np.arange(V)
    draws, global_losses = np.random.default_rng(0), plan.global_losses[0]

    began = time.perf_counter()
    L, y, due = np.zeros((V, K)), np.full((V, K), 0.5 * np.log(K)), np.zeros((T + D + 2, K))
    actions, multiplier = np.empty((T, V), dtype=np.int64), np.full((V, 1), rates.at(1)[0])
    for t in range(1, T + 1):
        a, b, floor = rates.at(t)
        x = newton(L, a, b, y) if solver == "Newton" else scipy_solve(L, a, b, multiplier)
        arms = np.minimum((x.cumsum(axis=1) < draws.random((V, 1))).sum(axis=1), K - 1)
        losses = np.clip(means[rows, arms] + 0.1 * draws.standard_normal(V), 0, 1)
        chance = x[rows, arms]
        truncated = losses / np.maximum(chance, floor)
        due[t + D + 1] = np.bincount(arms, losses / chance - truncated, K)
        L = mix @ L + due[t]
        L[rows, arms] += V * truncated
        actions[t - 1] = arms
    REGRET[solver] = global_losses[actions].sum() / V - T * global_losses.min()
    return time.perf_counter() - began


def ours(agents: int = 16, arms: int = 20, rounds: int = 3000) -> float:
    spec = {"rounds": rounds, "topology": {"agents": agents}, "environment": {"arms": arms}}
    began = time.perf_counter()
    REGRET["ours"] = fedftrl.run(spec | {"engine": {"kind": "local"}}).summary["regret"]["mean"]
    return time.perf_counter() - began


if __name__ == "__main__":
    ours()
    for agents, turns in (16, 9), (1024, 3):
        rivals = {name: partial(numpy_fedftrl, agents, name) for name in ("SciPy", "Newton")}
        took = medians({"ours": partial(ours, agents), **rivals}, turns)
        print(f"{agents} agents: {took['ours']:.3f} s (regret {REGRET['ours']:.0f})")
        for name in rivals:
            rival = f"NumPy with {name}, {took[name]:.3f} s (regret {REGRET[name]:.0f})"
            verdict(f"  times faster than {rival}", took[name] / took["ours"], least=5)
    base = {"agents": 100, "arms": 20, "rounds": 3000}
    tenfold = {key: partial(ours, **base | {key: 10 * size}) for key, size in base.items()}
    took = medians({"base": partial(ours, **base), **tenfold}, 3)
    print(f"100 agents, 20 arms, 3000 rounds: {took['base']:.3f} s")
    for key in base:
        verdict(f"  with ten times the {key}", took[key] / took["base"], most=12)
