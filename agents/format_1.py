"""Reads a block's state from a checkpoint of format 1, which was one list without names."""

from collections.abc import Iterator
from typing import Any

import msgpack
import numpy as np

from fedftrl.agents.gossip.records.flood import UNSENT
from fedftrl.base.packing import Memory


def name_the_state(saved: list[Any], memory: Memory) -> Memory:
    """`memory` is the block's own, fresh, and stands in for what format 1 did not have."""
    items = iter(saved)
    named = {"algorithm": _in_order(memory["algorithm"], items)}
    gossip = memory["gossip"]
    named["gossip"] = (_messages if "inbox" in gossip else _shortcut)(gossip, items)
    return named | {"privacy": _in_order(memory.get("privacy", {}), items)}


def _in_order(memory: Memory, items: Iterator[Any]) -> Memory:
    return {
        name: _in_order(inner, items) if isinstance(inner, dict) else next(items)
        for name, inner in memory.items()
    }


def _take(items: Iterator[Any], *names: str) -> Memory:
    return {name: next(items) for name in names}


def _shortcut(memory: Memory, items: Iterator[Any]) -> Memory:
    records = _take(items, "calendar")
    counts = _take(items, "settled", "on_each_link", "on_the_pair", "bytes_by_round", "made")
    return {"records": records, "traffic": memory["traffic"] | counts}


def _messages(memory: Memory, items: Iterator[Any]) -> Memory:
    traffic = memory["traffic"] | _take(items, "messages", "payload_bytes")
    named = _take(items, "bytes_by_round", "ticks", "malformed", "journal")
    link_rounds = named["ticks"] + traffic["messages"].sum()
    return (
        memory
        | named
        | {
            "played": link_rounds // max(1, len(traffic["messages"])),
            "traffic": traffic | {"malformed": named["malformed"]},
            "channels": _in_order(memory["channels"], items),
            "records": _flood(items) if memory["records"] else {},
            "receipts": _take(items, "heard", "acknowledged", "unanswered"),
            "inbox": memory["inbox"]
            | {"held": _held(next(items))}
            | _take(items, "lost", "late", "repeated"),
        }
    )


def _flood(items: Iterator[Any]) -> Memory:
    named = _take(items, "ledger", "newest", "unsent", "unacknowledged", "made")
    waiting = enumerate(named["unacknowledged"])
    runs: list[Any] = [(row, *run) for row, own in waiting for run in own]
    runs += [(row, UNSENT, records) for row, own in named["unsent"].items() for records in own]
    backlog = np.frombuffer(b"".join(run[2] for run in runs), "<i8").reshape(-1, 2)
    counts = np.array([len(run[2]) // 16 for run in runs], dtype=np.int64)
    rows, first_sent = (np.repeat([run[field] for run in runs], counts) for field in (0, 1))
    return named | {"backlog": backlog, "rows": rows, "first_sent": first_sent}


def _held(by_round: dict[int, list[Any]]) -> list[list[Any]]:
    return sorted(
        [due, sent, msgpack.packb(message), np.int64(link).tobytes(), np.int64(copies).tobytes()]
        for due, messages in by_round.items()
        for link, sent, copies, message in messages
    )
