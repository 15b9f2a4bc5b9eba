"""Gossip channels: the only places where one agent's row meets another's.

An algorithm reads a channel's `value` and adds to it. At the end of each round the host sends
the value as it stood, combines it with the neighbours', and only then applies what was added.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.packing import Memory


class Channel:
    neutral = 0.0
    paired = False
    """Whether it speaks only on the round's one random edge."""
    mixed = True
    """Whether it is the host that writes its value."""
    better = -1
    """With a column for each arm: −1 if they are losses, and 1 if rewards. A liar needs to know."""
    total = False
    """Whether the algorithm multiplies what it adds by V, which changes among live sites."""
    offers = False
    """Whether a row adds only the change in an offer of its own, which live sites can recount."""

    def __init__(self, rows: int, width: int, start: float) -> None:
        self.value: Floats = np.full((rows, width), start, dtype=np.float64)
        self.pending: Floats = np.full((rows, width), self.neutral)
        self.open: Bools = np.ones(rows, dtype=bool)
        """Which rows speak at the end of this round. A row that is silent still listens."""

    def memory(self) -> Memory:
        return {"value": self.value, "open": self.open}


class Average(Channel):
    """value ← Σᵤ P(u, v)·valueᵤ + what was added."""

    def add(self, amounts: ArrayLike) -> None:
        """Add (rows, width) amounts."""
        self.pending += np.asarray(amounts)

    def add_at(self, columns: Ints, amounts: ArrayLike, rows: Ints | None = None) -> None:
        """Add amounts to those columns: one in each row, or in each of `rows`."""
        rows = np.arange(len(columns)) if rows is None else rows
        np.add.at(self.pending, (rows, columns), amounts)


class PairAverage(Average):
    """Each round the two ends of one random edge take their mean."""

    paired = True


class Maximum(Channel):
    """value ← the largest of its own, the neighbours', and what was offered."""

    neutral = -np.inf

    def offer(self, values: ArrayLike) -> None:
        np.maximum(self.pending, values, out=self.pending)


class Broadcast(Channel):
    """Sends any row of numbers to every neighbour, and mixes nothing. `value` is the last one sent.

    An agent's neighbours fill the first places of the arrays below, in order of their numbers.
    """

    mixed = False

    def __init__(self, rows: int, width: int, degree: int) -> None:
        super().__init__(rows, width, 0)
        self.open.fill(False)
        self.neighbours: Ints = np.full((rows, degree), -1)
        """(rows, degree) −1 in a spare place."""
        self.weights: Floats = np.zeros((rows, degree))
        """(rows, degree) P(neighbour, agent), and 0 in a spare place."""
        self.heard: Floats = np.zeros((rows, degree, width))
        """(rows, degree, width) the newest that has come from each neighbour."""
        self.sent_in: Ints = np.zeros((rows, degree), dtype=np.int64)
        """(rows, degree) the round in which that was sent; 0 while nothing has come."""

    def send(self, values: ArrayLike) -> None:
        """(rows, width) to send at the end of this round. `open[row] = False` holds one back."""
        self.value[:] = values
        self.open.fill(True)

    def memory(self) -> Memory:
        names = "neighbours", "weights", "heard", "sent_in"
        return super().memory() | {name: getattr(self, name) for name in names}


class Inbox(Broadcast):
    """A broadcast that drops nothing. Its arrays hold the messages that came in the last round,
    oldest first, and `neighbours` has their senders. Any beyond its places wait their turn."""

    PLACES_A_NEIGHBOUR = 4

    def __init__(self, rows: int, width: int, degree: int) -> None:
        super().__init__(rows, width, self.PLACES_A_NEIGHBOUR * degree)


class Sum(Channel):
    """value ← the exact total of what all agents asked to have summed, once all have asked."""

    def __init__(self, rows: int, width: int, bounded: int) -> None:
        super().__init__(rows, width, 0)
        if not 0 <= bounded <= width:
            raise ValueError(f"bounded is {bounded}, but the sum has {width} columns")
        self.bounded = bounded
        """A promise: one loss moves these first columns by at most 1, over all sums together, and
        reaches all else (other columns, arms, when to ask) only through the totals."""
        self.noise = np.zeros(1)
        self.asked: Ints = np.zeros(rows, dtype=np.int64)
        self.answered: Ints = np.zeros(rows, dtype=np.int64)
        """How many totals have come. `value` holds the last."""

    @property
    def noise_variance(self) -> float:
        """Of the shared privacy noise in each bounded column of a total."""
        return float(self.noise[0])

    @property
    def waiting(self) -> Bools:
        return self.asked > self.answered

    def ask(self, amounts: ArrayLike, where: Bools | bool = True) -> None:
        """Put (rows, width) amounts into the next sum, for the rows `where`."""
        asking = np.broadcast_to(np.asarray(where, dtype=bool), self.asked.shape)
        if (asking & self.waiting).any():
            raise ValueError("it asked for a sum while it was waiting for the last one")
        np.copyto(self.pending, amounts, where=asking[:, None])
        self.asked += asking

    def memory(self) -> Memory:
        return super().memory() | {"asked": self.asked, "answered": self.answered}


class Records:
    """Corrections that every agent adds to the channel `into`, each once.

    On the flood or the tree, a record made in round s is added in round s + D + 1, and a row makes
    one a round at most. Otherwise its maker adds V times its weight at once, which moves the mean
    as much, and whatever hides, codes or clips the channel does the same for the record.
    """

    def __init__(self, into: Average, agents: Callable[[], int]) -> None:
        self.into, self._agents, self._held = into, agents, False
        self.columns: Ints = np.zeros(len(into.value), dtype=np.int64)
        self.weights: Floats = np.zeros(len(into.value))
        self.averaged = np.zeros(1, dtype=np.int64)
        """How many have gone into the channel at once."""

    def make(self, columns: Ints, weights: Floats, rows: Ints | None = None) -> None:
        """One for each row, or for each of `rows`. A weight of 0 makes none."""
        if self._held:
            places = slice(None) if rows is None else rows
            self.columns[places], self.weights[places] = columns, weights
        else:
            self.into.add_at(columns, self._agents() * weights, rows)
            self.averaged += np.count_nonzero(weights)

    def hold(self) -> tuple[Ints, Floats]:
        """From now on, each row's record waits in these arrays for a carrier."""
        self._held = True
        return self.columns, self.weights
