"""What each outcome counts for, where agents have unequal traffic or arms are unavailable."""

from typing import TYPE_CHECKING

import numpy as np

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.kernels import kernel

if TYPE_CHECKING:
    from fedftrl.agents.algorithm import Block, Feedback

_RAREST = 0.01


class Availability:
    """How often each arm can be chosen. One that seldom can would seem to lose little in a sum over
    requests, so its outcomes are divided by that share."""

    def __init__(self, rows: int, arms: int) -> None:
        self.requests, self.withheld = np.zeros(rows), np.zeros((rows, arms))
        self.shares = np.ones((rows, arms))

    def count(self, requests: Ints, withheld: Floats) -> None:
        """(rows,) more requests, and (rows, K) in how many of them each arm was unavailable."""
        self.requests += requests
        self.withheld += withheld
        self.shares[:] = (1 - self.withheld / self.requests.clip(1)[:, None]).clip(_RAREST)


class Weights:
    """The mean agent's weights add up to about 1 a round, as they do with one pull a round.

    An outcome weighs 1 over the usual number of them in a round: the network's mean if the aim is
    "requests", and the agent's own if it is "agents". That number moves slowly, so outcomes that
    come in a bunch count in full.
    """

    def __init__(self, block: "Block", alone: bool) -> None:
        self._block, self._alone = block, alone
        self.rate: Floats = block.state(start=1)
        """(rows,) how many pulls' worth of evidence a round holds."""
        self._own = block.state(2, fades=True)  # outcomes, and rounds since the first
        self._usual = block.state(start=1)  # outcomes in a round
        self._shared = block.average(2) if block.world.aim == "requests" and not alone else None
        block.name(rate=self.rate, heard=self._own, usual=self._usual, traffic=self._shared)

    def count_round(self, rows: Ints) -> None:
        """For the host, before the algorithm learns from outcomes of these rows."""
        shared = self._shared
        # Where agents count equally, a busy one cannot know how little the others have seen.
        sure = shared is not None or self._alone or self._block.world.agents == 1
        known, added = (self._own, None) if shared is None else (shared.value, shared.pending)
        _count(rows, self._own, known, added, np.inf if sure else 1.0, self._usual, self.rate)

    def of(self, feedback: "Feedback") -> Floats:
        """(n,) the weight of each outcome."""
        return _weights(feedback.rows, feedback.arms, self._usual, self._block.availability.shares)

    def estimate(self, feedback: "Feedback", into: Floats) -> None:
        """Add to a (rows, K) array each loss, weighted, over its probability."""
        estimates = feedback.losses * self.of(feedback) / feedback.probabilities
        np.add.at(into, (feedback.rows, feedback.arms), estimates)

    def sharpened(self, losses: Floats) -> Floats:
        """(rows, K) sums, scaled for a rate that suits one pull a round: n pulls allow √n of it."""
        return _sharpened(losses, self.rate)


@kernel
def _count(
    rows: Ints, own: Floats, known: Floats, shared: Floats | None, most: float,
    usual: Floats, rate: Floats,
) -> None:  # fmt: skip
    """`own`, `known` and `shared` hold outcomes and rounds. Rounds count from the first outcome."""
    usual[:] = 0
    for row in rows:
        usual[row] += 1
    for row, outcomes in enumerate(usual):
        rounds = 1 if outcomes + own[row, 0] + known[row, 0] > 0 else 0
        usual[row] = max(1, known[row, 0] + outcomes) / max(1, known[row, 1] + rounds)
        rate[row] = min(most, usual[row])
        own[row, 0] += outcomes
        own[row, 1] += rounds
        if shared is not None:
            shared[row, 0] += outcomes
            shared[row, 1] += rounds


@kernel
def _weights(rows: Ints, arms: Ints, usual: Floats, shares: Floats) -> Floats:
    weights = np.empty(len(rows))
    for i, row in enumerate(rows):
        weights[i] = 1 / (usual[row] * shares[row, arms[i]])
    return weights


@kernel
def _sharpened(losses: Floats, rates: Floats) -> Floats:
    scaled = np.empty(losses.shape)
    for row, scale in enumerate(np.sqrt(rates)):
        for k in range(losses.shape[1]):
            scaled[row, k] = scale * losses[row, k]
    return scaled
