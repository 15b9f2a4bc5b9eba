"""What a site chooses by, from one tick to the next."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from fedftrl.base.arrays import Bools, Floats
from fedftrl.base.draws import uniforms
from fedftrl.base.errors import InputError
from fedftrl.live.arms import Arms
from fedftrl.live.estimates import Beliefs, calibrated
from fedftrl.live.site import SiteFile
from fedftrl.live.tally import BUCKETS, Tally
from fedftrl.live.ticks import Ticks
from fedftrl.live.users import Loans, Steady, User

_REMEMBERED = 256


class Distribution:
    def __init__(self, arms: Arms, x: Floats, available: Bools | None = None) -> None:
        self.available = available
        self.unavailable = 0 if available is None else 1.0 - available
        self.for_users: Distribution | None = None
        self.for_holdout: Distribution | None = None
        """Both are worked out when they are first needed."""
        self._playable = np.flatnonzero(x > 0)
        self._arms, self.x = arms, x / x.sum()
        self.probabilities: list[float] = self.x.tolist()
        self.bounds: list[float] = self.x.cumsum()[: self._playable[-1]].tolist()
        """Their running sums, up to the last arm that can be played."""

    def arm_of(self, user: User) -> int:
        """A race of exponential times, one for each pair of user and arm. When the probabilities
        move, a user moves only to an arm that has gained on theirs (Kleinberg and Tardos 2002)."""
        keys = self._arms.key_array[self._playable]
        times = -np.log(uniforms(keys, np.frombuffer(user.race, "<i8"))[0])
        return int(self._playable[(self.x[self._playable] / times).argmax()])


class Policy:
    """It keeps a copy of the host, so that a choice neither waits for the host that is learning,
    nor depends on a batch that has yet to be saved."""

    def __init__(self, site: SiteFile, spare: Ticks) -> None:
        self.arms, self._host = spare.arms, spare
        self.holdout, self.control = site.options.holdout, site.control
        self.steady = Steady(len(self.arms))
        self._loans, self._outcomes = Loans(len(self.arms)), 0
        self._lock = threading.Lock()
        self._withheld = np.zeros(len(self.arms))
        self._among: dict[tuple[Any, ...], Distribution] = {}
        self._seen: dict[bytes, Distribution] = {}
        self.overall = Distribution(self.arms, spare.chances())

    def follow(self, host: Ticks, chances: Floats) -> None:
        with self._lock:
            self._host.mirror(host)
            before, self.overall, self._among = self.overall, Distribution(self.arms, chances), {}
            self.steady.follow(before.x, self.overall.x)
            self._loans.allowed |= host.outcomes != self._outcomes
            self._outcomes = host.outcomes
            if features := host.block.world.features:  # so that no choice has to fit the models
                self._host.chances()
                self._host.given([0.0] * features, None)

    def resume(self, saved: list[Any] | None, chances: Floats) -> None:
        """Go on with the users' probabilities as they were, given with the keys of their arms."""
        if saved and saved[1].any():
            before, self.overall = dict(zip(*saved, strict=True)), Distribution(self.arms, chances)
            x = np.array([*map(before.get, self.arms.keys, self.overall.x)])
            self.steady.x = x / x.sum() if x.any() else x

    def assign(
        self, distribution: Distribution, user: User | None, draw: Callable[[], float]
    ) -> tuple[int, float, int]:
        """For a user, or under a holdout: the arm, its probability, and the group of `Tally`."""
        lot = user.lot if user else draw()
        with self._lock:
            usual = self._for_users(distribution) if user else distribution
            held = self._for_holdout(distribution) if self.holdout else usual
            chosen = held if lot < self.holdout else usual
            arm = chosen.arm_of(user) if user else bisect_right(chosen.bounds, draw())
            if user and chosen is usual:
                arm = self._loans.arm_of(user, arm, usual.x)
        chance = usual.probabilities[arm]
        if not self.holdout:
            return arm, chance, 0
        group = 1 + int(lot * 2**40) % BUCKETS + (BUCKETS if chosen is held else 0)
        return arm, chance + self.holdout * (held.probabilities[arm] - chance), group

    def probabilities(self) -> Floats:
        """Of the next request, with the holdout."""
        with self._lock:
            usual = self._for_users(self.overall) if self.steady.x.any() else self.overall
            held = self._for_holdout(self.overall)
        chances: Floats = usual.x + self.holdout * (held.x - usual.x)
        return chances

    def _for_users(self, distribution: Distribution) -> Distribution:
        if distribution.for_users is None:
            if not self.steady.x.any():
                self.steady.x = self.overall.x
            x = distribution.x * (self.steady.x + 1e-300) / (self.overall.x + 1e-300)
            distribution.for_users = Distribution(self.arms, x, distribution.available)
        return distribution.for_users

    def _for_holdout(self, distribution: Distribution) -> Distribution:
        """The control, or uniform play where there is none or it is not available."""
        if distribution.for_holdout is None:
            x = np.ones(len(self.arms)) - distribution.unavailable
            if self.control is not None and x[self.control]:
                x = np.eye(1, len(x), self.control)[0]
            distribution.for_holdout = Distribution(self.arms, x, distribution.available)
        return distribution.for_holdout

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

    def beliefs(self, tally: Tally) -> Beliefs | None:
        with self._lock:
            self._host.gossip.show()
            if (beliefs := self._host.algorithm.beliefs()) is None:
                return None
            own = np.array(beliefs[0][0]), np.array(beliefs[1][0])
            pooled = self._host.algorithm.pooled_variance()
        return own if pooled is None else calibrated(own, float(pooled[0]), tally)
