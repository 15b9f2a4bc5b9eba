"""The attack on FedFTRL. L reveals the distribution x, its next change V·ℓ̃, and a record ℓ̂ − ℓ̃.

A flooded record reaches every agent with its origin. On the tree, records are seen only as sums.
"""

from collections.abc import Iterator

import numpy as np

from fedftrl.agents.maths.rates import Rates
from fedftrl.agents.maths.solver import cold_start, solve
from fedftrl.audits.guessing import TOLERANCE, unread
from fedftrl.audits.spikes import read_spikes
from fedftrl.audits.unmasking import record_sums
from fedftrl.audits.unmixing import Tracks
from fedftrl.audits.view import Reading, RecordsHeard, RecordTotals, View
from fedftrl.base.arrays import Floats, Ints

_FEW_STRANGERS = 8
"""With more candidates than this, guessing a record's origin does no better than a blind guess."""


def read(view: View) -> Iterator[tuple[int, Reading]]:
    world, values = view.world, view.recipe.values
    rates = Rates(world, values["rates"], values["delay_scale"], values["rate_scale"])
    tracks = Tracks(view, 0)
    # An agent that is not overheard is assumed to hold the mean of the values that are known.
    cumulative = np.concatenate([tracks.values[1:], tracks.values.mean(axis=0, keepdims=True)])
    cumulative = np.ascontiguousarray(cumulative.swapaxes(0, 1))
    x, floor = np.empty_like(cumulative), np.empty((world.rounds, 1))
    warm = np.full(x.shape[1:], cold_start(world.arms))
    for t in range(world.rounds):
        a, b, floor[t] = rates.at(t + 1)
        solve(cumulative[t], a, b, warm, x[t])

    # Records that are added to the average cancel the truncation.
    cut = np.zeros_like(floor) if view.mixing.records == "averaged" else floor
    others = set(range(world.agents)) - {member.agent for member in view.pool}
    readings = {far: unread(view) for far in sorted(others)}
    chances = dict.fromkeys(others, x[:, -1])
    doubts = dict.fromkeys(others, np.full(world.rounds, TOLERANCE / 2))
    for link, neighbour in enumerate(view.earshot.tolist()):
        unit = np.maximum(x[:, link], cut) / world.agents
        readings[neighbour] = read_spikes(view, tracks.equation(link), x[:, link], unit)
        chances[neighbour] = x[:, link]
        doubts[neighbour] = np.where(tracks.exact[link], 0, TOLERANCE / 2)

    for origin, columns, weights in _records(view, readings, chances, floor):
        _with_records(readings[origin], columns, weights, chances[origin], floor, doubts[origin])
    yield from readings.items()


def _records(
    view: View, readings: dict[int, Reading], x: dict[int, Floats], floor: Floats
) -> Iterator[tuple[int, Ints, Floats]]:
    """An agent, and the (T,) columns and weights of its records: 0 for none, NaN for unknown."""
    flooded = [m.records for m in view.pool if isinstance(m.records, RecordsHeard)]
    if flooded:
        for origin in readings:
            fullest = max(flooded, key=lambda heard: np.count_nonzero(heard.weights[origin]))
            yield origin, fullest.columns[origin], fullest.weights[origin]
    if not isinstance(view.records, RecordTotals):
        return
    rounds = np.arange(view.world.rounds)
    for agents, sums in record_sums(view):
        far = np.setdiff1d(agents, view.earshot).tolist()
        near = np.intersect1d(agents, view.earshot).tolist()
        nothing = ~sums.any(axis=1)
        for agent in near + far if len(far) <= _FEW_STRANGERS else near:
            with np.errstate(all="ignore"):
                losses = sums / (1 / x[agent] - 1 / floor)
            fits = (losses > 0) & (losses < 1 + TOLERANCE)
            reading = readings[agent]
            if len(agents) == 1:
                columns, fits = sums.argmax(axis=1), sums > 0
            elif agent in near:  # its average tells roughly what the sum tells exactly
                columns = reading.arms.copy()
                fits &= np.abs(losses - reading.losses[:, None]) < 4 * reading.errors[:, None]
            else:  # the least likely arm is the likeliest to hold a single record
                columns = np.where(fits, x[agent], np.inf).argmin(axis=1)
            taken = fits[rounds, columns]
            weights = np.where(taken, sums[rounds, columns], np.where(nothing, 0, np.nan))
            if agent in near:
                sums[rounds[taken], columns[taken]] = 0
            yield agent, columns, weights


def _with_records(
    reading: Reading, columns: Ints, weights: Floats, x: Floats, floor: Floats, doubt: Floats
) -> None:
    """A record's weight is ℓ·(1/x − 1/floor). Below the floor, only a loss of 0 makes none."""
    made = np.flatnonzero(weights > 0)
    silent = (weights == 0) & (np.where(x < floor, x, 0).sum(axis=1) > 0.9)
    silent[made.max(initial=-1) + 1 :] = False  # later ones may be on their way
    reading.losses[silent], reading.errors[silent] = 0, 0

    reading.arms[made] = columns[made]
    slope = 1 / x[made, columns[made]] - 1 / floor[made, 0]
    made, slope = made[slope > 0], slope[slope > 0]
    reading.losses[made], reading.errors[made] = weights[made] / slope, doubt[made]
