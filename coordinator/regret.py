"""Regret, from the oracle's own view of the environment and the arms that were played."""

from dataclasses import dataclass

import numpy as np

from fedftrl.base.arrays import Actions, Floats
from fedftrl.base.kernels import kernel


@dataclass(frozen=True)
class Regret:
    """Each curve is (T,). Round t compares with the best arm of rounds 1…t."""

    mean: Floats
    least: Floats
    most: Floats
    uniform: Floats
    per_agent: Floats
    """(V,) after the last round."""
    over_requests: tuple[float, float] | None = None

    @property
    def totals(self) -> tuple[float, float]:
        """Over all requests that count: the agents' regret, and that of uniform play."""
        counted = np.count_nonzero(~np.isnan(self.per_agent))
        return self.over_requests or (
            float(np.nansum(self.per_agent)),
            float(counted * self.uniform[-1]),
        )


def count_regret(global_losses: Floats, actions: Actions) -> Regret:
    curves, per_agent = np.empty((4, len(actions))), np.zeros(actions.shape[1])
    _accumulate(np.require(global_losses, np.float64, ["C", "W"]), actions, curves, per_agent)
    return Regret(curves[0], curves[1], curves[2], curves[3], per_agent)


@kernel
def _accumulate(losses: Floats, actions: Actions, curves: Floats, paid: Floats) -> None:
    """An agent that is down is charged uniform play."""
    by_arm, uniform, best = np.zeros(losses.shape[1]), 0.0, 0.0
    for t in range(len(actions)):
        at_random, best = 0.0, np.inf
        for k in range(len(by_arm)):
            at_random += losses[t, k] / len(by_arm)
            by_arm[k] += losses[t, k]
            best = min(best, by_arm[k])
        uniform += at_random
        total, least, most = 0.0, np.inf, -np.inf
        for v in range(len(paid)):
            paid[v] += losses[t, actions[t, v]] if actions[t, v] >= 0 else at_random
            regret = paid[v] - best
            total, least, most = total + regret, min(least, regret), max(most, regret)
        curves[0, t], curves[1, t], curves[2, t] = total / len(paid), least, most
        curves[3, t] = uniform - best
    for v in range(len(paid)):
        paid[v] -= best


def disagreement(x: Floats) -> Floats:
    """(T,): the largest total variation distance of an agent's x from the agents' mean x."""
    distances = np.zeros(len(x))
    for t, rows in enumerate(x):
        up = rows[~np.isnan(rows[:, 0])]
        if len(up):
            distances[t] = np.abs(up - up.mean(axis=0)).sum(axis=1).max() / 2
    return distances
