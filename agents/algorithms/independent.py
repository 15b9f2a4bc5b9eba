"""IND-FTRL: each agent runs Tsallis-INF (Zimmert and Seldin 2021) alone, and sends nothing."""

import math
from dataclasses import dataclass
from typing import Annotated

from fedftrl.agents.algorithm import Algorithm, Block, Feedback, Requests
from fedftrl.agents.maths.solver import cold_start, solve
from fedftrl.base.arrays import Floats
from fedftrl.base.limits import Positive, Range


class Independent(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        rate_scale: Annotated[Positive, Range(0.01, 100)] = 1.0
        """a = rate_scale·√t"""

    reads_diameter = False
    x: Floats

    def __init__(self, block: Block, parameters: Parameters) -> None:
        super().__init__(block, parameters)
        arms = block.world.arms
        self.x = block.state(arms)
        self.warm_start = block.state(arms, start=cold_start(arms))
        self.cumulative_loss = block.state(arms, fades=True)
        self.weights = block.weights(alone=True)

    def decide(self, t: int, requests: Requests) -> Floats:
        a = self.parameters.rate_scale * math.sqrt(t)
        solve(self.weights.sharpened(self.cumulative_loss), a, 0.0, self.warm_start, self.x)
        return requests.among(self.x)

    def learn(self, t: int, feedback: Feedback) -> None:
        self.weights.estimate(feedback, self.cumulative_loss)
