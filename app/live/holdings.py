"""What a site holds of each channel, between the sessions that carry it.

An average is the mass of conserving gossip. Each site adds its own amounts and brings a weight of
1, so sum/weight tends to the mean over the sites, whatever their number. Each column has a weight
of its own, since a link carries only the arms that both its ends have.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedftrl.agents.algorithm import Block
from fedftrl.agents.channels import Channel, Maximum
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.errors import InputError
from fedftrl.base.kernels import kernel
from fedftrl.base.packing import Memory

_WEIGHTS = 0.5, 2.0
_SETTLING = 30
"""Messages over which a recount takes the place of the last count."""


class Columns(NamedTuple):
    """Those of one channel on one link."""

    carried: Ints
    """In the order of the link's messages."""
    shared: Ints
    lacking: Ints
    """Both (blocks, arms): of the arms that the neighbour has, and of those that it has not."""

    @classmethod
    def of(cls, width: int, blocks: int, count: int, shared: Ints) -> "Columns":
        """A channel has blocks of one column for each of `count` arms, and then any scalars."""
        starts = count * np.arange(blocks)[:, None]
        carried = np.append(starts + shared, np.arange(blocks * count, width))
        return cls(carried, starts + shared, starts + np.setdiff1d(np.arange(count), shared))


class Holding:
    """Of sums over rounds."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.sums, self.weights = channel.value[0].copy(), np.ones(channel.value.shape[1])
        self.disturbed = False
        """Whether a link has ended since the last `prepare`."""

    @property
    def value(self) -> Floats:
        value: Floats = self.sums / self.weights
        return value

    @property
    def shown(self) -> Floats:
        """What the algorithm sees, and a newcomer starts from."""
        return self.value

    def add(self, amounts: Floats, sites: int) -> None:
        """A total is held per site, since sites come and go."""
        self.sums += amounts / sites if self.channel.total else amounts

    def fade(self, factor: float) -> None:
        """Weight fades too, and is made up again, so the network's total returns to one a site."""
        self.sums *= factor
        self.weights += (1 - factor) * (1 - self.weights)

    def take(self, columns: Columns, parcel: Floats) -> None:
        """The parcel has a sum for each column that is carried, and then one weight."""
        before = self.value if columns.lacking.size else None
        _take(self.sums, self.weights, columns.carried, parcel)
        if before is not None:
            self._keep_level(columns, before)

    def start_from(self, columns: Columns, values: Floats) -> None:
        self.start_alone()
        before = self.value
        self.sums[columns.carried] = values
        self._keep_level(columns, before)

    def _keep_level(self, columns: Columns, before: Floats) -> None:
        """An arm that the neighbour lacks keeps its distance from the best that it has. It would
        otherwise look better or worse just because fewer sites add to it."""
        if columns.lacking.size:
            value, shared = self.value, columns.shared
            best = shared[:, (self.channel.better * value[shared[0]]).argmax()]
            shift = (value - before)[best, None]
            self.sums[columns.lacking] += shift * self.weights[columns.lacking]

    def start_alone(self) -> None:
        self.sums[:], self.weights[:] = self.value, 1

    def prepare(self) -> None:
        """For a message. A site that dies takes about 1 of the weight with it, but seldom just
        that, and many deaths must not drain or swell the rest."""
        if self.disturbed:
            value, self.disturbed = self.value, False
            self.sums[:] = value * self.weights.clip(*_WEIGHTS, out=self.weights)

    def memory(self) -> Memory:
        return {"sums": self.sums, "weights": self.weights}


class Offers(Holding):
    """Of offers that sites replace. Mass that is lost would never fade from these, so when any link
    ends, all sites *recount*: each starts again from its own offer."""

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self._own, self._last = self.sums.copy(), self.sums.copy()
        self._settling = np.zeros(1)
        """The share of the last count in what is shown."""
        self._given = np.ones(1)
        """0 while the site's own offer is withdrawn."""

    def give(self, given: bool) -> None:
        if given != self._given[0]:
            self.sums += (given - self._given) * self._own
            self._given[0] = given

    @property
    def shown(self) -> Floats:
        share = float(self._settling[0])
        return share * self._last + (1 - share) * self.value if share else self.value

    def add(self, amounts: Floats, sites: int) -> None:
        self.sums += self._given * amounts
        self._own += amounts
        self._last += amounts / sites

    def fade(self, factor: float) -> None:
        self.sums -= (1 - factor) * self._given * self._own
        self._own *= factor
        self._last *= factor

    def start_from(self, columns: Columns, values: Floats) -> None:
        self.start_alone()
        self._last[columns.carried] = values

    def _keep_level(self, columns: Columns, before: Floats) -> None:
        """Offers need no levelling, since each arm's is a mean over the sites that have it."""

    def start_alone(self) -> None:
        self._last[:], self._settling[0] = self.shown, 1
        self.sums[:], self.weights[:] = self._given * self._own, 1

    def prepare(self) -> None:
        self._settling[0] = max(0, self._settling[0] - 1 / _SETTLING)

    def memory(self) -> Memory:
        own = {"own": self._own, "given": self._given}
        return super().memory() | own | {"last": self._last, "settling": self._settling}


class Peak(Holding):
    """Of a maximum. Its weights stay at 1."""

    def add(self, amounts: Floats, sites: int) -> None:
        np.maximum(self.sums, amounts, out=self.sums)

    def take(self, columns: Columns, parcel: Floats) -> None:
        self.sums[columns.carried] = np.maximum(self.sums[columns.carried], parcel)

    def start_from(self, columns: Columns, values: Floats) -> None:
        self.take(columns, values)


class Holdings(list[Holding]):
    def __init__(self, block: Block) -> None:
        super().__init__(
            (Peak if isinstance(c, Maximum) else Offers if c.offers else Holding)(c)
            for c in block.channels
        )
        self._block = block
        self.offers = [holding for holding in self if isinstance(holding, Offers)]

    def collect(self) -> None:
        """Take what the algorithm has added."""
        for holding in self:
            channel = holding.channel
            holding.add(channel.pending[0], self._block.world.agents)
            channel.pending.fill(channel.neutral)

    def show(self) -> None:
        for holding in self:
            sites = self._block.world.agents if holding.channel.total else 1
            holding.channel.value[0] = sites * holding.shown

    def memory(self) -> Memory:
        return {self._block.name_of(holding.channel): holding.memory() for holding in self}

    def arm_runs(self, runs_in: Callable[[Channel], int]) -> Memory:
        """For `Host.arm_runs`. These arrays of a holding have its channel's columns."""
        wide = "sums", "weights", "own", "last"
        return {
            self._block.name_of(held.channel): dict.fromkeys(wide, (runs_in(held.channel),))
            for held in self
        }


@kernel
def _take(sums: Floats, weights: Floats, columns: Ints, parcel: Floats) -> None:
    for place, column in enumerate(columns):
        sums[column] += parcel[place]
        weights[column] += parcel[-1]


class Move:
    """Carries what was learnt of one list of arms over to another."""

    def __init__(self, before: list[int], after: list[int], chances: ArrayLike) -> None:
        """The arms' keys, and the chances that the arms had before."""
        places = {key: place for place, key in enumerate(before)}
        self._before, self._after = len(before), len(after)
        sources = np.array([places.get(key, -1) for key in after])
        kept = np.flatnonzero(sources >= 0)
        self._kept = self._levelled = sources[kept], kept
        if len(kept):
            best = sources[kept][np.asarray(chances)[sources[kept]].argmax()]
            self._levelled = np.where(sources < 0, best, sources), np.arange(len(after))

    def carry(self, old: Memory, new: Memory, runs: Memory, sums: list[NDArray[Any]]) -> None:
        """`runs` says where the arms are, as `Host.arm_runs` does.

        A new arm starts from nothing. In `sums` of losses that would be a long lead, so there it
        starts level with the best.
        """
        for name in new.keys() & old.keys():
            if isinstance(array := new[name], dict):
                self.carry(old[name], array, runs.get(name, {}), sums)
                continue
            blocks = np.array(runs.get(name, [0] * array.ndim))
            if old[name].shape != tuple(array.shape + blocks * (self._before - self._after)):
                raise InputError(f"the algorithm's {name} had another shape; remove the state")
            sources, arms = self._levelled if any(array is one for one in sums) else self._kept
            taken = old[name][_places(old[name], blocks, self._before, sources)]
            array[_places(array, blocks, self._after, arms)] = taken


def _places(array: NDArray[Any], blocks: Ints, count: int, arms: Ints) -> tuple[Ints, ...]:
    axes = zip(array.shape, blocks, strict=True)
    return np.ix_(*(Columns.of(width, blocks, count, arms).carried for width, blocks in axes))
