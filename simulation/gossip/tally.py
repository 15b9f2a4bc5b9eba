"""The counters that a block hands over at the end of a run."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fedftrl.base.arrays import Ints

EVERY_NEIGHBOUR = -1


def _no_rows(columns: int = 4) -> Ints:
    return np.empty((0, columns), dtype=np.int64)


@dataclass(frozen=True)
class Tally:
    bytes_by_round: Ints
    sent: Ints = field(default_factory=_no_rows)
    """Sender, receiver, messages and payload bytes. Where there are too many links to list, one
    row sums up each sender, and its receiver is `EVERY_NEIGHBOUR`."""
    harmed: Ints = field(default_factory=lambda: _no_rows(5))
    """Sender, receiver, and the messages lost, late and repeated."""
    journal: Ints = field(default_factory=_no_rows)
    """Round, sender, receiver and round of arrival of each message past its deadline."""
    stalls: Ints = field(default_factory=_no_rows)
    """Sender, receiver, and the first and last round in which that link carried no mass."""
    records: int = 0
    ticks: int = 0
    """How often a link had no message in a round."""
    malformed: int = 0
    largest_message: int = 0
    flood_bytes: int = 0
    """The part of the payload that is flooded records."""
    wire_bytes: int = 0
    handshake_bytes: int = 0
    """The part of the payload that agreed on keys."""


def merge(tallies: list[Tally]) -> Tally:
    """All blocks' counters, with rows in order, so that `sent` and `harmed` line up."""

    def merged(name: str) -> Any:
        parts = [getattr(tally, name) for tally in tallies]
        if np.ndim(parts[0]) == 2:
            rows = np.concatenate(parts)
            return rows[np.lexsort(rows[:, :3].T[::-1])]
        return max(parts) if name == "largest_message" else sum(parts)

    return Tally(**{name: merged(name) for name in vars(tallies[0])})
