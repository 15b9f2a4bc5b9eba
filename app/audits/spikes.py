"""Recovers importance-weighted losses, each of which shows as a spike in its arm's column.

Where an arm was not played, the whole change in its column comes from gossip. Regression on those
cells models the gossip, and the residual is the loss. The fit and the guess of the arms alternate.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from fedftrl.audits.guessing import unread
from fedftrl.audits.unmixing import EXACT, Equation, Tracks, earlier, least_absolute, with_history
from fedftrl.audits.view import Reading, View
from fedftrl.base.arrays import Bools, Floats, Ints

_FITTED_CELLS = 10_000
_TURNS = 3
_ZERO_LOSSES = 0.1
"""The prior chance of a loss of 0, which adds nothing and so leaves the arm unknown."""
_USUAL = 0.4
"""An arm at least this likely is also played in most rounds by agents that are not overheard."""


def read_spikes(view: View, equation: Equation, x: Floats, unit: Floats) -> Reading:
    """`x` and `unit` are (T, K): the neighbour's distribution, and the loss that adds 1."""
    reading, steps = unread(view), np.flatnonzero(equation.usable)
    reading.arms[:] = x.argmax(axis=1)
    if not len(steps):
        return reading
    fit = _Fit(equation, x[:-1], unit[:-1])
    played = steps, fit.arms[steps]
    reading.arms[steps] = fit.arms[steps]
    reading.losses[steps] = fit.added[played] * unit[played]
    reading.errors[steps] = fit.noise[played] * unit[played]
    return replace(reading, expected_pulls=x[steps].sum(axis=0))


class _Fit:
    """`added` and its `noise` are (steps, K), and `arms` is (steps,)."""

    def __init__(self, equation: Equation, x: Floats, unit: Floats) -> None:
        self._x, self._unit, self._change = x, unit, equation.change
        self._usable = np.broadcast_to(equation.usable[:, None], x.shape)
        self.noise = np.full(x.shape, EXACT * 1e-4)
        for weights in equation.guesses:
            self.added = equation.added(weights)
            if self._settled(EXACT):
                return
        self.arms: Ints = np.abs(self.added * unit).argmax(axis=1)
        self.added = equation.added(self._gossip(equation.gaps))
        if self._settled(100 * EXACT):
            return
        hints = with_history(equation.gaps)
        self._choose_arms(np.ones(x.shape))
        for _ in range(_TURNS):
            self._refit(hints)

    @property
    def _played(self) -> Bools:
        played: Bools = (np.arange(self._x.shape[1]) == self.arms[:, None]) & self._usable
        return played

    def _settled(self, within: float) -> bool:
        """Whether all gossip is explained, so that a step changes one column at most."""
        sizes = np.abs(self.added)
        if np.mean((sizes[self._usable[:, 0]] > within).sum(axis=1) > 1) > 0.02:
            return False
        self.arms = np.where(sizes.max(axis=1) > within, sizes.argmax(1), self._x.argmax(1))
        return True

    def _gossip(self, features: Floats) -> Floats:
        cells = np.flatnonzero(self._usable & ~self._played & (self._x < _USUAL))[:_FITTED_CELLS]
        flat = features.reshape(len(features), -1)
        return least_absolute(flat[:, cells], self._change.ravel()[cells])

    def _refit(self, hints: Floats) -> None:
        played, unit = self._played, self._unit
        own = np.where(played, self.added, 0).clip(0, 1 / unit)
        past = [earlier(array, lag) for lag in (2, 1) for array in (self._change, own)]
        features = np.concatenate([hints, past])
        fit = self._gossip(features)
        self.added = self._change - np.tensordot(fit, features, 1)

        # The effect of a neighbour's own pull fades in the next step, while that of an unheard
        # agent's pull keeps arriving. The next step therefore tells them apart.
        if_idle = np.roll(self.added, -1, axis=0) + fit[-1] * own
        if_played = if_idle - fit[-1] * self.added
        support = (self.noise**2 + if_idle**2) / (self.noise**2 + if_played**2)
        support = np.where(np.roll(self._usable & ~played, -1, axis=0), support, 1)

        for arm in np.flatnonzero((self._x >= _USUAL).any(axis=0)).tolist():
            steps = np.flatnonzero((self._x[:, arm] >= _USUAL) & self._usable[:, arm])
            if len(steps) > 10 * len(features):
                self._refit_usual(arm, steps, hints[:, steps, arm], played[:, arm])
                support[steps, arm] = 1
        self._choose_arms(support)

    def _refit_usual(self, arm: int, steps: Ints, hints: Floats, played: Bools) -> None:
        """Refit a much-played arm, whose bias from unheard agents shows in the steps without a
        pull."""
        pull = played / self._unit[:, arm]
        past = [earlier(a, lag)[steps] for lag in (1, 2) for a in (self._change[:, arm], pull)]
        features = np.vstack([hints, past, np.ones(len(steps)), pull[steps]])
        fit = least_absolute(features, self._change[steps, arm])
        self.added[steps, arm] = self._change[steps, arm] - fit[:-1] @ features[:-1]

    def _choose_arms(self, support: Floats) -> None:
        """Weighs, for each column, a loss in [0, 1] against noise with heavy tails."""
        idle, usual = self._usable & ~self._played, self._x >= _USUAL
        for arm, sizes in enumerate(np.abs(self.added).T):
            for alike in usual[:, arm], ~usual[:, arm]:
                sample = sizes[alike & idle[:, arm]]
                self.noise[alike, arm] = (np.median(sample) if len(sample) else 1) + EXACT
        losses = self.added * self._unit
        beyond = (losses - losses.clip(0, 1)) / (self.noise * self._unit)
        as_loss = support * self._unit / (1 + beyond**2)
        as_noise = self.noise / (np.pi * (self.noise**2 + self.added**2))
        self.arms = (self._x * (_ZERO_LOSSES + as_loss / as_noise)).argmax(axis=1)


def read_fedexp3(view: View) -> Iterator[tuple[int, Reading]]:
    """The attack on FedExp3. Its gossiped z reveals the distribution p, and z's next change ℓ/p."""
    values, tracks = view.recipe.values, Tracks(view, 0)
    rounds = np.arange(1.0, view.world.rounds + 1)[:, None]
    exploration = values["gamma"] * rounds ** -values["gamma_decay"]
    for link, neighbour in enumerate(view.earshot.tolist()):
        greedy = softmax(-values["eta"] * tracks.values[1 + link], axis=1)
        p = (1 - exploration) * greedy + exploration / view.world.arms
        yield neighbour, read_spikes(view, tracks.equation(link), p, p)
