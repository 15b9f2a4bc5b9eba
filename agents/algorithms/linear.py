"""`linear`: LinUCB (Li, Chu, Langford and Schapire 2010) on shared sums, with a personal part.

Step numbers are those of docs/contexts.md.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from fedftrl.agents.algorithm import Algorithm, Block, Feedback, Requests
from fedftrl.agents.maths import ridge
from fedftrl.base.arrays import Floats
from fedftrl.base.limits import NonNegative, Positive, Probability, Range

_AGAINST_NOISE = 100
_PRIOR_SCORES = 0.25, 0.5
"""The personal part starts at half its size."""
_GROWTH = 8.0
"""How fast the bonus of a neglected arm grows. With none, an unlucky start would lock it out."""
_WIDE = 1 / 16
"""Losses with less variance than this get a smaller bonus."""
_MOST_OUTCOMES = 30
"""Where agents count equally, an agent's outcomes of an arm count as at most this many in all."""
_NOISY_OUTCOMES = 30
"""Under noise it needs this many more, for each standard deviation, to count for half of that."""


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
    reads_diameter = False

    def __init__(self, block: Block, parameters: Parameters) -> None:
        super().__init__(block, parameters)
        shape = len(block.agents), block.world.arms, block.world.features
        moments = shape[1], ridge.width(shape[2])
        self.moments = block.average(moments[0] * moments[1])
        self.moments.offers = True
        self.own, self.unsent, self.sent = (block.state(*moments, fades=True) for _ in range(3))
        self.scores = block.state(2, fades=True)
        self.count_when_sent, self.lessons = block.state(), block.state()
        self.powers = block.state(shape[1], 3, fades=True)
        """For each arm: the count, sum and sum of squares of the agent's losses without noise."""
        self.weights = block.state(shape[1], start=1)
        """For each arm: what one of the agent's outcomes counts for in the channel."""
        self._shared, self._personal = ridge.Models(*shape), ridge.Models(*shape)
        self._fitted: object = None

    def decide(self, t: int, requests: Requests) -> Floats:
        """Step 4."""
        self._fit()
        bonus, asked = self.parameters.bonus, requests.in_full(self.block.world)
        models = self._slopes, self._shared.factors, bonus, self._floors, *asked
        return ridge.optimistic(*models, self._variances, _GROWTH)

    def learn(self, t: int, feedback: Feedback) -> None:
        """Step 1. What is added in this round leaves in the next."""
        if len(feedback.rows) or feedback.moments is not None:
            feedback.add_to(new := np.zeros_like(self.own))
            if self._is_personal:
                self._fit()
                ridge.compare(new, self._shared.slopes, self._personal.slopes, self.scores)
            self.own += new
            self.unsent += new
            if self.block.world.features:  # without them, a loss may be the mean of a batch
                ridge.add_powers(self.powers, feedback.rows, feedback.arms, feedback.losses)
        self.lessons += 1
        self.sent[self._counts() != self.count_when_sent] = 0
        if (t + 1) % self.block.world.period == 0:
            if self.block.world.aim == "agents":
                self._weigh_equally()
            self.moments.add(self.unsent.transpose(0, 2, 1).reshape(len(self.unsent), -1))
            self.sent += self.unsent
            self.unsent[:], self.count_when_sent[:] = 0, self._counts()

    def forget(self, t: int, to: int) -> list[float]:
        """A quiet site keeps `to` outcomes, and enough of them to outweigh their noise."""
        counts, noise = self.own[:, :, 0].sum(axis=1), self.own[:, :, -1]
        enough = (counts > to) & (counts > _AGAINST_NOISE * np.sqrt(noise).sum(axis=1))
        return super().forget(t, to if enough.all() else t)

    def _weigh_equally(self) -> None:
        """Turn `unsent` into the change that gives all of the agent's sums their new weights."""
        before = _weighed(self.own - self.unsent, self.weights)
        counts = self.own[:, :, 0].clip(0) + _NOISY_OUTCOMES * np.sqrt(self.own[:, :, -1])
        self.weights[:] = 1 / (1 + counts / _MOST_OUTCOMES)
        self.unsent[:] = _weighed(self.own, self.weights) - before

    def _fit(self) -> None:
        """Steps 2 and 3. A live site asks many times between two changes."""
        world, keys, value = self.block.world, self.parameters, self.moments.value
        now = world.agents, self.lessons.tobytes(), value[:, : world.arms].tobytes()
        if now == self._fitted:
            return
        by_arm = value.reshape(len(value), -1, world.arms).transpose(0, 2, 1)
        moments = np.multiply(by_arm, world.agents, order="C")
        # Under exact mixing, the channel shows what was sent only once a total has come.
        awaiting = self._counts() == self.count_when_sent
        moments[awaiting] += self.sent[awaiting]
        if world.aim == "agents":
            moments = _weighed(moments, 1 / self.weights)
        prior = ridge.standard_prior(moments, world.features + 1)
        moments += self.unsent
        self._shared.fit(moments, keys.ridge * prior)
        self._variances, usual = ridge.variances(self.powers, moments, _WIDE)
        self._floors = np.where(moments[:, 0, -1] > 0, keys.floor_under_noise, keys.floor) * 1.0
        self._slopes, self._fitted = self._shared.slopes, now
        if self._is_personal:
            self._personal.fit(self.own, keys.personal_ridge * prior, around=self._shared)
            explained, size = (self.scores / usual[:, None] + _PRIOR_SCORES).T[..., None, None]
            trust = (explained / size.clip(_PRIOR_SCORES[1])).clip(0, 1)
            self._slopes = self._slopes + trust * (self._personal.slopes - self._slopes)

    @property
    def _is_personal(self) -> bool:
        return bool(self.parameters.personal and self.block.world.agents > 1)

    def _counts(self) -> Floats:
        """(rows,) the outcomes in the channel, summed in a fixed order."""
        return self.moments.value[:, : self.block.world.arms].cumsum(axis=1)[:, -1]


def _weighed(moments: Floats, weights: Floats) -> Floats:
    """The variance of the noise goes with the square of a weight."""
    weighed: Floats = moments * weights[:, :, None]
    weighed[:, :, -1] *= weights
    return weighed
