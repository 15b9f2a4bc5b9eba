"""Coded gossip on a reliable network: CHOCO (Koloskova, Stich and Jaggi 2019).

Both ends of a link keep a copy ŷ of the sender's value y. The sender codes y − ŷ, both add what
that decodes to, and y moves by step·(Pŷ − ŷ). Both ends mix the same two copies, so the network's
sum is kept whatever the code, and what a code leaves out is sent later.
"""

import numpy as np

from fedftrl.agents.channels import Channel
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.wire.code import Code, add_decoded, encode
from fedftrl.agents.wire.parts import Part
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.errors import InputError
from fedftrl.base.kernels import kernel
from fedftrl.base.packing import Memory

_DIVERGED, _CHECK_EVERY = 1e200, 32
"""No step takes a value from there to infinity between two checks."""


def safe_step(code: Code, mixing: Mixing) -> float:
    """A column is sent about once in width/kept messages, and is mixed in each of them, so large
    steps overshoot. An acknowledged copy is older still."""
    if code.kept == code.width:
        return 1.0
    return min(1.0, (0.5 if mixing.scheme == "conserving" else 1.5) * code.kept / code.width)


def code_and_step(width: int, mixing: Mixing) -> tuple[Code, float]:
    """A channel that is too narrow for `top` to cut is not slowed by the others' step."""
    code = Code.of(width, mixing.bits, mixing.top)
    spared = mixing.top is not None and code.kept == width
    return code, safe_step(code, mixing) if mixing.step is None or spared else mixing.step


class CodedLinks:
    """What the coded averages share: a code, and the links that speak in a round."""

    def __init__(self, channel: Channel, context: CarrierContext, header: int = 0) -> None:
        links = self._links = context.links
        self._channel = channel
        self._usable = context.usable
        self._code, step = code_and_step(channel.value.shape[1], context.mixing)
        half = np.full(len(links), 0.5)
        self._weights = step * (half if channel.paired else links.weights)
        self._shares = step * (half if channel.paired else links.shares)
        self.part = Part.by_link(len(links), header + self._code.size, np.uint8)

    def _choose_links(self, t: int, speaking: Bools) -> None:
        if t % _CHECK_EVERY == 0 and not np.abs(self._channel.value).max() < _DIVERGED:
            raise InputError(f"messages.step: coded gossip has diverged by round {t:,}; lower it")
        speaks = self.part.speaks
        (self._channel.open & speaking).take(self._links.rows, out=speaks)
        if self._channel.paired:
            turn = [link for link in self._links.by_turn.get(t, []) if speaks[link]]
            speaks.fill(False)
            speaks[turn] = True


class CodedAverage(CodedLinks):
    def __init__(self, channel: Channel, context: CarrierContext) -> None:
        super().__init__(channel, context)
        self.ours, self.theirs = np.zeros((2, len(context.links), self._code.width))
        """(links, width) the copies of the owner's value, and of the neighbour's."""
        self._lies: list[Floats] = []
        self._told: list[Floats] = []

    def compose(self, t: int, speaking: Bools) -> None:
        self._choose_links(t, speaking)
        self.part.speaks &= self._usable
        self._told, self._lies = self._lies, []
        part, changes = self.part, self._channel.value[self._links.rows] - self.ours
        encode(self._code, changes, part.speaks, part.said)
        add_decoded(self._code, part.said, part.speaks, self.ours)

    def shift(self, amounts: Floats) -> None:
        self._channel.value += amounts
        self._lies.append(amounts)

    def finish(self, t: int, up: Bools) -> None:
        channel, part = self._channel, self.part
        add_decoded(self._code, part.heard, part.fresh, self.theirs)
        # A liar mixes from its true value. From a flipped one it would grow without bound.
        ours = self.ours - np.sum(self._told, 0)[self._links.rows] if self._told else self.ours
        self._lies.clear()
        _mix(
            channel.value, channel.pending, self._links.starts, self._weights,
            part.speaks, part.fresh, ours, self.theirs,
        )  # fmt: skip

    def memory(self) -> Memory:
        return {"ours": self.ours, "theirs": self.theirs}


@kernel
def _mix(
    value: Floats, pending: Floats, starts: Ints, weights: Floats,
    spoke: Bools, fresh: Bools, ours: Floats, theirs: Floats,
) -> None:  # fmt: skip
    rows, width = value.shape
    pull = np.zeros(width)
    for row in range(rows):
        for link in range(starts[row], starts[row + 1]):
            if fresh[link]:
                own = ours[link] if spoke[link] else value[row]
                for k in range(width):
                    pull[k] += weights[link] * (theirs[link, k] - own[k])
        for k in range(width):
            value[row, k] = value[row, k] + pull[k] + pending[row, k]
            pull[k] = pending[row, k] = 0
