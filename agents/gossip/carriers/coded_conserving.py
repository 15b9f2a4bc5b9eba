"""Coded gossip where messages can be lost or late: conserving gossip whose totals are coded.

    part = [number, base, newest number heard, weight (float32), code]

A message builds on an earlier one that the far end has acknowledged, its *base*. It says that
since then `weight` more has been sent, at the value ŷ = the base's ŷ + the code. Both ends work
out the same running total from that, and the sender gives up just what the total says. So the sum
is kept as in `conserving.py`, whatever the code and whichever messages arrive.

At most `_WINDOW` messages build on one base. After that the last is repeated and nothing moves.
If the silence lasts, one more message with a weight of 0 takes back all that followed the base.
Numbers count modulo 256, which is safe since the codec passes over a message that is overtaken.
On a reliable network each message is the base of the next, so a link needs no answer.
All of a link's state is zero at the start.
"""

import numpy as np

from fedftrl.agents.channels import Channel
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.gossip.carriers.coded import CodedLinks
from fedftrl.agents.gossip.carriers.conserving import GIVE_UP, LEAST_WEIGHT, settle
from fedftrl.agents.wire.code import Bytes, Code, add_decoded, encode
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.packing import Memory

_NUMBER, _BASE, _HEARD, _WEIGHT, _CODE = 0, 1, 2, 3, 7
_WINDOW = 8
_TAKEN_BACK = _WINDOW + 1


class _Direction:
    """What both ends know of one direction of each link."""

    def __init__(self, links: int, code: Code) -> None:
        self._code = code
        self.total, self.base_total = np.zeros((2, links, code.width + 1))
        """The mass sent so far, by the newest message and by the base."""
        self.base = np.zeros(links, dtype=np.uint8)
        self.base_copy = np.zeros((links, code.width))
        self._recent = np.zeros((links, _WINDOW, _CODE + code.size), dtype=np.uint8)

    def book(self, messages: Bytes, chosen: Bools, held: Floats, rows: Ints, sign: int) -> None:
        """Bring the totals up to these messages, and give or take the difference."""
        self._recent[chosen, messages[chosen, _NUMBER] % _WINDOW] = messages[chosen]
        copies = self.base_copy.copy()
        add_decoded(self._code, messages[:, _CODE:], chosen, copies)
        _book(self.base_total, _weights(messages), copies, chosen, self.total, held, rows, sign)

    def rebase(self, numbers: Bytes, chosen: Bools) -> None:
        if chosen.any():
            messages = self._recent[np.arange(len(numbers)), numbers % _WINDOW]
            add_decoded(self._code, messages[:, _CODE:], chosen, self.base_copy)
            _advance(self.base_total, _weights(messages), self.base_copy, chosen)
            self.base[chosen] = numbers[chosen]

    def memory(self) -> Memory:
        base = {"base": self.base, "base_total": self.base_total, "base_copy": self.base_copy}
        return {"total": self.total, "recent": self._recent} | base


def _weights(messages: Bytes) -> Floats:
    return messages[:, _WEIGHT:_CODE].view("<f4")[:, 0]


class CodedConserving(CodedLinks):
    def __init__(self, channel: Channel, context: CarrierContext) -> None:
        super().__init__(channel, context, header=_CODE)
        links = len(context.links)
        self.held = np.hstack([channel.value, np.ones((len(channel.value), 1))])
        self._out, self._in = _Direction(links, self._code), _Direction(links, self._code)
        self.sent, self.received = self._out.total, self._in.total
        self._reliable = context.mixing.network == "reliable"
        self._on_base = np.zeros(links, dtype=np.int64)
        """How many messages build on the base, or `_TAKEN_BACK`."""
        self._unanswered = context.receipts.unanswered

    def compose(self, t: int, speaking: Bools) -> None:
        self._choose_links(t, speaking)
        if not self.part.speaks.any():
            return
        out, said, rows = self._out, self.part.said, self._links.rows
        moves = self.part.speaks & (self._on_base < _WINDOW) & (self._shares > 0) & self._usable
        moves &= self.held[rows, -1] >= LEAST_WEIGHT
        # Aim at the totals that uncoded gossip would reach.
        mass = out.total - out.base_total + self._shares[:, None] * self.held[rows]
        changes = mass[:, :-1] / np.where(moves, mass[:, -1], 1)[:, None] - out.base_copy
        encode(self._code, changes, moves, said[:, _CODE:])
        retreats = (self._unanswered > GIVE_UP) & (self._on_base % _TAKEN_BACK > 0)
        mass[retreats, -1] = 0
        moves |= retreats
        said[:, _NUMBER] += moves
        np.copyto(said[:, _BASE], out.base, where=moves)
        np.copyto(_weights(said), mass[:, -1], where=moves)
        out.book(said, moves, self.held, rows, -1)
        if self._reliable:
            out.rebase(said[:, _NUMBER], moves)
        else:
            self._on_base += moves
            self._on_base[retreats] = _TAKEN_BACK

    def shift(self, amounts: Floats) -> None:
        self.held[:, :-1] += amounts * self.held[:, -1:]

    def finish(self, t: int, up: Bools) -> None:
        said, heard, fresh = self.part.said, self.part.heard, self.part.fresh
        if fresh.any():
            fresh = fresh & np.isfinite(_weights(heard))
            self._in.rebase(heard[:, _BASE], fresh & (heard[:, _BASE] != self._in.base))
            self._in.book(heard, fresh, self.held, self._links.rows, 1)
            np.copyto(said[:, _HEARD], heard[:, _NUMBER], where=fresh)
            # Only a message that builds on the base can follow it, and none that was taken back.
            standing = np.where(self._on_base == _TAKEN_BACK, 1, self._on_base)
            follows = fresh & (said[:, _NUMBER] - heard[:, _HEARD] < standing)
            self._out.rebase(heard[:, _HEARD], follows)
            self._on_base[follows] = 0
        settle(self.held, self._channel.pending, self._channel.value)

    def memory(self) -> Memory:
        return {
            "held": self.held,
            "out": self._out.memory(),
            "in": self._in.memory(),
            "on_base": self._on_base,
            "said": self.part.said,
            "newest": self.part.sent_in,
        }


@kernel
def _advance(totals: Floats, weights: Floats, copies: Floats, chosen: Bools) -> None:
    for link in range(len(chosen)):
        if chosen[link]:
            for k in range(copies.shape[1]):
                totals[link, k] += weights[link] * copies[link, k]
            totals[link, -1] += weights[link]


@kernel
def _book(
    base_total: Floats, weights: Floats, copies: Floats, chosen: Bools,
    total: Floats, held: Floats, rows: Ints, sign: int,
) -> None:  # fmt: skip
    new = base_total.copy()
    _advance(new, weights, copies, chosen)
    for link, row in enumerate(rows):
        if chosen[link]:
            for k in range(held.shape[1]):
                held[row, k] += sign * (new[link, k] - total[link, k])
                total[link, k] = new[link, k]
