"""What sites of release 0.1 stored: arms by number, journals without checksums, and no aim."""

import ast
import struct
from typing import Any

import numpy as np

from fedftrl.base.errors import InputError
from fedftrl.live.arms import arm_key
from fedftrl.live.journal import END, OUTCOME, TICK, Entry
from fedftrl.live.site import SiteFile

TICKET = struct.Struct(">QHdd")
_ENTRY = struct.Struct("<BQHdd")
_COUNT_BITS = 42


def began_with(state: dict[str, Any]) -> dict[str, Any]:
    identity = state["identity"]
    local = identity["privacy.epsilon"] != "none"
    return {
        "aim": "agents",
        "name": identity["name"],
        "algorithm.name": identity["algorithm.name"],
        "noise": ["local", float(identity["privacy.epsilon"])] if local else None,
    }


def upgraded(state: dict[str, Any], site: SiteFile) -> dict[str, Any]:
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
            "counts": [ticks, age, idle if reporting else 2**32, pace],
        },
        "tickets": tickets | {"next": (tickets["start"] + 1) << _COUNT_BITS, "numbered": keys},
        "waiting": [(keys[int(arm)], probability, loss) for arm, probability, loss in waiting],
    }


def read_journal(data: bytes, keys: list[int]) -> tuple[list[Entry], str | None]:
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
