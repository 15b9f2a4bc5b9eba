"""What a carrier is: the message form of one channel, for a block of agents.

It does no I/O and sees no bytes. Each round it fills its part of the messages, the codec and a
transport do the rest, and it then finds in that part what each link has brought.
"""

from dataclasses import dataclass
from typing import Protocol

from fedftrl.agents.algorithm import World
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.privacy.masks import Handshake
from fedftrl.agents.wire.parts import Part, Receipts, RecordsPart
from fedftrl.base.arrays import Bools
from fedftrl.base.links import Links
from fedftrl.base.packing import Memory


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


class Turns:
    """The links that are the round's one averaging edge."""

    def __init__(self, links: Links) -> None:
        self._links: dict[int, list[int]] = {}
        for t, link in links.turns.tolist():
            self._links.setdefault(t, []).append(link)

    def __getitem__(self, t: int) -> list[int]:
        return self._links.get(t, [])
