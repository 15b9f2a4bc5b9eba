"""How the agents of one run gossip. It is the same for all of them."""

from dataclasses import dataclass
from typing import Literal

Scheme = Literal["plain", "conserving", "clipped", "exact", "none", "central"]
RecordsScheme = Literal["flood", "tree", "averaged"]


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
    shared_epsilon: float | None = None
    exact_replay: bool = True
    """Whether rounds that are played again after a recovery come out the same."""
    bits: int = 64
    top: int | None = None
    step: float | None = None
    timeout: int = 0
    """The rounds of silence that exact and clipped mixing allow for. With 0, waves wait for ever,
    and clipped mixing passes over a message that is late."""

    @property
    def silent(self) -> bool:
        return self.scheme in ("none", "central")

    @property
    def coded(self) -> bool:
        return self.bits < 64 or self.top is not None

    @property
    def period(self) -> int:
        """Agents talk in the rounds that are multiples of this. Waves keep their own pace."""
        return 1 if self.scheme == "exact" else self.every

    @property
    def way(self) -> str:
        """How channels travel: the key in the table of ways."""
        if self.scheme == "clipped" and self.timeout:
            return "clipped conserving"
        return f"coded {self.scheme}" if self.coded else self.scheme

    @property
    def conserves(self) -> bool:
        return self.way.endswith("conserving")

    @property
    def acknowledges(self) -> bool:
        return not self.one_way and (self.conserves or self.network == "lossy")

    @property
    def needs_tree(self) -> bool:
        return self.records == "tree" or self.scheme == "exact"
