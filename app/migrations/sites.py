"""The state folders, tickets and decision logs of sites.

Format 1 had arms by number, journals without checksums, and no aim. In format 2, `thompson` offered
mean losses and not effects, and a journal had no delays. Both counted a tick without reports as a
round.
"""

import ast
import csv
import struct
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

import numpy as np

from fedftrl.base.arrays import Floats
from fedftrl.base.errors import InputError
from fedftrl.base.files import replacing
from fedftrl.base.limits import MAX_FEATURES
from fedftrl.live.arms import arm_key
from fedftrl.live.journal import END, OUTCOME, TICK, Entry, Reader, as_entries, read
from fedftrl.live.site import SiteFile
from fedftrl.migrations.thompson import is_thompson, with_effects

NUMBERED_TICKET = struct.Struct(">QHdd")
_ENTRY = struct.Struct("<BQHdd")
_HEAD_WITHOUT_DELAY = struct.Struct("<BQQdd")
_COUNT_BITS = 42
_CHANNELS = "losses", "says", "variances", "spread"


def began_with(state: dict[str, Any]) -> dict[str, Any]:
    identity = dict(state["identity"])
    if state["format"] > 1:
        return identity
    local = identity["privacy.epsilon"] != "none"
    return {
        "aim": "agents",
        "name": identity["name"],
        "algorithm.name": identity["algorithm.name"],
        "noise": ["local", float(identity["privacy.epsilon"])] if local else None,
    }


def upgraded(state: dict[str, Any], site: SiteFile) -> dict[str, Any]:
    """Its "format" stays, since the journals beside it are still of that format."""
    if state["format"] > 2:
        return state
    state = _from_format_1(state, site) if state["format"] == 1 else _from_format_2(state)
    tickets = state["tickets"]
    tickets["packed"] = {page: zlib.compress(bits) for page, bits in tickets["pages"].items()}
    return state | {"choices": b"", "reports": as_entries(state["waiting"])}


def _from_format_1(state: dict[str, Any], site: SiteFile) -> dict[str, Any]:
    arms, learner, tickets = state["identity"]["arms"], state["learner"], state["tickets"]
    same = arms == site.terms["arms"]
    if not same and not arms.startswith("["):  # of many names, only a digest was kept
        raise InputError(
            f"{site.settings.state}: this state was saved with other arms; start once with those, "
            "and then change them"
        )
    keys = [arm_key(name) for name in (site.arms if same else ast.literal_eval(arms))]
    ticks, age, pace, reporting, idle = learner["counts"]
    channels = zip(("cumulative_loss", "variance"), learner["values"], strict=False)
    held = {name: {"sums": value, "weights": np.ones_like(value)} for name, value in channels}
    rates = {"rate": np.array([1 / pace]), "heard": np.array([[1, pace]])}
    waiting = np.reshape(state["waiting"], (-1, 3)).tolist()
    return state | {
        "host": {
            "arms": keys,
            "chances": learner["algorithm"]["x"][0],
            "memory": {"algorithm": learner["algorithm"] | rates, "gossip": held},
            "counts": [ticks, age, idle if reporting else 2**32, pace, 0, 0, 0, 0],
        },
        "tickets": tickets | {"next": (tickets["start"] + 1) << _COUNT_BITS, "numbered": keys},
        "waiting": [(keys[int(arm)], probability, loss) for arm, probability, loss in waiting],
    }


def _from_format_2(state: dict[str, Any]) -> dict[str, Any]:
    """The site keeps its own estimates, and the network's until its neighbours have answered."""
    state["host"]["counts"] += [0, 0, 0, 0]  # those of `Pace` that are new
    memory = state["host"]["memory"]
    if not is_thompson(memory["algorithm"]):
        return state
    algorithm, held = with_effects(memory["algorithm"]), memory["gossip"]
    x = algorithm["x"][0]
    own = _as_effects(x, *(held[name]["own"] for name in _CHANNELS))
    shown = _as_effects(x, *(_shown(held[name]) for name in _CHANNELS))
    algorithm |= {"offered": np.array([own[:3]]), "offered_totals": np.array([own[3:]])}
    kept = {"given": held["says"]["given"], "settling": np.ones(1)}
    gossip = {
        name: kept | {"own": offer, "last": last}
        for name, offer, last in zip((*_CHANNELS, "level"), own, shown, strict=True)
    }
    memory = memory | {"algorithm": algorithm, "gossip": gossip}
    return state | {"host": state["host"] | {"memory": memory}}


def _shown(held: dict[str, Floats]) -> Floats:
    return held["settling"] * held["last"] + (1 - held["settling"]) * held["sums"] / held["weights"]


def _as_effects(
    x: Floats, losses: Floats, says: Floats, errors: Floats, spread: Floats
) -> list[Floats]:
    mean = x @ losses / max(1e-300, float(x @ says))
    variance = min(0.25, (0.25 + abs(spread[0])) / (1 + abs(spread[1])))
    return [losses - mean * says, says, variance * errors, spread, says.max() * np.array([mean, 1])]


def journal_reader(state: dict[str, Any], features: int) -> Reader:
    if state["format"] == 1:
        return partial(_read_format_1, keys=state["tickets"]["numbered"])
    return partial(_read_format_2 if state["format"] == 2 else read, features=features)


def _read_format_2(data: bytes, features: int) -> tuple[list[Entry], str | None]:
    """Its state does not give the size of a context, which may differ from today's `features`. The
    place of the checksum in the first sound report does."""
    starts = islice((place for place, kind in enumerate(data) if kind == OUTCOME), 100)
    for start, width in product(starts, range(MAX_FEATURES + 1)):
        end = start + _HEAD_WITHOUT_DELAY.size + 8 * width
        if zlib.crc32(data[start:end]).to_bytes(4) == data[end : end + 4]:
            return read(data, width, _HEAD_WITHOUT_DELAY)
    return read(data, features, _HEAD_WITHOUT_DELAY)


def _read_format_1(data: bytes, keys: list[int]) -> tuple[list[Entry], str | None]:
    data = b"" if data == END else data  # begun by an upgrade that was killed before it had saved
    entries = [
        Entry(kind, number, keys[arm], probability, loss)
        for kind, number, arm, probability, loss in _ENTRY.iter_unpack(
            data[: len(data) - len(data) % _ENTRY.size]
        )
        if arm < len(keys)
        and (kind == TICK or (kind == OUTCOME and 1e-30 < probability <= 1 and 0 <= loss <= 1))
    ]
    unsound = len(data) - len(entries) * _ENTRY.size
    return entries, f"is damaged in {unsound:,} bytes" if unsound else None


def add_columns(log: Path, columns: Sequence[str], line: Callable[[list[str]], str]) -> None:
    """Rewrite a decision log that has only the first of today's columns."""
    text: dict[str, Any] = {"encoding": "utf-8", "errors": "surrogateescape", "newline": ""}
    with log.open(**text) as old, replacing(log.resolve(), 0o600) as new:
        rows = (row for row in csv.reader(old) if row and row[0] != "time")
        for row in chain([list(columns)], rows):
            cells = row + [""] * (len(columns) - len(row))
            new.write(line(cells).encode(errors="surrogateescape") + b"\n")
