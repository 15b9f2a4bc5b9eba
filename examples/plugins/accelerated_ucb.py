"""UCB on Chebyshev-accelerated gossip, as in DDUCB (Martínez-Rubio, Kanade and Rebeschini 2019).

Each stage mixes the losses and pulls of the stage before it. It assumes reliable two-way links.
"""

import math

import numpy as np

from fedftrl import Algorithm


class AcceleratedUCB(Algorithm):
    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        world = block.world
        self.sigma2 = max(world.sigma2, 1e-3)
        self.stage = math.ceil(math.log(200 * world.agents) / math.acosh(1 / self.sigma2))
        # Each holds the losses of the K arms, then their pulls.
        self.known, self.new, self.before = (block.state(2 * world.arms) for _ in range(3))
        self.mixing = block.broadcast(2 * world.arms)

    def choose(self, t):
        V, K = self.block.world.agents, self.block.world.arms
        means = self.known[:, :K] / np.maximum(self.known[:, K:], 1e-9)
        pulls = self.known[:, K:] + self.mixing.value[:, K:] + self.new[:, K:]
        if t <= max(K, 2 * self.stage) + 2 * self.stage:
            return np.full(len(means), t % K)
        return (means - np.sqrt(0.1 * math.log(t) / (V * np.maximum(pulls, 1e-9)))).argmin(axis=1)

    def observe(self, t, arms, losses):
        self.new[self.block.rows, arms] += losses
        self.new[self.block.rows, self.block.world.arms + arms] += 1
        link, step = self.mixing, (t - 2) % self.stage
        weights = (link.weights * (link.sent_in == t - 1))[:, :, None]
        mixed = link.value + (weights * (link.heard - link.value[:, None])).sum(axis=1)
        if step:
            last, now, after = np.cosh((step + np.arange(-1, 2)) * math.acosh(1 / self.sigma2))
            mixed = (2 * now / self.sigma2 * mixed - last * self.before) / after
        if step == self.stage - 1:
            self.known += mixed
            mixed, self.new[:] = self.new.copy(), 0
        self.before[:] = link.value
        link.send(mixed)
