"""The coordinator's view of the traffic: whose request each action answers."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fedftrl.base.arrays import Actions, Bools, Floats, Ints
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
        self.traffic, self._shape = traffic, (rounds, agents)
        self.uneven = traffic.uneven

    @cached_property
    def counts(self) -> Ints:
        """(T, V)"""
        if self.uneven:
            return self.traffic.counts(1, self._shape[0])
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
    ) -> Iterator[tuple[slice, Bools, Arrivals, Actions]]:
        """These rounds, a few million cells at a time. With each span come the agents that count in
        it, their requests, and the arms that those got."""
        step = max(1, _CELLS_AT_ONCE * self._shape[0] // (width * max(1, self._ends[-1])))
        for span, counted in stretches:
            stop = min(span.stop, rounds.stop)
            for first in range(max(span.start, rounds.start), stop, step):
                some = slice(first, min(stop, first + step))
                arrivals = Traffic.arrivals(first + 1, np.array(self.counts[some]))
                counts, arms = counted[arrivals.rows], actions[self.during(some)].ravel()
                yield some, counted, arrivals.where(counts), arms[counts]

    def own_losses(self, arrivals: Arrivals) -> Floats | None:
        """(n, K) each request's expected losses, if requests have contexts."""
        return np.ascontiguousarray(self._own(arrivals), np.float64) if self._own else None

    def choices(self, actions: Actions, t: int) -> tuple[Ints, Actions]:
        """Whose each request of round t was, and the arm that it got."""
        agents = np.arange(self._shape[1]).repeat(self.counts[t - 1])
        return agents, actions[self.during(slice(t - 1, t))].ravel()
