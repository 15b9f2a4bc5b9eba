"""What the barrier loop asks of an engine."""

from dataclasses import dataclass, field
from typing import Protocol

from fedftrl.base.arrays import Ints
from fedftrl.simulation.gossip.tally import Tally
from fedftrl.simulation.rounds import Report


class ActorsLost(Exception):
    """Actors died, froze or stalled. The message names them; a rollback may cure it."""


@dataclass(frozen=True)
class BlockLocation:
    """Where a block of agents ran."""

    agents: list[int]
    host: str
    node: str
    pid: int
    endpoint: str | None


@dataclass
class Overhead:
    """What passed between the coordinator and the actors, without Ray's own framing."""

    calls: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0


@dataclass(frozen=True)
class Accounts:
    tally: Tally
    locations: list[BlockLocation]
    hosts: int = 1
    encrypted: bool = False
    overhead: Overhead = field(default_factory=Overhead)
    predicted_s: float | None = None


class Engine(Protocol):
    blocks: list[Ints]

    def start(self, saved: list[bytes] | None) -> list[BlockLocation]:
        """Bring every block to its saved state, or to round 0. It also serves to recover."""

    def play(self, first: int, last: int, killed: list[int]) -> list[Report]:
        """Play up to a barrier. The actors of the `killed` agents die instead."""

    def save(self) -> list[bytes]: ...

    def accounts(self) -> Accounts: ...
