"""`thompson`: an offer is s·m, s and s²/n for each arm, so it gives away a mean and a count.

An agent adds the changes in its offer, whose running sum is the offer. From one step to the next,
n grows by an arm's pulls, and n·m by their losses. Under batch noise that shows a noisy batch.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedftrl.audits.guessing import Guess, Guesser, unread
from fedftrl.audits.unmasking import PartSums
from fedftrl.audits.unmixing import EXACT, Tracks, plainest
from fedftrl.audits.view import Reading, View
from fedftrl.base.arrays import Floats, Ints

_VAGUE = 1.0
"""The error of a reading that is only a mean."""


def read(view: View) -> Iterator[tuple[int, Reading]]:
    tracks = [Tracks(view, channel) for channel in range(3)]
    for link, neighbour in enumerate(view.earshot.tolist()):
        added = [plainest(track.equation(link)) for track in tracks]
        arms, pulls, losses, means = _steps(*added)
        others = np.sort(np.abs(added[0]), axis=1)[:, -2]  # gossip that is not explained
        alone = (np.abs(pulls - 1) < 0.5) & (others < EXACT)
        reading = unread(view)
        if 2 * (others < EXACT).sum() < len(others):  # its value then says more than its additions
            with np.errstate(all="ignore"):
                means = (tracks[0].values[1 + link] / tracks[1].values[1 + link])[:-1]
            arms = reading.arms[:-1]
            means = means[np.arange(len(arms)), arms]
        reading.arms[:-1], reading.losses[:-1] = arms, np.where(alone, losses, means)
        yield neighbour, replace(reading, errors=np.append(~alone * _VAGUE, 0))


def guess(view: View, guesser: Guesser, parts: list[PartSums]) -> Iterator[Guess]:
    for _, agents, waves, sums in parts:
        arms, pulls, losses, means = _steps(*sums[:3])
        own = (len(agents) == 1) & (pulls > 0.5)
        centre = np.append(np.where(own, losses, means), np.nan)
        deviation = guesser.spread * np.sqrt(1 - own / pulls.clip(1))
        for wave in waves.T:
            yield guesser.decide(arms[wave], centre[wave], deviation[wave])


def _steps(*added: Floats) -> tuple[Ints, Floats, Floats, Floats]:
    """For each step: the arm pulled most, its pulls, their mean loss, and its mean so far.

    A step that changes nothing has the arm of the one before.
    """
    losses, says, errors = np.cumsum(added, axis=1)
    with np.errstate(all="ignore"):
        tried = (says > EXACT) & (errors > 0)
        counts, means = np.where(tried, says**2 / errors, 0), np.where(tried, losses / says, 0)
        pulls, summed = np.diff([counts, counts * means], axis=1, prepend=0)
        steps = np.arange(len(pulls))
        latest = np.maximum.accumulate(steps * (pulls.max(axis=1) > 0.5))
        cells = steps, pulls.argmax(axis=1)[latest]
        return cells[1], pulls[cells], summed[cells] / pulls[cells], means[cells]
