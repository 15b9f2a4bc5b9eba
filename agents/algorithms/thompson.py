"""`thompson`: Thompson sampling on how the arms differ, averaged over the agents.

Each agent estimates the arms' effects apart from the level of its own losses (`maths/effects.py`),
watches for sudden changes (`maths/changes.py`), and pools its estimates with those of the others
(`maths/offers.py`). No proof covers it. The steps are those of docs/algorithms.md.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from fedftrl.agents.algorithm import Algorithm, Block, Feedback, Requests
from fedftrl.agents.maths import offers
from fedftrl.agents.maths.best import chances_of_best
from fedftrl.agents.maths.changes import Alarms, watch
from fedftrl.agents.maths.effects import WORTH, Estimates, take_batches, take_outcomes
from fedftrl.agents.maths.offers import Totals, View
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.limits import NonNegative, Positive, Probability, Range

_FADING, _FADING_BY_GAP = 0.3, 0.6
_DISCARDED, _DISCARDED_UNDER_NOISE = 4.0, 3.5
"""In standard errors, as `caution` scales them. A whole batch must fill before a retrial shows."""
_EARLY_BOLDNESS, _EARLY_BOLDNESS_UNDER_NOISE = 0.12, 0.23
"""A few hundred rewards cannot repay much exploring, so `caution` is then lower by this share."""
_EASING = 0.12
_FIRST_FLOOR, _FLOOR_OUTCOMES = 0.005, 100
_FIRST_TRIAL, _MOST_RETRIES, _RETRIES_UNDER_NOISE = 0.25, 0.05, 2.5


class Thompson(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        floor: Probability = 0.0
        """The share of uniform play starts at 0.5%, and shrinks to this as outcomes come."""
        caution: Annotated[Positive, Range(0.2, 3)] = 0.65
        """Scales the standard errors. At 1, it explores more than pays."""
        threshold: Annotated[Positive, Range(4, 100)] = 10.0
        """The log-likelihood ratio at which the losses count as changed."""
        retry: NonNegative = 1.0
        """An arm that failed n outcomes ago gets a share retry/√n, and at most 5%."""

    takes_batches = revises = True
    reads_diameter = False
    x: Floats

    def __init__(self, block: Block, parameters: Parameters) -> None:
        super().__init__(block, parameters)
        arms = block.world.arms
        self.x, self.eased, self.last_eased = (block.state(arms) for _ in range(3))
        self.own, self.alarms, self.totals = Estimates.on(block), Alarms.on(block), Totals.on(block)
        block.name(**self.own._asdict(), **self.alarms._asdict(), **self.totals._asdict())
        self.losses, self.says, self.variances = (block.average(arms) for _ in range(3))
        self.spread, self.level = block.average(2), block.average(2)
        for channel in block.channels:
            channel.offers = True
        self._values = tuple(channel.value for channel in block.channels)
        self._added = tuple(channel.pending for channel in block.channels)
        self._view, self._all = View.on(block), np.ones(self.x.shape, dtype=bool)
        self._deviations = np.empty_like(self.x)
        self._decided_in = self._faded_in = 0
        """The rounds in which each last happened. A live site may learn many times in a round."""

    def decide(self, t: int, requests: Requests) -> Floats:
        """Step 4."""
        view, rows, available = self._read(t), requests.rows, requests.available
        effects, deviations, self._decided_in = view.effects, self._deviations, t
        _ease(self.eased, self.last_eased, chances_of_best(effects, deviations, self._all), t)
        self.x[:] = self.eased
        self._explore(self.x, self.block.rows, self._all)
        if available is None:
            return requests.among(self.x)
        # The share of the arms that are missing goes to the best of the rest.
        chances: Floats = np.where(available, self.eased[rows], 0)
        missing = (1 - chances.sum(axis=1, keepdims=True)).clip(0)
        chances += missing * chances_of_best(effects[rows], deviations[rows], available)
        self._explore(chances, rows, available)
        return chances

    def learn(self, t: int, feedback: Feedback) -> None:
        """Steps 1 to 3."""
        world, own, totals = self.block.world, self.own, self.totals
        # In an experiment, the channels stay as they are from `decide` to `learn`.
        view = self._view if self._decided_in == t and not world.live else self._read(t)
        outcomes, noise = (feedback.rows, feedback.arms, feedback.losses), feedback.noise
        if (counts := feedback.counts) is None:
            earlier = totals.heard, totals.own_spread
            taken = take_outcomes(own[:], view.variances, view.coins, *outcomes, *earlier)
            counts = taken[WORTH]  # 1 for each
        else:
            assert feedback.held is not None
            taken = take_batches(own, view, *outcomes, counts, noise, feedback.held)
        if feedback.unseen is not None and feedback.unseen.any():
            assert world.silence is not None
            # No estimate is surer than the rewards that it may have missed allow.
            doubts = feedback.unseen * abs(view.means - world.silence)[:, None]
            own.precisions[:] /= np.maximum(1, own.precisions * doubts**2)
        offers.count(*totals[:4], *outcomes, counts, noise)
        self.last_eased[:] = self.eased
        known = view.variances, view.randomness, view.standing, self.last_eased
        limits = self.block.reach, self.parameters.threshold
        watch(own[:], self.alarms[:], *known, *outcomes, counts, noise, taken, *limits)
        discarded = _DISCARDED_UNDER_NOISE if noise else _DISCARDED
        if not world.live or t != self._faded_in:
            scales = view.coins, view.widths, view.randomness, view.maturity
            _fade(own.precisions, view.effects, self._deviations, *scales, discarded, t)
        self._faded_in, self._decided_in = t, 0
        terms = view.coins, view.widths, self._rounds(t), self.block.renewal()
        offers.offer(totals[:], own.effects, own.precisions, *terms, self._values, self._added)

    def revise(self, late: Floats, noise: float) -> None:
        own, pulls = self.own, self.totals.pulls.clip(1)
        self.totals.lost[:] += late
        own.effects[:] += late / pulls
        doubts = (abs(late) * self._view.widths[:, None] + noise) / pulls**2
        own.precisions[:] /= 1 + own.precisions * doubts

    def forget(self, t: int, to: int) -> list[float]:
        self._faded_in = 0
        return super().forget(t, to)

    def pooled_variance(self) -> Floats:
        return self._read(1).variances.copy()

    def beliefs(self) -> tuple[Floats, Floats]:
        view = self._read(1)
        return view.means[:, None] + view.effects, view.deviations.copy()

    def _rounds(self, t: int) -> int:
        return t if self.block.world.aim == "requests" else 0

    def _read(self, t: int) -> View:
        offers.read(self._view[:], self.totals[:], self._values, self._rounds(t), self.block.reach)
        view, caution = self._view, self.parameters.caution
        _scale(self._deviations, view.deviations, view.maturity, self.totals.noise, caution)
        return view

    def _explore(self, chances: Floats, rows: Ints, available: Bools) -> None:
        own, alarms, view, keys = self.own, self.alarms, self._view, self.parameters
        _explore(
            chances, rows, available, view.effects, view.randomness, view.outcomes, view.standing,
            own.effects, own.precisions, alarms.before, alarms.since, self.totals.noise,
            keys.floor, keys.retry,
        )  # fmt: skip


@kernel
def _scale(deviations: Floats, errors: Floats, ages: Floats, noise: Floats, caution: float) -> None:
    for row, maturity in enumerate(ages):
        boldness = (1 - maturity) * (_EARLY_BOLDNESS_UNDER_NOISE if noise[row] else _EARLY_BOLDNESS)
        for k in range(deviations.shape[1]):
            deviations[row, k] = max(1e-12, caution * (1 - boldness) * errors[row, k])


@kernel
def _fade(
    precisions: Floats, effects: Floats, deviations: Floats, coins: Floats, widths: Floats,
    randomness: Floats, maturity: Floats, discarded: float, t: int,
) -> None:  # fmt: skip
    """So every discarded arm is tried again, ever more rarely.

    An arm that is far behind fades faster, since few pulls will discard it again. Evidence beyond
    what discards an arm fades faster still, since it only delays the discovery of a change.
    """
    for row, coin in enumerate(coins):
        least, scale = effects[row].min(), 1 / (math.sqrt(coin) * widths[row])
        usual = _FADING * randomness[row] * maturity[row]
        for k in range(effects.shape[1]):
            gap = effects[row, k] - least
            excess = min(4.0, max(0.0, gap / deviations[row, k] - discarded))
            rate = usual + _FADING_BY_GAP * min(0.9, gap * scale) + excess
            if precisions[row, k] > 1e-3:
                precisions[row, k] *= 1 - rate / (t + 100)


@kernel
def _ease(eased: Floats, last: Floats, chances: Floats, t: int) -> None:
    """Chances move gradually, or a jump in the level would be put down to an arm that happened to
    be gaining play."""
    pace = max(_EASING, 1 / t)
    for row in range(len(eased)):
        total = 0.0
        for k in range(eased.shape[1]):
            kept = (1 - pace) * last[row, k] if last[row, k] > 1e-12 else 0
            eased[row, k] = kept + pace * chances[row, k]
            total += eased[row, k]
        for k in range(eased.shape[1]):
            eased[row, k] /= total


@kernel
def _explore(
    chances: Floats, rows: Ints, available: Bools, shared: Floats, randomness: Floats,
    outcomes: Floats, standing: Floats, effects: Floats, precisions: Floats, before: Floats,
    since: Floats, noise: Floats, least_floor: float, retry: float,
) -> None:  # fmt: skip
    """Mix in the floor, the arms that the agent has yet to try, and those that have failed."""
    arms = chances.shape[1]
    extra = np.empty(arms)
    for i, row in enumerate(rows):
        least, offered = np.inf, 0
        for k in range(arms):
            if available[i, k]:
                least, offered = min(least, shared[row, k]), offered + 1
        # Losses that vary less than a coin need fewer second looks.
        shrinking = _FLOOR_OUTCOMES * max(0.3, randomness[row]) / outcomes[row]
        floor = max(least_floor, min(_FIRST_FLOOR, shrinking))
        # An agent with little say need not hurry.
        trial = max(1 / arms, _FIRST_TRIAL) * min(1.0, standing[row])
        eagerness = retry * (_RETRIES_UNDER_NOISE if noise[row] else 1)
        for k in range(arms):
            extra[k], risen = floor / offered, effects[row, k] - before[row, k]
            if not available[i, k]:
                extra[k] = 0
            elif not precisions[row, k]:
                extra[k] += trial
            elif since[row, k] and shared[row, k] - least < 2 * risen:  # its failure cost the lead
                extra[k] += min(_MOST_RETRIES, eagerness / math.sqrt(since[row, k]))
        total = extra.sum()
        for k in range(arms):
            chances[i, k] = chances[i, k] * max(0.0, 1 - total) + extra[k] / max(1.0, total)
