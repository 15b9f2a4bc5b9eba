"""The coordinator's view of the traffic: whose request each action answers, and its regret."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fedftrl.base.arrays import Actions, Bools, Floats, Ints
from fedftrl.coordinator.regret import Regret
from fedftrl.environments.traffic import Arrivals, Traffic

_CELLS_AT_ONCE = 2_000_000


class Demand:
    """Actions are (T, V) with one request a round. Under uneven traffic they stand in one line,
    by round, agent and request."""

    def __init__(
        self,
        traffic: Traffic,
        rounds: int,
        agents: int,
        own: Callable[[Arrivals], Floats] | None = None,
    ) -> None:
        """`own` gives the expected losses of requests that have contexts."""
        self._own = own
        self._traffic, self._shape = traffic, (rounds, agents)
        self.uneven = traffic.uneven

    @cached_property
    def counts(self) -> Ints:
        """(T, V)"""
        if self.uneven:
            return self._traffic.counts(1, self._shape[0])
        return np.broadcast_to(np.int64(1), self._shape)

    @cached_property
    def _ends(self) -> Ints:
        return np.append(0, self.counts.sum(axis=1).cumsum())

    def empty(self) -> Actions:
        return np.empty(self._ends[-1] if self.uneven else self._shape, dtype=np.int16)

    def during(self, rounds: slice) -> slice:
        """Where the actions of these rounds, counted from 0, stand."""
        return slice(self._ends[rounds.start], self._ends[rounds.stop]) if self.uneven else rounds

    def places(self, rounds: slice, agents: Ints) -> Any:
        """The index at which a block's report of these rounds belongs."""
        if not self.uneven:
            return rounds, agents
        counts = self.counts[rounds]
        starts = self._ends[rounds.start] + (counts.cumsum().reshape(counts.shape) - counts)
        own = Traffic.arrivals(0, counts.take(agents, axis=1))
        return starts[own.rounds, agents[own.rows]] + own.places

    def requests(
        self, actions: Actions, stretches: list[tuple[slice, Bools]], rounds: slice, width: int = 1
    ) -> Iterator[tuple[Arrivals, Actions]]:
        """Those that count in these rounds, with their arms, a few million cells at a time."""
        step = max(1, _CELLS_AT_ONCE * self._shape[0] // (width * max(1, self._ends[-1])))
        for span, counted in stretches:
            stop = min(span.stop, rounds.stop)
            for first in range(max(span.start, rounds.start), stop, step):
                some = slice(first, min(stop, first + step))
                arrivals = Traffic.arrivals(first + 1, np.array(self.counts[some]))
                counts = counted[arrivals.rows]
                yield arrivals.where(counts), actions[self.during(some)].ravel()[counts]

    def excess(
        self, losses: Floats, actions: Actions, stretches: list[tuple[slice, Bools]], rounds: slice
    ) -> Iterator[tuple[Arrivals, Floats, Floats]]:
        """What each request's arm, and uniform play, lose beyond its best available arm: by its own
        expected losses if it has a context, and else by the (T, K) ones over these rounds."""
        ranks = losses[rounds].sum(axis=0).argsort(kind="stable").argsort()
        for arrivals, arms in self.requests(actions, stretches, rounds, len(ranks)):
            each, available = np.arange(len(arms)), self._traffic.available(arrivals)
            expected = self._own(arrivals) if self._own else losses[arrivals.rounds - 1]
            available = np.ones(expected.shape, dtype=bool) if available is None else available
            order = np.where(available, expected if self._own else ranks, np.inf)
            best = expected[each, order.argmin(axis=1)]
            at_random = expected.mean(axis=1, where=available)
            paid = np.where(arms < 0, at_random, expected[each, arms])
            yield arrivals, paid - best, at_random - best

    def regret(
        self,
        losses: Floats,
        actions: Actions,
        stretches: list[tuple[slice, Bools]],
        played: int,
        worth: Floats,
    ) -> Regret:
        """An agent's regret counts `worth` times in the mean."""
        agents = self._shape[1]
        own, uniform = np.zeros((2, played, agents))
        for arrivals, paid, at_random in self.excess(losses, actions, stretches, slice(0, played)):
            np.add.at(own, (arrivals.rounds - 1, arrivals.rows), paid)
            np.add.at(uniform, (arrivals.rounds - 1, arrivals.rows), at_random)
        counts = np.any([counted for _, counted in stretches], axis=0) & (worth > 0)
        curves = (own.cumsum(axis=0) * worth)[:, counts]
        per_agent = np.full(agents, np.nan)
        per_agent[counts] = curves[-1]
        return Regret(
            curves.mean(axis=1),
            curves.min(axis=1),
            curves.max(axis=1),
            (uniform * worth)[:, counts].mean(axis=1).cumsum(),
            per_agent,
            (float(own.sum()), float(uniform.sum())),
        )
