from dataclasses import dataclass
from typing import Annotated

import numpy as np

import fedftrl


class PooledGreedy(fedftrl.Algorithm):
    """Play the available arm with the least estimated loss, and explore less and less."""

    @dataclass(frozen=True)
    class Parameters:
        exploration: Annotated[float, fedftrl.Range(0.1, 30)] = 3.0

    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.weights = block.weights()
        self.losses = block.average(block.world.arms)
        self.pulls = block.average(block.world.arms)

    def decide(self, t, requests):
        arms = self.block.world.arms
        explore = min(1.0, self.parameters.exploration / t**0.5)
        means = (self.losses.value / self.pulls.value.clip(1e-9))[requests.rows]
        if requests.available is not None:
            means[~requests.available] = np.inf
        at_random = requests.among(np.full_like(self.pulls.value, 1 / arms))
        return explore * at_random + (1 - explore) * np.eye(arms)[means.argmin(axis=1)]

    def learn(self, t, feedback):
        # Over its probability, each outcome stands for the requests that got another arm too.
        weights = self.weights.of(feedback) / feedback.probabilities
        self.losses.add_at(feedback.arms, weights * feedback.losses, feedback.rows)
        self.pulls.add_at(feedback.arms, weights, feedback.rows)
