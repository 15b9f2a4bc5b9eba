"""State folders of format 2, in which `thompson` offered mean losses and not effects."""

from typing import Any

import numpy as np

from fedftrl.agents.format_3 import is_thompson, with_effects
from fedftrl.base.arrays import Floats

_CHANNELS = "losses", "says", "variances", "spread"


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The site keeps its own estimates, and the network's until its neighbours have answered."""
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
