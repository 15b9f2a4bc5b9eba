"""What sites of release 0.1 stored: arms by number, and journals without checksums."""

import ast
import struct
from typing import Any

from fedftrl.live.journal import END, REPORT, TICK, Entry

TICKET = struct.Struct(">QHdd")
_ENTRY = struct.Struct("<BQHdd")
_COUNT_BITS = 42


def arm_names(state: dict[str, Any]) -> list[str] | None:
    """None where they were many, and only their digest was kept."""
    arms = state["identity"]["arms"]
    return ast.literal_eval(arms) if arms.startswith("[") else None


def upgraded(state: dict[str, Any], keys: list[int]) -> dict[str, Any]:
    tickets, waiting = state["tickets"], state["waiting"]
    reports = zip(waiting[::3], waiting[1::3], waiting[2::3], strict=True)
    return state | {
        "arms": keys,
        "tickets": tickets | {"next": (tickets["start"] + 1) << _COUNT_BITS, "numbered": keys},
        "waiting": [(keys[int(arm)], probability, loss) for arm, probability, loss in reports],
    }


def read_journal(data: bytes, keys: list[int]) -> tuple[list[Entry], str | None]:
    data = b"" if data == END else data  # begun by an upgrade that was killed before it had saved
    entries = [
        Entry(kind, number, keys[arm], probability, loss)
        for kind, number, arm, probability, loss in _ENTRY.iter_unpack(
            data[: len(data) - len(data) % _ENTRY.size]
        )
        if arm < len(keys)
        and (kind == TICK or (kind == REPORT and 1e-30 < probability <= 1 and 0 <= loss <= 1))
    ]
    unsound = len(data) - len(entries) * _ENTRY.size
    return entries, f"is damaged in {unsound:,} bytes" if unsound else None
