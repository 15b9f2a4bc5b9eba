"""Two more views of a run: each agent by its own losses, and when the network settled."""

import math

import numpy as np

from fedftrl.base.arrays import Actions, Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.coordinator.plan import Plan
from fedftrl.coordinator.regret import Regret
from fedftrl.environments.environment import HasOwnLosses

_REQUESTS_IN_A_WINDOW = 100


def own_regrets(plan: Plan, actions: Actions) -> Floats:
    """(V,) against each agent's own best arm, by its own expected losses, in the user's units.

    It is NaN for an agent that never counts, and where requests differ in what is best.
    """
    world, demand, environment = plan.world, plan.demand, plan.environment
    if plan.requests.available < 1 or world.features or not isinstance(environment, HasOwnLosses):
        return np.full(world.agents, np.nan)
    paid, by_arm = np.zeros(world.agents), np.zeros((world.agents, world.arms))
    for rounds, counted, means in plan.counted.own_losses(environment):
        played = actions[demand.during(rounds)].ravel()
        _charge(means, demand.counts[rounds], played, counted, paid, by_arm)
    ever = np.any([counted for _, counted in plan.counted.stretches], axis=0) & (plan.weights > 0)
    return np.where(ever, (paid - by_arm.min(axis=1)) * plan.scale.span, np.nan)


@kernel
def _charge(
    means: Floats, counts: Ints, arms: Actions, counted: Bools, paid: Floats, by_arm: Floats
) -> None:
    """`means` is (rounds, V, K), or (1, V, K) for all the rounds. Being down is uniform play."""
    i, requests = 0, np.zeros(len(paid))
    for t, v in np.ndindex(counts.shape):
        now, count = min(t, len(means) - 1), int(counts[t, v])
        if counted[v]:
            for arm in arms[i : i + count]:
                paid[v] += means[now, v, arm] if arm >= 0 else means[now, v].mean()
            requests[v] += count
            if len(means) > 1 or t == len(counts) - 1:
                for k in range(by_arm.shape[1]):
                    by_arm[v, k] += requests[v] * means[now, v, k]
                requests[v] = 0
        i += count


def settled_round(regret: Regret) -> int | None:
    """The round from which the best arm had most of every hundred requests, if that was so for at
    least the last tenth of the run. A request with a context or a limit has its own best arm."""
    rounds, requests = len(regret.requests), 1 + regret.requests.sum()
    lead = np.append(0, 2 * regret.on_best_of_run - regret.requests)
    tenth = max(1, rounds // 10)
    width = min(tenth, math.ceil(_REQUESTS_IN_A_WINDOW * rounds / requests))
    running = lead.cumsum()
    behind = np.flatnonzero(running[width:] < running[:-width])  # windows after that round
    first = int(behind[-1]) + 2 if len(behind) else 1
    return first if first <= rounds - tenth + 1 and running[-1] > running[first - 1] else None
