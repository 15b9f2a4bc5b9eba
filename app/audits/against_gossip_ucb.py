"""Gossip UCB: the counts ñ give some arms away. θ crosses one edge a round, so it tells little.

Between two sightings θ holds the sum of many pulls and of exchanges with others. Single losses
show only in the first sighting, and for as long as the neighbour meets only the curious.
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
        reading.arms[told] = (raised[told] * counts.values[1 + link, told + 1]).argmax(axis=1)

        sightings = np.flatnonzero(estimates.seen[link])
        if len(sightings):
            means = estimates.values[1 + link, sightings[0]].copy()
            reading.losses[:arms] = 1 - means
            theirs = estimates.values[1 + link, sightings]
            partners = estimates.values[estimates.heard_by[link, sightings], sightings]
            _replay(view, reading, sightings, theirs, (theirs + partners) / 2)
        yield neighbour, reading


def _replay(view: View, reading: Reading, sightings: Ints, before: Floats, after: Floats) -> None:
    """θ `before` and `after` each exchange. A pull changes one sample mean, by (1 − ℓ − mean)/n."""
    means, pulls = before[0].copy(), np.ones(view.world.arms)
    if sightings[0] > view.world.arms:  # the pulls before it are lost in the first means
        unseen = range(view.world.arms, sightings[0])
        pulls += np.bincount(_order(view, unseen, means, means, pulls, None), minlength=len(pulls))
    for step, rounds in enumerate(map(range, sightings[:-1], sightings[1:])):
        change = before[step + 1] - after[step]
        moved = np.abs(change) > 1e-12
        if moved.sum() > len(rounds):
            return  # it has met an agent outside the pool
        arms = _order(view, rounds, before[step], after[step], pulls, moved)
        counts = np.bincount(arms, minlength=len(pulls))
        pulls += counts
        reading.arms[rounds] = arms
        reading.losses[rounds] = (1 - means - change * pulls / counts.clip(1))[arms]
        reading.errors[rounds] = (counts[arms] > 1) * _SHARED
        means += change


def _order(
    view: View, rounds: range, before: Floats, after: Floats, pulls: Floats, moved: Bools | None
) -> Ints:
    """The arms that the index picks in these rounds, if each that `moved` is among them."""
    arms, counts = np.empty(len(rounds), dtype=np.int64), pulls.copy()
    width = view.recipe.values["confidence"] * view.world.agents
    for place, t in enumerate(rounds):
        index = (after if place else before) + np.sqrt(width * np.log(t + 1) / counts)
        if moved is not None and moved.any():
            owed = moved & (counts == pulls)
            index[~(owed if owed.sum() == len(rounds) - place else moved)] = -np.inf
        arms[place] = index.argmax()
        counts[arms[place]] += 1
    return arms
