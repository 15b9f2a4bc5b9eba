"""Outcomes that an experiment holds back until their feedback is due."""

import heapq
from typing import Any

import numpy as np

from fedftrl.agents.algorithm import Feedback
from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.packing import Memory
from fedftrl.environments.traffic import NEVER


class Awaited:
    def __init__(self) -> None:
        self._parcels: list[list[Any]] = []
        """A heap of [round due, round chosen, and a feedback's fields]."""

    def trade(self, t: int, feedback: Feedback, due: Ints, down: Bools | None) -> Feedback:
        """Take this round's outcomes, and give those that are due, oldest first. What is due to an
        agent that is down waits for it."""
        for when in set(due.tolist()) - {NEVER}:
            heapq.heappush(self._parcels, [when, t, *_select(feedback, due == when)])
        parcels = [_select(feedback, slice(0))]
        while self._parcels and self._parcels[0][0] <= t:
            parcels.append(heapq.heappop(self._parcels)[2:])
        fields: Any = (
            f[0] if f[0] is None else np.concatenate(f) for f in zip(*parcels, strict=True)
        )
        come = Feedback(*fields)
        if down is None or not (waits := down[come.rows]).any():
            return come
        heapq.heappush(self._parcels, [t + 1, 0, *_select(come, waits)])
        return Feedback(*_select(come, ~waits))

    def memory(self) -> Memory:
        return {"parcels": self._parcels}


def _select(feedback: Feedback, chosen: Bools | slice) -> list[Any]:
    return [None if field is None else field[chosen] for field in feedback[:6]]
