"""What a carrier is: the message form of one channel, for a block of agents.

It does no I/O and sees no bytes. Each round it fills its part of the messages, the codec and a
transport do the rest, and it then finds in that part what each link has brought.
"""

import math
from dataclasses import dataclass
from typing import Protocol

from fedftrl.agents.algorithm import World
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.privacy.masks import Handshake
from fedftrl.agents.wire.parts import Part, Receipts, RecordsPart
from fedftrl.base.arrays import Bools
from fedftrl.base.errors import InputError
from fedftrl.base.links import Links
from fedftrl.base.packing import Memory

LIMIT = 2**62
"""Every value and partial sum stays below this in size, so that adding two cannot wrap."""


@dataclass(frozen=True)
class CarrierContext:
    links: Links
    world: World
    mixing: Mixing
    receipts: Receipts
    usable: Bools
    """(links,) those that may be given mass in this round. It is updated in place."""
    handshake: Handshake | None = None


class Carrier(Protocol):
    @property
    def part(self) -> Part | RecordsPart: ...

    def compose(self, t: int, speaking: Bools) -> None:
        """Fill the part. Only the `speaking` rows will send."""

    def finish(self, t: int, up: Bools) -> None:
        """Take in what came, and apply what the algorithm added. Rows not `up` heard nothing."""

    def memory(self) -> Memory: ...


@dataclass(frozen=True)
class FixedPoint:
    """Numbers on a tree are 64-bit integers, whose sums are exact in any order."""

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
