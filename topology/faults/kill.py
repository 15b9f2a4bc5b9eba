"""`kill`: a real SIGKILL, once. It has no effect on links; the coordinator carries it out."""

from dataclasses import dataclass
from typing import ClassVar

from fedftrl.topology.faults.fault import SuddenFault


@dataclass(frozen=True, kw_only=True)
class Kill(SuddenFault):
    timed: ClassVar[bool] = True
