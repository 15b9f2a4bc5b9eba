"""Converts between a user's rewards or losses, in their own range, and losses in [0, 1]."""

from dataclasses import dataclass
from typing import Literal

from fedftrl.base.arrays import Floats

Values = Literal["losses", "rewards"]


@dataclass(frozen=True)
class Scale:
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
