"""Exp3-Coop (Cesa-Bianchi, Gentile, Mansour and Minora 2016), with messages that travel one hop.

It is meant for agents that all have the same losses: give `environment.means` one row. Each sends
its arm, its loss and its chances, so losses are not private.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from fedftrl import Algorithm, Range


class Exp3Coop(Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        eta: Annotated[float, Range(1e-3, 3)] = 0.05

    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        arms = block.world.arms
        self.cumulative_loss = block.state(arms)
        self.inbox = block.inbox(2 + arms)

    def choose(self, t):
        gaps = self.cumulative_loss - self.cumulative_loss.min(axis=1, keepdims=True)
        weights = np.exp(-self.parameters.eta * gaps)
        self.x = weights / weights.sum(axis=1, keepdims=True)
        return self.block.sample(t, self.x)

    def observe(self, t, arms, losses):
        # An agent's own last message is one of those that it learns from.
        inbox, rows = self.inbox, len(arms)
        messages = np.concatenate([inbox.value[:, None], inbox.heard], axis=1)
        there = np.column_stack([np.full(rows, t > 1), inbox.sent_in > 0])[:, :, None]
        pulled = there & (messages[:, :, :1] == np.arange(self.block.world.arms))
        mean_loss = (pulled * messages[:, :, 1:2]).sum(axis=1) / pulled.sum(axis=1).clip(1)
        seen_by_any = 1 - (1 - there * messages[:, :, 2:]).prod(axis=1)
        self.cumulative_loss += mean_loss / seen_by_any.clip(1e-12)
        inbox.send(np.column_stack([arms, losses, self.x]))
