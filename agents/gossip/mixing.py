"""How the agents of one run gossip. It is the same for all of them."""

from dataclasses import dataclass
from typing import Literal

Scheme = Literal["plain", "conserving"]
RecordsScheme = Literal["flood", "tree", "averaged"]


@dataclass(frozen=True)
class Mixing:
    scheme: Scheme = "plain"
    records: RecordsScheme = "flood"
    network: Literal["reliable", "lossy"] = "reliable"
    """On a lossy network messages can be lost or late."""
    every: int = 1

    @property
    def acknowledges(self) -> bool:
        return self.scheme == "conserving" or self.network == "lossy"

    @property
    def needs_tree(self) -> bool:
        return self.records == "tree"
