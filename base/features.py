"""What a context holds, and how it becomes numbers. Tables, plug-ins and live sites share this.

A number is scaled from its range to [−1, 1], and one outside the range counts as its nearer end.
A category becomes a 1 among zeros, and a value that is not known becomes zeros alone. So each
feature adds at most 1 to a context's squared length, which is what privacy noise is sized to.
"""

import hashlib
import math
import reprlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from fedftrl.base.arrays import Floats
from fedftrl.base.errors import InputError, suggestion
from fedftrl.base.limits import MAX_FEATURES
from fedftrl.base.names import GAPS_AMONG_NUMBERS, name_key, value_key

Declared = Mapping[str, Any]
"""For each feature's name, [low, high] or its categories."""


class Features:
    def __init__(self, declared: Declared, ignored: Iterable[str] = ()) -> None:
        """A context may hold the `ignored` names too, as the row of a table does."""
        self.ignored = list(ignored)
        self.declared = {name: list(_checked(name, values)) for name, values in declared.items()}
        self._ranges: dict[str, tuple[int, float, float]] = {}
        self._categories: dict[str, dict[str, int]] = {}
        self._by_value: dict[tuple[str, object], int] = {}
        self.width = 0
        # In order of names, so that two sites need not list their features in one order.
        for name, values in sorted(self.declared.items()):
            if not _is_range(values):
                places = {c: n for n, c in enumerate(sorted(map(_spelt, values)), self.width)}
                self._categories[name] = places
                self._by_value |= {(name, value_key(own)): at for own, at in places.items()}
                self.width += len(values)
            else:
                low, high = float(values[0]) / 2, float(values[1]) / 2
                self._ranges[name] = self.width, low + high, high - low or math.inf
                self.width += 1
        if self.width > MAX_FEATURES:
            raise InputError(
                f"features: a context would have {self.width:,} numbers, with one for each "
                f"category; the limit is {MAX_FEATURES:,}"
            )

    def __len__(self) -> int:
        return len(self.declared)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Features) and self.digest == other.digest

    @property
    def digest(self) -> str:
        """The same for two declarations that give every context the same numbers."""
        return hashlib.sha256(repr((self._ranges, self._categories)).encode()).hexdigest()[:16]

    def one(self, context: object) -> list[float]:
        """Encode one context, which has a value for each feature, as `width` numbers."""
        given, numbers = self._complete(context), [0.0] * self.width
        for name, (place, middle, half) in self._ranges.items():
            value = given[name]
            if type(value) is not float or not -1e300 < value < 1e300:
                value = _number(name, value)
            scaled = 0.0 if value is None else (value - middle) / half
            numbers[place] = -1.0 if scaled < -1 else 1.0 if scaled > 1 else scaled
        for name in self._categories:
            if (place := self._place(name, given[name])) >= 0:
                numbers[place] = 1.0
        return numbers

    def plain(self, context: object) -> dict[str, Any]:
        """The features of a context that `one` has taken, for a log. A gap becomes None."""
        given = dict(self._complete(context))
        given |= {n: _number(n, given[n]) for n in self._ranges if not _is_finite(given[n])}
        return given | {n: None for n in self._categories if self._place(n, given[n]) < 0}

    def many(self, columns: object, count: int) -> Floats:
        """(count, width) from a column of `count` values for each feature."""
        numbers = np.zeros((count, self.width))
        for name, given in self._complete(columns).items():
            column = np.asarray(given)
            if column.shape != (count,):
                raise InputError(f"context.{name}: has shape {column.shape}, not ({count},)")
            if name in self._categories:
                places = np.array([self._place(name, v) for v in column.tolist()], dtype=np.int64)
                numbers[places >= 0, places[places >= 0]] = 1
            elif column.dtype.kind in "biuf" and np.isfinite(column).all():
                place, middle, half = self._ranges[name]
                numbers[:, place] = ((column - middle) / half).clip(-1, 1)
            else:
                raise InputError(f"context.{name}: must hold finite numbers")
        return numbers

    def _complete(self, context: object) -> Mapping[str, Any]:
        if not self.declared:
            raise InputError("context: no features are declared; list them under [features]")
        if isinstance(context, dict) and context.keys() == self.declared.keys():
            return context
        if not hasattr(context, "items"):  # a pandas Series is no Mapping
            raise InputError(f"context: give a value for each of {', '.join(self.declared):.200}")
        names = {name_key(name): name for name in [*self.ignored, *self.declared]}
        given = {names.get(name_key(str(name)), name): value for name, value in context.items()}
        for name in given.keys() - names.values():
            hint = suggestion(str(name), self.declared)
            raise InputError(f"context: there is no feature {name!r:.40}; {hint}")
        if missing := [name for name in self.declared if name not in given]:
            raise InputError(f"context.{missing[0]}: this feature is missing")
        return {name: given[name] for name in self.declared}

    def _place(self, name: str, value: object) -> int:
        """−1 for a gap."""
        places = self._categories[name]
        if isinstance(value, str) and value in places:
            return places[value]
        place = -1 if value is None else self._by_value.get((name, value_key(value)), -1)
        if place < 0 and name_key(str(value)) not in GAPS_AMONG_NUMBERS:
            hint = suggestion(str(value), places)
            raise InputError(f"context.{name}: there is no category {value!r:.40}; {hint}")
        return place


def _spelt(category: object) -> str:
    if isinstance(category, bool | np.bool_):
        return str(category).lower()
    return str(category).removesuffix(".0") if _is_finite(category) else str(category)


def _number(name: str, value: Any) -> float | None:
    """A number may come as text, as it does from a column that has gaps."""
    if _is_finite(number := value_key(value) if isinstance(value, str) else value):
        return float(number)
    if name_key(str(value)) in GAPS_AMONG_NUMBERS:  # as None, NaN and pandas's NA are spelt
        return None
    raise InputError(f"context.{name}: must be a finite number, not {reprlib.repr(value)}")


def _is_finite(value: object) -> bool:
    with suppress(OverflowError, ValueError):
        return isinstance(value, int | Real | Decimal | np.bool_) and math.isfinite(value)
    return False


def _is_range(values: Any) -> bool:
    booleans = all(isinstance(value, bool) for value in values)
    # [false, true] is the range from 0 to 1, which tells them apart with one number.
    return len(values) == 2 and all(map(_is_finite, values)) and not (booleans and values[0])


def _checked(name: str, values: Any) -> Any:
    listed = values if isinstance(name, str) and isinstance(values, list | tuple) else ()
    if _is_range(listed):
        if listed[0] > listed[1]:
            raise InputError(
                f"features.{name}: {list(listed)} ends before it starts; give [low, high]"
            )
    elif not _are_categories(listed):
        raise InputError(
            f'features.{name}: give a range, as [18, 90], or categories, as ["phone", "desktop"]'
        )
    elif len(set(map(_spelt, listed))) < len(listed):
        raise InputError(f"features.{name}: a category appears twice")
    return listed


def _are_categories(values: Any) -> bool:
    words = all(isinstance(value, str) for value in values)
    return bool(values) and (words or (len(values) > 1 and all(map(_is_finite, values))))
