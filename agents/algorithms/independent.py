"""IND-FTRL: each agent runs Tsallis-INF (Zimmert and Seldin 2021) alone, and sends nothing."""

import math
from dataclasses import dataclass

from fedftrl.agents.algorithm import Algorithm, Block
from fedftrl.agents.maths.solver import cold_start, solve
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.limits import Positive


class Independent(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        rate_scale: Positive = 1.0
        """a = rate_scale·√t"""

    x: Floats

    def __init__(self, block: Block, parameters: Parameters) -> None:
        super().__init__(block, parameters)
        arms = block.world.arms
        self.x = block.state(arms)
        self.warm_start = block.state(arms, start=cold_start(arms))
        self.cumulative_loss = block.state(arms)

    def choose(self, t: int) -> Ints:
        a = self.parameters.rate_scale * math.sqrt(t)
        solve(self.cumulative_loss, a, 0.0, self.warm_start, self.x)
        return self.block.sample(t, self.x)

    def observe(self, t: int, arms: Ints, losses: Floats) -> None:
        played = self.block.rows, arms
        self.cumulative_loss[played] += losses / self.x[played]
