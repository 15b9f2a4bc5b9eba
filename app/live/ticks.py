"""A site's host: a block of one, whose rounds are the ticks of a clock. It does no I/O.

- **Age stands in for the round number.** It counts the ticks in which any site had something to
  say, and sites take the highest that they hear of.
- **There is no horizon.** From `memory_ticks` on, the algorithm's t stands still and it forgets as
  fast as it learns.
"""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedftrl.agents.algorithm import Feedback, Requests
from fedftrl.agents.host import Host
from fedftrl.agents.privacy.batches import BatchNoise
from fedftrl.agents.privacy.contexts import ContextNoise
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.draws import Dice, Law, derive_key
from fedftrl.live.arms import Arms
from fedftrl.live.holdings import Columns, Holdings
from fedftrl.live.moves import Move
from fedftrl.live.site import SiteFile

Reports = list[tuple[float, ...]]
"""The arm's key, the probability, the loss and any context of each."""

_MOST_MISSED = 1000
"""Ticks that are made up for one by one. A site on a slow machine would otherwise weigh less."""
_LEAST_PATIENCE, _GAPS_TO_WAIT, _GAP_STEP = 50, 10, 0.05
_RAREST = 0.01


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
        # Local noise is added as a report comes, so that no replay of a journal can draw it twice.
        batches = site.noise if site.noise and site.noise.kind == "batch" else None
        super().__init__(site.block(len(arms), self._dice), site.recipe, batches, Holdings)
        # A secret serves one start, or a restored backup would put one dose on two batches.
        self.memory.get("privacy", {}).pop("secrets", None)
        self._site, self.arms = site, arms
        self._span = site.settings.memory_ticks
        self.ticks = self.age = 0
        self._idle, self._gap = self._span, 1.0
        """The network's ticks since the site's last report, and the usual number between two."""
        self._choices, self._withheld = 0.0, np.zeros(len(arms))
        self._wider: Ticks | None = None

    @property
    def t(self) -> int:
        return min(self.age + 1, self._span)

    @property
    def counts(self) -> bool:
        """A site that has long had no report has nothing to say, until its next."""
        return self._idle < self._patience

    @property
    def _patience(self) -> int:
        return min(self._span, max(_LEAST_PATIENCE, round(_GAPS_TO_WAIT * self._gap)))

    @property
    def releases(self) -> int:
        return self.noise.releases if isinstance(self.noise, BatchNoise | ContextNoise) else 0

    def note_choices(self, choices: int, withheld: Floats) -> None:
        """How many there have been since the last call, and how often each arm was unavailable."""
        kept = (1 - 1 / self._span) if choices else 1
        self._choices = kept * self._choices + choices
        self._withheld = kept * self._withheld + withheld

    def pass_ticks(self, reports: Reports, ticks: int, oldest: int) -> None:
        """The reports came in the last of them. `oldest` is the highest age heard of."""
        own = min(ticks, self._patience - self._idle) if self.counts else 0
        age = max(self.age + max(own, bool(reports)), oldest)
        rounds = min(ticks, age - self.age, _MOST_MISSED)
        for left in reversed(range(rounds)):
            self.age = age - left - 1
            self.learn(self.t, self._feedback([] if left else reports))
            self.gossip.collect()
            if self.age >= self._span:
                self._forget(self._span + 1)
            if left:
                self.ticks, ticks = self.ticks + 1, ticks - 1
                self.chances()
        self.age, self.ticks = age, self.ticks + ticks
        self._note_idleness(max(own, rounds), bool(reports))

    def close_batches(self, reports: Reports) -> None:
        """Learn from these reports and all that are held back, each under this host's noise."""
        assert isinstance(self.noise, BatchNoise | ContextNoise)
        self.pass_ticks(reports, 1, 0)
        self._teach(self.t, self.noise.close())
        self.gossip.collect()

    def _note_idleness(self, ticks: int, reported: bool) -> None:
        """A site whose traffic has gone elsewhere withdraws its offers, or they would keep the
        others on an arm that has failed."""
        self._idle += ticks
        if reported:
            self._gap += _GAP_STEP * (min(self._idle, 2 * self._patience) - self._gap)
            self._idle = 0
        for offers in self.gossip.offers:
            offers.give(self._idle < 2 * self._patience)

    def _feedback(self, reports: Reports) -> Feedback:
        outcomes = np.fromiter(chain.from_iterable(reports), np.float64)
        outcomes = outcomes.reshape(-1, 3 + self.block.world.features)
        arms = self.arms.numbered(outcomes[:, 0])
        if not isinstance(self.noise, ContextNoise):
            arms, outcomes = arms[arms >= 0], outcomes[arms >= 0]
        probabilities, losses = outcomes[:, 1:3].T.copy()
        contexts = outcomes[:, 3:].copy() if self.block.world.features else None
        if self._withheld.any():  # an arm that is often unavailable would seem to lose little
            probabilities *= (1 - self._withheld[arms] / max(1, self._choices)).clip(_RAREST)
        return Feedback(np.zeros_like(arms), arms, probabilities, losses, contexts)

    def _forget(self, rounds: int) -> None:
        for holding, factor in zip(self.gossip, self.forget(rounds, self._span), strict=True):
            holding.fade(factor)

    def count(self, sites: int) -> None:
        if sites != self.block.world.agents:
            self.block.world = replace(self.block.world, agents=sites)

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
        widths = ([len(h.sums) for h in host.gossip] for host in (self, self._with_another_arm()))
        return [
            Columns.of(width, wider - width, len(self.arms), shared)
            for width, wider in zip(*widths, strict=True)
        ]

    def _with_another_arm(self) -> "Ticks":
        """An array that is larger there has a place for each arm."""
        self._wider = self._wider or Ticks(self._site, Arms([*self.arms.names, ""]))
        return self._wider

    def mirror(self, other: "Ticks") -> None:
        """Become able to choose as that host of the same site would now."""
        for own, theirs in zip(self._arrays(), other._arrays(), strict=True):
            own[:] = theirs
        self.ticks, self.age, self.block.world = other.ticks, other.age, other.block.world

    def _arrays(self) -> list[NDArray[Any]]:
        return self.block.states + [a for h in self.gossip for a in h.memory().values()]

    def state(self) -> dict[str, Any]:
        return {
            "arms": self.arms.keys,
            "chances": self.chances(),
            "memory": self.memory,
            "memory_ticks": self._span,
            "counts": [self.ticks, self.age, self._idle, self._gap],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """The state may have had other arms, and another `memory_ticks`."""
        move = Move(saved["arms"], self.arms.keys, saved["chances"])
        held = [array for holding in self.gossip for array in holding.memory().values()]
        sums = [] if self.gossip.offers else self.block.fading + held
        move.carry(saved["memory"], self.memory, self._with_another_arm().memory, sums)
        for holding in self.gossip:
            holding.start_alone()
        self.ticks, self.age, self._idle, self._gap = saved["counts"]
        if (span := saved.get("memory_ticks", self._span)) != self._span:
            self.age = min(self.age, span)
            if self.age > self._span:
                self._forget(self.age)
