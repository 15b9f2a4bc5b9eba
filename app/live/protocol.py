"""The two frames between live sites. Each is a msgpack array: [version, kind, its fields…].

Each end of a link draws a *nonce* whenever it starts or ends a session. A frame bears its sender's
nonce and the last that the sender heard, so nothing of one session can count in another.
"""

from typing import Annotated, NamedTuple

import msgpack
import numpy as np
from annotated_types import Ge, Le, Lt, MaxLen
from pydantic import ConfigDict, TypeAdapter

from fedftrl.agents.wire.frames import Malformed
from fedftrl.base.arrays import Floats
from fedftrl.live import site_counter
from fedftrl.live.mass import Mass
from fedftrl.live.session import LARGEST
from fedftrl.live.site import MAX_NAME, MAX_NEIGHBOURS

VERSION = 1
_Name = Annotated[str, MaxLen(MAX_NAME)]
_Text = Annotated[str, MaxLen(300)]
_Count = Annotated[int, Ge(0), Lt(2**62)]
_SiteHashes = Annotated[
    dict[Annotated[_Count, Lt(site_counter.HASHES)], _Count], MaxLen(site_counter.KEPT)
]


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


def longest(masses: list[Mass]) -> int:
    """Bytes that no sound frame reaches."""
    return 2**14 + 2 * sum(mass.held.nbytes for mass in masses)


def write_values(values: list[Floats]) -> bytes:
    return np.concatenate(values).astype("<f8").tobytes()


def read_values(data: bytes, masses: list[Mass]) -> list[Floats]:
    ends = np.cumsum([len(mass.value) for mass in masses])
    if len(data) != 8 * ends[-1] or not (abs(np.frombuffer(data, "<f8")) < LARGEST).all():
        raise Malformed
    return np.split(np.frombuffer(data, "<f8"), ends[:-1])
