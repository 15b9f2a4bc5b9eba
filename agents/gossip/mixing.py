"""How the agents of one run gossip. It is the same for all of them."""

from dataclasses import dataclass
from typing import Literal

Scheme = Literal["plain", "conserving", "clipped", "exact"]
RecordsScheme = Literal["flood", "tree", "averaged"]


@dataclass(frozen=True)
class SharedNoise:
    epsilon: float
    doses: float
    """Σ 1/h(v): how many full doses are in a total."""


@dataclass(frozen=True)
class Mixing:
    scheme: Scheme = "plain"
    records: RecordsScheme = "flood"
    network: Literal["reliable", "lossy"] = "reliable"
    """On a lossy network messages can be lost or late."""
    every: int = 1
    radius: float = 1.0
    """Of clipped mixing, in units of V."""
    one_way: bool = False
    changing: bool = False
    """Whether links or agents come and go."""
    masks: bool = False
    noise: SharedNoise | None = None
    exact_replay: bool = True
    """Whether rounds that are played again after a recovery come out the same."""

    @property
    def acknowledges(self) -> bool:
        return not self.one_way and (self.scheme == "conserving" or self.network == "lossy")

    @property
    def needs_tree(self) -> bool:
        return self.records == "tree" or self.scheme == "exact"
