"""`dislinucb`: DisLinUCB (Wang, Hu, Chen and Wang, ICLR 2020), with a model for each arm.

Each agent plays LinUCB on the last total and its own new outcomes. All agents sum as soon as one
finds log(det A / det A_last) · (rounds since the last sum) above a threshold. Waves on the tree
stand in for the paper's server: small ones ask whether anyone calls for a sum.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from fedftrl.agents.algorithm import Algorithm, Block, Feedback, Requests
from fedftrl.agents.maths import ridge
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.limits import NonNegative, Positive, Range


class DisLinUCB(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        bonus: Annotated[NonNegative, Range(0.02, 2)] = 0.15
        ridge: Annotated[Positive, Range(0.05, 50)] = 0.6
        threshold: Annotated[NonNegative, Range(0.01, 1000)] = 1.0
        """In units of the paper's T·log(VT)/(Vd), where d counts all arms'."""

    takes_contexts = True
    reads_diameter = False

    def __init__(self, block: Block, parameters: Parameters) -> None:
        super().__init__(block, parameters)
        world = block.world
        shape = len(block.agents), world.arms, world.features
        moments = world.arms, ridge.width(world.features)
        self.calls, self.totals = block.sum(1), block.sum(moments[0] * moments[1])
        self.pooled, self.sent, self.unsent = (block.state(*moments) for _ in range(3))
        self.calls_heard, self.totals_heard, self.sums_owed, self.last_sum = (
            block.state(dtype=np.int64) for _ in range(4)
        )
        self._now, self._last = ridge.Models(*shape), ridge.Models(*shape)
        self._prior = parameters.ridge * ridge.plain_prior(shape[0], world.features)
        unit = world.rounds * math.log(world.agents * world.rounds) / world.agents
        self.threshold = parameters.threshold * unit / (world.arms * (world.features + 1))

    def decide(self, t: int, requests: Requests) -> Floats:
        self._take_totals()
        self._now.fit(self.pooled + self.sent + self.unsent, self._prior)
        asked = requests.in_full(self.block.world)
        bonus, floors = self.parameters.bonus, np.zeros(len(self.pooled))
        return ridge.optimistic(self._now.slopes, self._now.factors, bonus, floors, *asked)

    def learn(self, t: int, feedback: Feedback) -> None:
        feedback.add_to(self.unsent)
        calls, totals = self.calls, self.totals
        self.sums_owed += (calls.answered > self.calls_heard) & (calls.value[:, 0] > 0.5)
        self.calls_heard[:] = calls.answered
        if (due := (self.sums_owed > totals.asked) & ~totals.waiting).any():
            totals.ask(self.unsent.reshape(len(due), -1), where=due)
            self.sent[due], self.unsent[due], self.last_sum[due] = self.unsent[due], 0, t
        grown = self._growth() * (t - self.last_sum) > self.threshold
        calls.ask((grown & (self.sums_owed == totals.asked))[:, None], where=~calls.waiting)

    def _take_totals(self) -> None:
        come: Ints = np.flatnonzero(self.totals.answered > self.totals_heard)
        self.pooled[come] += self.totals.value[come].reshape(-1, *self.pooled.shape[1:])
        self.sent[come], self.totals_heard[:] = 0, self.totals.answered

    def _growth(self) -> Floats:
        """(rows,) log(det A / det A_last)"""
        self._last.fit(last := self.pooled + self.sent, self._prior)
        self._now.fit(last + self.unsent, self._prior)
        return self._now.volumes() - self._last.volumes()
