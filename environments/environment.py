"""What an environment is.

A *source* is the frozen dataclass of an `[environment]` table. It builds the *environment*, which
only the coordinator holds. That cuts out one *stream* for each block of agents, and a stream
holds those agents' data and nobody else's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.features import Features
from fedftrl.environments.traffic import Arrivals

Values = Literal["losses", "rewards"]
Among = Ints | slice
EVERYONE = slice(None)


class Stream(Protocol):
    def observe(self, t: int, arms: Ints, arrivals: Arrivals) -> Floats:
        """Losses in [0, 1] for the arms that the arrivals of round t got. It changes no state."""


class ContextStream(Stream, Protocol):
    """That of a source with `features`."""

    def contexts(self, arrivals: Arrivals) -> Floats:
        """(n, features)"""

    def expected(self, arrivals: Arrivals) -> Floats:
        """(n, K) each request's own expected losses, which only the coordinator asks for."""


@runtime_checkable
class Finite(Protocol):
    """An environment whose data can run out."""

    quotas: Ints | None
    """(V,) how many requests each agent has in all."""


class LossModel(Protocol):
    @property
    def arm_names(self) -> Sequence[str]: ...

    def global_losses(self, among: Among = EVERYONE) -> Floats:
        """(T, K): g(t, k), the mean over those agents of the expected loss."""

    def stream(self, agents: Ints) -> Stream: ...


@runtime_checkable
class HasOwnLosses(Protocol):
    def own_losses(self) -> Iterator[tuple[slice, Floats]]:
        """Rounds from 0, and each agent's expected losses in them: (rounds or 1, V, K)."""


@dataclass(frozen=True)
class Scale:
    """Converts between a user's rewards or losses, in their own range, and losses in [0, 1]."""

    values: Values = "losses"
    low: float = 0.0
    high: float = 1.0

    @property
    def span(self) -> float:
        """A regret in losses, times this, is one in the user's units."""
        return self.high - self.low

    def to_losses(self, numbers: Floats) -> Floats:
        if self == Scale():
            return numbers
        return (self.high - numbers if self.values == "rewards" else numbers - self.low) / self.span

    def from_loss(self, loss: float) -> float:
        gap = loss * self.span
        return self.high - gap if self.values == "rewards" else self.low + gap


@dataclass(frozen=True)
class DataSizes:
    """The sizes that a source's data fix. None leaves the choice to the spec."""

    arms: int
    agents: int | None = None
    agent_names: tuple[str, ...] | None = None
    rounds: int | None = None
    origin: str = "environment"
    """What to name when these clash with the spec: a file, or a key."""
    reading: str | None = None
    """How its file was read, to follow the words "read as"."""
    usual_agents: int | None = None
    """How many there are if nothing else says."""
    rows: int | None = None
    """Of a table whose rows are dealt to the agents in turn."""
    scale: Scale = field(default_factory=Scale)
    features: Features | None = None
    """What a request's context holds."""


class Source(Protocol):
    def sizes(self) -> DataSizes: ...

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        """`order` is (V,): for each agent of the run, its place among the data's agents."""
