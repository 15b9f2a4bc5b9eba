"""The stated limits, and the types and marks with which dataclasses declare the keys."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le, Len

from fedftrl.base.errors import InputError

MAX_AGENTS = 100_000
MAX_AGENTS_MEASURED_EXACTLY = 20_000  # above it, D may be a bound and σ₂ an estimate
MAX_AGENTS_FLOODING = 20_000  # under the flood, each agent holds a number for every other
MAX_ARMS = 10_000
MAX_FEATURES = 1000  # the numbers in a context, with one for each category
MAX_MOMENTS = 1_000_000  # the numbers that an agent sums of its contexts, over all arms
MAX_ROUNDS = 10_000_000
MAX_EDGES = 10_000_000  # of any graph but the complete one, whose edges are not listed
MAX_LINKS_WITH_MESSAGES = 1_000_000
MAX_NEIGHBOURS = 200  # of a live site
MAX_NAME = 100  # characters in the name of a live site

Probability = Annotated[float, Ge(0), Le(1)]
Positive = Annotated[float, Gt(0), Le(1e9)]
NonNegative = Annotated[float, Ge(0), Le(1e9)]
Milliseconds = Annotated[float, Ge(0), Le(600_000)]
Seed = Annotated[int, Ge(0), Le(2**63 - 1)]
Agent = Annotated[int, Ge(0)]
Agents = Annotated[list[Agent], Len(1)]
"""A spec may also give these by name. They are numbers by the time a fault is checked."""
AgentCount = Annotated[int, Ge(1), Le(MAX_AGENTS)]
ArmCount = Annotated[int, Ge(2), Le(MAX_ARMS)]
Round = Annotated[int, Ge(1), Le(MAX_ROUNDS)]
Silence = Literal["failure", "success", "unknown"]
"""What a choice that is never reported counts as."""


@dataclass(frozen=True)
class Range:
    """Where `fedftrl tune` searches, as in `eta: Annotated[float, Range(0.001, 10)] = 0.1`."""

    low: float
    high: float
    log: bool | None = None
    """Whether to search on a log scale. By default, if `low` is above 0."""

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise InputError(f"high: must be more than low, which is {self.low:g}")
        if self.log and self.low <= 0:
            raise InputError("low: must be more than 0 on a log scale")


@dataclass(frozen=True)
class Needs:
    """Declares that a key is read only if another key of its table is set, or has this `value`."""

    keys: str
    """Any one of them will do. They are separated by spaces."""
    value: str | None = None


class Unread(str):
    """The note that a key or table has no effect. Cases that differ only in those share runs."""

    key: str


def unread(key: str, why: str) -> Unread:
    note = Unread(f"{key if '.' in key else f'[{key}]'} has no effect{why}")
    note.key = key
    return note
