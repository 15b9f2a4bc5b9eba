"""FedFTRL: L gives away x, its next value V·ℓ̃, and a record ℓ̂ − ℓ̃ to the whole network."""

from collections.abc import Iterator

import numpy as np

from fedftrl.agents.maths.rates import Rates
from fedftrl.agents.maths.solver import cold_start, solve
from fedftrl.audits.guessing import TOLERANCE, unread
from fedftrl.audits.spikes import read_spikes
from fedftrl.audits.unmixing import Tracks
from fedftrl.audits.view import Reading, View
from fedftrl.base.arrays import Floats


def read(view: View) -> Iterator[tuple[int, Reading]]:
    world, values = view.world, view.recipe.values
    rates = Rates(world, values["rates"], values["delay_scale"])
    tracks = Tracks(view, 0)
    # An agent out of earshot is taken to hold the mean of what is in earshot.
    cumulative = np.concatenate([tracks.values[1:], tracks.values.mean(axis=0, keepdims=True)])
    cumulative = np.ascontiguousarray(cumulative.swapaxes(0, 1))
    x, floor = np.empty_like(cumulative), np.empty((world.rounds, 1))
    warm = np.full(x.shape[1:], cold_start(world.arms))
    for t in range(world.rounds):
        a, b, floor[t] = rates.at(t + 1)
        solve(cumulative[t], a, b, warm, x[t])

    for link, neighbour in enumerate(view.neighbours.tolist()):
        unit = np.maximum(x[:, link], floor) / world.agents
        reading = read_spikes(view, tracks.equation(link), x[:, link], unit)
        doubt = np.where(tracks.exact[link], 0, TOLERANCE / 2)
        yield neighbour, _with_records(view, neighbour, reading, x[:, link], floor, doubt)
    for far in sorted(set(range(world.agents)) - {view.agent, *view.neighbours.tolist()}):
        doubt = np.full(world.rounds, TOLERANCE / 2)
        yield far, _with_records(view, far, unread(view), x[:, -1], floor, doubt)


def _with_records(
    view: View, origin: int, reading: Reading, x: Floats, floor: Floats, doubt: Floats
) -> Reading:
    """A record's weight is ℓ·(1/x − 1/floor). Below the floor, only a loss of 0 makes none."""
    assert view.records is not None
    weights, columns = view.records.weights[origin], view.records.columns[origin]
    silent = (weights == 0) & ((x * (x < floor)).sum(axis=1) > 0.9)
    silent[weights.nonzero()[0].max(initial=-1) + 1 :] = False  # later ones may be on their way
    reading.losses[silent], reading.errors[silent] = 0, 0

    made = weights.nonzero()[0]
    reading.arms[made] = columns[made]
    slope = 1 / x[made, columns[made]] - 1 / floor[made, 0]
    made, slope = made[slope > 0], slope[slope > 0]
    reading.losses[made], reading.errors[made] = weights[made] / slope, doubt[made]
    return reading
