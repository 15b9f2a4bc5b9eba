"""`messages.every`: agents talk only in each n-th round."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fedftrl.agents.algorithm import Block
from fedftrl.base.arrays import Bools
from fedftrl.base.packing import Memory


class Schedule:
    """A row that would have spoken since the last talk speaks in the next, even if its channel has
    closed again. Otherwise one that opens now and then might never be heard."""

    def __init__(self, every: int, block: Block) -> None:
        self._every = every
        self._channels = block.channels
        self._waiting = np.zeros((len(block.channels), len(block.agents)), dtype=bool)

    @contextmanager
    def turn(self, t: int, up: Bools) -> Iterator[bool]:
        """Whether round t has talk. Within it, channels are open for the rows that have waited."""
        as_left = [channel.open.copy() for channel in self._channels]
        for channel, waiting in zip(self._channels, self._waiting, strict=True):
            waiting |= channel.open & up
            channel.open[:] = waiting
        talks = t % self._every == 0
        yield talks
        for channel, was_open in zip(self._channels, as_left, strict=True):
            channel.open[:] = was_open
        if talks:
            self._waiting[:, up] = False

    def memory(self) -> Memory:
        return {"waiting": self._waiting}
