"""How agents pool their estimates of the arms' effects.

Pooling pulls would be biased where agents differ and pull in different proportions. So each agent
*offers* its own effect for each arm with a *say*, and adds the change in its offer to the channels.
The channels then hold the mean offer.
"""

import math
from typing import NamedTuple

import numpy as np

from fedftrl.agents.algorithm import Block
from fedftrl.base.arrays import Arrays, Floats, Ints
from fedftrl.base.kernels import inlined, kernel

Channels = Arrays
"""For each arm: say times effect, say, and say squared times variance. Then the squared residuals
with their degrees of freedom, and the mean loss with a say."""

_MOST_VARIANCE = 0.25
_TASTES = 2.5
"""Agents' effects may differ by about this many times m(1 − m), where m is the mean loss. An agent
has half its full say on an effect that it knows that well."""


class Totals(NamedTuple):
    """An agent's sums over all its outcomes, and its last offer."""

    pulls: Floats
    lost: Floats
    """(rows, K) each arm's outcomes, and their loss."""
    heard: Floats
    noise: Floats
    """(rows,) all outcomes, and the variance that privacy noise has added to their loss."""
    own_spread: Floats
    """(rows, 2) squared residuals, and their degrees of freedom."""
    offered: Floats
    offered_totals: Floats
    """(rows, 3, K) and (rows, 2, 2)"""

    @classmethod
    def on(cls, block: Block) -> "Totals":
        arms = block.world.arms
        shapes = (arms,), (arms,), (), (), (2,), (3, arms), (2, 2)
        return cls(*(block.state(*shape, fades=True) for shape in shapes))


class View(NamedTuple):
    """What the channels say to each row. It is worked out afresh, and is no state."""

    effects: Floats
    deviations: Floats
    """(rows, K) each arm's loss less the mean loss, and its standard error."""
    means: Floats
    widths: Floats
    """(rows,) the mean loss m; and 1, or less if losses keep to one end of their range."""
    coins: Floats
    variances: Floats
    """(rows,) m(1 − m), where m is measured in that width, and the variance of one loss."""
    randomness: Floats
    """(rows,) that variance over m(1 − m): 1 for coin flips, and 0 for losses that never vary."""
    outcomes: Floats
    """(rows,) about how many all agents have had."""
    maturity: Floats
    """(rows,) 1, or less while rewards are rare and there have been under some thousands."""
    standing: Floats
    """(rows,) the row's full say, over the mean say on the best-known arm; 0 without outcomes."""

    @classmethod
    def on(cls, block: Block) -> "View":
        rows = len(block.rows)
        return cls(*np.empty((2, rows, block.world.arms)), *np.empty((8, rows)))


@kernel
def count(
    pulls: Floats, lost: Floats, heard: Floats, noise: Floats,
    rows: Ints, arms: Ints, losses: Floats, counts: Floats, dose: float,
) -> None:  # fmt: skip
    for i, row in enumerate(rows):
        pulls[row, arms[i]] += counts[i]
        heard[row] += counts[i]
        lost[row, arms[i]] += counts[i] * losses[i]
        noise[row] += dose


@kernel
def offer(
    totals: Arrays, effects: Floats, precisions: Floats, coins: Floats, widths: Floats, rounds: int,
    renewed: Floats, values: Channels, added: Channels,
) -> None:  # fmt: skip
    """A full say is the agent's outcomes a round over `rounds`, or 1 if that is 0."""
    pulls, lost, heard, noise, spread, offered, offered_totals = totals
    for row, outcomes in enumerate(heard):
        full = outcomes / rounds if rounds else 1.0
        # Effects are known only up to a constant, so each agent counts them from its mean loss.
        pulled = max(1e-300, pulls[row].sum())
        centre, mean = (pulls[row] * effects[row]).sum() / pulled, lost[row].sum() / pulled
        enough = 1 / (_TASTES * coins[row] * widths[row]) ** 2
        for k in range(effects.shape[1]):
            error = full / (precisions[row, k] + enough)
            say = precisions[row, k] * error
            for j, number in enumerate((say * (effects[row, k] - centre), say, say * error)):
                renewal = renewed[row] * (offered[row, j, k] - values[j][row, k])
                added[j][row, k] += number - offered[row, j, k] + renewal
                offered[row, j, k] = number
        squares, freedom = spread[row, 0], spread[row, 1]
        say = full if pulled > 1e-9 else 0.0
        if noise[row]:  # single losses are not seen, and Bernoulli ones would spread most
            squares = max(outcomes * mean * (1 - mean), min(math.sqrt(noise[row]), outcomes / 4))
            freedom = outcomes
        for j, pair in enumerate(((squares, freedom), (say * mean, say))):
            for k, number in enumerate(pair):
                renewal = renewed[row] * (offered_totals[row, j, k] - values[3 + j][row, k])
                added[3 + j][row, k] += number - offered_totals[row, j, k] + renewal
                offered_totals[row, j, k] = number


@kernel
def read(seen: Arrays, sums: Arrays, values: Channels, rounds: int, reach: Ints) -> None:
    view, own = View(*seen), Totals(*sums)
    effects, deviations, means, widths, coins, variances, randomness = view[:7]
    losses, says, errors, spread, level = values
    offered, totals, arms = own.offered, own.offered_totals, losses.shape[1]
    for row, outcomes in enumerate(own.heard):
        agents = reach[row]
        squares, freedom = agents * max(0.0, spread[row, 0]), agents * max(0.0, spread[row, 1])
        loss, say = level[row, 0], level[row, 1]
        if not say > totals[row, 1, 1] / (2 * agents):  # the network has yet to answer
            loss, say = totals[row, 1, 0], totals[row, 1, 1]
        mean = min(1.0, max(0.0, loss / say)) if say > 1e-12 else 0.5
        width = 1.0 if own.noise[row] else _width(mean, squares / max(1.0, freedom), freedom)
        variance = min(_MOST_VARIANCE, (_MOST_VARIANCE * width**2 + squares) / (1 + freedom))
        middle = width / 2 if mean < 0.5 else 1 - width / 2
        mean = (mean * (freedom + 1) + middle) / (freedom + 2)
        share = min(0.5, min(mean, 1 - mean) / width)
        coin = share * (1 - share)
        # A few coin flips are less sure than a normal law says, as in Bernstein's bound.
        skew = (3 + 0.5 / max(variance / width**2, coin)) / width
        # Gossip overshoots while an offer spreads, but no arm has more than all the pulls.
        least = variance / (1 + freedom + agents * arms)
        known, total, most = 0, 0.0, 1e-300
        for k in range(arms):
            loss, say, most = losses[row, k], says[row, k], max(most, says[row, k])
            error = max(abs(errors[row, k]), offered[row, 2, k] / agents)
            if not say > offered[row, 1, k] / (2 * agents):
                loss, say = offered[row, 0, k], offered[row, 1, k]
                error = offered[row, 2, k] * agents
            if say > 1e-12:
                error = max(error / (agents * say**2), least)
                deviations[row, k] = min(1.0, max(1e-9, math.sqrt(error + (skew * error) ** 2)))
                effects[row, k] = min(2.0, max(-2.0, loss / say))
                known, total = known + 1, total + effects[row, k]
            else:
                deviations[row, k] = 0
        for k in range(arms):
            if not deviations[row, k]:
                effects[row, k], deviations[row, k] = total / max(1, known), 0.5
        means[row], widths[row], coins[row], variances[row] = mean, width, coin, variance
        randomness[row], view.outcomes[row] = min(1.0, variance / width**2 / coin), 1 + freedom
        view.maturity[row] = 1 - (1 - 4 * coin) * 1000 / (freedom * coin + 1000)
        full = outcomes / rounds if rounds else 1.0
        view.standing[row] = full / most if outcomes else 0.0


@inlined
def _width(mean: float, variance: float, outcomes: float) -> float:
    """A range may be far wider than the losses in it, and the priors are then scaled down to them.
    Their size is the mean square over the mean, from the nearer end, which is 1 for a coin."""
    near = min(mean, 1 - mean)
    if near < 1e-12 or outcomes < 10:
        return 1.0
    return min(1.0, 4 * (near + variance / near))
