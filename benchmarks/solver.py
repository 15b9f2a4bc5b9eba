"""The solver against batched SciPy, on the rounds of a real run at K = 20. Both start warm."""

import time
from functools import partial

import numpy as np
from scipy.special import wrightomega
from side_by_side import medians, plan_of, verdict

from fedftrl.agents.maths.rates import Rates
from fedftrl.agents.maths.solver import cold_start, solve
from fedftrl.base.arrays import Floats
from fedftrl.coordinator.local_engine import local_host

Round = tuple[Floats, float, float]


def scipy_solve(losses: Floats, a: float, b: float, multiplier: Floats) -> Floats:
    """Newton on each row's multiplier, which is updated in place."""
    gaps = losses - losses.min(axis=1, keepdims=True)
    while True:
        omega = wrightomega((gaps + multiplier) / (2 * b) + np.log(a / (2 * b)))
        x = (a / (2 * b * omega)) ** 2
        excess = x.sum(axis=1, keepdims=True) - 1
        if np.abs(excess).max() < 1e-10:
            return x
        multiplier += excess * b / (x / (1 + omega)).sum(axis=1, keepdims=True)
        np.maximum(multiplier, a, out=multiplier)


def recorded(agents: int, rounds: int) -> list[Round]:
    plan = plan_of({"topology": {"agents": agents}, "engine": {"kind": "local"}})
    host, rates = local_host(plan), Rates(plan.world, "tuned", 1.0)
    history = []
    for t in range(1, rounds + 1):
        history.append((host.block.channels[0].value.copy(), *rates.at(t)[:2]))
        host.play(t, t)
    return history


def ours(history: list[Round], x: Floats) -> float:
    warm, began = np.full_like(x, cold_start(20)), time.perf_counter()
    for losses, a, b in history:
        solve(losses, a, b, warm, x)
    return (time.perf_counter() - began) / len(history) / len(x)


def theirs(history: list[Round], x: Floats) -> float:
    multiplier, began = np.full((len(x), 1), history[0][1]), time.perf_counter()
    for losses, a, b in history:
        x[:] = scipy_solve(losses, a, b, multiplier)
    return (time.perf_counter() - began) / len(history) / len(x)


if __name__ == "__main__":
    for agents, rounds in (16, 3000), (1024, 300):
        history, (x, same) = recorded(agents, rounds), np.empty((2, agents, 20))
        took = medians(
            {"ours": partial(ours, history, x), "scipy": partial(theirs, history, same)}, 5
        )
        np.testing.assert_allclose(x, same, rtol=1e-8)
        print(
            f"{agents} rows: {took['ours'] * 1e6:.2f} µs a row; SciPy {took['scipy'] * 1e6:.2f} µs"
        )
        verdict("  times faster", took["scipy"] / took["ours"], least=4)
