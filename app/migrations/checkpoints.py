"""Checkpoints of formats 1 to 3, as today's agents would have written them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import msgpack
import numpy as np

from fedftrl.agents.gossip.records.flood import UNSENT
from fedftrl.base.packing import Memory, Unfit, pack, restore, unpack
from fedftrl.coordinator.checkpoints import FORMAT, Checkpoint
from fedftrl.coordinator.local_engine import LocalEngine
from fedftrl.coordinator.plan import Plan
from fedftrl.coordinator.stretches import Stretches
from fedftrl.migrations.thompson import is_thompson, with_effects
from fedftrl.simulation.rounds import Rounds
from fedftrl.simulation.transport.transport import InProcess

_WEIGHTS = "rate", "heard", "usual"
"""The states that `Weights` has had only under traffic."""


def upgraded(checkpoint: Checkpoint, plan: Plan, note: Callable[[str], None]) -> Checkpoint | None:
    """None if today's rules have the agents gossip in another way, so the run must start again."""
    if checkpoint.format == FORMAT:
        return checkpoint
    states = []
    try:
        for host, saved in zip(_hosts(plan, checkpoint), checkpoint.states, strict=True):
            if plan.engine.kind == "local":
                states.append(_upgraded(saved, host, checkpoint.round))
            else:  # an actor adds the counts of its sockets
                state, *counts = unpack(saved)
                states.append(pack([_upgraded(state, host, checkpoint.round), *counts]))
    except Unfit as cause:
        note(f"the old checkpoint does not fit, since {cause}; starting again from round 1")
        return None
    return replace(checkpoint, states=states, format=FORMAT)


def _hosts(plan: Plan, checkpoint: Checkpoint) -> Iterator[Rounds]:
    """A fresh one for each block."""
    if plan.engine.kind == "local":
        (engine := LocalEngine(plan)).start(None)
        yield engine.host
        return
    blocks = checkpoint.blocks
    for own in Stretches(plan, blocks).briefings() if plan.in_stretches else plan.briefings(blocks):
        assert own.links is not None
        yield Rounds.with_messages(own, InProcess(own.links))


def _upgraded(saved: bytes, host: Rounds, played: int) -> bytes:
    state, fresh = unpack(saved), host.memory
    if isinstance(state, list):
        state = _named(state, fresh)
    if is_thompson(state["algorithm"]):  # the channel of the mean loss is new, in every part
        state = _filled(state | {"algorithm": with_effects(state["algorithm"])}, fresh)
    algorithm = state["algorithm"]
    # States without a name are numbered among all, and `Weights` has added some.
    old, new = (
        [n for n in own if n.startswith("state ")] for own in (algorithm, fresh["algorithm"])
    )
    algorithm |= dict(zip(new, [algorithm[name] for name in old], strict=False))
    _add_parts(algorithm, fresh["algorithm"], *_WEIGHTS, "powers", "weights")
    _add_parts(state, fresh, "availability", "prediction")
    _add_parts(state.get("privacy", {}), fresh.get("privacy", {}), "heard")
    if host.block.weighing and "withheld" in algorithm:
        counts = {"requests": algorithm["heard"][:, 0], "withheld": algorithm["withheld"]}
        state["availability"] = fresh["availability"] | counts
    for name, carrier in fresh["gossip"].get("channels", {}).items():
        _upgrade_carrier(state, name, carrier, played)
    if "channels" in state["gossip"] and "channels" not in fresh["gossip"]:
        raise Unfit("its agents sent messages")
    restore(fresh, state)
    return host.save()


def _add_parts(saved: Memory, fresh: Memory, *names: str) -> None:
    saved |= {name: fresh[name] for name in names if name in fresh and name not in saved}


def _upgrade_carrier(state: Memory, name: str, fresh: Memory, played: int) -> None:
    saved = state["gossip"].get("channels", {}).get(name)
    if saved == {} and "past" in fresh:  # clipped gossip was plain, and used no late message
        value = state["algorithm"][name]["value"]
        fresh["held"][:, :-1], fresh["past"][:], fresh["taken"][:] = value, value, played
        saved |= fresh
    if saved and "past" in fresh:  # late messages lack a scale, and later totals make up for them
        state["gossip"]["inbox"]["held"] = []
    if saved and "sent" in saved and "answered" in fresh:
        saved["answered"] = saved["sent"]
    if saved and not fresh:
        raise Unfit("its gossip was conserving")


def _filled(saved: Any, fresh: Any) -> Any:
    if isinstance(fresh, dict):
        return saved | fresh | {n: _filled(saved[n], fresh[n]) for n in fresh.keys() & saved}
    if isinstance(fresh, np.ndarray) and len(fresh) == len(saved) + 1:  # a row for each channel
        return np.concatenate([saved, fresh[-1:]])
    return saved


def _named(saved: list[Any], memory: Memory) -> Memory:
    """Format 1 was one list. `memory` is fresh, and stands in for what that did not have."""
    items = iter(saved)
    had = {name: part for name, part in memory["algorithm"].items() if name not in _WEIGHTS}
    named = {"algorithm": _in_order(had, items)}
    gossip = memory["gossip"]
    named["gossip"] = (_messages if "inbox" in gossip else _shortcut)(gossip, items)
    return named | {"privacy": _take(items, "secrets") if "privacy" in memory else {}}


def _in_order(memory: Memory, items: Iterator[Any]) -> Memory:
    return {
        name: _in_order(inner, items) if isinstance(inner, dict) else next(items)
        for name, inner in memory.items()
        if name != "answered"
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
