"""The two frames between live sites. Each is a msgpack array: [version, kind, its fields…].

Each end of a link draws a *nonce* whenever it starts or ends a session. A frame bears its sender's
nonce and the last that the sender heard, so nothing of one session can count in another.
"""

from typing import Annotated, NamedTuple

import msgpack
import numpy as np
from annotated_types import Ge, Le, Len, Lt, MaxLen
from pydantic import ConfigDict, TypeAdapter

from fedftrl.agents.wire.frames import Malformed
from fedftrl.base.arrays import Floats
from fedftrl.base.draws import derive_key
from fedftrl.base.limits import MAX_ARMS, MAX_MOMENTS, MAX_NAME, MAX_NEIGHBOURS
from fedftrl.live.holdings import Columns
from fedftrl.live.session import LARGEST
from fedftrl.live.users import SALT_BYTES

VERSION = 1
KEPT = 32
PERIOD = 32
"""Messages between two that bear the hashes, while they stay the same."""
HASHES = 2**32
_LIFE = 20 * PERIOD
_Name = Annotated[str, MaxLen(MAX_NAME)]
_Text = Annotated[str, MaxLen(300)]
_Count = Annotated[int, Ge(0), Lt(2**62)]
_SiteHashes = Annotated[dict[Annotated[_Count, Lt(HASHES)], _Count], MaxLen(KEPT)]


class Hello(NamedTuple):
    name: _Name
    nonce: _Count
    heard: _Count
    """0 while the sender has heard no nonce."""
    age: _Count
    in_session: bool
    terms: Annotated[dict[_Text, _Text], MaxLen(64)]
    values: bytes | None
    """For a newcomer to start from. Only a site whose terms agree gets them."""
    site_hashes: _SiteHashes
    recount: _Count = 0
    """A session opens only between sites that have made the same recount of offers."""
    arms: Annotated[tuple[Annotated[int, Ge(0)], ...], MaxLen(MAX_ARMS)] = ()
    """Their keys, for a neighbour that has other arms."""


class News(NamedTuple):
    name: _Name
    nonce: _Count
    heard: _Count
    age: _Count
    degree: Annotated[int, Ge(0), Le(MAX_NEIGHBOURS)]
    origins: bytes | None
    site_hashes: _SiteHashes | None
    entries: bytes
    """One message, as the codec writes it."""
    salt: Annotated[bytes, Len(SALT_BYTES, SALT_BYTES)] | None = None


_KINDS = Hello, News
_READERS: dict[tuple[int, int], TypeAdapter[Hello | News]] = {
    (VERSION, number): TypeAdapter(kind, config=ConfigDict(strict=True))
    for number, kind in enumerate(_KINDS)
}


def write(frame: Hello | News) -> bytes:
    return msgpack.packb([VERSION, _KINDS.index(type(frame)), *frame])


def read(data: bytes) -> Hello | News:
    try:
        fields = msgpack.unpackb(data, use_list=False, strict_map_key=False)
        version, kind = fields[:2]
        frame: Hello | News = _READERS[version, kind].validate_python(_KINDS[kind](*fields[2:]))
    except (ValueError, TypeError, LookupError):
        raise Malformed from None
    return frame


def longest(columns: list[Columns]) -> int:
    """A bound on the size of a valid frame, which holds however many arms are added."""
    more = (min(MAX_MOMENTS, len(own.shared) * MAX_ARMS) for own in columns)
    widest = sum(len(own.carried) + 1 for own in columns) + sum(more)
    return 2**14 + 9 * MAX_ARMS + 20 * widest


def write_values(values: list[Floats]) -> bytes:
    return b"".join(value.astype("<f8").tobytes() for value in values)


def read_values(data: bytes, columns: list[Columns]) -> list[Floats]:
    ends = np.cumsum([0, *(len(own.carried) for own in columns)])
    if len(data) != 8 * ends[-1] or not (abs(np.frombuffer(data, "<f8")) < LARGEST).all():
        raise Malformed
    return np.split(np.frombuffer(data, "<f8").copy(), ends)[1:-1]


class SiteCounter:
    """Sites pass on the smallest hashes of the names that they have heard of lately. That counts a
    small network exactly, and a large one to within about a fifth (Bar-Yossef et al. 2002)."""

    def __init__(self, name: str) -> None:
        self._own = derive_key("site", name) % HASHES
        self.ages = {self._own: 0}
        """For each hash, the messages that have been sent since its site vouched for it."""

    @property
    def count(self) -> int:
        if len(self.ages) < KEPT:
            return len(self.ages)
        return max(KEPT, round((KEPT - 1) * HASHES / (1 + max(self.ages))))

    def hear(self, ages: dict[int, int]) -> None:
        known = dict(self.ages)
        for site, age in ages.items():
            if age < _LIFE - PERIOD or site in known:  # or one that has left would echo for long
                known[site] = min(age + 1, known.get(site, _LIFE))
        self.ages = dict(sorted(known.items())[:KEPT])

    def grow_older(self) -> None:
        older = {site: age + 1 for site, age in self.ages.items() if age < _LIFE}
        self.ages = dict(sorted((older | {self._own: 0}).items())[:KEPT])
