"""Choices that wait for their reports, so that silence can count as an outcome.

Every choice becomes one outcome when its wait is over: what was reported by then, or else the loss
that silence stands for. A report that comes after that is *late*, and corrects the outcome.
"""

from typing import Any, NamedTuple

import numpy as np

from fedftrl.agents.algorithm import Block, Feedback
from fedftrl.agents.delays import Delays
from fedftrl.agents.host import Noise
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.packing import Memory, Resizable

ROW, TIME, ARM, PROBABILITY, LOSS, REPORTED, REST = range(7)
"""The columns of a table. From `REST` on they are the caller's, such as a context."""
MOST = 50_000
"""Choices for each agent. Beyond it, the oldest stop waiting."""


class Numbered(NamedTuple):
    """Choices in the order of their numbers, or reports in any order.

    A choice has its `TIME`. A report has there the time since its choice, in `LOSS` the change that
    it makes to the loss of silence, and in `REPORTED` its share of the reports that a choice takes.
    """

    numbers: Ints
    table: Floats


def as_feedback(table: Floats, features: int) -> Feedback:
    """Its `REST` is a context, and then perhaps a 1 for each arm that was available."""
    rows, arms = table[:, [ROW, ARM]].T.astype(np.int64, order="C")
    probabilities, losses = table[:, [PROBABILITY, LOSS]].T.copy()
    contexts, available = table[:, REST : REST + features].copy(), table[:, REST + features :] > 0
    given: Any = (field if field.shape[1] else None for field in (contexts, available))
    return Feedback(rows, arms, probabilities, losses, *given)


class Waiting:
    def __init__(
        self, block: Block, width: int, noise: Noise | None, shortest: float, revises: bool = True
    ) -> None:
        """`width` is that of `REST`, and `shortest` the least wait that is learnt, in rounds.

        Under `noise`, a choice waits its whole time, so nothing shows when its report came.
        """
        self._rows, self._private = len(block.rows), noise is not None
        epsilon = noise.epsilon if noise else None
        self._silence, wait = block.world.silence, block.world.wait
        if self._silence is None and not self._private:  # there is nothing to wait for
            wait = 0
        self._arms = block.world.arms
        self._numbers = Resizable(np.empty(0, dtype=np.int64))
        self._table = Resizable(np.empty((0, REST + width)))
        # Noise on contexts has no ε to spare, and sums of moments hardly mind a late reward.
        learns = wait is None and self._silence is not None and not (noise and noise.on_contexts)
        # Only an algorithm that `revises` gets over noisy batches that were counted too early.
        patient = self._private and not revises
        self.delays = Delays(self._rows, shortest, epsilon, patient) if learns else None
        fixed = np.full(self._rows, shortest if wait is None else wait, dtype=np.float64)
        self.waits = self.delays.waits if self.delays else fixed

    @property
    def numbers(self) -> Ints:
        return self._numbers.array

    def trade(
        self, now: float, choices: Numbered, reports: Numbered, down: Bools | None = None
    ) -> tuple[Floats, Floats]:
        """The outcomes that are due, and the late reports. Rows that are `down` go on waiting."""
        if self.delays:
            news = reports.table.compress(reports.table[:, LOSS] != 0, axis=0)
            chosen, reported = (table[:, ROW].astype(np.int64) for table in (choices.table, news))
            self.delays.note(now, chosen, reported, news[:, TIME])
        return self._due(now, choices, reports, down)

    def _due(
        self, now: float, choices: Numbered, reports: Numbered, down: Bools | None
    ) -> tuple[Floats, Floats]:
        if not len(self.numbers) + len(choices.numbers) + len(reports.numbers):
            return choices.table, reports.table
        numbers = np.concatenate([self._numbers.array, choices.numbers])
        table = np.concatenate([self._table.array, choices.table])
        found = _enter(numbers, table, *reports)
        due = _are_due(table, now - self.waits, MOST * self._rows, self._private)
        if down is not None:
            due &= ~down[table[:, ROW].astype(np.int64)]
        self._numbers.array, late = numbers[~due], reports.table[~found]
        if due[: (count := np.count_nonzero(due))].all():  # as at a live site: nothing is copied
            outcomes, self._table.array = table[:count], table[count:]
        else:  # `compress` picks rows several times as fast as a mask does
            outcomes, self._table.array = table.compress(due, axis=0), table.compress(~due, axis=0)
        if self._silence is None:
            return np.concatenate([outcomes[outcomes[:, REPORTED] > 0], late]), late[:0]
        outcomes[:, LOSS] = (outcomes[:, LOSS] + self._silence).clip(0, 1)
        return outcomes, late

    def end(self) -> Floats:
        """Every choice that still waits, as an outcome."""
        none = Numbered(self._numbers.array[:0], self._table.array[:0])
        self._table.array[:, TIME] = -np.inf
        return self._due(0, none, none, None)[0]

    def drop(self) -> None:
        self.end()
        if self.delays:
            self.delays.drop()

    def unseen(self) -> Floats | None:
        """For `Feedback.unseen`."""
        return self.delays.unseen()[:, None].repeat(self._arms, axis=1) if self.delays else None

    def memory(self) -> Memory:
        delays = {"delays": self.delays.memory()} if self.delays else {}
        return {"numbers": self._numbers, "table": self._table} | delays


@kernel
def _enter(numbers: Ints, table: Floats, reported: Ints, reports: Floats) -> Bools:
    """Add each report to its choice. It returns which of them found theirs still waiting."""
    found = np.zeros(len(reported), dtype=np.bool_)
    for i, place in enumerate(np.searchsorted(numbers, reported)):
        found[i] = place < len(numbers) and numbers[place] == reported[i]
        if found[i]:
            table[place, LOSS] += reports[i, LOSS]
            table[place, REPORTED] += reports[i, REPORTED]
    return found


@kernel
def _are_due(table: Floats, latest: Floats, most: int, private: bool) -> Bools:
    """`latest` is the time, for each row, of the last choice whose wait is over."""
    due, blocked = np.empty(len(table), dtype=np.bool_), np.zeros(len(latest), dtype=np.bool_)
    for i in range(len(table)):
        row = int(table[i, ROW])
        due[i] = table[i, TIME] <= latest[row] or i < len(table) - most
        if not private:
            # Outcomes keep the order of their choices, or quick rewards would overtake silence.
            blocked[row] |= not due[i] and table[i, REPORTED] < 0.999
            due[i] = not blocked[row]
    return due
