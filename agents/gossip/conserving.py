"""Conserving gossip: ratio consensus with running sums.

An agent holds mass (y, z) and plays on y/z. Each round it moves a share of that mass into a
running total for each link, and sends the total. The receiver adds the difference from the newest
total that it had, so a loss, a duplicate or a reordering only delays mass. At every moment

    Σ held + Σ (totals sent − totals received) = Σ added, and V for the weight z.

Two rules keep it healthy. Nothing moves onto a link that has stopped acknowledging, or one mute
agent would swallow everyone's mass. Nothing moves while z is small, which keeps it away from 0.
"""

import numpy as np

from fedftrl.agents.channels import Average, PairAverage
from fedftrl.agents.gossip import combine
from fedftrl.agents.gossip.carriers import Heard, Turns, split_rows
from fedftrl.agents.gossip.receipts import Receipts
from fedftrl.agents.wire.messages import Part
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.packing import Memory
from fedftrl.topology.links import Links

_PATIENCE = 8
_LEAST_WEIGHT = 0.25


class ConservingAverage:
    def __init__(self, channel: Average, links: Links, receipts: Receipts) -> None:
        rows, width = channel.value.shape
        self._channel = channel
        self._links = links
        self._receipts = receipts
        self._turns = Turns(links) if isinstance(channel, PairAverage) else None
        self._heard = Heard(len(links), width + 1)
        self.sizes = self._heard.sizes
        self._newest = [0] * len(links)
        self.held = np.hstack([channel.value, np.ones((rows, 1))])
        self.sent, self.received = np.zeros((2, len(links), width + 1))

    def parts(self, t: int, up: Bools) -> list[Part]:
        shares = self._links.shares
        if self._turns is not None:
            shares = np.zeros(len(shares))
            shares[self._turns[t]] = 0.5
        speaks = self._channel.open & up
        _move(self.held, self.sent, speaks, self._links.starts, shares, self._receipts.unanswered)
        said = zip(split_rows(self.sent), speaks[self._links.rows].tolist(), strict=True)
        return [total if spoken else None for total, spoken in said]

    def accept(self, t: int, link: int, sent: int, part: bytes) -> None:
        if sent > self._newest[link]:
            self._newest[link] = sent
            self._heard.keep(link, part)

    def finish(self, t: int, up: Bools) -> int:
        channel, heard = self._channel, self._heard
        struck = combine.screen(heard.values, heard.present)
        _receive(self.held, self.received, heard.values, heard.present, self._links.rows)
        _settle(self.held, channel.pending, channel.value)
        heard.clear()
        return struck

    def memory(self) -> Memory:
        return [self.held, self.sent, self.received, self._newest]


@kernel
def _move(
    held: Floats, sent: Floats, speaks: Bools, starts: Ints, shares: Floats, unanswered: Ints
) -> None:
    for row in range(len(held)):
        if not speaks[row] or held[row, -1] < _LEAST_WEIGHT:
            continue
        before = held[row].copy()
        for link in range(starts[row], starts[row + 1]):
            if unanswered[link] <= _PATIENCE:
                for k in range(len(before)):
                    total = sent[link, k] + shares[link] * before[k]
                    held[row, k] -= total - sent[link, k]  # just what the receiver will add
                    sent[link, k] = total


@kernel
def _receive(held: Floats, received: Floats, heard: Floats, present: Bools, rows: Ints) -> None:
    for link in range(len(rows)):
        if present[link]:
            for k in range(held.shape[1]):
                held[rows[link], k] += heard[link, k] - received[link, k]
                received[link, k] = heard[link, k]


@kernel
def _settle(held: Floats, pending: Floats, value: Floats) -> None:
    for row in range(len(held)):
        for k in range(value.shape[1]):
            held[row, k] += pending[row, k]
            pending[row, k] = 0
            # Weights with nothing on the diagonal can leave an agent with no mass for a while.
            if held[row, -1] > 1e-6:
                value[row, k] = held[row, k] / held[row, -1]
