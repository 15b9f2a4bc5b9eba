"""The algorithm, run on rows that stand for other agents."""

from collections.abc import Iterator

import numpy as np

from fedftrl.agents.algorithm import Block
from fedftrl.agents.channels import Sum
from fedftrl.audits.view import Timetable, View
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.draws import Dice


class Shadow:
    """It does not have their dice."""

    def __init__(self, view: View, agents: Ints) -> None:
        self.block = Block(view.world, agents, Dice(np.zeros(len(agents), dtype=np.uint64)))
        self.algorithm = view.recipe.build(self.block)

    def choose(self, t: int, values: list[Floats]) -> Ints:
        for channel, value in zip(self.block.channels, values, strict=True):
            channel.value[:] = value
        return self.algorithm.choose(t)

    def observe(self, t: int, arms: Ints, losses: Floats) -> list[Floats]:
        """What it adds to each channel."""
        self.algorithm.observe(t, arms, losses)
        added = [channel.pending.copy() for channel in self.block.channels]
        for channel in self.block.channels:
            channel.pending.fill(channel.neutral)
        return added


def held_values(view: View, channel: int, agents: Ints) -> Floats:
    """(T, agents, width). Every agent holds the same totals, so the curious know them all."""
    own = max((member.waves[channel] for member in view.pool), key=lambda w: len(w.totals))
    totals = np.pad(own.totals * own.resolution, [(1, 0), (0, 0)])
    values = totals.cumsum(axis=0) / view.world.agents
    held: Floats = values[_before(own.timetable.answered, view, agents).clip(0, len(own.totals))]
    return held


def distributions(view: View) -> list[Floats]:
    """Each agent's (T, K) x, where that follows from the totals."""
    answered = view.waves[0].timetable.answered
    _, agents, places = np.unique(answered, axis=1, return_index=True, return_inverse=True)
    shadow = Shadow(view, agents)
    values = [held_values(view, channel, agents) for channel in range(len(view.waves))]
    x = np.empty((len(agents), view.world.rounds, view.world.arms))
    for t, held in enumerate(zip(*values, strict=True)):
        shadow.choose(t + 1, list(held))
        x[:, t] = shadow.algorithm.x
    return [x[place] for place in places.ravel()]


def schedule(view: View) -> Ints:
    """(T, V) every agent's arms, where they follow from the totals of one `Sum`."""
    everyone = np.arange(view.world.agents)
    shadow = Shadow(view, everyone)
    (channel,) = shadow.block.channels
    assert isinstance(channel, Sum)
    own = max((member.waves[0] for member in view.pool), key=lambda w: len(w.totals))
    channel.noise_variance = own.noise_variance
    totals = np.pad(own.totals * own.resolution, [(1, 0), (0, 0)])
    counts = _before(own.timetable.answered, view, everyone).clip(0, len(own.totals))

    def play() -> Iterator[Ints]:
        for t, count in enumerate(counts, 1):
            channel.answered[:] = count
            yield shadow.choose(t, [totals[count]])

    return np.array(list(play()))


def waves_of(view: View, timetable: Timetable, agents: Ints, known: int) -> Ints:
    """(T, agents) the wave that holds each round's additions; −1 if none of the `known` does."""
    waves = _before(timetable.closed, view, agents)
    return np.where(timetable.up[:, agents] & (waves < known), waves, -1)


def _before(rounds: Ints, view: View, agents: Ints) -> Ints:
    """(T, agents) how many of its (waves, V) `rounds` are over when each round starts."""
    starts = np.arange(1, view.world.rounds + 1)
    return np.stack([rounds[:, agent].searchsorted(starts) for agent in agents], axis=1)
