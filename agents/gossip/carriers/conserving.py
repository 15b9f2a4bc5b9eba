"""Conserving gossip: ratio consensus with running sums.

An agent holds mass (y, z) and plays on y/z. Each round it moves a share of that mass into a
running total for each link, and sends the total. The receiver adds the difference from the newest
total that it had, so a loss, a duplicate or a reordering only delays mass. At every moment

    Σ held + Σ (totals sent − totals received) = Σ added, and V for the weight z.

Three rules keep it healthy when links fail.

- Nothing moves onto a link that has stopped acknowledging, or one mute agent would swallow
  everyone's mass.
- If the silence lasts, the sender sets the link's total back to what it was at the last
  acknowledgement, and holds that mass again. A receiver that had the larger total subtracts the
  difference, though at most half its weight at a time, so the sum above still holds.
- An agent with a small z moves nothing, and does not divide by it, which would magnify its own
  additions. It adds them to its last value until more weight comes.

On a directed graph nothing is acknowledged, so only the last rule acts, and this is push-sum.
"""

import numpy as np

from fedftrl.agents.channels import Channel
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.wire.parts import Part
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.packing import Memory

PATIENCE, GIVE_UP = 8, 24
"""Unanswered messages after which no more mass is sent, and after which it is taken back."""
LEAST_WEIGHT = 0.25


class ConservingAverage:
    def __init__(self, channel: Channel, context: CarrierContext, extra: int = 0) -> None:
        """Each message has room for `extra` numbers of a subclass, after the total."""
        rows, width = channel.value.shape
        self._channel = channel
        self._links = context.links
        self._shares = context.links.shares
        self._health = context.usable, context.receipts.unanswered
        self.part = Part.by_link(len(context.links), width + 1 + extra, np.float64)
        self.held = np.hstack([channel.value, np.ones((rows, 1))])
        self.sent: Floats = self.part.said[:, : width + 1]
        self.received, self._answered = np.zeros((2, *self.sent.shape))

    def compose(self, t: int, speaking: Bools) -> None:
        speaks = self._channel.open & speaking
        speaks.take(self._links.rows, out=self.part.speaks)
        totals = self.sent, self._answered
        _move(self.held, *totals, speaks, self._links.starts, self._shares, *self._health)

    def shift(self, amounts: Floats) -> None:
        self.held[:, :-1] += amounts * self.held[:, -1:]

    def finish(self, t: int, up: Bools) -> None:
        _receive(self.held, self.received, self.part.heard, self.part.fresh, self._links.rows)
        settle(self.held, self._channel.pending, self._channel.value)

    def memory(self) -> Memory:
        totals = {"sent": self.sent, "received": self.received, "answered": self._answered}
        return {"held": self.held, **totals, "newest": self.part.sent_in}


class ConservingPair(ConservingAverage):
    def compose(self, t: int, speaking: Bools) -> None:
        self._shares = np.zeros(len(self._links))
        self._shares[self._links.by_turn.get(t, [])] = 0.5
        super().compose(t, speaking)


@kernel
def _move(
    held: Floats,
    sent: Floats,
    answered: Floats,
    speaks: Bools,
    starts: Ints,
    shares: Floats,
    usable: Bools,
    unanswered: Ints,
) -> None:
    for row in range(len(held)):
        for link in range(starts[row], starts[row + 1]):
            for k in range(held.shape[1]):
                if unanswered[link] == 0:
                    answered[link, k] = sent[link, k]
                elif unanswered[link] > GIVE_UP:
                    held[row, k] += sent[link, k] - answered[link, k]
                    sent[link, k] = answered[link, k]
        if not speaks[row] or held[row, -1] < LEAST_WEIGHT:
            continue
        before = held[row].copy()
        for link in range(starts[row], starts[row + 1]):
            if usable[link] and unanswered[link] <= PATIENCE:
                for k in range(len(before)):
                    total = sent[link, k] + shares[link] * before[k]
                    held[row, k] -= total - sent[link, k]  # just what the receiver will add
                    sent[link, k] = total


@kernel
def _receive(held: Floats, received: Floats, heard: Floats, present: Bools, rows: Ints) -> None:
    for link in np.flatnonzero(present):
        row, owed = rows[link], received[link, -1] - heard[link, -1]
        put_off = max(0.0, 1 - held[row, -1] / (2 * owed)) if owed > 0 else 0.0
        for k in range(held.shape[1]):
            total = heard[link, k] - put_off * (heard[link, k] - received[link, k])
            held[row, k] += total - received[link, k]
            received[link, k] = total


@kernel
def settle(held: Floats, pending: Floats, value: Floats) -> None:
    for row in range(len(held)):
        for k in range(value.shape[1]):
            held[row, k] += pending[row, k]
            if held[row, -1] >= LEAST_WEIGHT:
                value[row, k] = held[row, k] / held[row, -1]
            else:
                value[row, k] += pending[row, k]
            pending[row, k] = 0
