"""Reads the state of `thompson` from a checkpoint of format 3, or a state folder of format 2.

It then held each arm's own mean loss. Such a mean becomes the arm's effect, over a level of 0.
"""

import numpy as np

from fedftrl.agents.maths.effects import SPANS
from fedftrl.base.packing import Memory


def is_thompson(algorithm: Memory) -> bool:
    return {"sums", "alarms", "offered_spread"} <= algorithm.keys()


def with_effects(old: Memory) -> Memory:
    """What it lacks starts afresh. The offer stays as it was, so that the next one replaces it."""
    pulls, loss, sampling, noise = np.moveaxis(old["sums"][:, :, 0], -1, 0)
    wariness, before, since = np.moveaxis(old["alarms"], -1, 0)
    squares, freedom = old["offered_spread"].T
    variance = np.minimum(0.25, (0.25 + squares) / (1 + freedom))
    effects, x = loss / pulls.clip(1e-300), old["x"]
    return old | {
        "effects": effects,
        "precisions": pulls**2 / (variance[:, None] * sampling + noise).clip(1e-300),
        "mixes": np.repeat(np.where(pulls > 0, x, 0)[:, None], SPANS, axis=1),
        "eased": x,
        "last_eased": x,
        "wariness": wariness.max(axis=1),
        "before": before,
        "since": since,
        "pulls": pulls,
        "lost": loss,
        "noise": noise.sum(axis=1),
        "offered_totals": np.stack([old["offered_spread"], np.zeros((len(x), 2))], axis=1),
    }
