"""Streams: what a block of agents is handed so that it can observe its own losses.

Noise is drawn once for each request, whatever the arm. Only one arm is ever seen, so
this changes no distribution, and two algorithms under one seed meet the same luck.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedftrl.base.arrays import Actions, Floats, Ints, Keys
from fedftrl.base.draws import branch
from fedftrl.base.kernels import inlined, kernel
from fedftrl.base.packing import Memory
from fedftrl.environments.environment import EVERYONE, Among
from fedftrl.environments.traffic import Arrivals

_CELLS_AT_ONCE = 2_000_000
Choices = Callable[[int], tuple[Ints, Actions]]
"""For a round, each request's agent and arm. The arm is −1 if the agent was down."""


class MeanStream(ABC):
    """Draws losses around each round's means: 0 or 1, unless a subclass has another law."""

    change: Callable[[int, Floats], Floats] | None = None
    """Moves the means of a round, in a world that changes."""
    reacts = False
    """Whether the means depend on the rows' earlier choices."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys

    @abstractmethod
    def unchanged(self, t: int) -> Floats:
        """(rows, K) the means of round t, before any change."""

    def means(self, t: int) -> Floats:
        return self.change(t, self.unchanged(t)) if self.change else self.unchanged(t)

    def expected_losses(self, t: int) -> Floats:
        return self.means(t)

    def observe(self, t: int, arms: Ints, arrivals: Arrivals) -> Floats:
        means = self.means(t)[arrivals.rows, arms]
        return np.asarray(self.draws(arrivals) < means, dtype=np.float64)

    def draws(self, arrivals: Arrivals) -> Floats:
        """One on (0, 1) for each request."""
        return arrivals.uniforms(self._keys)

    def hear(self, t: int, rows: Ints, arms: Ints | Actions, width: int) -> None:
        """Tell a world that reacts which of the `width` arms each request of round t got."""
        cells = (rows * width + arms)[arms >= 0]
        self.react(t, np.bincount(cells, minlength=len(self._keys) * width).reshape(-1, width))

    def react(self, t: int, pulls: Ints) -> None:
        """`pulls` is (rows, K): how often each row played each arm in round t."""
        raise NotImplementedError

    def memory(self) -> Memory:
        """What a world that reacts remembers, for a checkpoint."""
        return {}


@dataclass(eq=False)
class RoundByRound:
    """A world whose expected losses are known only by asking its stream for each round."""

    agents: int
    arm_names: Sequence[str]
    rounds: int
    stream: Callable[[Ints], MeanStream]
    reacts: bool
    _choices: Choices | None = None
    _whole: Floats | None = None
    """Those of a small run are worked out only once."""

    def after(self, choices: Choices, rounds: int) -> Self:
        """The first rounds of a world that reacts, as these choices made them."""
        return replace(self, rounds=rounds, _choices=choices, _whole=None)

    def own_losses(self) -> Iterator[tuple[slice, Floats]]:
        if self._whole is not None:
            yield slice(0, self.rounds), self._whole
            return
        stream, shape = self.stream(np.arange(self.agents)), (self.agents, len(self.arm_names))
        step = max(1, _CELLS_AT_ONCE // math.prod(shape))
        for first in range(0, self.rounds, step):
            means = np.empty((min(step, self.rounds - first), *shape))
            for i, t in enumerate(range(first + 1, first + 1 + len(means))):
                means[i] = stream.expected_losses(t)
                if self._choices:
                    stream.hear(t, *self._choices(t), shape[1])
            self._whole = means if len(means) == self.rounds else None
            yield slice(first, first + len(means)), means

    def global_losses(self, among: Among = EVERYONE) -> Floats:
        return np.concatenate([means[:, among].mean(axis=1) for _, means in self.own_losses()])


class BernoulliStream(MeanStream):
    def __init__(self, means: Floats, phase: Callable[[int], int], keys: Keys) -> None:
        """`means` is (phases, rows, K), and round t uses `means[phase(t)]`."""
        super().__init__(keys)
        self._means, self._phase = means, phase

    def unchanged(self, t: int) -> Floats:
        means: Floats = self._means[self._phase(t)]
        return means


class GaussianStream(MeanStream):
    def __init__(self, means: Floats, noise: float, keys: Keys) -> None:
        """`means` is (rows, K)."""
        super().__init__(keys)
        self._means, self._noise = means, noise
        self._angle_keys = branch(keys, "angle")

    def unchanged(self, t: int) -> Floats:
        return self._means

    def expected_losses(self, t: int) -> Floats:
        return clipped_means(self.means(t), self._noise)

    def observe(self, t: int, arms: Ints, arrivals: Arrivals) -> Floats:
        draws = arrivals.uniforms(self._keys), arrivals.uniforms(self._angle_keys)
        return _clipped(self.means(t), arrivals.rows, arms, self._noise, *draws)


@kernel
def _clipped(
    means: Floats, rows: Ints, arms: Ints, noise: float, radial: Floats, angular: Floats
) -> Floats:
    losses = np.empty(len(arms))
    for i, row in enumerate(rows):
        normal = math.sqrt(-2 * math.log(radial[i])) * math.cos(2 * math.pi * angular[i])
        losses[i] = min(1.0, max(0.0, means[row, arms[i]] + noise * normal))
    return losses


@kernel
def clipped_means(means: Floats, noise: float) -> Floats:
    """E clip(X, 0, 1) for X normal with each of these means, since clip(X) = X⁺ − (X − 1)⁺."""
    expected = np.empty(means.shape)
    for row, arm in np.ndindex(means.shape):
        mean = float(means[row, arm])
        expected[row, arm] = _positive_part(mean, noise) - _positive_part(mean - 1, noise)
    return expected


@inlined
def _positive_part(mean: float, noise: float) -> float:
    if abs(mean) >= 9 * noise:  # the other side of 0 is then too rare to show in a float
        return max(mean, 0.0)
    z = mean / noise
    below = 0.5 * math.erfc(-z / math.sqrt(2))
    return mean * below + noise * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
