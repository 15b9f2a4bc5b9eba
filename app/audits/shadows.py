"""Copies of the algorithm, with which a curious agent simulates other agents."""

import numpy as np

from fedftrl.agents.algorithm import Block, Feedback, Requests
from fedftrl.agents.channels import Sum
from fedftrl.agents.host import Host
from fedftrl.audits.view import View
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.draws import Dice
from fedftrl.simulation.gossip.alone import Alone


class Shadow(Host[Alone]):
    """A copy of the algorithm for some agents. It lacks their random draws."""

    def __init__(self, view: View, agents: Ints) -> None:
        block = Block(view.world, agents, Dice(np.zeros(len(agents), dtype=np.uint64)))
        super().__init__(block, view.recipe, None, Alone)
        if block.flood is not None:
            block.flood.hold()

    def choose(self, t: int, values: list[Floats]) -> Ints:
        for channel, value in zip(self.block.channels, values, strict=True):
            channel.value[:] = value
        self._chances = self.decide(t, Requests(self.block.rows))
        return self.block.sample(t, self._chances)

    def observe(self, t: int, arms: Ints, losses: Floats) -> list[Floats]:
        """Learn from these pulls, and return what that adds to each channel."""
        rows = self.block.rows
        self.learn(t, Feedback(rows, arms, self._chances[rows, arms], losses))
        added = [channel.pending.copy() for channel in self.block.channels]
        for channel in self.block.channels:
            channel.pending.fill(channel.neutral)
        return added


def held_values(view: View, channel: int, agents: Ints) -> Floats:
    """(T, agents, width). Every agent holds the same totals, so the curious know them all."""
    timetable = view.waves[channel].timetable
    return timetable.values[timetable.held[:, agents]]


def distributions(view: View) -> list[Floats]:
    """Each agent's (T, K) x, where that follows from the totals."""
    held = view.waves[0].timetable.held
    _, agents, places = np.unique(held, axis=1, return_index=True, return_inverse=True)
    shadow = Shadow(view, agents)
    values = [held_values(view, channel, agents) for channel in range(len(view.waves))]
    x = np.empty((len(agents), view.world.rounds, view.world.arms))
    for t, own in enumerate(zip(*values, strict=True)):
        shadow.choose(t + 1, list(own))
        x[:, t] = shadow.algorithm.x
    return [x[place] for place in places.ravel()]


def schedule(view: View) -> Ints:
    """(T, V) every agent's arms, where they follow from the totals of one `Sum`."""
    shadow, timetable = Shadow(view, np.arange(view.world.agents)), view.waves[0].timetable
    (channel,) = shadow.block.channels
    assert isinstance(channel, Sum)
    arms = np.empty_like(timetable.held)
    for t, held in enumerate(timetable.held):
        channel.answered[held != timetable.held[max(0, t - 1)]] += 1
        channel.noise[:] = timetable.noise[max(0, t - 1)]
        arms[t] = shadow.choose(t + 1, [timetable.values[held]])
    return arms
