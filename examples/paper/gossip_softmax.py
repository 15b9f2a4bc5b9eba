from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import softmax

from fedftrl import Algorithm, Range


class GossipSoftmax(Algorithm):
    """Favour the arms whose recent losses are low across the network, and more so with time."""

    @dataclass(frozen=True)
    class Parameters:
        temperature: Annotated[float, Range(0.01, 100)] = 1.0
        least_step: Annotated[float, Range(0.001, 0.5)] = 0.01

    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.pulls, self.recent = block.state(block.world.arms), block.state(block.world.arms)
        self.shared = block.average(block.world.arms)

    def choose(self, t):
        self.x = softmax(-self.shared.value * t / self.parameters.temperature, axis=1)
        return self.block.sample(t, self.x)

    def observe(self, t, arms, losses):
        played = self.block.rows, arms
        self.pulls[played] += 1
        step = np.maximum(1 / self.pulls[played], self.parameters.least_step)
        change = step * (losses - self.recent[played])
        self.recent[played] += change
        self.shared.add_at(arms, change)
