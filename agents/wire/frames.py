"""Frames, which carry one round's messages from one actor to another.

    frame = [version, run, epoch, round, token, [message or nil, …]]

It is a msgpack array, whose last item has one entry for each link between the two actors, in
order of (sender, receiver). The codec writes and reads those entries; this does the rest.
"""

import re

import msgpack

VERSION = 1
TOKEN_BYTES = 8
_ROUND = rb"[\x00-\x7f]|\xcc.|\xcd..|\xce...."
_LABEL = rb"\xc4.{%d}(?:[\x90-\x9f]|\xdc..|\xdd....)" % (1 + TOKEN_BYTES)
"""A token, and the head of the array of entries."""


class Malformed(ValueError):
    """Bytes that are not what the wire format allows here."""


class Framing:
    """One actor's frames, to and from peers that are numbered from 0."""

    def __init__(
        self,
        run: int,
        epoch: int,
        outgoing: list[tuple[bytes, int]],
        incoming: list[tuple[bytes, int]],
    ) -> None:
        """For each peer and direction: its token, and how many links it has."""
        packer = msgpack.Packer()
        self._pack = packer.pack
        self._prefix = packer.pack([VERSION, run, epoch, None, None, None])[:-3]
        self._labels = [packer.pack(token) + packer.pack_array_header(n) for token, n in outgoing]
        self._peers = {
            packer.pack(token) + packer.pack_array_header(links): peer
            for peer, (token, links) in enumerate(incoming)
        }
        self._match = re.compile(
            re.escape(self._prefix) + b"(%b)(%b)" % (_ROUND, _LABEL), re.S
        ).match

    def wrap(self, t: int, entries: list[memoryview]) -> list[bytes]:
        """A frame for each peer. Entries past the last peer's are left aside."""
        head = self._prefix + self._pack(t)
        return [head + label + own for label, own in zip(self._labels, entries, strict=False)]

    def unwrap(self, frame: bytes) -> tuple[int, int, memoryview]:
        """(peer, round, entries)"""
        head = self._match(frame)
        if head is None or (peer := self._peers.get(head[2])) is None:
            raise Malformed
        return peer, msgpack.unpackb(head[1]), memoryview(frame)[head.end() :]


def ticks(links: int) -> memoryview:
    """The entries of links that have nothing to say."""
    return memoryview(msgpack.packb(None) * links)
