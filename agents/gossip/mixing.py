"""How the agents of one run gossip. It is the same for all of them."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le

from fedftrl.base.limits import Round

Scheme = Literal["plain", "conserving", "clipped", "exact", "none", "central"]
RecordsScheme = Literal["flood", "tree", "averaged"]


@dataclass(frozen=True, kw_only=True)
class Messages:
    """The keys of `[messages]`: how often agents talk, and in how many bytes.

    Live sites must agree on all of them, and a run that sets any sends real messages.
    """

    every: Round = 1
    bits: Literal[4, 8, 16, 32, 64] = 64
    top: Annotated[int, Ge(1), Le(10**9)] | None = None
    step: Annotated[float, Gt(0), Le(1)] | None = None
    timeout: Round | None = None
    """The rounds of silence that exact and clipped mixing allow for."""

    @property
    def message_keys(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Messages)}


@dataclass(frozen=True)
class Mixing(Messages):
    scheme: Scheme = "plain"
    records: RecordsScheme = "flood"
    network: Literal["reliable", "lossy"] = "reliable"
    """On a lossy network messages can be lost or late."""
    radius: float = 1.0
    """Of clipped mixing, in units of V."""
    one_way: bool = False
    changing: bool = False
    """Whether links or agents come and go."""
    masks: bool = False
    shared_epsilon: float | None = None
    exact_replay: bool = True
    """Whether rounds that are played again after a recovery come out the same."""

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
        return f"coded {self.scheme}" if self.coded else self.scheme

    @property
    def conserves(self) -> bool:
        return self.scheme in ("conserving", "clipped")

    @property
    def acknowledges(self) -> bool:
        return not self.one_way and (self.conserves or self.network == "lossy")

    @property
    def needs_tree(self) -> bool:
        return self.records == "tree" or self.scheme == "exact"
