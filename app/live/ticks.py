"""A site's host: a block of one, whose rounds are the ticks of a clock. It does no I/O.

- **Age stands in for the round number.** It counts the ticks that brought some site about its usual
  number of outcomes, and sites take the highest that they hear of. So memory follows evidence.
- **There is no horizon.** From `memory_ticks` on, the algorithm's t stands still and it forgets as
  fast as it learns.
- **Under noise, nothing here follows from a report**, but for what passes through that noise.
"""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedftrl.agents import waiting
from fedftrl.agents.algorithm import Feedback, Requests
from fedftrl.agents.host import Host
from fedftrl.agents.privacy.contexts import ContextNoise
from fedftrl.agents.waiting import ARM, LOSS, PROBABILITY, REPORTED, REST, TIME
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.draws import Dice, Law, derive_key
from fedftrl.base.packing import restore
from fedftrl.live.arms import KEY_BITS, KEY_MASK, Arms
from fedftrl.live.holdings import Columns, Holdings, Move
from fedftrl.live.journal import OUTCOME, Events
from fedftrl.live.pace import Pace
from fedftrl.live.site import SiteFile
from fedftrl.live.tally import Tally

_MOST_MISSED = 1000
"""The most rounds that a site catches up on after a stall, so that it keeps its weight."""
_SHORTEST_WAIT_S = 0.5
_GROUP = REST
"""The column of a table that comes before its context."""


class _TickDice(Dice):
    """Draws go on when t stands still."""

    tick = 0

    def _draw(self, t: int, label: str, width: int | None, law: Law) -> Floats:
        return super()._draw(self.tick, label, width, law)


class Ticks(Host[Holdings]):
    def __init__(self, site: SiteFile, arms: Arms) -> None:
        seed = site.settings.seed
        key = random.SystemRandom().getrandbits(64) if seed is None else derive_key(seed, "dice")
        self._dice = _TickDice(np.array([key], dtype=np.uint64))
        super().__init__(site.block(len(arms), self._dice), site.recipe, site.noise, Holdings)
        self._site, self.arms, self._tick_s = site, arms, site.settings.tick_ms / 1000
        self._width = site.learnt_features
        shortest, revises = _SHORTEST_WAIT_S / self._tick_s, self.algorithm.revises
        self.waiting = waiting.Waiting(self.block, 1 + self._width, site.noise, shortest, revises)
        self._waiting_memory = self.waiting.memory()
        # A secret serves one start, or a restored backup would put the same noise on two sums.
        for memory in self.memory.get("privacy", {}), self._waiting_memory.get("delays", {}):
            memory.pop("secrets", None)
        self.tally = Tally(len(arms), site.scale.silent_loss)
        self.memory["tally"] = {"sums": self.tally.sums, "offered": self.tally.offered}
        self._span = site.settings.memory_ticks
        self._pace = Pace(self._span, self._tick_s, bool(self.gossip.offers), bool(site.noise))
        self.ticks = self.age = 0
        self.outcomes = 0
        """Since this start."""

    @property
    def t(self) -> int:
        return min(self.age + 1, self._span)

    @property
    def counts(self) -> bool:
        return self._pace.counts

    @property
    def wait_s(self) -> float:
        return float(self.waiting.waits[0]) * self._tick_s

    @property
    def releases(self) -> int:
        return sum(part.releases for part in (self.noise, self.waiting.delays) if part)

    def pass_ticks(self, events: Events, now: float, ticks: int, oldest: int) -> None:
        """The last of them is at the time `now`. `oldest` is the highest age heard of."""
        feedback = self._take(events, now, ticks)
        outcomes, pace = len(feedback.rows), self._pace
        age = max(self.age + pace.fills_a_round(len(events.choices), outcomes, self.age), oldest)
        rounds, last = min(ticks, age - self.age, _MOST_MISSED), self.ticks + ticks
        for left in reversed(range(rounds)):
            self.age = age - left - 1
            self._learn(self.t, feedback.where(np.zeros(outcomes, bool)) if left else feedback)
            if self.age >= self._span:
                self._forget(self._span + 1)
            if left:
                self.ticks += 1
                self.chances()
        self.age, self.ticks = age, last
        if not rounds and (outcomes or (self.gossip.offers and pace.counts)):
            self._learn(self._last_round, feedback)
        pace.pass_ticks(ticks, rounds, outcomes)
        if pace.must_settle(self.algorithm.revises and bool(self.arrears.owed.any())):
            self.close_batches()
        for offers in self.gossip.offers:
            offers.give(pace.gives_offers)

    @property
    def _last_round(self) -> int:
        return min(max(1, self.age), self._span)

    def _learn(self, t: int, feedback: Feedback) -> None:
        self.learn(t, feedback)
        self.gossip.collect()

    def close_batches(self) -> None:
        """Learn from all that is held back, under this host's noise."""
        self.settle(self._last_round)
        self.gossip.collect()

    def keep_promise(self) -> None:
        """Learn from all that waits or is held back, before a host with less noise takes over."""
        self._learn(self._last_round, self._feedback(self.waiting.end(), late=False))
        self.close_batches()
        self.drop_waiting()
        self.memory.pop("owed", None)

    def _take(self, events: Events, now: float, ticks: int) -> Feedback:
        """The outcomes that are due. Late reports are put by, for later rounds."""
        choices, reports = map(self._numbered, events)
        ago = ((now - events.choices["time"]) / self._tick_s).clip(0, ticks)
        choices.table[:, TIME] = self.ticks + ticks - ago.round(3)
        # A report that takes just the wait comes after the tick that ends it.
        reports.table[:, TIME] = events.reports["delay"] / self._tick_s + 0.01
        reports.table[:, LOSS] = events.reports["value"]
        reports.table[:, REPORTED] = 1 / len(self._site.scale.events)
        # The report of a choice that was never counted is a whole outcome by itself.
        uncounted = reports.table[whole := events.reports["kind"] == OUTCOME]
        if len(uncounted):
            reports = waiting.Numbered(reports.numbers[~whole], reports.table[~whole])
        due, late = self.waiting.trade(self.ticks + ticks, choices, reports)
        due = np.concatenate([due, uncounted])
        if len(late):
            self.hold_late(self._feedback(late, late=True))
        self.outcomes += len(due)
        return self._feedback(due, late=False)._replace(unseen=self.waiting.unseen())

    def _numbered(self, events: NDArray[np.void]) -> waiting.Numbered:
        """With the columns that choices and reports both have."""
        table = np.zeros((len(events), REST + 1 + self._width))
        table[:, ARM], table[:, _GROUP] = events["arm"] & KEY_MASK, events["arm"] >> KEY_BITS
        table[:, PROBABILITY], table[:, _GROUP + 1 :] = events["probability"], events["context"]
        return waiting.Numbered(events["number"].astype(np.int64), table)

    def _feedback(self, table: Floats, late: bool) -> Feedback:
        feedback = waiting.as_feedback(np.delete(table, _GROUP, axis=1), self._width)
        feedback = feedback._replace(arms=(arms := self.arms.numbered(table[:, ARM])))
        if not len(table):
            return feedback
        chances = feedback.probabilities * self.block.availability.shares[0, arms]
        self.tally.add(
            feedback._replace(probabilities=chances), table[:, _GROUP].astype(np.int64), late
        )
        keeps_its_place = isinstance(self.noise, ContextNoise) and not late
        return feedback if keeps_its_place or arms.min() >= 0 else feedback.where(arms >= 0)

    def _forget(self, rounds: int) -> None:
        for holding, factor in zip(self.gossip, self.forget(rounds, self._span), strict=True):
            holding.fade(factor)
        self.tally.fade(self._span / rounds)

    def count(self, sites: int) -> None:
        if sites != self.block.world.agents:
            self.block.world = replace(self.block.world, agents=sites)
            self.block.reach[:] = sites

    def chances(self, available: Bools | None = None) -> Floats:
        """(K,) for a request now. Where they depend on its context, they are even."""
        self.gossip.show()
        self._dice.tick = self.ticks
        if self.block.world.features:
            return np.ones(len(self.arms)) if available is None else available.astype(np.float64)
        among = None if available is None else available[None]
        chances: Floats = self.decide(self.t, Requests(self.block.rows, among))[0]
        return chances

    def given(self, context: Sequence[float], available: Bools | None) -> Floats:
        """(K,) for a request with that context, as things stood at the last `chances`."""
        among = None if available is None else available[None]
        requests = Requests(self.block.rows, among, np.array([context]))
        chances: Floats = self.algorithm.decide(self.t, requests)[0]
        return chances

    def columns(self, shared: Ints) -> list[Columns]:
        """Those of each channel that belong to these arms, or to none."""
        return [
            Columns.of(len(held.sums), self.arm_runs_in(held.channel), len(self.arms), shared)
            for held in self.gossip
        ]

    def mirror(self, other: "Ticks") -> None:
        """Become able to choose as that host of the same site would now."""
        for own, theirs in zip(self._arrays(), other._arrays(), strict=True):
            own[:] = theirs
        self.ticks, self.age, self.block.world = other.ticks, other.age, other.block.world

    def _arrays(self) -> list[NDArray[Any]]:
        held = [array for holding in self.gossip for array in holding.memory().values()]
        return [*self.block.states, self.block.reach, *held]

    def drop_waiting(self) -> None:
        """Forget every outcome and report that has yet to get its noise."""
        assert self.noise is not None
        self.noise.drop()
        self.waiting.drop()
        self.arrears.owed[:] = 0

    def state(self) -> dict[str, Any]:
        return {
            "arms": self.arms.keys,
            "chances": self.chances(),
            "memory": self.memory,
            "memory_ticks": self._span,
            "counts": [self.ticks, self.age, *self._pace.state()],
            "waiting": self._waiting_memory,
            "holdout": [self._site.holdout, self.tally.groups],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """The state may have had other arms, and another `memory_ticks`."""
        move = Move(saved["arms"], self.arms.keys, saved["chances"])
        held = [array for holding in self.gossip for array in holding.memory().values()]
        sums = [] if self.gossip.offers else self.block.fading + held
        own = {"gossip": self.gossip.arm_runs(self.arm_runs_in), "tally": self.tally.arm_runs}
        move.carry(saved["memory"], self.memory, self.arm_runs | own, sums)
        for holding in self.gossip:
            holding.start_alone()
        self.ticks, self.age, *pace = saved["counts"]
        self._pace.restore(pace)
        stored = saved.get("waiting", {})
        restore({name: own for name, own in self._waiting_memory.items() if name in stored}, stored)
        if (holdout := saved.get("holdout")) and holdout[0] == self._site.holdout:
            self.tally.groups[:] = holdout[1]
        if (span := saved.get("memory_ticks", self._span)) != self._span:
            self.age = min(self.age, span)
            if self.age > self._span:
                self._forget(self.age)
