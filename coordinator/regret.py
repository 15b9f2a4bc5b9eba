"""Regret, from the oracle's own view of the environment and the arms that were played.

After round t, an agent is compared with a rival that plays one arm at all of that agent's requests:
the arm with the least global loss in the agent's rounds so far. Where that arm is not available,
the rival plays the available arm that is best over the whole run. Where requests have contexts, it
plays the best arm of each. A request that finds its agent down is charged uniform play.
"""

from dataclasses import dataclass

import numpy as np

from fedftrl.base.arrays import Actions, Bools, Floats, Ints
from fedftrl.base.kernels import inlined, kernel
from fedftrl.coordinator.demand import Demand

_TIE = 1e-12


@dataclass(frozen=True)
class Regret:
    """Each array has one number for each round, but for `per_agent`."""

    mean: Floats
    least: Floats
    most: Floats
    uniform: Floats
    requests: Floats
    """How many count in the round."""
    on_best_of_run: Floats
    """How many of them got the best arm of the whole run, among those that they could get."""
    on_best_of_round: Floats
    """How many got the best of that round."""
    per_agent: Floats
    """(V,) after the last round. It is NaN for an agent that never counts."""
    dynamic: float
    """The agents' mean, against the best arm of each round."""
    total: float
    uniform_total: float
    mean_loss: float
    """The expected loss of a request, from 0 to 1."""

    def share_on_best(self) -> float:
        return float(self.on_best_of_run.sum() / max(1, self.requests.sum()))


def count_regret(
    demand: Demand,
    global_losses: Floats,
    actions: Actions,
    stretches: list[tuple[slice, Bools]],
    rounds: slice,
    worth: Floats,
    unit: float,
) -> Regret:
    """An agent's regret counts `worth` times in the curves, and a loss of 1 is worth `unit`."""
    agents, arms = len(worth), global_losses.shape[1]
    worth = np.where(np.any([counted for _, counted in stretches], axis=0), unit * worth, 0)
    ranks = global_losses[rounds].sum(axis=0).argsort(kind="stable").argsort().astype(np.float64)
    curves, sums = np.zeros((rounds.stop - rounds.start, 7)), np.zeros((agents, 4))
    by_arm = np.zeros((agents, 2, arms))
    for span, counted, arrivals, played in demand.requests(actions, stretches, rounds, arms):
        own, available = demand.own_losses(arrivals), demand.traffic.available(arrivals)
        _charge(
            np.require(global_losses[span], np.float64, ["C", "W"]),
            np.empty((0, arms)) if own is None else own,
            np.empty((0, arms), dtype=bool) if available is None else available,
            ranks,
            np.searchsorted(arrivals.rounds, np.arange(span.start, span.stop + 1), side="right"),
            arrivals.rows,
            played,
            counted,
            worth,
            by_arm,
            sums,
            curves[span.start - rounds.start : span.stop - rounds.start],
        )
    paid, at_random, least, rival = sums.T
    mean, lowest, highest, uniform, requests, of_run, of_round = curves.T
    return Regret(
        *(mean, lowest, highest, uniform, requests, of_run, of_round),
        per_agent=np.where(worth > 0, (paid - rival) * worth, np.nan),
        dynamic=float(((paid - least) * worth)[worth > 0].mean()),
        total=unit * float((paid - rival).sum()),
        uniform_total=unit * float((at_random - rival).sum()),
        mean_loss=float(paid.sum() / max(1, requests.sum())),
    )


@kernel
def _charge(
    losses: Floats,
    own: Floats,
    available: Bools,
    ranks: Floats,
    ends: Ints,
    rows: Ints,
    arms: Actions,
    counted: Bools,
    worth: Floats,
    by_arm: Floats,
    sums: Floats,
    curves: Floats,
) -> None:
    """Go through some rounds, in which round t has the requests from ends[t] to ends[t + 1].

    `own` and `available` have a row for each request, or no rows. For each agent, `by_arm` holds
    each arm's global loss so far, and what a rival with that arm has lost. `sums` holds what the
    agent, uniform play, each round's best arm and the present rival have lost.
    """
    varied, every_arm = len(own) + len(available) > 0, np.ones(len(ranks), dtype=np.bool_)
    scored = np.count_nonzero(worth)
    for t in range(len(losses)):
        expected, allowed = losses[t], every_arm
        at_random, least, best = _options(expected, allowed, ranks)
        for i in range(ends[t], ends[t + 1]):
            v, arm = rows[i], arms[i]
            if varied:
                expected = own[i] if len(own) else expected
                allowed = available[i] if len(available) else allowed
                at_random, least, best = _options(
                    expected, allowed, expected if len(own) else ranks
                )
                for k in range(len(ranks)):
                    by_arm[v, 1, k] += expected[k if allowed[k] and not len(own) else best]
            else:
                for k in range(len(ranks)):
                    by_arm[v, 1, k] += losses[t, k]
            paid = expected[arm] if arm >= 0 else at_random
            sums[v, 0] += paid
            sums[v, 1] += at_random
            sums[v, 2] += least
            curves[t, 4] += 1
            curves[t, 5] += paid <= least if len(own) else arm == best
            curves[t, 6] += arm >= 0 and paid <= least + _TIE
        total, lowest, highest, uniform = 0.0, np.inf, -np.inf, 0.0
        for v in range(len(worth)):
            if counted[v]:
                leader, lead = 0, np.inf
                for k in range(len(ranks)):
                    by_arm[v, 0, k] += losses[t, k]
                    if by_arm[v, 0, k] < lead:
                        leader, lead = k, by_arm[v, 0, k]
                sums[v, 3] = by_arm[v, 1, leader]
            if worth[v]:
                regret = (sums[v, 0] - sums[v, 3]) * worth[v]
                total, lowest, highest = total + regret, min(lowest, regret), max(highest, regret)
                uniform += (sums[v, 1] - sums[v, 3]) * worth[v]
        curves[t, 0], curves[t, 1], curves[t, 2] = total / scored, lowest, highest
        curves[t, 3] = uniform / scored


@inlined
def _options(expected: Floats, allowed: Bools, order: Floats) -> tuple[float, float, int]:
    """Of the allowed arms: their mean loss, their least loss, and the first of them in `order`."""
    total, count, least, best = 0.0, 0, np.inf, -1
    for k in range(len(expected)):
        if allowed[k]:
            total, count, least = total + expected[k], count + 1, min(least, expected[k])
            if best < 0 or order[k] < order[best]:
                best = k
    return total / count, least, best


def disagreement(x: Floats) -> Floats:
    """(T,): the largest total variation distance of an agent's x from the agents' mean x."""
    distances = np.zeros(len(x))
    for t, rows in enumerate(x):
        up = rows[~np.isnan(rows[:, 0])]
        if len(up):
            distances[t] = np.abs(up - up.mean(axis=0)).sum(axis=1).max() / 2
    return distances
