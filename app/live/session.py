"""One link's conserving gossip, from a greeting until either end restarts or falls silent.

The experiments' carriers and codec do the work. Each session has its own, so its round numbers
and running totals start from nothing, and no two sites need agree on a round.
"""

from typing import cast

import numpy as np

from fedftrl.agents.algorithm import Block, World
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.gossip.carriers.conserving import ConservingAverage
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.gossip.ways import ways_of
from fedftrl.agents.wire.codec import Codec
from fedftrl.agents.wire.frames import Malformed
from fedftrl.agents.wire.parts import Batch, Receipts, Routes
from fedftrl.base.arrays import Floats
from fedftrl.base.draws import Dice
from fedftrl.live.mass import Mass
from fedftrl.topology.links import Links

LONGEST = 2**24
"""Messages after which a session is renewed, before its running totals grow coarse."""
LARGEST = 1e30
_UNANSWERED = 2
"""No mass follows this many messages without an answer, so a dead neighbour swallows little."""
_CARRIED = 2.0**-12
"""A carrier moves a fixed share of what it holds, but a link's share changes with the degrees. So
it is lent the amount of which this share is the parcel."""
_ZERO, _YES = np.zeros(1, dtype=np.int64), np.ones(1, dtype=bool)
_ROUTE = Routes.of([_ZERO])
_ANY_ROUND = 2**32 - 1


class Session:
    def __init__(self, masses: list[Mass], mixing: Mixing) -> None:
        self._masses = masses
        block = Block(World(2, 2, LONGEST, 1, 0.0), _ZERO, Dice(_ZERO.astype(np.uint64)))
        for mass in masses:
            block.average(len(mass.value))
        share = np.full(1, _CARRIED)
        links = Links(_ZERO, np.arange(2), _ZERO, share, share, np.empty((0, 2), dtype=np.int64))
        self._receipts = Receipts(1)
        context = CarrierContext(links, block.world, mixing, self._receipts, _YES)
        carriers = [way.carrier(channel, context) for channel, way in ways_of(block, mixing)]
        self._carriers = cast(list[ConservingAverage], carriers)
        self._codec = Codec(_ZERO, _ZERO, [c.part for c in self._carriers], None, self._receipts)
        self.t = 0
        self._origins: list[Floats] = []
        self.their_origins: list[Floats] | None = None
        """Values travel as differences from the first that their sender had in this session.
        A code that started from zero would take long to reach sums of any age."""
        self._unanswered = [np.zeros_like(mass.held) for mass in masses]

    @property
    def origins(self) -> list[Floats] | None:
        """This end's, until the other has them."""
        return None if self._receipts.acknowledged[0] else self._origins

    def compose(self, before: list[Floats], share: float) -> bytes:
        """Move that share of what the site held `before` onto the link."""
        self.t += 1
        self._origins = self._origins or [mass.value for mass in self._masses]
        waiting = self._receipts.unanswered[0]
        for i, carrier in enumerate(self._carriers):
            if not waiting:
                self._unanswered[i].fill(0)
            lent = _shifted(before[i], -self._origins[i]) * (share / _CARRIED)
            carrier.held[0] = lent if waiting < _UNANSWERED else 0
            total = carrier.sent[0].copy()
            carrier.compose(self.t, _YES)
            parcel = _shifted(carrier.sent[0] - total, self._origins[i])
            self._masses[i].held -= parcel
            self._unanswered[i] += parcel
        return bytes(self._codec.encode(self.t, _YES, _ROUTE)[0])

    def receive(self, entries: bytes) -> None:
        if self.their_origins is None:
            raise Malformed
        self._codec.decode(_ANY_ROUND, Batch.of(entries, _ZERO))
        if self._codec.malformed:
            raise Malformed
        parcels = []
        for carrier, origin in zip(self._carriers, self.their_origins, strict=True):
            carrier.held.fill(0)
            carrier.finish(self.t, _YES)
            carrier.part.fresh.fill(False)
            if not (abs(carrier.held).max() < LARGEST and carrier.held[0, -1] > -1e-5):
                raise Malformed
            parcels.append(_shifted(carrier.held[0], origin))
        for mass, parcel in zip(self._masses, parcels, strict=True):
            mass.held += parcel

    def end(self) -> None:
        """Take back what was sent since the last answer."""
        for mass, parcel in zip(self._masses, self._unanswered, strict=True):
            mass.held += parcel
            mass.disturbed = True


def _shifted(mass: Floats, origin: Floats) -> Floats:
    shifted = mass.copy()
    shifted[:-1] += mass[-1] * origin
    return shifted


def load_kernels(masses: list[Mass], mixing: Mixing) -> None:
    """A session that talks to itself, which loads its kernels."""
    session = Session(masses, mixing)
    session.their_origins = [mass.value for mass in masses]
    for _ in range(3):
        session.receive(session.compose([mass.held.copy() for mass in masses], 0.5))
