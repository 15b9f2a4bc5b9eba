"""Arms are known by name. Tickets, journals and frames bear a hash of it: the arm's *key*."""

from collections import Counter
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.draws import derive_key
from fedftrl.base.errors import InputError, printable, suggestion
from fedftrl.base.names import name_key

KEY_BITS = 52
KEY_MASK = 2**KEY_BITS - 1
"""Tickets and journals hold a choice's group, for the holdout, in the bits above its arm's key."""


def arm_key(name: str) -> int:
    """Of 52 bits, which a float holds exactly."""
    return derive_key("arm", name_key(name)) >> (64 - KEY_BITS)


def without_groups(counts: dict[int, int]) -> Counter[int]:
    """By the arm's key alone. Another thread may be counting meanwhile."""
    totals: Counter[int] = Counter()
    for key, count in counts.copy().items():
        totals[key & KEY_MASK] += count
    return totals


class Arms:
    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(names)
        self.keys = [arm_key(name) for name in self.names]
        self.numbers = {key: number for number, key in enumerate(self.keys)}
        self.key_array = np.array(self.keys, dtype=np.uint64)
        self._order, self._sorted = self.key_array.argsort(), np.sort(self.key_array).astype(float)
        self._by_name = {name: number for number, name in enumerate(self.names)}

    def __len__(self) -> int:
        return len(self.names)

    def numbered(self, keys: Floats) -> Ints:
        """−1 for an arm that has been removed."""
        numbers = self._order[self._sorted.searchsorted(keys) % len(self)]
        return np.where(self.key_array[numbers] == keys, numbers, -1)

    def among(self, listed: tuple[Any, ...]) -> Bools:
        """(K,) which of them a caller has listed, by name or by number."""
        if not listed:
            raise InputError("arms: list at least one arm")
        available = np.zeros(len(self), dtype=bool)
        available[[self._number(arm) for arm in listed]] = True
        return available

    def _number(self, arm: Any) -> int:
        if isinstance(arm, Integral) and not isinstance(arm, bool) and 0 <= int(arm) < len(self):
            return int(arm)
        if isinstance(arm, str) and arm in self._by_name:
            return self._by_name[arm]
        text = printable(str(arm)[:200])
        if isinstance(arm, str) and (key := arm_key(text)) in self.numbers:
            return self.numbers[key]
        raise InputError(f"arms: there is no arm {text}; {suggestion(text, self.names, 20)}")
