"""`linear`: LinUCB (Li, Chu, Langford and Schapire 2010) on shared sums, with a personal part.

Step numbers are those of docs/contexts.md.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from fedftrl.agents.algorithm import Algorithm, Block, Feedback, Requests
from fedftrl.agents.maths import ridge
from fedftrl.base.arrays import Floats
from fedftrl.base.limits import NonNegative, Positive, Probability
from fedftrl.base.ranges import Range

_AGAINST_NOISE = 100
_PRIOR_SCORES = 0.25, 0.5
"""The personal part starts at half its size."""


class Linear(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        bonus: Annotated[NonNegative, Range(0.02, 2)] = 0.25
        ridge: Annotated[Positive, Range(0.05, 50)] = 1.0
        personal: bool = True
        personal_ridge: Annotated[Positive, Range(1, 1000)] = 30.0
        floor: Probability = 0.002
        """This share of play is uniform."""
        floor_under_noise: Probability = 0.03
        """Noise can make a good arm look bad, until it has outcomes enough to outweigh it."""

    takes_batches = takes_contexts = True
    talks_every = 16

    def __init__(self, block: Block, parameters: Parameters) -> None:
        super().__init__(block, parameters)
        shape = len(block.agents), block.world.arms, block.world.features
        moments = shape[1], ridge.width(shape[2])
        self.moments = block.average(moments[0] * moments[1])
        self.moments.offers = True
        self.own, self.unsent, self.sent = (block.state(*moments, fades=True) for _ in range(3))
        self.scores = block.state(2, fades=True)
        self.count_when_sent, self.lessons = block.state(), block.state()
        self._shared, self._personal = ridge.Models(*shape), ridge.Models(*shape)
        self._fitted: object = None

    def decide(self, t: int, requests: Requests) -> Floats:
        """Step 4."""
        self._fit()
        bonus, asked = self.parameters.bonus, requests.in_full(self.block.world)
        return ridge.optimistic(self._slopes, self._shared.factors, bonus, self._floors, *asked)

    def learn(self, t: int, feedback: Feedback) -> None:
        """Step 1. What is added in this round leaves in the next."""
        if len(feedback.rows) or feedback.moments is not None:
            feedback.add_to(new := np.zeros_like(self.own))
            if self._is_personal:
                self._fit()
                ridge.compare(new, self._shared.slopes, self._personal.slopes, self.scores)
            self.own += new
            self.unsent += new
        self.lessons += 1
        self.sent[self._counts() != self.count_when_sent] = 0
        if (t + 1) % self.block.world.period == 0:
            self.moments.add(self.unsent.transpose(0, 2, 1).reshape(len(self.unsent), -1))
            self.sent += self.unsent
            self.unsent[:], self.count_when_sent[:] = 0, self._counts()

    def forget(self, t: int, to: int) -> list[float]:
        """A quiet site keeps `to` outcomes, and enough of them to outweigh their noise."""
        counts, noise = self.own[:, :, 0].sum(axis=1), self.own[:, :, -1]
        enough = (counts > to) & (counts > _AGAINST_NOISE * np.sqrt(noise).sum(axis=1))
        return super().forget(t, to if enough.all() else t)

    def _fit(self) -> None:
        """Steps 2 and 3. A live site asks many times between two changes."""
        world, keys, value = self.block.world, self.parameters, self.moments.value
        now = world.agents, self.lessons.tobytes(), value[:, : world.arms].tobytes()
        if now == self._fitted:
            return
        by_arm = value.reshape(len(value), -1, world.arms).transpose(0, 2, 1)
        moments = np.multiply(by_arm, world.agents, order="C")
        prior = ridge.standard_prior(moments, world.features + 1)
        moments += self.unsent
        # Under exact mixing, the channel shows what was sent only once a total has come.
        awaiting = self._counts() == self.count_when_sent
        moments[awaiting] += self.sent[awaiting]
        self._shared.fit(moments, keys.ridge * prior)
        self._floors = np.where(moments[:, 0, -1] > 0, keys.floor_under_noise, keys.floor) * 1.0
        self._slopes, self._fitted = self._shared.slopes, now
        if self._is_personal:
            self._personal.fit(self.own, keys.personal_ridge * prior, around=self._shared)
            explained, size = (self.scores + _PRIOR_SCORES).T[..., None, None]
            trust = (explained / size.clip(_PRIOR_SCORES[1])).clip(0, 1)
            self._slopes = self._slopes + trust * (self._personal.slopes - self._slopes)

    @property
    def _is_personal(self) -> bool:
        return bool(self.parameters.personal and self.block.world.agents > 1)

    def _counts(self) -> Floats:
        """(rows,) the outcomes in the channel, summed in a fixed order."""
        return self.moments.value[:, : self.block.world.arms].cumsum(axis=1)[:, -1]
