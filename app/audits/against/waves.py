"""The attack on averages under exact mixing, where a wave sums a few rounds of several agents.

All agents hold the same totals, so each one's distribution x is known, but not its random draws. A
sum thus shows losses without their agent or round. The fewer pulls it has, the more it tells.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from fedftrl.audits.guessing import TOLERANCE, Guess, Guesser
from fedftrl.audits.shadows import distributions
from fedftrl.audits.unmasking import PartSums
from fedftrl.audits.view import View
from fedftrl.base.arrays import Floats, Ints

_MOST_SEARCHED = 12
"""With binary losses, every subset of a sum's pulls is tried, for sums of up to this many."""


def guess(view: View, guesser: Guesser, parts: list[PartSums]) -> Iterator[Guess]:
    """For FedFTRL and FedExp3, where a pull adds scale·ℓ/x to its arm's column."""
    x = distributions(view)
    scale = view.world.agents if view.recipe.name == "fedftrl" else 1
    for _, agents, waves, (sums, *_) in parts:
        sums = np.where(sums > 2 * len(agents) * view.waves[0].resolution, sums / scale, 0)
        expected = np.zeros((len(sums) + 1, view.world.arms))
        for place, agent in enumerate(agents):
            np.add.at(expected, waves[:, place], x[agent])
        chosen, pulls = _best_bets(sums, expected[:-1], guesser.spread)
        for place, agent in enumerate(agents.tolist()):
            wave, rounds = waves[:, place], np.arange(view.world.rounds)
            arms = np.where(wave < 0, x[agent].argmax(axis=1), chosen[wave])
            centre = sums[wave, arms] * x[agent][rounds, arms] / pulls[wave]
            centre[wave < 0] = np.nan
            deviation = np.where(centre > 0, guesser.spread * np.sqrt(1 - 1 / pulls[wave]), 0)
            if guesser.binary and len(agents) == 1:
                _search(sums, wave, x[agent], arms, centre, deviation)
            yield guesser.decide(arms, centre, deviation)


def _best_bets(sums: Floats, expected: Floats, spread: float) -> tuple[Ints, Floats]:
    """For each wave, the arm whose mean loss is right for the most pulls, and its count of pulls.

    The mean is exactly right for an arm that was pulled once, and right by luck for the usual arm.
    """
    waves, slots = np.arange(len(sums)), expected.sum(axis=1).round().clip(1)
    losses = sums * expected / slots[:, None]
    usual = np.where((sums > 0) | (expected > slots[:, None] / 2), expected, 0).argmax(axis=1)
    others = sums > 0
    others[waves, usual] = False
    most = (slots - others.sum(axis=1)).clip(1)
    elsewhere = slots - expected[waves, usual]
    # Where play is spread out, the other arms are pulled more than once each.
    pulls = np.where(elsewhere > 4, np.minimum(most, expected[waves, usual].clip(1)), most)
    deviation = spread * np.sqrt(1 - 1 / pulls) + 1e-9
    at_the_end = 0.5 - np.abs(losses[waves, usual] / pulls - 0.5)
    luck = np.maximum(2 * ndtr(TOLERANCE / deviation) - 1, ndtr(-at_the_end / deviation))
    alone = np.where(others & (losses < 1 + TOLERANCE), np.exp(-expected / 2), 0)
    better = alone.max(axis=1) > pulls * luck
    return np.where(better, alone.argmax(axis=1), usual), np.where(better, 1, pulls)


def _search(
    sums: Floats, waves: Ints, x: Floats, arms: Ints, centre: Floats, deviation: Floats
) -> None:
    """x differs a little from round to round, so a column's sum says which rounds had a 1."""
    for wave, columns in enumerate(sums):
        rounds = np.flatnonzero(waves == wave)
        if not 0 < len(rounds) <= _MOST_SEARCHED:
            continue
        subsets = np.arange(2 ** len(rounds))[:, None] >> np.arange(len(rounds)) & 1
        arms[rounds], centre[rounds], deviation[rounds] = x[rounds].argmax(axis=1), 0, 0
        for arm in np.flatnonzero(columns):
            best = np.abs(subsets @ (1 / x[rounds, arm]) - columns[arm]).argmin()
            ones = rounds[subsets[best] > 0]
            arms[ones], centre[ones] = arm, 1
