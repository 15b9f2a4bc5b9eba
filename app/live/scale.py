"""A site's units. Reports come in them, and the algorithm sees losses from 0 to 1."""

import math
import numbers
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import numpy as np

from fedftrl.base.errors import InputError, suggestion
from fedftrl.base.limits import Silence

Range = tuple[float, float]


@dataclass(frozen=True)
class Scale:
    declared: Literal["reward", "loss"] | None
    """With None, a report is a loss or a reward from 0 to 1, and the status shows losses."""
    events: dict[str, Range]
    """The rewards that a ticket can take, in order of name. A lone one has no name."""
    silence: Silence

    @cached_property
    def low(self) -> float:
        return sum(low for low, _ in self.events.values())

    @cached_property
    def high(self) -> float:
        return sum(high for _, high in self.events.values())

    @cached_property
    def width(self) -> float:
        return self.high - self.low

    @property
    def unit(self) -> str:
        return self.declared or "loss"

    @property
    def term(self) -> str | None:
        """The same for two sites whose losses from 0 to 1 mean the same."""
        if "" not in self.events:
            return f"rewards {', '.join(self.events)}, from {self.low:.12g} to {self.high:.12g}"
        if (self.low, self.high) == (0, 1):
            return None
        return f"{self.unit} from {self.low:.12g} to {self.high:.12g}"

    @cached_property
    def _silent(self) -> list[float]:
        """Each event's value if it is not reported. No reward is 0, as far as its range allows."""
        ranges, failure = self.events.values(), self.silence != "success"
        if self.declared != "reward":
            return [high if failure else low for low, high in ranges]
        return [min(high, max(low, 0.0)) if failure else high for low, high in ranges]

    @cached_property
    def silent_loss(self) -> float | None:
        return None if self.silence == "unknown" else self.as_loss(sum(self._silent))

    def as_loss(self, value: Any) -> Any:
        return (self.high - value if self.declared == "reward" else value - self.low) / self.width

    def as_value(self, loss: Any) -> Any:
        above = loss * self.width
        return self.high - above if self.declared == "reward" else self.low + above

    def read(self, loss: Any, reward: Any, event: Any) -> tuple[int, float, bool, float]:
        """The event's number, its value, whether that was clipped, and its change to the loss of
        silence. Where silence is unknown, the last is the loss itself."""
        number, (low, high) = self._event(event)
        if loss is not None and reward is not None:
            raise InputError("give a loss or a reward, not both")
        if self.declared is None:
            given = value = _from_0_to_1(loss, reward)
        else:
            given = _number(reward if self.declared == "reward" else loss)
            if math.isnan(given):
                raise self._refusal(loss, reward)
            value = low if given < low else high if given > high else given
        if self.silence == "unknown":
            return number, value, value != given, self.as_loss(value)
        change = (value - self._silent[number]) / self.width
        return number, value, value != given, -change if self.declared == "reward" else change

    def _event(self, event: Any) -> tuple[int, Range]:
        if lone := self.events.get(""):
            if event is None:
                return 0, lone
            raise InputError("event: this site takes one reward a ticket; name events in [reward]")
        if event is None:
            raise InputError(f"event: name one of {', '.join(self.events):.200}")
        if not isinstance(event, str) or event not in self.events:
            hint = suggestion(str(event), self.events)
            raise InputError(f"event: there is no event {event!r:.40}; {hint}")
        return list(self.events).index(event), self.events[event]

    def _refusal(self, loss: Any, reward: Any) -> InputError:
        unit = self.unit
        given, other = (reward, loss) if unit == "reward" else (loss, reward)
        if other is not None:
            return InputError(f"{unit}: this key is missing, and the site declares its range")
        return InputError(f"{unit}: must be a number, not {repr(given)[:60]}")


def _from_0_to_1(loss: Any, reward: Any) -> float:
    name, given = ("loss", loss) if reward is None else ("reward", reward)
    if not 0 <= (number := _number(given)) <= 1:
        hint = "" if math.isnan(number) else f"; for other units, declare {name} = [low, high]"
        raise InputError(f"{name}: must be a number from 0 to 1, not {repr(given)[:60]}{hint}")
    return number if reward is None else 1 - number


def _number(given: Any) -> float:
    """NaN for anything else."""
    if type(given) is float:
        return given
    number: Any = np.asarray(given).item() if getattr(given, "ndim", None) == 0 else given
    if isinstance(number, bool) or not isinstance(number, numbers.Real | Decimal):
        return math.nan
    try:
        return float(number)
    except ValueError:
        return math.nan
    except OverflowError:
        return -math.inf if number < 0 else math.inf
