"""What a site chooses by, from one tick to the next."""

import hashlib
from bisect import bisect_right
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import numpy as np

from fedftrl.base.arrays import Bools, Floats
from fedftrl.base.draws import uniforms
from fedftrl.base.errors import InputError
from fedftrl.live.arms import Arms

_REMEMBERED = 256


class Distribution:
    def __init__(self, arms: Arms, x: Floats, available: Bools | None = None) -> None:
        self.available = available
        self._playable = np.flatnonzero(x > 0)
        self._arms, self._x = arms, x / x.sum()
        self.probabilities: list[float] = self._x.tolist()
        self._bounds: list[float] = self._x.cumsum()[: self._playable[-1]].tolist()

    def draw(self, uniform: float) -> int:
        return bisect_right(self._bounds, uniform)

    def arm_of(self, user: Any) -> int:
        """A race of exponential times, one for each pair of user and arm. When the probabilities
        move, a user moves only to an arm that has gained on theirs (Kleinberg and Tardos 2002)."""
        if isinstance(user, bool) or not isinstance(user, str | Integral) or user == "":
            raise InputError("user: must be text that is not empty, or a whole number")
        digest = hashlib.blake2b(str(user).encode(errors="surrogatepass"), digest_size=8).digest()
        keys = np.array(self._arms.keys, dtype=np.uint64)[self._playable]
        times = -np.log(uniforms(keys, np.frombuffer(digest, "<i8"))[0])
        return int(self._playable[(self._x[self._playable] / times).argmax()])


class Policy:
    def __init__(self, arms: Arms, x: Floats, decide: Callable[[Bools], Floats]) -> None:
        self.arms, self._decide = arms, decide
        self.overall = Distribution(arms, x)
        self._among: dict[tuple[Any, ...], Distribution] = {}

    def among(self, arms: Any) -> Distribution:
        listed = None if isinstance(arms, str | bytes | dict) else arms
        if not isinstance(listed, Iterable):
            raise InputError("arms: must be a list of the arms' names")
        listed = tuple(listed)
        if all(type(arm) in (str, int) for arm in listed) and listed in self._among:
            return self._among[listed]
        available = self.arms.among(listed)
        distribution = Distribution(self.arms, self._decide(available), available)
        if len(self._among) < _REMEMBERED:
            self._among[listed] = distribution
        return distribution
