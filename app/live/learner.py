"""An experiment's algorithm, on ticks that have any number of reports. It does no I/O.

- **Each site counts equally.** The reports of a tick share one weight, the site's *pace*: the
  usual number of ticks from one with reports to the next. So a site adds a weight of 1 a tick.
- **Age stands in for the round number.** It counts the ticks in which any site had something to
  say, and sites take the highest that they hear of.
- **There is no horizon.** From `memory_ticks` on, the algorithm's t stands still and its sums fade
  as fast as they grow.
"""

from array import array
from dataclasses import replace
from typing import Any

import numpy as np

from fedftrl.agents.algorithm import Block, Feedback, Requests, World
from fedftrl.base.arrays import Floats
from fedftrl.base.draws import Dice
from fedftrl.base.packing import restore
from fedftrl.live.mass import Mass
from fedftrl.live.site import Site

_LEAST_PACE_STEP = 0.05
_GAPS_TO_WAIT = 10


class Learner:
    def __init__(self, site: Site) -> None:
        self._memory = site.settings.memory_ticks
        world = World(1, len(site.arms), self._memory, site.shape.diameter, site.shape.sigma2)
        world = replace(world, one_pull=False)
        self._block = Block(world, np.zeros(1, dtype=np.int64), Dice(np.zeros(1, dtype=np.uint64)))
        algorithm = site.recipe.build(self._block)
        self.algorithm = algorithm
        self.masses = [Mass(channel.value.shape[1]) for channel in self._block.channels]
        self.ticks = self.age = 0
        self.pace = 1.0
        self._reporting_ticks = self._idle = 0

    @property
    def _t(self) -> int:
        return min(self.age + 1, self._memory)

    @property
    def counts(self) -> bool:
        """A site that has long had no report has nothing to say, until its next."""
        return self._reporting_ticks > 0 and self._idle < self._patience

    @property
    def _patience(self) -> int:
        return min(self._memory, max(self._memory // 10, round(_GAPS_TO_WAIT * self.pace)))

    def learn(self, reported: "array[float]", ticks: int, oldest: int, sweeping: bool) -> None:
        """`reported` is arm, probability, loss, arm, …; `oldest` is the highest age heard of."""
        arms, chances, losses = np.array(reported).reshape(-1, 3).T.copy()
        rounds = self._keep_pace(ticks, len(arms) > 0)
        rows = np.zeros(len(arms), dtype=np.int64)
        self.algorithm.learn(self._t, Feedback(rows, arms.astype(np.int64), chances, losses))
        age = max(self.age + rounds, oldest)
        if (passed := min(ticks, age - max(self.age, self._memory))) > 0:
            factors = self.algorithm.forget(self._t + passed, self._t)
            for mass, factor in zip(self.masses, factors, strict=True):
                mass.fade(1 - factor)
        for mass, channel in zip(self.masses, self._block.channels, strict=True):
            mass.held[:-1] += channel.pending[0] / self._block.world.agents
            channel.pending.fill(0)
        self.age = age
        self.ticks += ticks

    def _keep_pace(self, ticks: int, reported: bool) -> int:
        """Returns for how many of these ticks the site counts."""
        rounds = min(ticks, self._patience - self._idle) if self.counts else int(reported)
        self._idle += rounds
        if reported:
            self._reporting_ticks += 1
            step = max(1 / self._reporting_ticks, _LEAST_PACE_STEP)
            self.pace += step * (self._idle - self.pace)
            self._idle = 0
        return rounds

    def decide(self, sites: int) -> Floats:
        """(K,) the probabilities. The algorithm is shown sums over that many sites."""
        if sites != self._block.world.agents:
            self._block.world = replace(self._block.world, agents=sites)
        for mass, channel in zip(self.masses, self._block.channels, strict=True):
            channel.value[0] = sites * mass.value
        x: Floats = self.algorithm.decide(self._t, Requests(self._block.rows))[0]
        x /= x.sum()
        return x

    def state(self) -> dict[str, Any]:
        return {
            "algorithm": self._block.named_memory(),
            "values": [mass.value for mass in self.masses],
            "counts": [self.ticks, self.age, self.pace, self._reporting_ticks, self._idle],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        memory = self._block.named_memory()
        restore(memory, memory | saved["algorithm"])
        for mass, value in zip(self.masses, saved["values"], strict=True):
            mass.start_from(value)
        self.ticks, self.age, self.pace, self._reporting_ticks, self._idle = saved["counts"]
