"""FedFTRL (Hu, Wang and Chen, ICLR 2026). Step numbers are those of docs/algorithms.md."""

from dataclasses import dataclass, replace
from typing import Annotated

from annotated_types import Ge, Le

from fedftrl.agents.algorithm import Algorithm, Block, Feedback, Requests
from fedftrl.agents.maths.rates import Preset, Rates
from fedftrl.agents.maths.solver import cold_start, solve
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.limits import Range


class FedFTRL(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        rates: Preset = "tuned"
        delay_scale: Annotated[float, Ge(1e-12), Le(1e9), Range(1e-3, 1e5)] = 1.0
        rate_scale: Annotated[float, Ge(1e-6), Le(1e6), Range(0.03, 10)] = 1.0
        """Multiplies a."""

    x: Floats

    def __init__(self, block: Block, parameters: Parameters) -> None:
        super().__init__(block, parameters)
        arms = block.world.arms
        self.rates = Rates(
            block.world, parameters.rates, parameters.delay_scale, parameters.rate_scale
        )
        self._last = 1, self.rates.at(1)
        self.x = block.state(arms)
        self.warm_start = block.state(arms, start=cold_start(arms))
        # The host does steps 5 to 7 for these two: it sends, averages, and applies due records.
        self.cumulative_loss = block.average(arms)
        self.bias_records = block.records(into=self.cumulative_loss)
        self.weights = block.weights()

    def decide(self, t: int, requests: Requests) -> Floats:
        """Steps 1 and 2: follow the regularised leader."""
        a, b, _ = self._rates_at(t)
        solve(self.weights.sharpened(self.cumulative_loss.value), a, b, self.warm_start, self.x)
        return requests.among(self.x)

    def learn(self, t: int, feedback: Feedback) -> None:
        """Steps 3 and 4: a truncated estimate and, where that cut it, a bias record."""
        weights, agents = self.weights.of(feedback), self.block.world.agents
        floor = self._rates_at(t)[2]
        bias = _estimate(*feedback[:4], weights, floor, agents, self.cumulative_loss.pending)
        self.bias_records.make(feedback.arms, bias, feedback.rows)

    def _rates_at(self, t: int) -> tuple[float, float, float]:
        if self.rates.world is not self.block.world:  # live agents come and go
            self.rates = replace(self.rates, world=self.block.world)
        elif t == self._last[0]:
            return self._last[1]
        self._last = t, self.rates.at(t)
        return self._last[1]


@kernel
def _estimate(
    rows: Ints, arms: Ints, chances: Floats, losses: Floats,
    weights: Floats, floor: float, agents: int, added: Floats,
) -> Floats:  # fmt: skip
    """Add V·ℓ̃ for each outcome, and return their biases ℓ̂ − ℓ̃."""
    bias = losses * weights
    for i, loss in enumerate(bias):
        truncated = loss / max(chances[i], floor)
        added[rows[i], arms[i]] += agents * truncated
        bias[i] = loss / chances[i] - truncated
    return bias
