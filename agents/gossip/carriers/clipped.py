"""Clipped gossip (He, Karimireddy and Jaggi 2022): gossip in which no neighbour pulls hard.

Each column of (neighbour's value − own value) is cut to the radius before it is weighed. Two honest
ends cut alike, so their sum is kept; a liar adds at most its weight times the radius in a round.

The gossip is conserving, so messages may be lost or late. Values grow from round to round, so mass
that arrives is compared with the agent's own value in the rounds in which it was sent. And where
later rounds weigh more, the radius rises with that growth. Each end sends the scale that it would
use, and both use the smaller, so a liar cannot widen its own radius.
"""

import numpy as np

from fedftrl.agents.channels import Channel
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.gossip.carriers.conserving import ConservingAverage, ConservingPair, settle
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.packing import Memory

_ROUNDS_OF_GROWTH = 3.5
"""An honest agent with extreme data strays by about this many rounds' growth of a usual column.
From about 5 on, a liar's pull raises the growth, and so the radius, without end."""


class ClippedAverage(ConservingAverage):
    def __init__(self, channel: Channel, context: CarrierContext) -> None:
        super().__init__(channel, context, extra=1)
        mixing, links = context.mixing, context.links
        weights = np.full(len(links), 0.5) if channel.paired else links.weights
        self._reach = mixing.radius * weights / mixing.period
        self._agents = context.world.agents
        assert mixing.timeout is not None
        self._past = np.zeros((min(mixing.timeout, context.world.rounds), *channel.value.shape))
        """The values of the last rounds. Older mass is compared with the oldest."""
        self._taken = np.zeros(len(links), dtype=np.int64)
        """The round in which the last total that was taken had been sent."""

    def compose(self, t: int, speaking: Bools) -> None:
        oldest = self._past[t % len(self._past)]
        growth = np.median(np.abs(self._channel.value - oldest), axis=1) / len(self._past)
        self.part.said[:, -1] = _ROUNDS_OF_GROWTH * growth[self._links.rows]
        super().compose(t, speaking)

    def finish(self, t: int, up: Bools) -> None:
        channel, part = self._channel, self.part
        scale = np.minimum(part.said[:, -1], part.heard[:, -1]).clip(self._agents)
        self._past[t % len(self._past)] = channel.value
        _receive(
            self.held, self.received, part.heard[:, :-1], part.fresh, self._links.rows,
            t, part.sent_in, self._taken, self._past, self._reach * scale, channel.paired,
        )  # fmt: skip
        settle(self.held, channel.pending, channel.value)

    def memory(self) -> Memory:
        return super().memory() | {"past": self._past, "taken": self._taken}


class ClippedPair(ClippedAverage, ConservingPair):
    pass


@kernel
def _receive(
    held: Floats, received: Floats, heard: Floats, fresh: Bools, rows: Ints,
    t: int, sent_in: Ints, taken: Ints, past: Floats, reach: Floats, paired: bool,
) -> None:  # fmt: skip
    """A total makes up for those lost before it, and may pull as hard as all of them."""
    for link in np.flatnonzero(fresh):
        row, weight = rows[link], heard[link, -1] - received[link, -1]
        rounds = 1 if paired else min(sent_in[link] - taken[link], len(past))
        own = np.zeros(past.shape[2])
        for sent in range(sent_in[link] - rounds + 1, sent_in[link] + 1):
            own += past[max(sent, t + 1 - len(past)) % len(past), row]
        most = rounds * reach[link]
        for k in range(len(own)):
            usual = weight * own[k] / rounds
            pull = heard[link, k] - received[link, k] - usual
            held[row, k] += usual + min(most, max(-most, pull))
        held[row, -1] += weight
        received[link], taken[link] = heard[link], sent_in[link]
