"""The counters that a block hands over at the end of a run."""

from dataclasses import dataclass

import numpy as np

from fedftrl.base.arrays import Ints

EVERY_NEIGHBOUR = -1


@dataclass(frozen=True)
class Tally:
    sent: Ints
    """(links, 4): sender, receiver, messages, payload bytes. Where there are too many links to
    list, one row sums up each sender, and its receiver is `EVERY_NEIGHBOUR`."""
    harmed: Ints
    """(links, 5): sender, receiver, and the messages lost, late and repeated."""
    bytes_by_round: Ints
    journal: Ints
    """(n, 4): round, sender, receiver and round of arrival of each message past its deadline."""
    records: int
    ticks: int
    """How often a link had no message in a round."""
    malformed: int
    largest_message: int
    flood_bytes: int
    """The part of the payload that is flooded records."""
    stalls: Ints
    """(n, 4): sender, receiver, and the first and last round in which that link carried no mass."""
    wire_bytes: int = 0
    handshake_bytes: int = 0
    """The part of the payload that agreed on keys."""


def merge(tallies: list[Tally]) -> Tally:
    """All blocks' counters, with rows in order, so that `sent` and `harmed` line up."""

    def ordered(tables: list[Ints]) -> Ints:
        rows = np.concatenate(tables)
        return rows[np.lexsort(rows[:, :3].T[::-1])]

    return Tally(
        sent=ordered([tally.sent for tally in tallies]),
        harmed=ordered([tally.harmed for tally in tallies]),
        bytes_by_round=np.sum([tally.bytes_by_round for tally in tallies], axis=0),
        journal=ordered([tally.journal for tally in tallies]),
        records=sum(tally.records for tally in tallies),
        ticks=sum(tally.ticks for tally in tallies),
        malformed=sum(tally.malformed for tally in tallies),
        largest_message=max(tally.largest_message for tally in tallies),
        flood_bytes=sum(tally.flood_bytes for tally in tallies),
        stalls=ordered([tally.stalls for tally in tallies]),
        wire_bytes=sum(tally.wire_bytes for tally in tallies),
        handshake_bytes=sum(tally.handshake_bytes for tally in tallies),
    )
