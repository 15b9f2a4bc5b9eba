"""`linear`: contexts are uniform on a cube, and each arm's chance of a loss is linear in them."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from fedftrl.base.arrays import Floats, Ints, Keys
from fedftrl.base.draws import agent_keys, branch, generator, normals
from fedftrl.base.features import Features
from fedftrl.base.limits import MAX_FEATURES, ArmCount, Probability, Seed
from fedftrl.environments.environment import EVERYONE, Among, DataSizes, LossModel
from fedftrl.environments.stochastic import numbered
from fedftrl.environments.traffic import Arrivals

_ARMS = 5


@dataclass(frozen=True)
class Linear:
    arms: ArmCount | None = None
    features: Annotated[int, Ge(1), Le(MAX_FEATURES)] = 4
    difference: Probability = 0.0
    """At 0 all agents have one model, and at 1 each has its own."""
    seed: Seed | None = None

    def sizes(self) -> DataSizes:
        digits = len(str(self.features))
        declared = {f"x{j + 1:0{digits}}": (-1, 1) for j in range(self.features)}
        return DataSizes(self.arms or _ARMS, features=Features(declared))

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        return _Slopes(self, numbered(self.arms or _ARMS), rounds, seed)


@dataclass(frozen=True)
class _Slopes:
    source: Linear
    arm_names: list[str]
    rounds: int
    seed: int

    def global_losses(self, among: Among = EVERYONE) -> Floats:
        return np.broadcast_to(0.5, (self.rounds, len(self.arm_names)))

    def stream(self, agents: Ints) -> "_Stream":
        source, shape = self.source, (len(self.arm_names), self.source.features)
        seed = self.seed if source.seed is None else source.seed
        common = generator(seed, "slopes").standard_normal(shape)
        own = normals(agent_keys(seed, "slopes", agents), np.arange(common.size)).T
        slopes = (1 - source.difference) * common + source.difference * own.reshape(-1, *shape)
        slopes /= 2 * abs(slopes).sum(axis=2, keepdims=True)  # every chance is then in [0, 1]
        by_feature = branch(agent_keys(self.seed, "context", agents), np.arange(shape[1])[:, None])
        return _Stream(slopes, by_feature, agent_keys(self.seed, "loss", agents))


@dataclass(frozen=True)
class _Stream:
    slopes: Floats
    """(rows, K, features)"""
    context_keys: Keys
    """(features, rows)"""
    loss_keys: Keys

    def contexts(self, arrivals: Arrivals) -> Floats:
        return 2 * np.stack([arrivals.uniforms(keys) for keys in self.context_keys], axis=1) - 1

    def expected(self, arrivals: Arrivals) -> Floats:
        means = np.full((len(arrivals.rows), self.slopes.shape[1]), 0.5)
        for j, feature in enumerate(self.contexts(arrivals).T):
            means += self.slopes[arrivals.rows, :, j] * feature[:, None]
        return means

    def observe(self, t: int, arms: Ints, arrivals: Arrivals) -> Floats:
        means = self.expected(arrivals)[np.arange(len(arms)), arms]
        return np.asarray(arrivals.uniforms(self.loss_keys) < means, dtype=np.float64)
