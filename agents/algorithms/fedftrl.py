"""FedFTRL (Hu, Wang and Chen, ICLR 2026). Step numbers are those of docs/algorithms.md."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from fedftrl.agents.algorithm import Block
from fedftrl.agents.live_algorithm import LiveAlgorithm, Reports
from fedftrl.agents.maths.rates import Preset, Rates
from fedftrl.agents.maths.solver import cold_start, solve
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.kernels import kernel


class FedFTRL(LiveAlgorithm):
    @dataclass(frozen=True)
    class Parameters:
        rates: Preset = "tuned"
        delay_scale: Annotated[float, Ge(1e-12), Le(1e9)] = 1.0

    def __init__(self, block: Block, parameters: Parameters) -> None:
        super().__init__(block, parameters)
        arms = block.world.arms
        self.rates = Rates(block.world, parameters.rates, parameters.delay_scale)
        self.x = block.state(arms)
        self.warm_start = block.state(arms, start=cold_start(arms))
        # The host does steps 5 to 7 for these two: it sends, averages, and applies due records.
        self.cumulative_loss = block.average(arms)
        self.bias_records = block.records(into=self.cumulative_loss)

    def choose(self, t: int) -> Ints:
        """Steps 1 and 2: follow the regularised leader."""
        self.decide(t)
        return self.block.sample(t, self.x)

    def decide(self, t: int, pace: float = 1.0) -> None:
        if self.rates.world is not self.block.world:  # live agents come and go
            self.rates = replace(self.rates, world=self.block.world)
        a, b, self._floor = self.rates.at(t)
        # A report that stands for n rounds has n times the variance of theirs.
        solve(self.cumulative_loss.value, a * pace**0.5, b * pace**0.5, self.warm_start, self.x)

    def observe(self, t: int, arms: Ints, losses: Floats) -> None:
        """Steps 3 and 4: a truncated estimate and, where that cut it, a bias record."""
        agents = self.block.world.agents
        bias = _estimate(self.x, arms, losses, self._floor, agents, self.cumulative_loss.pending)
        self.bias_records.make(arms, bias)

    def learn(self, t: int, reports: Reports, rounds: int) -> None:
        """Records ride the channel, so each truncated estimate and its bias go in together."""
        estimates = self.block.world.agents * reports.share * reports.losses / reports.chances
        np.add.at(self.cumulative_loss.pending[0], reports.arms, estimates)

    def fade(self, t: int, rounds: int) -> list[float]:
        return [1 / t]


@kernel
def _estimate(
    x: Floats, arms: Ints, losses: Floats, floor: float, agents: int, added: Floats
) -> Floats:
    """Add V·ℓ̃ to each row, and return the (rows,) biases ℓ̂ − ℓ̃."""
    bias = losses.copy()
    for row, arm in enumerate(arms):
        chance = x[row, arm]
        truncated = losses[row] / max(chance, floor)
        added[row, arm] += agents * truncated
        bias[row] = losses[row] / chance - truncated
    return bias
