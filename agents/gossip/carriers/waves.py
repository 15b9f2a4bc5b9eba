"""Exact sums by waves on the tree: up to the root, and its total back down.

In wave j an agent waits for wave j from each child, adds what it has put into the channel since
the last total, and sends the sum to its parent. It starts wave j + 1 only once it has the total of
wave j, and a period after it sent wave j. So all agents that send upwards are in the same wave.

A part is the wave's number and then its fixed-point sums, modulo 2⁶⁴. A negative number marks a
void wave, which has no total (see `privacy/masks.py`). On a lossy network a part is repeated until
it is acknowledged, and an empty part gives an acknowledgement a message to travel in.
"""

from typing import NamedTuple

import numpy as np

from fedftrl.agents.channels import Channel, Sum
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.gossip.fixed_point import LIMIT, FixedPoint
from fedftrl.agents.privacy.shared import NoiseShares
from fedftrl.agents.wire.parts import NOTHING, Part
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.errors import InputError
from fedftrl.base.kernels import kernel
from fedftrl.base.packing import Memory
from fedftrl.topology.links import CHILD, PARENT

_UP, _DOWN = 0, 1
_SENT, _DONE, _MISSING, _NOT_BEFORE = range(4)
_HEARD, _GOING_SINCE, _TO_ACKNOWLEDGE = range(3)


class _State(NamedTuple):
    progress: Ints
    """(4, rows) the last wave sent and the last one done; the children yet to be heard; and the
    first round in which the next wave may be sent."""
    on_links: Ints
    """(3, links) the last wave heard; the round since which a part has been going out, or 0; and
    whether a part has come that is not yet acknowledged."""
    gathered: Ints
    """(rows, 1 + width) whether a child's wave was void, and the children's sums."""
    sums: Ints
    """(2, rows, 1 + width) the last part for the parent, and the last for the children."""


class Waves:
    """An `Average` channel's value is the network's true mean, as of the last wave."""

    def __init__(self, channel: Channel, context: CarrierContext) -> None:
        links, mixing = context.links, context.mixing
        assert links.tree is not None
        rows, width = channel.value.shape
        self._channel, self._links, self._roles = channel, links, links.tree.roles
        self._agents = context.world.agents
        self.resolution = FixedPoint.of(context.world).resolution
        self.masks = None if context.handshake is None else context.handshake.masks_of(channel)
        self._period = max(mixing.every, 2 * links.tree.height)
        self._is_root = links.tree.depths == 0
        self._reliable = mixing.network == "reliable"
        self._acknowledged = context.receipts.acknowledged

        said = np.zeros((2 * rows + 1, 1 + width), dtype=np.int64)
        sizes = np.append(np.full(2 * rows, said[0].nbytes), 0)
        self.part = Part(said, np.full(len(links), NOTHING), sizes=sizes)
        self._state = state = _State(
            np.zeros((4, rows), dtype=np.int64),
            np.zeros((3, len(links)), dtype=np.int64),
            np.zeros((rows, 1 + width), dtype=np.int64),
            said[:-1].reshape(2, rows, -1),
        )
        state.progress[_MISSING] = np.bincount(links.rows[self._roles == CHILD], minlength=rows)
        # An agent near the root waits until its parent needs it, and so sends fresher numbers.
        state.progress[_NOT_BEFORE] = mixing.every + links.tree.height - links.tree.depths
        self.unsent: Floats = np.zeros((rows, width))
        self.outstanding: Ints = np.zeros((rows, width), dtype=np.int64)
        """Each agent's own share of the wave under way. A void wave leaves it for the next."""
        self._found = np.zeros(rows, dtype=np.int64)

    def compose(self, t: int, speaking: Bools) -> None:
        state, links, channel = self._state, self._links, self._channel
        _collect(channel.pending, self.unsent)
        if count := _ready(state.progress, t, self._willing(speaking), self._found):
            rows = self._found[:count]
            wave = int(state.progress[_DONE, rows[0]]) + 1
            own, void = self._share(t, rows), np.zeros(count, dtype=bool)
            if self.masks is not None:
                own, void = self.masks.cover(wave, rows, own)
            _send_up(
                *state, t, self._period, wave, rows, own, void, self._is_root, links.starts,
                self._roles,
            )  # fmt: skip
            self._use_totals(rows[self._is_root[rows]])
        _choose_links(
            state.on_links, speaking, links.rows, self._roles, self._reliable, self.part.sources
        )

    def finish(self, t: int, up: Bools) -> None:
        part, links = self.part, self._links
        _collect(self._channel.pending, self.unsent)
        if count := _take_in(
            *self._state, t, links.starts, links.rows, self._roles, self._acknowledged,
            part.heard, part.heard_sizes, part.fresh, self._found,
        ):  # fmt: skip
            self._use_totals(self._found[:count])

    def waited(self, t: int) -> Ints:
        """(links,) for how many rounds a part has gone out without being acknowledged."""
        since = self._state.on_links[_GOING_SINCE]
        return np.where(since > 0, t - since, 0)

    def _willing(self, speaking: Bools) -> Bools:
        return speaking

    def _share(self, t: int, rows: Ints) -> Ints:
        """What rounding leaves over goes with a later wave. A row that is not open adds nothing."""
        steps = np.rint(self.unsent[rows] / self.resolution) * self._channel.open[rows, None]
        self._check(t, rows, steps + self.outstanding[rows])
        self.unsent[rows] -= steps * self.resolution
        self.outstanding[rows] += steps.astype(np.int64)
        return self.outstanding[rows]

    def _check(self, t: int, rows: Ints, steps: Floats) -> None:
        """Nobody can check a masked sum, so each agent keeps to its part of the range."""
        most = LIMIT / self._agents
        if not (within := np.abs(steps) < most).all():
            agent = self._links.agents[rows[np.argwhere(~within)[0, 0]]]
            raise InputError(
                f"algorithm.mixing: what agent {agent} adds to a wave in round {t} is outside "
                f"±{most * self.resolution:.3g}, the range of exact mixing"
            )

    def _use_totals(self, rows: Ints) -> None:
        if len(rows):
            sums = self._state.sums[_DOWN]
            rows = rows[sums[rows, 0] > 0]
            self.outstanding[rows] = 0
            self.use(rows, sums[rows, 1:] * self.resolution)

    def use(self, rows: Ints, totals: Floats) -> None:
        self._channel.value[rows] += totals / self._agents

    def memory(self) -> Memory:
        own = {"unsent": self.unsent, "outstanding": self.outstanding}
        return self._state._asdict() | own | {"sent_in": self.part.sent_in}


class AskedWaves(Waves):
    """A `Sum` channel: a wave passes an agent only once it has asked."""

    _channel: Sum

    def __init__(self, channel: Sum, context: CarrierContext) -> None:
        super().__init__(channel, context)
        self.noise = None
        if self.masks is not None and context.mixing.noise is not None:
            self.noise = NoiseShares(context.links, context.mixing, channel.bounded)
            channel.noise_variance = self.noise.variance

    def _willing(self, speaking: Bools) -> Bools:
        return speaking & self._channel.waiting

    def _share(self, t: int, rows: Ints) -> Ints:
        amounts = self.unsent[rows]
        if self.noise is not None:
            amounts = self.noise.add(int(self._channel.asked[rows[0]]), rows, amounts)
        self._check(t, rows, steps := np.rint(amounts / self.resolution))
        self.outstanding[rows] = steps
        return self.outstanding[rows]

    def use(self, rows: Ints, totals: Floats) -> None:
        self._channel.value[rows] = totals
        self._channel.answered[rows] += 1
        self.unsent[rows] = 0

    def memory(self) -> Memory:
        return super().memory() | ({} if self.noise is None else self.noise.memory())


@kernel
def _collect(pending: Floats, unsent: Floats) -> None:
    for row in range(len(pending)):
        for k in range(pending.shape[1]):
            unsent[row, k] += pending[row, k]
            pending[row, k] = 0


@kernel
def _ready(progress: Ints, t: int, willing: Bools, found: Ints) -> int:
    """List the rows that send their next wave now, and count them."""
    count = 0
    for row in range(len(willing)):
        idle = progress[_SENT, row] == progress[_DONE, row] and not progress[_MISSING, row]
        if idle and willing[row] and t >= progress[_NOT_BEFORE, row]:
            found[count] = row
            count += 1
    return count


@kernel
def _send_up(
    progress: Ints, on_links: Ints, gathered: Ints, sums: Ints,
    t: int, period: int, wave: int, rows: Ints, own: Ints, void: Bools, is_root: Bools,
    starts: Ints, roles: Ints,
) -> None:  # fmt: skip
    """The root's sum is the total, and goes down."""
    for place, row in enumerate(rows):
        way, towards = (_DOWN, CHILD) if is_root[row] else (_UP, PARENT)
        spoiled = void[place] or gathered[row, 0] != 0
        sums[way, row, 0] = -wave if spoiled else wave
        for k in range(own.shape[1]):
            sums[way, row, 1 + k] = 0 if spoiled else own[place, k] + gathered[row, 1 + k]
        gathered[row] = 0
        progress[_SENT, row], progress[_NOT_BEFORE, row] = wave, t + period
        progress[_DONE, row] += is_root[row]
        for link in range(starts[row], starts[row + 1]):
            progress[_MISSING, row] += roles[link] == CHILD
            if roles[link] == towards:
                on_links[_GOING_SINCE, link] = t


@kernel
def _choose_links(
    on_links: Ints, speaking: Bools, rows: Ints, roles: Ints, reliable: bool, sources: Ints
) -> None:
    for link, row in enumerate(rows):
        if not roles[link]:
            continue
        if on_links[_GOING_SINCE, link]:
            sources[link] = (_UP if roles[link] == PARENT else _DOWN) * len(speaking) + row
        elif on_links[_TO_ACKNOWLEDGE, link] and not reliable:
            sources[link] = 2 * len(speaking)
        else:
            sources[link] = NOTHING
        if speaking[row]:
            on_links[_TO_ACKNOWLEDGE, link] = 0
            on_links[_GOING_SINCE, link] *= not reliable


@kernel
def _take_in(
    progress: Ints, on_links: Ints, gathered: Ints, sums: Ints,
    t: int, starts: Ints, rows: Ints, roles: Ints, acknowledged: Ints,
    heard: Ints, sizes: Ints, fresh: Bools, found: Ints,
) -> int:  # fmt: skip
    """List the rows whose parent has brought the end of their wave, and count them."""
    count = 0
    for link, row in enumerate(rows):
        if not roles[link]:
            continue
        if acknowledged[link] >= on_links[_GOING_SINCE, link]:
            on_links[_GOING_SINCE, link] = 0
        if not fresh[link] or sizes[link] != 8 * heard.shape[1]:
            continue
        on_links[_TO_ACKNOWLEDGE, link] = 1
        if abs(heard[link, 0]) != on_links[_HEARD, link] + 1:
            continue
        on_links[_HEARD, link] += 1
        if roles[link] == CHILD:
            progress[_MISSING, row] -= 1
            gathered[row, 0] |= heard[link, 0] < 0
            for k in range(1, heard.shape[1]):
                gathered[row, k] += heard[link, k]
        else:
            progress[_DONE, row] += 1
            for k in range(heard.shape[1]):
                sums[_DOWN, row, k] = heard[link, k]
            for other in range(starts[row], starts[row + 1]):
                if roles[other] == CHILD:
                    on_links[_GOING_SINCE, other] = t + 1
            found[count] = row
            count += 1
    return count
