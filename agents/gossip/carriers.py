"""The message form of each channel: what goes into a message, and what is done with one."""

from typing import Protocol

import numpy as np

from fedftrl.agents.channels import Average, Channel, Maximum, PairAverage
from fedftrl.agents.gossip import combine
from fedftrl.agents.wire.messages import Part
from fedftrl.base.arrays import Bools, Floats
from fedftrl.base.packing import Memory
from fedftrl.topology.links import Links


class Carrier(Protocol):
    sizes: range
    """The lengths that a part may have."""

    def parts(self, t: int, up: Bools) -> list[Part]:
        """This channel's part of the message on each link. None says nothing."""

    def accept(self, t: int, link: int, sent: int, part: bytes) -> None:
        """Take a part of such a length. It may be late, repeated or out of order."""

    def finish(self, t: int, up: Bools) -> int:
        """End the round. Returns how many accepted parts held impossible numbers."""

    def memory(self) -> Memory: ...


class Heard:
    """The newest vector from each link. Bytes are copied in place, which is faster than NumPy."""

    def __init__(self, links: int, width: int) -> None:
        size = 8 * width
        self.sizes = range(size, size + 1)
        self._bytes, self._flags = bytearray(links * size), bytearray(links)
        self._places = [slice(link * size, (link + 1) * size) for link in range(links)]
        self.values: Floats = np.frombuffer(self._bytes, "<f8").reshape(links, width)
        self.present: Bools = np.frombuffer(self._flags, bool)
        self._nobody = bytes(links)

    def keep(self, link: int, part: bytes) -> None:
        self._bytes[self._places[link]] = part
        self._flags[link] = True

    def clear(self) -> None:
        self._flags[:] = self._nobody


def split_rows(values: Floats) -> list[bytes]:
    data, size = values.tobytes(), 8 * values.shape[1]
    return [data[start : start + size] for start in range(0, len(data), size)]


class Turns:
    """The links that are the round's one averaging edge."""

    def __init__(self, links: Links) -> None:
        self._links: dict[int, list[int]] = {}
        for t, link in links.turns.tolist():
            self._links.setdefault(t, []).append(link)

    def __getitem__(self, t: int) -> list[int]:
        return self._links.get(t, [])


class _Broadcast:
    """Sends the channel's value as it stood, the same on every link of a row."""

    def __init__(self, channel: Channel, links: Links) -> None:
        self._channel = channel
        self._links = links
        self._rows: list[int] = links.rows.tolist()
        self._sources = np.arange(len(links))
        self._heard = Heard(len(links), channel.value.shape[1])
        self.sizes = self._heard.sizes

    def parts(self, t: int, up: Bools) -> list[Part]:
        value, speaks = self._channel.value, self._channel.open.tolist()
        if len(speaks) == 1:  # an actor's usual block
            return [value.tobytes() if speaks[0] else None] * len(self._rows)
        said = split_rows(value)
        return [said[row] if speaks[row] else None for row in self._rows]

    def memory(self) -> Memory:
        return []


class PlainAverage(_Broadcast):
    """A lost or late message counts as "keep my own value"."""

    def __init__(self, channel: Average, links: Links) -> None:
        super().__init__(channel, links)
        self._weights = links.weights

    def accept(self, t: int, link: int, sent: int, part: bytes) -> None:
        if sent == t:
            self._heard.keep(link, part)

    def finish(self, t: int, up: Bools) -> int:
        channel, heard = self._channel, self._heard
        struck = combine.screen(heard.values, heard.present)
        combine.average(
            channel.value,
            channel.pending,
            heard.values,
            heard.present,
            self._sources,
            self._links.starts,
            self._weights,
        )
        heard.clear()
        return struck


class PlainPair(PlainAverage):
    def __init__(self, channel: PairAverage, links: Links) -> None:
        super().__init__(channel, links)
        self._weights = np.full(len(links), 0.5)
        self._turns = Turns(links)

    def parts(self, t: int, up: Bools) -> list[Part]:
        parts: list[Part] = [None] * len(self._rows)
        for link in self._turns[t]:
            if self._channel.open[self._rows[link]]:
                parts[link] = self._channel.value[self._rows[link]].tobytes()
        return parts


class NeighbourMaximum(_Broadcast):
    """A maximum only grows, so a late message still counts, and the newest says all."""

    def __init__(self, channel: Maximum, links: Links) -> None:
        super().__init__(channel, links)

    def accept(self, t: int, link: int, sent: int, part: bytes) -> None:
        self._heard.keep(link, part)

    def finish(self, t: int, up: Bools) -> int:
        channel, heard = self._channel, self._heard
        struck = combine.screen(heard.values, heard.present)
        combine.maximum(
            channel.value,
            channel.pending,
            heard.values,
            heard.present,
            self._sources,
            self._links.starts,
        )
        heard.clear()
        return struck
