"""`partition`: nothing crosses between groups. The agents left out form one more group."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from annotated_types import Len

from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.errors import InputError
from fedftrl.base.limits import Agents
from fedftrl.topology.faults.fault import During, Fate, FaultContext, LinkFault, check_agents
from fedftrl.topology.graph import Graph


@dataclass(frozen=True, kw_only=True)
class Partition(LinkFault):
    groups: Annotated[list[Agents], Len(1)]

    harms = cuts = True

    def check(self, graph: Graph, rounds: int) -> None:
        super().check(graph, rounds)
        members = Counter(agent for group in self.groups for agent in set(group))
        check_agents("groups", list(members), graph)
        agent, times = members.most_common(1)[0]
        if times > 1:
            raise InputError(f"groups: agent {agent} is in {times} groups; they must not overlap")

    def why_idle(self, graph: Graph) -> str | None:
        return None if self.selects(graph) else "it selects no link between two of its groups"

    def plan(self, context: FaultContext) -> During:
        group_of = self.group_of(context.graph)
        crossing = group_of[context.links.owners] != group_of[context.links.neighbours]
        return During(self.window, partial(_cut, crossing & self.touched(context.links)))

    def group_of(self, graph: Graph) -> Ints:
        group_of = np.full(graph.size, -1)
        for number, group in enumerate(self.groups):
            group_of[group] = number
        return group_of


def _cut(crossing: Bools, t: int, fate: Fate) -> None:
    fate.lost |= crossing
