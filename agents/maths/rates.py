"""FedFTRL's delay constant and its three presets of learning rates."""

import math
from dataclasses import dataclass
from typing import Literal

from fedftrl.agents.algorithm import World

Preset = Literal["tuned", "paper", "theory"]

_TUNED_DELAY = 1e-5


def delay_constant(world: World, t: int, delay_scale: float = 1.0) -> float:
    """Cₜ = ε·(min(ln Vt, √V) / (1 − σ₂) + 2 + D)."""
    mixing = min(math.log(world.agents * t), math.sqrt(world.agents)) / (1 - world.sigma2)
    return delay_scale * (mixing + 2 + world.diameter)


@dataclass(frozen=True)
class Rates:
    world: World
    preset: Preset
    delay_scale: float
    rate_scale: float = 1.0

    def at(self, t: int) -> tuple[float, float, float]:
        """a = 1/η, b = 1/γ, and the floor 12·V·Cₜ/b under the estimator's denominator."""
        V, K, D = self.world.agents, self.world.arms, self.world.diameter
        C = delay_constant(self.world, t, self.delay_scale)
        if self.preset == "theory":
            a = 4 * math.sqrt(V * t + 169 * V**2 * D)
            b = 8 * V * math.sqrt(C * t / math.log(K) + 36 * D**2 * (K - 1) ** (2 / 3) + 4 * C**2)
        else:
            tuned = self.preset == "tuned"
            C *= _TUNED_DELAY if tuned else 1
            a = (0.4 if tuned else 0.1) * math.sqrt(V * t)
            b = 8 * V * math.sqrt(C * t / math.log(K))
        return self.rate_scale * a, b, 12 * V * C / b
