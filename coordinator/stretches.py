"""Tells blocks their links a stretch of rounds at a time, where a graph has many edges in all."""

from dataclasses import replace

from fedftrl.base.arrays import Ints
from fedftrl.coordinator.plan import Plan
from fedftrl.simulation.gossip.changing import Stretch
from fedftrl.simulation.rounds import Briefing
from fedftrl.topology.changing import Timetable
from fedftrl.topology.links import split_links

_SHORTEST = 20
"""Rounds. Starting a stretch costs as much as a few."""


class Stretches:
    def __init__(self, plan: Plan, blocks: list[Ints]) -> None:
        self._plan, self._blocks, self._timetable = plan, blocks, Timetable(plan.network)
        self._lag = plan.longest_lag
        self.length = max(_SHORTEST, 2 * self._timetable.usual_length, self._lag)

    def briefings(self) -> list[Briefing]:
        """With no link yet."""
        plan, degrees = self._plan, self._plan.network.graph.degrees
        none = split_links(self._timetable.during(0, 0), plan.pairing[:0], self._blocks)
        return [
            replace(plan.briefing(links.agents, None), links=links, degrees=degrees[links.agents])
            for links in none
        ]

    def between(self, first: int, last: int) -> list[Stretch]:
        """Each block's. A link stays until its last message is due, and its stall has ended."""
        plan, network = self._plan, self._timetable.during(first - self._lag - 1, last)
        stretches = []
        for links in split_links(network, plan.pairing[first - 1 : last], self._blocks):
            links.turns[:, 0] += first - 1
            effects = plan.effects(links, network.graph)
            stretches.append(Stretch(links, self._timetable.numbers(links), effects))
        return stretches
