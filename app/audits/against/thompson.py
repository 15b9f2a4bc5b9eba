"""The attack on `thompson`, whose agents share a mean loss, a count and each arm's precision.

An agent gossips the changes in these statistics, so a running sum recovers them. From one step to
the next, count times mean grows by the losses, and the pulled arm gains the most precision. Under
batch noise this reveals only a noisy batch.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedftrl.audits.guessing import Guess, Guesser, unread
from fedftrl.audits.unmasking import PartSums
from fedftrl.audits.unmixing import EXACT, Tracks
from fedftrl.audits.view import Reading, View
from fedftrl.base.arrays import Floats, Ints

_VAGUE = 1.0
"""The error of a reading that is only a mean."""
_PLAIN_GAIN = 0.15
"""The gain in precision, in pulls, that shows an arm was pulled. The leading arm gains less."""


def read(view: View) -> Iterator[tuple[int, Reading]]:
    tracks = [Tracks(view, channel) for channel in range(5)]
    for link, neighbour in enumerate(view.earshot.tolist()):
        equations = [track.equation(link) for track in tracks]
        # Under the right weights, the degrees of freedom grow by whole numbers.
        guesses = equations[3].guesses
        freedoms = np.array([equations[3].added(weights)[:, 1] for weights in guesses])
        explained = np.abs(freedoms - freedoms.round()) < EXACT
        best = int(explained.sum(axis=1).argmax())
        arms, pulls, losses, means = _steps(*(each.added(guesses[best]) for each in equations))
        alone, reading = np.abs(pulls - 1) < EXACT, unread(view)
        if 2 * explained[best].sum() < len(pulls):  # its value then says more than its additions
            values = [track.values[1 + link, :-1] for track in tracks]
            arms, alone = reading.arms[:-1], np.zeros_like(alone)
            means = _means(values[0], values[1], values[4])[np.arange(len(arms)), arms]
        reading.arms[:-1], reading.losses[:-1] = arms, np.where(alone, losses, means)
        yield neighbour, replace(reading, errors=np.append(np.where(alone, 0, _VAGUE), 0))


def guess(view: View, guesser: Guesser, parts: list[PartSums]) -> Iterator[Guess]:
    for _, agents, waves, sums in parts:
        arms, pulls, losses, means = _steps(*sums)
        own = (len(agents) == 1) & (pulls > 0.5)
        centre = np.append(np.where(own, losses, means), np.nan)
        deviation = guesser.spread * np.sqrt(np.where(own, 1 - 1 / pulls.clip(1), 1))
        for wave in waves.T:
            yield guesser.decide(arms[wave], centre[wave], deviation[wave])


def _steps(*added: Floats) -> tuple[Ints, Floats, Floats, Floats]:
    """For each step: the arm pulled most, all pulls, their mean loss, and that arm's mean."""
    effects, says, errors, spread, level = (np.cumsum(each, axis=0) for each in added)
    with np.errstate(all="ignore"):
        tried = (says > EXACT) & (errors > 0)
        precisions = np.where(tried, says**2 / errors, 0)
        before = np.vstack([0 * precisions[:1], precisions[:-1]])
        common = np.median(np.where(before > 0, precisions / before, 1), axis=1)
        variance = (spread[:, :1] + 0.25) / (spread[:, 1:] + 1)
        gains = (precisions - before * common[:, None]) * variance
        gains[tried & (before == 0)] = np.inf
        plain = gains.max(axis=1) > _PLAIN_GAIN
        arms = np.where(plain, gains.argmax(axis=1), before.argmax(axis=1))
        counts = spread[:, 1] + tried.sum(axis=1) * level[:, 1].round()
        lost = counts * np.nan_to_num(level[:, 0] / level[:, 1])
        pulls, summed = np.diff([counts, lost], prepend=0)
        return arms, pulls, summed / pulls, _means(effects, says, level)[np.arange(len(arms)), arms]


def _means(effects: Floats, says: Floats, level: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.where(says > EXACT, effects / says + level[:, :1] / level[:, 1:], np.nan)
