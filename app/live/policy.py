"""What a site chooses by, from one tick to the next."""

import hashlib
import threading
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from fedftrl.base.arrays import Bools, Floats
from fedftrl.base.draws import uniforms
from fedftrl.base.errors import InputError
from fedftrl.live.arms import Arms
from fedftrl.live.ticks import Ticks

_REMEMBERED = 256


def check_user(user: Any) -> None:
    if isinstance(user, bool) or not isinstance(user, str | Integral) or user == "":
        raise InputError("user: must be text that is not empty, or a whole number")


class Distribution:
    def __init__(self, arms: Arms, x: Floats, available: Bools | None = None) -> None:
        self.available = available
        self.unavailable = 0 if available is None else 1.0 - available
        self._playable = np.flatnonzero(x > 0)
        self._arms, self._x = arms, x / x.sum()
        self.probabilities: list[float] = self._x.tolist()
        self.bounds: list[float] = self._x.cumsum()[: self._playable[-1]].tolist()
        """Their running sums, up to the last arm that can be played."""

    def arm_of(self, user: str | int) -> int:
        """A race of exponential times, one for each pair of user and arm. When the probabilities
        move, a user moves only to an arm that has gained on theirs (Kleinberg and Tardos 2002)."""
        digest = hashlib.blake2b(str(user).encode(errors="surrogatepass"), digest_size=8).digest()
        keys = self._arms.key_array[self._playable]
        times = -np.log(uniforms(keys, np.frombuffer(digest, "<i8"))[0])
        return int(self._playable[(self._x[self._playable] / times).argmax()])


class Policy:
    """It has a host of its own, so that no choice waits for the one that learns, nor follows from
    a batch that is yet to be saved."""

    def __init__(self, spare: Ticks) -> None:
        self.arms, self._host = spare.arms, spare
        self._lock = threading.Lock()
        self._withheld = np.zeros(len(self.arms))
        self._among: dict[tuple[Any, ...], Distribution] = {}
        self._seen: dict[bytes, Distribution] = {}
        self.overall = Distribution(self.arms, spare.chances())

    def follow(self, host: Ticks, chances: Floats) -> None:
        with self._lock:
            self._host.mirror(host)
            self.overall, self._among = Distribution(self.arms, chances), {}
            if features := host.block.world.features:  # so that no choice has to fit the models
                self._host.chances()
                self._host.given([0.0] * features, None)

    def given(self, context: Sequence[float], among: Distribution) -> Distribution:
        """Most contexts lead to one of a few distributions."""
        available = among.available
        with self._lock:
            chances = self._host.given(context, available)
            key = chances.tobytes() + (b"" if available is None else available.tobytes())
            if (distribution := self._seen.get(key)) is None:
                if len(self._seen) >= _REMEMBERED:
                    self._seen.clear()
                distribution = self._seen[key] = Distribution(self.arms, chances, available)
        return distribution

    def among(self, arms: Any) -> Distribution:
        if isinstance(arms, str | bytes | dict) or not isinstance(arms, Iterable):
            raise InputError("arms: must be a list of the arms' names")
        listed = tuple(arms)
        plain = {*map(type, listed)} <= {str, int}
        with self._lock:
            if (distribution := self._among.get(listed) if plain else None) is None:
                available = self.arms.among(listed)
                distribution = Distribution(self.arms, self._host.chances(available), available)
                if len(self._among) < _REMEMBERED:
                    self._among[listed] = distribution
            self._withheld += distribution.unavailable
        return distribution

    def withheld(self) -> Floats:
        """(K,) how often each arm has been unavailable since the last call."""
        with self._lock:
            withheld, self._withheld = self._withheld, np.zeros(len(self.arms))
        return withheld

    def beliefs(self) -> tuple[Floats, Floats] | None:
        with self._lock:
            self._host.gossip.show()
            beliefs = self._host.algorithm.beliefs()
            return beliefs and (np.array(beliefs[0][0]), np.array(beliefs[1][0]))
