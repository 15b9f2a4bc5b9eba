"""What carriers and the codec trade: arrays with one row for each link.

The codec reads and writes these arrays where they lie, so they are updated in place.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.packing import Memory, Resizable

NOTHING = -1


class Part:
    """One channel's place in the messages of a block's links."""

    def __init__(
        self,
        said: NDArray[Any],
        sources: Ints,
        speaks: Bools | None = None,
        *,
        timely: bool = False,
        sizes: Ints | None = None,
    ) -> None:
        links, width = len(sources), said.shape[1]
        self.said = said
        """(n, width) what there is to say."""
        self.sources = sources
        """(links,) the row of `said` that goes out on each link, or `NOTHING`."""
        self.speaks = np.ones(len(said), dtype=bool) if speaks is None else speaks
        """(n,) a row that does not speak goes out on no link."""
        self.sizes = sizes
        """(n,) how many bytes of each row go out, for a part whose size varies."""
        self.timely = timely
        """Whether it is of use only in the round in which it was sent."""

        self.heard: NDArray[Any] = np.zeros((links, width), dtype=said.dtype)
        """(links, width) the newest that each link has brought. Floats in it are finite."""
        self.heard_sizes = np.zeros(links, dtype=np.int64)
        self.sent_in = np.zeros(links, dtype=np.int64)
        """(links,) the round in which that was sent; 0 while nothing has come."""
        self.fresh = np.zeros(links, dtype=bool)
        """(links,) whether it came in this round. A repeat or an older one does not count."""

    @classmethod
    def by_link(cls, links: int, width: int, dtype: DTypeLike, varying: bool = False) -> "Part":
        """With a row of its own for each link."""
        sizes = np.zeros(links, dtype=np.int64) if varying else None
        return cls(np.zeros((links, width), dtype=dtype), np.arange(links), sizes=sizes)


class RecordsHeard(NamedTuple):
    """Link `links[i]` brought the records in `data[starts[i] : starts[i] + sizes[i]]`."""

    data: memoryview
    links: Ints
    starts: Ints
    sizes: Ints


class RecordsPart:
    """The last part of a message under the flood: any number of records."""

    def __init__(self, links: int) -> None:
        self.said = Resizable(np.empty((0, 2), dtype=np.int64))
        """(n, 2) records, each as two words."""
        self.spans = np.zeros((links, 2), dtype=np.int64)
        """Link i sends `said[spans[i, 0] : spans[i, 1]]`."""
        self.going = 0
        """The records in all the spans together."""
        self.heard: list[RecordsHeard] = []
        """All that came in this round, repeats included. The carrier empties it."""


class Receipts:
    """Acknowledgements. Each message names the newest round that its sender has heard on the link.

    The codec keeps these up to date. Each is (links,).
    """

    def __init__(self, links: int) -> None:
        self.table = np.zeros((3, links), dtype=np.int64)
        self.heard: Ints = self.table[0]
        self.acknowledged: Ints = self.table[1]
        self.unanswered: Ints = self.table[2]
        """Messages sent since the acknowledgement last advanced."""

    def memory(self) -> Memory:
        return {
            "heard": self.heard,
            "acknowledged": self.acknowledged,
            "unanswered": self.unanswered,
        }


class Routes(NamedTuple):
    """A block's links, grouped by where their messages go next."""

    links: Ints
    bounds: Ints
    """Route r has `links[bounds[r] : bounds[r + 1]]`."""

    @classmethod
    def of(cls, groups: list[Ints]) -> "Routes":
        none = np.empty(0, dtype=np.int64)
        return cls(np.concatenate([none, *groups]), np.cumsum([0, *map(len, groups)]))


class Batch(NamedTuple):
    """Messages as they arrive: one msgpack `bin` for each link, or `nil` where it has none."""

    data: memoryview
    """Read-only."""
    links: Ints
    copies: Ints
    """How often each is delivered."""

    @classmethod
    def of(cls, data: bytes | memoryview, links: Ints) -> "Batch":
        return cls(memoryview(data), links, np.ones(len(links), dtype=np.int64))
