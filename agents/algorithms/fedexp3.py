"""FedExp3 (Yi and Vojnović 2023): exponential weights on gossiped loss estimates."""

import math
from dataclasses import dataclass
from typing import Annotated

from fedftrl.agents.algorithm import Algorithm, Block, Feedback, Requests
from fedftrl.base.arrays import Floats
from fedftrl.base.kernels import kernel
from fedftrl.base.limits import NonNegative, Positive, Probability, Range


class FedExp3(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        """The defaults are those that its authors ran."""

        eta: Annotated[Positive, Range(1e-3, 10)] = 0.1
        gamma: Annotated[Probability, Range(1e-4, 1)] = 0.01
        gamma_decay: Annotated[NonNegative, Range(0, 1)] = 1 / 3
        """γₜ = gamma·t^(−gamma_decay)"""

    reads_diameter = False
    x: Floats

    def __init__(self, block: Block, parameters: Parameters) -> None:
        super().__init__(block, parameters)
        self.x = block.state(block.world.arms)
        self.cumulative_loss = block.average(block.world.arms)
        self.weights = block.weights()

    def decide(self, t: int, requests: Requests) -> Floats:
        exploration = self.parameters.gamma * t**-self.parameters.gamma_decay
        losses = self.weights.sharpened(self.cumulative_loss.value)
        _explored_softmax(losses, self.parameters.eta, exploration, self.x)
        return requests.among(self.x)

    def learn(self, t: int, feedback: Feedback) -> None:
        self.weights.estimate(feedback, self.cumulative_loss.pending)


@kernel
def _explored_softmax(z: Floats, eta: float, exploration: float, x: Floats) -> None:
    """x = (1 − γ)·softmax(−ηz) + γ/K."""
    rows, arms = z.shape
    for row in range(rows):
        least, total = z[row].min(), 0.0
        for k in range(arms):
            x[row, k] = math.exp(-eta * (z[row, k] - least))
            total += x[row, k]
        for k in range(arms):
            x[row, k] = (1 - exploration) * x[row, k] / total + exploration / arms
