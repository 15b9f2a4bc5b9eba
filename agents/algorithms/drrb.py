"""DRRB (Zhang et al., UAI 2025): round-robin pulls and successive elimination, on rewards."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np

from fedftrl.agents.algorithm import Algorithm, Block
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.limits import NonNegative, Range

_NEVER = 1e18


class DRRB(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        """U = radius_scale·√(ln T² / 2Vτ) + consensus_scale·Q / ((1 − σ₂)(τ + 1))"""

        radius_scale: Annotated[NonNegative, Range(1e-3, 2)] = 1.0
        consensus_scale: Annotated[NonNegative, Range(1e-4, 2)] = 1.0
        q: Literal["auto", "one", "sqrt"] = "auto"
        """Q is 1 or √V. Its paper allows 1 only where the weights are symmetric."""

    cannot_serve: ClassVar = {"join": "it divides shared sums by each agent's own count of sweeps"}

    def __init__(self, block: Block, parameters: Parameters) -> None:
        super().__init__(block, parameters)
        world, arms = block.world, block.world.arms
        one = parameters.q == "one" or (parameters.q == "auto" and world.symmetric)
        self._consensus = parameters.consensus_scale * (1 if one else math.sqrt(world.agents))
        self.active = block.state(arms, start=True, dtype=bool)
        self.waiting = block.state(arms, start=True, dtype=bool)  # not yet pulled in this sweep
        self.sweeps = block.state()  # τ
        # A lasting fault leaves each part more or less weight than it has agents, which scales
        # every average. So a last column then counts the sweeps, and is scaled alike.
        width = arms + 1 if world.leavers else arms
        self.rewards = block.state(width, start=1)  # X, and 1 for the count
        # With S = τμ, the update μ ← (1 − 1/τ)·Pμ + X/τ is S ← PS + X.
        self.totals = block.average(width)
        self.totals.better = 1
        # X joins S only just before S is next sent. Right after a send, conserving gossip may have
        # most of an agent's weight in flight, and would count its X many times over.
        self.unshared = block.state(width)
        # Deadlines are negated, so that the maximum is the earliest.
        self.deadlines = block.maximum(arms, start=-_NEVER)

    def choose(self, t: int) -> Ints:
        if len(rows := np.flatnonzero(~self.waiting.any(axis=1))):
            self._begin_sweep(rows, t - 1)
        arms: Ints = self.waiting.argmax(axis=1)
        return arms

    def observe(self, t: int, arms: Ints, losses: Floats) -> None:
        played = self.block.rows, arms
        self.rewards[played] = 1 - losses
        self.waiting[played] = False
        left = self.waiting.sum(axis=1)
        ending, ended = left <= 1, left == 0
        self.totals.open[:] = self.deadlines.open[:] = ended
        if ending.any():
            self.totals.add(np.where(ending[:, None], self.unshared, 0))
            self.unshared[ending] = 0
            self.unshared[ended] = self.rewards[ended]
            self.rewards[ended, : self.block.world.arms] = 0
            self.sweeps += ended

    def _begin_sweep(self, rows: Ints, now: int) -> None:
        """Flag the arms that are surely worse, and drop those whose deadline has come."""
        world, active, sweeps = self.block.world, self.active[rows], self.sweeps[rows, None]
        reach = self.block.reach[rows, None]
        # A part of m agents mixes within about m² rounds, however slow the whole graph is.
        gap = np.where(reach < world.agents, 1 / reach**2, 0).clip(1 - world.sigma2)
        radius = self.parameters.radius_scale * np.sqrt(
            math.log(world.rounds**2) / (2 * reach * sweeps)
        ) + self._consensus / (gap * (sweeps + 1))
        sums = self.totals.value[rows] + self.unshared[rows]
        means = sums[:, :-1] / sums[:, -1:].clip(1) if world.leavers else sums / sweeps
        best = np.where(active, means, -np.inf).max(axis=1, keepdims=True)
        due = now + active.sum(axis=1, keepdims=True) * world.diameter
        flags = np.where(active & (means < best - 2 * radius), -due, self.deadlines.pending[rows])
        self.deadlines.pending[rows] = flags

        deadlines = -np.maximum(self.deadlines.value[rows], flags)
        last_to_go = np.where(active, deadlines, -1).argmax(axis=1)
        active &= deadlines > now
        active[np.arange(len(rows)), last_to_go] = True
        self.active[rows] = self.waiting[rows] = active
