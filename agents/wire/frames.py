"""Frames, which carry one round's messages from one actor to another.

    frame = [version, run, epoch, round, token, [message or nil, …]]

It is a msgpack array, whose last item has one entry for each link between the two actors, in
order of (sender, receiver). The codec writes and reads those entries; this does the rest.
"""

import msgpack

VERSION = 1
TOKEN_BYTES = 8
_LABEL = 2 + TOKEN_BYTES
_ROUND_BYTES = {0xCC: 1, 0xCD: 2, 0xCE: 4}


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
            packer.pack(token): (peer, packer.pack_array_header(links))
            for peer, (token, links) in enumerate(incoming)
        }

    def wrap(self, t: int, entries: list[memoryview]) -> list[bytes]:
        """A frame for each peer. Entries past the last peer's are left aside."""
        head = self._prefix + self._pack(t)
        return [head + label + own for label, own in zip(self._labels, entries, strict=False)]

    def unwrap(self, frame: bytes) -> tuple[int, int, memoryview]:
        """(peer, round, entries)"""
        at = len(self._prefix) + 1
        if len(frame) < at or not frame.startswith(self._prefix):
            raise Malformed
        t = frame[at - 1]
        if t > 0x7F:
            if t not in _ROUND_BYTES:
                raise Malformed
            t = int.from_bytes(frame[at : (at := at + _ROUND_BYTES[t])])
        known = self._peers.get(frame[at : (at := at + _LABEL)])
        if known is None or not frame.startswith(known[1], at):
            raise Malformed
        return known[0], t, memoryview(frame)[at + len(known[1]) :]


def ticks(links: int) -> memoryview:
    """The entries of links that have nothing to say."""
    return memoryview(msgpack.packb(None) * links)
