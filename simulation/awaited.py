"""Reports that an experiment holds back until they are due."""

import heapq
from typing import Any

import numpy as np

from fedftrl.agents.algorithm import Block, Feedback, Requests
from fedftrl.agents.host import Noise
from fedftrl.agents.waiting import LOSS, REPORTED, REST, TIME, Numbered, Waiting, as_feedback
from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.packing import Memory
from fedftrl.environments.traffic import NEVER

Fields = list[Any]
"""Arrays of equal length, or None. The first has each report's row."""
_SHORTEST_WAIT = 5
"""Rounds, as at a live site with the default tick."""


class Awaited:
    def __init__(self) -> None:
        self._parcels: list[list[Any]] = []
        """A heap of [round due, round chosen, and the fields]."""

    def trade(self, t: int, fields: Fields, due: Ints, down: Bools | None) -> Fields:
        """Take this round's reports, and give those that are due, oldest first. What is due to an
        agent that is down waits for it."""
        for when in set(due.tolist()) - {NEVER}:
            heapq.heappush(self._parcels, [when, t, *_select(fields, due == when)])
        parcels = [_select(fields, slice(0))]
        while self._parcels and self._parcels[0][0] <= t:
            parcels.append(heapq.heappop(self._parcels)[2:])
        come = [f[0] if f[0] is None else np.concatenate(f) for f in zip(*parcels, strict=True)]
        if down is None or not (waits := down[come[0]]).any():
            return come
        heapq.heappush(self._parcels, [t + 1, 0, *_select(come, waits)])
        return _select(come, ~waits)

    def memory(self) -> Memory:
        return {"parcels": self._parcels}


def _select(fields: Fields, chosen: Bools | slice) -> Fields:
    return [None if field is None else field[chosen] for field in fields]


class Simulated:
    """An experiment's feedback: reports come late or never, and silence may count."""

    def __init__(self, block: Block, noise: Noise | None, revises: bool) -> None:
        world = self._world = block.world
        self._awaited, self._issued = Awaited(), np.zeros(1, dtype=np.int64)
        self._waiting = Waiting(block, world.features + world.arms, noise, _SHORTEST_WAIT, revises)

    def trade(
        self, t: int, feedback: Feedback, due: Ints, down: Bools | None
    ) -> tuple[Feedback, Feedback | None]:
        """The outcomes of this round, and any late reports."""
        if (silence := self._world.silence) is None:
            return Feedback(*self._awaited.trade(t, list(feedback[:6]), due, down)), None
        requests = Requests(feedback.rows, feedback.available, feedback.contexts)
        rows, contexts, available = requests.in_full(self._world)
        numbers = self._issued + np.arange(len(rows))
        self._issued += len(rows)
        choices = np.column_stack([np.zeros((len(rows), REST)), contexts, available])
        choices[:, :LOSS] = np.column_stack([rows, np.full(len(rows), t), *feedback[1:3]])
        reports = choices.copy()
        reports[:, TIME], reports[:, REPORTED] = due - t, 1
        reports[:, LOSS] = feedback.losses - silence
        _, *come = self._awaited.trade(t, [rows, numbers, reports], due, down)
        tables = self._waiting.trade(t, Numbered(numbers, choices), Numbered(*come), down)
        outcomes, late = (as_feedback(table, self._world.features) for table in tables)
        return outcomes._replace(unseen=self._waiting.unseen()), late

    def memory(self) -> Memory:
        if self._world.silence is None:
            return self._awaited.memory()
        return self._awaited.memory() | self._waiting.memory() | {"issued": self._issued}
