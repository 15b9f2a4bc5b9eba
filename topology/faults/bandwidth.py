"""`bandwidth`: a link carries so many kilobits of messages a second, one message after another."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from fedftrl.base.arrays import Floats
from fedftrl.topology.faults.fault import Effect, Fate, FaultContext, LinkFault


@dataclass(frozen=True, kw_only=True)
class Bandwidth(LinkFault):
    timed: ClassVar[bool] = True

    kbit_s: Annotated[float, Ge(0.001), Le(1e12)]

    @property
    def seconds_per_byte(self) -> float:
        return 8 / (1e3 * self.kbit_s)

    def plan(self, context: FaultContext) -> Effect:
        return _Cap(self.window, np.where(self.touched(context.links), self.seconds_per_byte, 0))


@dataclass
class _Cap:
    """Of several caps on a link, the lowest holds."""

    window: range
    seconds_per_byte: Floats

    def apply(self, t: int, fate: Fate) -> None:
        if t in self.window:
            np.maximum(fate.seconds_per_byte, self.seconds_per_byte, out=fate.seconds_per_byte)
