"""Traffic: how many requests come to each agent, what they allow, and when their feedback comes.

All of it is drawn from keys, by round and by a request's place in its agent's round. So an agent
and the coordinator work out the same traffic without telling each other.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Ge, Gt, Le, Len

from fedftrl.base.arrays import Bools, Floats, Ints, Keys
from fedftrl.base.draws import agent_keys, branch, derive_key, place_labels, scramble, uniforms
from fedftrl.base.kernels import inlined, kernel
from fedftrl.base.limits import MAX_AGENTS, MAX_ARMS, MAX_ROUNDS, Probability, Silence

NEVER = -1
_Rate = Annotated[float, Ge(0), Le(100_000)]
_Rounds = Annotated[int, Ge(0), Le(MAX_ROUNDS)]
_Mean = Annotated[float, Ge(0), Le(MAX_ROUNDS)]
_ByArm = _Mean | Annotated[list[_Mean], Len(1, MAX_ARMS)]
_LOSS_OF_SILENCE = {"failure": 1.0, "success": 0.0, "unknown": None}
_SILENCE_IF_REPORTED = {"all": "unknown", "successes": "failure", "failures": "success"}


@dataclass(frozen=True)
class RequestOptions:
    rate: _Rate | Annotated[list[_Rate], Len(1, MAX_AGENTS)] | None = None
    available: Annotated[float, Gt(0), Le(1)] = 1.0


@dataclass(frozen=True)
class FeedbackOptions:
    delay: _Rounds = 0
    jitter: _Rounds = 0
    missing: Probability = 0.0
    success_delay: _ByArm = 0.0
    failure_delay: _ByArm = 0.0
    reported: Literal["all", "successes", "failures"] = "all"
    silence: Silence | None = None
    wait: _Rounds | None = None

    @property
    def meaning_of_silence(self) -> str:
        return self.silence or _SILENCE_IF_REPORTED[self.reported]

    @property
    def loss_of_silence(self) -> float | None:
        return _LOSS_OF_SILENCE[self.meaning_of_silence]


class Arrivals(NamedTuple):
    """Requests in order of round, row and place. Each field is (n,)."""

    rows: Ints
    counters: Ints
    """The round, plus 2³² times the place. The first request has the draws of a single pull."""

    @classmethod
    def one_each(cls, t: int, rows: int) -> "Arrivals":
        return cls(np.arange(rows), np.full(rows, t))

    @property
    def rounds(self) -> Ints:
        return self.counters & 0xFFFFFFFF

    @property
    def places(self) -> Ints:
        return self.counters >> 32

    def where(self, chosen: Bools | Ints | slice) -> "Arrivals":
        return Arrivals(self.rows[chosen], self.counters[chosen])

    def uniforms(self, keys: Keys) -> Floats:
        """(n,) on (0, 1), from the (rows,) keys."""
        return _uniforms(keys, self.rows, self.counters)

    def uniforms_of_dice(self, keys: Keys, purpose: str) -> Floats:
        """(n,) what `Dice(keys).uniform` gives for this purpose at each request's place."""
        labels, label = place_labels(self.places), np.uint64(derive_key(f"uniform/{purpose}"))
        return _uniforms_of_dice(keys, self.rows, self.counters, labels, label)


class Traffic:
    """That of a block of agents."""

    def __init__(
        self,
        requests: RequestOptions,
        feedback: FeedbackOptions,
        rates: Floats | None,
        agents: Ints,
        arms: int,
        seed: int,
        quotas: Ints | None = None,
    ) -> None:
        """`rates` is (rows,), or None for one request a round, up to any (rows,) `quotas`."""
        self._quotas, self.uneven = quotas, rates is not None or quotas is not None
        self.rates, self._available, self._arms = rates, requests.available, arms
        self._feedback = feedback
        self.prompt = feedback == FeedbackOptions()
        self._keys = keys = agent_keys(seed, "traffic", agents)
        self._jitter, self._missing, self._sure, self._slow = (
            branch(keys, purpose) for purpose in ("jitter", "missing", "sure", "slow")
        )
        limited = arms if requests.available < 1 else 0
        self._by_arm = branch(keys[:, None], np.arange(limited)).T.copy()

    def counts(self, first: int, last: int) -> Ints:
        """(rounds, rows)"""
        if self._quotas is not None:
            return (np.arange(first, last + 1)[:, None] <= self._quotas).astype(np.int64)
        if self.rates is None:
            return np.ones((last - first + 1, len(self._keys)), dtype=np.int64)
        return _poisson(self.rates, uniforms(self._keys, np.arange(first, last + 1)))

    @staticmethod
    def arrivals(first: int, counts: Ints) -> Arrivals:
        return Arrivals(*_spread(first, counts))

    def available(self, arrivals: Arrivals) -> Bools | None:
        """(n, K), with at least one arm in each request. None if all are."""
        if self._available == 1:
            return None
        drawn = np.stack([arrivals.uniforms(keys) for keys in self._by_arm], axis=1)
        allowed: Bools = drawn < self._available
        sure = (arrivals.uniforms(self._sure) * self._arms).astype(np.int64)
        allowed[np.arange(len(sure)), sure] |= ~allowed.any(axis=1)
        return allowed

    def due(self, arrivals: Arrivals, arms: Ints, losses: Floats) -> Ints:
        """(n,) the round at whose end each outcome is heard, or `NEVER`."""
        feedback = self._feedback
        due = arrivals.rounds + feedback.delay
        if feedback.jitter:
            due += (arrivals.uniforms(self._jitter) * (feedback.jitter + 1)).astype(np.int64)
        if feedback.success_delay or feedback.failure_delay:
            delays = feedback.success_delay, feedback.failure_delay
            success, failure = (np.broadcast_to(mean, self._arms)[arms] for mean in delays)
            means = (1 - losses) * success + losses * failure
            due += np.rint(-means * np.log(arrivals.uniforms(self._slow))).astype(np.int64)
        if feedback.reported != "all":
            due[losses == (1 if feedback.reported == "successes" else 0)] = NEVER
        if feedback.missing:
            due[arrivals.uniforms(self._missing) < feedback.missing] = NEVER
        return due


@kernel
def _poisson(rates: Floats, draws: Floats) -> Ints:
    """By inversion, from ten standard deviations below the mean."""
    counts = np.zeros(draws.shape, dtype=np.int64)
    for row, rate in enumerate(rates):
        if rate == 0:
            continue
        least = max(0, int(rate - 10 * math.sqrt(rate)))
        first_chance = math.exp(least * math.log(rate) - rate - math.lgamma(least + 1))
        for t in range(len(draws)):
            count, chance, left = least, first_chance, draws[t, row]
            while left > chance and (count < rate or chance > 1e-18):
                left -= chance
                count += 1
                chance *= rate / count
            counts[t, row] = count
    return counts


@kernel
def _spread(first: int, counts: Ints) -> tuple[Ints, Ints]:
    rows, counters, i = np.empty(counts.sum(), np.int64), np.empty(counts.sum(), np.int64), 0
    for t, row in np.ndindex(counts.shape):
        for place in range(counts[t, row]):
            rows[i], counters[i] = row, first + t + (place << 32)
            i += 1
    return rows, counters


@kernel
def _uniforms(keys: Keys, rows: Ints, counters: Ints) -> Floats:
    drawn = np.empty(len(rows))
    for i, row in enumerate(rows):
        drawn[i] = _uniform(keys[row], counters[i])
    return drawn


@kernel
def _uniforms_of_dice(
    keys: Keys, rows: Ints, counters: Ints, labels: Keys, purpose: np.uint64
) -> Floats:
    drawn = np.empty(len(rows))
    for i, row in enumerate(rows):
        key = _scramble(keys[row] ^ labels[i]) if counters[i] >> 32 else keys[row]
        drawn[i] = _uniform(_scramble(key ^ purpose), counters[i] & 0xFFFFFFFF)
    return drawn


@inlined
def _uniform(key: np.uint64, counter: int) -> float:
    """One draw of `draws.uniforms`. NumPy takes too long over the few of a round."""
    bits = _scramble(key ^ _scramble(np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)))
    return (float(bits >> np.uint64(12)) + 0.5) * 2.0**-52


_scramble: Any = inlined(scramble)
