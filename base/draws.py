"""Keyed, counter-based random draws.

A draw is a pure function of (key, round), so it does not depend on who asks, when, or in what
company. Keys are hashed from (seed, purpose, agent): an agent is handed its keys, never the seed.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from fedftrl.base.arrays import Floats, Ints, Keys

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_DRAWS_AT_ONCE = 16_384
_MOST_FIXED = 16
Law = Callable[[Keys, Ints], Floats]


def derive_key(*parts: int | str) -> int:
    """A 64-bit hash of the parts, from which they cannot be recovered."""
    text = "/".join(map(str, parts)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


def agent_keys(seed: int, purpose: str, agents: Iterable[int]) -> Keys:
    return np.array([derive_key(seed, purpose, agent) for agent in agents], dtype=np.uint64)


def generator(seed: int, purpose: str) -> np.random.Generator:
    """For draws made once before a run, such as a random graph or the means."""
    return np.random.Generator(np.random.Philox(derive_key(seed, purpose)))


def branch(keys: Keys, labels: Ints | str) -> Keys:
    """Independent keys from `keys`: for another purpose, or one for each label."""
    if isinstance(labels, str):
        return scramble(keys ^ np.uint64(derive_key(labels)))
    return scramble(keys ^ scramble((labels.astype(np.uint64) + np.uint64(1)) * _GOLDEN))


def uniforms(keys: Keys, counters: Ints) -> Floats:
    """(counters, keys) draws, uniform on the open interval (0, 1)."""
    bits = branch(keys[None, :], counters[:, None])
    return ((bits >> np.uint64(12)).astype(np.float64) + 0.5) * 2.0**-52


def normals(keys: Keys, counters: Ints) -> Floats:
    """(counters, keys) standard normal draws."""
    radial, angular = uniforms(keys, counters), uniforms(branch(keys, "angle"), counters)
    drawn: Floats = np.sqrt(-2 * np.log(radial)) * np.cos(2 * np.pi * angular)
    return drawn


def scramble(bits: Keys) -> Keys:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


class Draws:
    """One draw for each key in each round: `draws(t)`. Many rounds are drawn at a time."""

    def __init__(self, keys: Keys, law: Law = uniforms) -> None:
        self._keys = keys
        self._law = law
        self._first = 0
        self._ready: Floats = np.empty((0, len(keys)))

    def __call__(self, t: int) -> Floats:
        if not 0 <= t - self._first < len(self._ready):
            count = min(1024, 1 + _DRAWS_AT_ONCE // max(1, len(self._keys)))
            self._first = t
            self._ready = self._law(self._keys, np.arange(t, t + count))
        drawn: Floats = self._ready[t - self._first]
        return drawn


class Dice:
    """Keyed random draws for a block of agents. Draws with another `purpose` are independent."""

    def __init__(self, keys: Keys, offsets: Ints | None = None) -> None:
        """Where an agent has a row for each request of a round, `offsets` numbers those rows."""
        self._keys, self._offsets = keys, np.zeros(len(keys), int) if offsets is None else offsets
        self._place: int | None = None
        self._draws: dict[tuple[int | None, str, int | None], Draws] = {}
        self._fixed: dict[tuple[int, str], Floats] = {}

    @contextmanager
    def at(self, place: int | None) -> Iterator[None]:
        """Make draws for the request numbered `place` (plus each row's offset) within its round.

        With None, they are those of the round's first request. `fixed` is not affected.
        """
        before, self._place = self._place, place
        try:
            yield
        finally:
            self._place = before

    def keys(self, purpose: str) -> Keys:
        """The keys that `uniform` draws from, for callers that need many numbers in a round."""
        return branch(self._keys, f"uniform/{purpose}")

    def uniform(self, t: int, purpose: str = "", width: int | None = None) -> Floats:
        """(rows,) or (rows, width) on (0, 1). The same round and purpose give the same again."""
        return self._draw(t, f"uniform/{purpose}", width, uniforms)

    def normal(self, t: int, purpose: str = "", width: int | None = None) -> Floats:
        """(rows,) or (rows, width) standard normal."""
        return self._draw(t, f"normal/{purpose}", width, normals)

    def _draw(self, t: int, label: str, width: int | None, law: Law) -> Floats:
        if (kind := (self._place, label, width)) not in self._draws:
            keys = self._keys
            if self._place is not None:
                places = self._place + self._offsets
                keys = np.where(places > 0, scramble(keys ^ place_labels(places)), keys)
            self._draws[kind] = Draws(_columns(keys, label, width), law)
        drawn = self._draws[kind](t)
        return drawn if width is None else drawn.reshape(len(self._keys), width)

    def fixed(self, width: int, purpose: str = "") -> Floats:
        """(rows, width) on (0, 1), the same in every round: an agent's own traits."""
        if (width, purpose) not in self._fixed:
            if len(self._fixed) == _MOST_FIXED:  # a plug-in may use a new purpose every round
                self._fixed.clear()
            keys = branch(self._keys, f"fixed/{purpose}")
            self._fixed[width, purpose] = uniforms(keys, np.arange(width)).T.copy()
        return self._fixed[width, purpose].copy()


def place_labels(places: Ints) -> Keys:
    """A key for each request's number within its round, which makes their draws independent."""
    return _place_labels(int(places.max(initial=0)).bit_length())[places]


@cache
def _place_labels(bits: int) -> Keys:
    return np.array([derive_key(f"place/{place}") for place in range(2**bits)], dtype=np.uint64)


def _columns(keys: Keys, label: str, width: int | None) -> Keys:
    keys = branch(keys, label)
    if width is None:
        return keys
    return branch(branch(keys, "wide")[:, None], np.arange(width)).ravel()
