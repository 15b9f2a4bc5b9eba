"""One link's conserving gossip, from a greeting until either end restarts or falls silent.

The experiments' carriers and codec do the work. Each session has its own, so its round numbers
and running totals start from nothing, and no two sites need agree on a round.
"""

from typing import Any

import numpy as np

from fedftrl.agents.algorithm import Block, World
from fedftrl.agents.channels import Channel
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.gossip.carriers.conserving import LEAST_WEIGHT
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.gossip.ways import carriers_of
from fedftrl.agents.wire.codec import Codec
from fedftrl.agents.wire.frames import Malformed
from fedftrl.agents.wire.parts import Batch, Receipts, Routes
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.draws import Dice
from fedftrl.base.kernels import kernel
from fedftrl.base.links import Links
from fedftrl.live.holdings import Columns, Holding, Peak

LONGEST = 2**24
"""Messages after which a session is renewed, before its running totals grow coarse."""
LARGEST = 1e30
_UNANSWERED = 2
"""After this many messages without an answer no more mass is sent, in case the neighbour died."""
_CARRIED = 2.0**-12
"""A carrier always sends this share of the mass that it holds, while the share that a site wants
to send changes as neighbours come and go. So before each message, the site hands the carrier the
mass that it wants sent, divided by this."""
_ZERO, _YES = np.zeros(1, dtype=np.int64), np.ones(1, dtype=bool)
_ROUTE = Routes.of([_ZERO])
_ANY_ROUND = 2**32 - 1


class _Lane:
    """One average on the link. Values travel as differences from the first that their sender had
    in the session, its *origin*: a code that started from zero would take long to reach them."""

    def __init__(self, holding: Holding, columns: Columns, channel: Channel, carrier: Any) -> None:
        self.holding, self.columns, self.channel, self.carrier = holding, columns, channel, carrier
        self.origin = holding.value[columns.carried]
        self.unanswered = np.zeros(len(self.origin) + 1)

    def compose(self, t: int, value: Floats, weights: Floats, share: float) -> None:
        carrier, share = self.carrier, share if self.holding.channel.open[0] else 0.0
        _lend(value, weights, self.columns.carried, self.origin, share, carrier.held)
        total = carrier.sent.copy()
        carrier.compose(t, _YES)
        parcel = _shifted(total - carrier.sent, self.origin)
        self.holding.take(self.columns, parcel)
        self.unanswered -= parcel

    def arrival(self, t: int, origin: Floats) -> Floats:
        held = self.carrier.held
        held.fill(0)
        self.carrier.finish(t, _YES)
        if not _is_sound(held):
            raise Malformed
        return _shifted(held, origin)

    def end(self) -> None:
        """Take back what was sent since the last answer."""
        self.holding.take(self.columns, self.unanswered)
        self.holding.disturbed = True


class _PeakLane(_Lane):
    def compose(self, t: int, value: Floats, weights: Floats, share: float) -> None:
        self.channel.value[0] = value[self.columns.carried]
        self.carrier.compose(t, _YES)

    def arrival(self, t: int, origin: Floats) -> Floats:
        self.channel.value[0] = self.holding.value[self.columns.carried]
        self.carrier.finish(t, _YES)
        heard: Floats = self.channel.value[0]
        return heard

    def end(self) -> None:
        """Nothing was given up."""


class Session:
    def __init__(self, holdings: list[Holding], columns: list[Columns], mixing: Mixing) -> None:
        block = Block(World(2, 2, LONGEST, 1, 0.0), _ZERO, Dice(_ZERO.astype(np.uint64)))
        for holding, own in zip(holdings, columns, strict=True):
            (block.maximum if isinstance(holding, Peak) else block.average)(len(own.carried))
        share = np.full(1, _CARRIED)
        links = Links(_ZERO, np.arange(2), _ZERO, share, share, np.empty((0, 2), dtype=np.int64))
        self._receipts = Receipts(1)
        context = CarrierContext(links, block.world, mixing, self._receipts, _YES)
        lanes = zip(holdings, columns, block.channels, carriers_of(block, context), strict=True)
        self.lanes = [_PeakLane(*own) if isinstance(own[0], Peak) else _Lane(*own) for own in lanes]
        parts = [lane.carrier.part for lane in self.lanes]
        self._codec = Codec(_ZERO, _ZERO, parts, None, self._receipts)
        self.t = 0
        self.their_origins: list[Floats] | None = None

    @property
    def origins(self) -> list[Floats] | None:
        """This end's, until the other has them."""
        return None if self._receipts.acknowledged[0] else [lane.origin for lane in self.lanes]

    def compose(self, before: list[tuple[Floats, Floats]], share: float) -> bytes:
        """Move onto the link that share of the values and weights that the site held `before`."""
        self.t += 1
        waiting = self._receipts.unanswered[0]
        for lane, held in zip(self.lanes, before, strict=True):
            if not waiting:
                lane.unanswered.fill(0)
            lane.compose(self.t, *held, share if waiting < _UNANSWERED else 0.0)
        return bytes(self._codec.encode(self.t, _YES, _ROUTE)[0])

    def receive(self, entries: bytes) -> None:
        if self.their_origins is None:
            raise Malformed
        self._codec.decode(_ANY_ROUND, Batch.of(entries, _ZERO))
        if self._codec.malformed:
            raise Malformed
        lanes = zip(self.lanes, self.their_origins, strict=True)
        for lane, parcel in [(lane, lane.arrival(self.t, origin)) for lane, origin in lanes]:
            lane.carrier.part.fresh.fill(False)
            lane.holding.take(lane.columns, parcel)

    def end(self) -> None:
        for lane in self.lanes:
            lane.end()


@kernel
def _lend(
    value: Floats, weights: Floats, carried: Ints, origin: Floats, share: float, held: Floats
) -> None:
    least = np.inf
    for column in carried:
        least = min(least, weights[column])
    held[0, -1] = least * share / _CARRIED if least >= LEAST_WEIGHT else 0.0
    for place, column in enumerate(carried):
        held[0, place] = held[0, -1] * (value[column] - origin[place])


@kernel
def _shifted(mass: Floats, origin: Floats) -> Floats:
    shifted: Floats = mass[0].copy()
    for place, start in enumerate(origin):
        shifted[place] += shifted[-1] * start
    return shifted


@kernel
def _is_sound(mass: Floats) -> bool:
    sound = mass[0, -1] > -1e-5
    for number in mass[0]:
        sound &= abs(number) < LARGEST
    return bool(sound)


def load_kernels(holdings: list[Holding], columns: list[Columns], mixing: Mixing) -> None:
    """A session that talks to itself, which loads its kernels."""
    session = Session(holdings, columns, mixing)
    session.their_origins = session.origins
    for _ in range(3):
        session.receive(session.compose([(h.value, h.weights.copy()) for h in holdings], 0.5))
