"""How a field of `Parameters` says where `fedftrl tune` should search."""

from dataclasses import dataclass

from fedftrl.base.errors import InputError


@dataclass(frozen=True)
class Range:
    """As in `eta: Annotated[float, Range(0.001, 10)] = 0.1`. It does not limit a spec."""

    low: float
    high: float
    log: bool | None = None
    """Whether to search on a log scale. By default, if `low` is above 0."""

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise InputError(f"high: must be more than low, which is {self.low:g}")
        if self.log and self.low <= 0:
            raise InputError("low: must be more than 0 on a log scale")
