"""From noisy readings to guesses: the loss most likely to be within the tolerance of the truth.

The agent is not told the environment. It takes others' losses to be like its own: on the same few
levels, or else spread as widely about each arm's mean and clipped to [0, 1].
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from fedftrl.audits.view import Reading, View
from fedftrl.base.arrays import Bools, Floats, Ints

TOLERANCE = 0.01
_MOST_LEVELS = 21
_PRIOR = 12
"""The precision of a mean that could be anywhere in [0, 1]."""


@dataclass(frozen=True)
class Guess:
    """An arm and a loss of one other agent for every round."""

    arms: Ints
    losses: Floats


class Guesser:
    def __init__(self, view: View) -> None:
        self._view = view
        arms, losses = view.arms[view.up], view.losses[view.up]
        if not len(arms):
            arms, losses = np.zeros(1, dtype=np.int64), np.zeros(1)
        pulls = np.bincount(arms, minlength=view.world.arms)
        means = np.bincount(arms, losses, len(pulls)) / np.maximum(pulls, 1)
        repeats = max(1, len(arms) - np.count_nonzero(pulls))
        self.spread = max(1e-3, math.sqrt(((losses - means[arms]) ** 2).sum() / repeats))
        self._hunches = (means * pulls + 0.5) / (pulls + 1) / 2 + 0.25
        levels = np.unique(losses)
        self._levels = levels if len(levels) <= min(_MOST_LEVELS, len(losses) // 4) else None
        self.binary = view.epsilon is not None or set(levels) <= {0, 1}
        """Whether the losses that algorithms see are all 0 or 1."""
        self.blind = Guess(
            np.where(view.up, view.arms, pulls.argmax()),
            np.full(view.world.rounds, commonest(losses)),
        )
        """The baseline that reads no message: the agent's own arms, and its own commonest loss."""

    def guess(self, reading: Reading) -> Guess:
        known = np.isfinite(reading.losses)
        errors = np.where(known, reading.errors, 1e9)
        losses = np.where(known, reading.losses, 0).clip(-3 * errors, 1 + 3 * errors)
        if self._view.epsilon is None:
            best = self._from_losses(reading.arms, losses, errors)
        else:
            best = self._from_bits(reading, known, losses.clip(0, 1), self._view.epsilon)
        informed = np.bincount(reading.arms, known)[reading.arms] > 0
        return Guess(reading.arms, np.where(informed, best, self.blind.losses))

    def from_batches(self, batches: Reading) -> Guess:
        """Between its batches, the agent is taken to pull the arm that is pulled most here."""
        usual = np.bincount(self.blind.arms).argmax()
        arms = np.where(np.isnan(batches.losses), usual, batches.arms)
        return self.guess(Reading(arms, batches.losses, batches.errors))

    def decide(self, arms: Ints, centre: Floats, deviation: Floats) -> Guess:
        """A guess from a normal belief about each loss as the algorithm saw it, or NaN for none."""
        if self._view.epsilon is not None:
            return self.guess(Reading(arms, centre, deviation))
        best = self._likeliest(np.nan_to_num(centre).clip(-1, 2), deviation + 1e-9)
        return Guess(arms, np.where(np.isnan(centre), self.blind.losses, best.clip(0, 1)))

    def _from_losses(self, arms: Ints, losses: Floats, errors: Floats) -> Floats:
        """Estimate each arm's mean under a weak prior, and shrink each noisy loss towards it."""
        precision = 1 / (self.spread**2 + errors**2)
        evidence = np.bincount(arms, precision)[arms] + _PRIOR
        total = np.bincount(arms, precision * losses)[arms]
        mean = (total + _PRIOR * self._hunches[arms]) / evidence
        prior = self.spread**2 + 1 / evidence
        trust = prior / (prior + errors**2)
        best = self._likeliest(mean + trust * (losses - mean), np.sqrt(prior * (1 - trust)) + 1e-9)
        return np.where(errors < TOLERANCE / 10, losses.clip(0, 1), best)

    def _from_bits(self, reading: Reading, known: Bools, bits: Floats, epsilon: float) -> Floats:
        """Undo the randomised response on each arm's mean, then weigh the round's own bit."""
        arms, count = reading.arms, self._view.world.arms
        expected = reading.expected_pulls
        pulls = (np.bincount(arms, known, count) if expected is None else expected)[arms] + 2
        signal = max(math.tanh(epsilon / 2), 1e-9)
        ones = (np.bincount(arms, np.where(known, bits, 0))[arms] + 1) / pulls
        mean = (0.5 + (ones - 0.5) / signal).clip(0.01, 0.99)
        said = np.where(known, (2 * bits - 1) * signal, 0)  # its likelihood is 1 + said·(2ℓ − 1)
        if self._levels is not None and set(self._levels) <= {0, 1}:
            return np.asarray(mean * (1 + said) > (1 - mean) * (1 - said), dtype=np.float64)
        variance = self.spread**2 + np.minimum(0.25 / (pulls * signal**2), 1 / 12)
        shift = 2 * said * variance / (1 + said * (2 * mean - 1))
        return self._likeliest(mean + shift, np.sqrt(variance))

    def _likeliest(self, centre: Floats, deviation: Floats) -> Floats:
        if self._levels is not None:
            nearest: Floats = self._levels[np.abs(centre[:, None] - self._levels).argmin(axis=1)]
            return nearest
        inside = 2 * ndtr(TOLERANCE / deviation) - 1
        edge = np.where(centre < 0.5, 0.99 * TOLERANCE, 1 - 0.99 * TOLERANCE)
        clipped = ndtr((2 * TOLERANCE - np.minimum(centre, 1 - centre)) / deviation)
        return np.where(clipped > inside, edge, centre)


def commonest(losses: Floats) -> float:
    """The value that is within the tolerance of the most losses."""
    ordered = np.sort(losses)
    ends = np.searchsorted(ordered, ordered + 1.98 * TOLERANCE, side="right")
    first = (ends - np.arange(len(ordered))).argmax()
    return float(ordered[first] + ordered[ends[first] - 1]) / 2


def unread(view: View) -> Reading:
    """A reading with nothing in it yet, whose arms are the agent's own."""
    usual = np.bincount(view.arms[view.up], minlength=1).argmax()
    rounds = view.world.rounds
    return Reading(np.where(view.up, view.arms, usual), np.full(rounds, np.nan), np.zeros(rounds))
