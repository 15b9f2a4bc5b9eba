"""Numbers on the tree: 64-bit integers, whose sums are exact in any order."""

import math
from dataclasses import dataclass

from fedftrl.agents.algorithm import World
from fedftrl.base.errors import InputError

LIMIT = 2**62
"""Every value and partial sum stays below this in size, so that adding two cannot wrap."""


@dataclass(frozen=True)
class FixedPoint:
    resolution: float

    @classmethod
    def of(cls, world: World) -> "FixedPoint":
        """Its range holds a million for each agent and round, and at least 2³⁸."""
        return cls(2.0 ** max(38, math.ceil(math.log2(world.agents * world.rounds)) + 20) / LIMIT)

    def out_of_range(self, agent: int, t: int) -> InputError:
        return InputError(
            f"algorithm.records: agent {agent}'s sum in round {t} is outside ±"
            f'{self.resolution * LIMIT:.3g}, the range of the tree; use "flood"'
        )
