"""The attack on Gossip UCB, whose pull counts ñ reveal some of the arms played.

The estimates θ cross only one edge a round, so between two sightings they sum many pulls and
exchanges. Single losses show only in the first sighting, and for as long as the neighbour exchanges
only with curious agents.
"""

from collections.abc import Iterator

import numpy as np

from fedftrl.audits.guessing import unread
from fedftrl.audits.unmixing import Tracks
from fedftrl.audits.view import Reading, View
from fedftrl.base.arrays import Bools, Floats, Ints

_SHARED = 0.1
"""The error of a loss that is read from the sum of several."""


def read(view: View) -> Iterator[tuple[int, Reading]]:
    estimates, counts, arms = Tracks(view, 0), Tracks(view, 1), view.world.arms
    for link, neighbour in enumerate(view.earshot.tolist()):
        reading = unread(view)
        reading.arms[:arms] = np.arange(arms)[: view.world.rounds]
        # A count that passes all those heard a round before was most likely raised by a pull.
        raised = counts.values[1 + link, 1:] > counts.values[:, :-1].max(axis=0)
        told = np.flatnonzero(raised.any(axis=1) & counts.exact[link, 1:])
        reading.arms[told] = np.where(raised[told], counts.values[1 + link, told + 1], 0).argmax(
            axis=1
        )

        sightings = np.flatnonzero(estimates.seen[link])
        if len(sightings):
            means = estimates.values[1 + link, sightings[0]].copy()
            reading.losses[:arms] = 1 - means
            theirs = estimates.values[1 + link, sightings]
            partners = estimates.values[estimates.heard_by[link, sightings], sightings]
            most = np.where(counts.exact[link, :, None], counts.values[1 + link], np.inf)
            order = _Order(view, most, dict(zip(told.tolist(), reading.arms[told], strict=True)))
            _replay(order, reading, sightings, theirs, (theirs + partners) / 2)
        yield neighbour, reading


class _Order:
    """Works out which arms the index picked, and counts the pulls."""

    def __init__(self, view: View, most: Floats, told: dict[int, int]) -> None:
        self._width = view.recipe.values["confidence"] * view.world.agents
        self._most, self._told = most, told
        self.pooled = bool(view.allies)
        self.pulls = np.ones(view.world.arms)

    def of(self, rounds: range, before: Floats, after: Floats, may: Bools, must: Bools) -> Ints:
        """θ was `before` in the first of these rounds, and about `after` in the others."""
        arms, owed = np.empty(len(rounds), dtype=np.int64), must.copy()
        for place, t in enumerate(rounds):
            index = (after if place else before) + np.sqrt(self._width * np.log(t + 1) / self.pulls)
            allowed = owed if owed.sum() == len(rounds) - place else may
            within = self.pulls < self._most[t + 1]
            arms[place] = arm = self._told.get(t, np.lexsort([index, within, allowed])[-1])
            self.pulls[arm] += 1
            owed[arm] = False
        return arms


def _replay(
    order: _Order, reading: Reading, sightings: Ints, before: Floats, after: Floats
) -> None:
    """θ `before` and `after` each exchange. A pull changes one sample mean, by (1 − ℓ − mean)/n."""
    means, every = before[0].copy(), np.ones(before.shape[1], dtype=bool)
    order.of(range(len(means), sightings[0]), means, means, every, ~every)
    for step, rounds in enumerate(map(range, sightings[:-1], sightings[1:])):
        change = before[step + 1] - after[step]
        moved = np.abs(change) > 1e-12
        # An exchange with an outsider changes every column, but so do many pulls. Only a coalition,
        # which may include all of the agent's neighbours, gains by assuming the latter.
        if moved.sum() > len(rounds) or (moved.all() and not order.pooled):
            return
        at_an_end = np.abs(means - 0.5) > 0.5 - 1e-9  # so a pull may leave the mean as it is
        arms = order.of(rounds, before[step], after[step], moved | at_an_end, moved)
        counts = np.bincount(arms, minlength=len(means))
        losses = (1 - means - change * order.pulls / counts.clip(1))[arms]
        reading.arms[rounds], reading.losses[rounds] = arms, losses
        reading.errors[rounds] = np.where(counts[arms] > 1, _SHARED, 0)
        means += change
