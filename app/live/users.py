"""Users who return: their hashes, and the probabilities by which they get their arms."""

import hashlib
import secrets
import time
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fedftrl.base.arrays import Floats
from fedftrl.base.errors import InputError
from fedftrl.live.site import SiteFile

SALT_BYTES = 40
_STARVED, _MOST_OWED = 8, 0.05
"""An arm that should have had this many requests, and has had none, borrows a user for as many. It
is owed at most this share of them."""
_SLACK, _CONTENDER = 2.0, 0.1
"""A user's probability of an arm may be out by this much in logarithm, if the arm has this share,
and by less if it has less."""
_JUMP, _AFTER_A_JUMP = 0.3, 30
"""When a probability jumps by this much, users follow the algorithm for this many steps."""


class User(NamedTuple):
    race: bytes
    """It decides the user's arm."""
    lot: float
    """On [0, 1). It decides whether the user is held out."""


class Salt:
    """Each site draws one, and takes any older one that a neighbour has. So a network has one."""

    def __init__(self, site: SiteFile, saved: bytes | None) -> None:
        self._given, seed = site.options.salt, site.settings.seed
        seeded = hashlib.blake2b(f"{seed}/{site.name}".encode(), digest_size=16).digest()
        drawn = (secrets.token_bytes(16) if seed is None else seeded) + secrets.token_bytes(16)
        self.value = saved or time.time_ns().to_bytes(8) + drawn
        """When it was drawn, the salt of the arms, and the key of the pseudonyms."""

    def hear(self, value: bytes | None) -> None:
        self.value = min(self.value, value or self.value)

    def user(self, user: Any) -> User:
        if isinstance(user, bool) or not isinstance(user, str | Integral) or user == "":
            raise InputError("user: must be text that is not empty, or a whole number")
        salted = (self.value[8:24] if self._given is None else _bytes(self._given)) + _bytes(user)
        race = hashlib.blake2b(salted, digest_size=8).digest()
        return User(race, int.from_bytes(hashlib.blake2b(race, digest_size=6).digest()) / 2**48)

    def pseudonym(self, user: str | int) -> str:
        return hashlib.blake2b(_bytes(user), key=self.value[24:], digest_size=8).hexdigest()


def _bytes(text: object) -> bytes:
    return str(text).encode(errors="surrogatepass")


class Steady:
    """The probabilities for users. Those of close arms wander with every few outcomes, and each
    step would move users to and fro. So these stay put until the algorithm's are far from them."""

    def __init__(self, arms: int) -> None:
        self.x = np.zeros(arms)
        """All 0 until there is a user."""
        self._following = 0
        """Steps for which they keep to the algorithm's, after a jump."""

    def follow(self, before: Floats, now: Floats) -> None:
        if not self.x.any():
            return
        jumped = abs(now - before).max() > _JUMP
        self._following = _AFTER_A_JUMP if jumped else max(0, self._following - 1)
        slack = 1 if self._following else np.exp(_SLACK * np.minimum(1, now / _CONTENDER))
        x = self.x.clip(now / slack, now * slack)
        self.x = x / x.sum()


class Loans:
    """Where users are few, an arm with a small probability may get none of them, and would never
    be tried again. It then borrows one for a few visits."""

    def __init__(self, arms: int) -> None:
        self._owed = np.zeros(arms)
        self._borrowed: dict[int, tuple[User, int]] = {}
        """By arm, the user and the visits that are left."""
        self.allowed = False
        """One loan is, each time that the site has learnt something."""

    def arm_of(self, user: User, own: int, chances: Floats) -> int:
        """`own` is the arm that the user has by these chances."""
        self._owed += np.minimum(chances, _MOST_OWED)
        if self.allowed and self._owed[starved := int(self._owed.argmax())] >= _STARVED:
            self._borrowed[starved], self._owed[starved] = (user, _STARVED), 0
            self.allowed = False
        for arm, (borrowed, visits) in self._borrowed.items():
            if visits and borrowed == user and chances[arm]:
                self._borrowed[arm], own = (user, visits - 1), arm
                break
        self._owed[own] = 0
        return own
