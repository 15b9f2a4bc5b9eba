"""Exact sums by waves on the tree: up to the root, and its total back down.

In wave j an agent waits for wave j from each child, adds what it has put into the channel since
the last total, and sends the sum to its parent. It starts wave j + 1 only once it has the total of
wave j, and a period after it sent wave j. So all agents that send upwards are in the same wave.

A part is the wave's number and then its fixed-point sums, modulo 2⁶⁴. A negative number marks a
void wave, which has no total (see `privacy/masks.py`). On a lossy network a part is repeated until
it is acknowledged, and an empty part gives an acknowledgement a message to travel in.

When agents are told a new tree, the wave under way stops. The parts of the new tree's first wave
end in a history, which settles whether that wave counts (see `history.py`).
"""

from bisect import bisect
from typing import NamedTuple

import numpy as np

from fedftrl.agents.channels import Channel, Sum
from fedftrl.agents.gossip.carrier import LIMIT, CarrierContext, FixedPoint
from fedftrl.agents.gossip.carriers.history import History
from fedftrl.agents.privacy.shared import NoiseShares
from fedftrl.agents.wire.parts import NOTHING, Part
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.errors import InputError
from fedftrl.base.kernels import kernel
from fedftrl.base.links import CHILD, PARENT
from fedftrl.base.packing import Memory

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
    """(2, rows, a part's width) the last part for the parent, and the last for the children."""


class Waves:
    """What averages and sums share. They differ in what goes into a wave, and in a total's use."""

    def __init__(self, channel: Channel, context: CarrierContext) -> None:
        links, trees = context.links, context.links.trees
        rows, width = channel.value.shape
        self._channel, self._links, self._width = channel, links, width
        self._agents, self._every = context.world.agents, context.mixing.every
        self.resolution = FixedPoint.of(context.world).resolution
        self.masks = None if context.handshake is None else context.handshake.masks[channel]
        self._reliable = context.mixing.network == "reliable"
        self._acknowledged = context.receipts.acknowledged
        self._firsts = [tree.first for tree in trees]
        self.history = History(len(trees), rows, width) if len(trees) > 1 else None

        tail = 0 if self.history is None else self.history.held.shape[1]
        said = np.zeros((2 * rows + 1, 1 + width + tail), dtype=np.int64)
        sizes = np.append(np.full(2 * rows, 8 * (1 + width)), 0)
        self.part = Part(said, np.full(len(links), NOTHING), sizes=sizes)
        self._sizes = sizes[:-1].reshape(2, rows)
        self._state = _State(
            np.zeros((4, rows), dtype=np.int64),
            np.zeros((3, len(links)), dtype=np.int64),
            np.zeros((rows, 1 + width), dtype=np.int64),
            said[:-1].reshape(2, rows, -1),
        )
        self.unsent: Floats = np.zeros((rows, width))
        self.outstanding: Ints = np.zeros((rows, width), dtype=np.int64)
        """Each agent's own share of the wave under way. A void wave leaves it for the next."""
        self._found = np.zeros(rows, dtype=np.int64)
        self._find_place(0)
        self._start_waves()

    def _find_place(self, number: int) -> None:
        self._number, self._tree = number, self._links.trees[number]
        self._is_root, self._members = self._tree.depths == 0, self._tree.depths >= 0
        self._left_out = np.flatnonzero(~self._members)

    def _start_waves(self) -> None:
        (progress, on_links, gathered, _), tree = self._state, self._tree
        on_links[:] = gathered[:] = 0
        progress[_SENT] = progress[_DONE] = on_links[_HEARD] = tree.first - 1
        children = self._links.rows[tree.roles == CHILD]
        progress[_MISSING] = np.bincount(children, minlength=len(gathered))
        # An agent near the root waits until its parent needs it, and so sends fresher numbers.
        progress[_NOT_BEFORE] = max(tree.first, self._every) + tree.height - tree.depths

    def _change_tree(self, history: History) -> None:
        self._start_waves()
        self.part.sources.fill(NOTHING)
        self.outstanding.fill(0)
        if self._tree.height:
            history.leave_out(self._left_out)
        self._state.sums[..., 1 + self._width :] = history.offered
        if self.masks is not None:
            self.masks.skip_to(self._tree.first)

    def compose(self, t: int, speaking: Bools) -> None:
        if self.history is not None and (number := bisect(self._firsts, t) - 1) != self._number:
            self._find_place(number)
            if t == self._tree.first:  # or else a checkpoint was loaded
                self._change_tree(self.history)
        state, links, tree = self._state, self._links, self._tree
        self._take_added()
        if count := _ready(state.progress, t, self._willing(speaking), self._found):
            rows = self._found[:count]
            wave = int(state.progress[_DONE, rows[0]]) + 1
            own, void = self._share(t, wave, rows), np.zeros(count, dtype=bool)
            if self.history is not None:
                self.history.note_shares(self._number, wave, rows, own)
                words = state.sums.shape[2] if self._opening(rows) else 1 + self._width
                self._sizes[:, rows] = 8 * words
            if self.masks is not None:
                own, void = self.masks.cover(wave, rows, own)
            _send_up(
                *state, t, max(self._every, 2 * tree.height), wave, rows, own, void, self._is_root,
                links.starts, tree.roles,
            )  # fmt: skip
            self._use_totals(rows[self._is_root[rows]])
        _choose_links(
            state.on_links, speaking, links.rows, tree.roles, self._reliable, self.part.sources
        )

    def finish(self, t: int, up: Bools) -> None:
        part, links = self.part, self._links
        self._take_added()
        if self.history is not None:
            self._keep_latest(self.history)
        if count := _take_in(
            *self._state, t, links.starts, links.rows, self._tree.roles, self._acknowledged,
            part.heard, part.heard_sizes, part.fresh, self._found,
        ):  # fmt: skip
            self._use_totals(self._found[:count])

    def _keep_latest(self, history: History) -> None:
        part, start = self.part, 1 + self._width
        on_this_tree = np.abs(part.heard[:, 0]) >= self._tree.first
        for link in np.flatnonzero(part.fresh & on_this_tree & (part.heard_sizes > 8 * start)):
            kept = self._state.sums[:, self._links.rows[link], start:]
            if history.is_later(part.heard[link, start:], than=kept[_UP]):
                kept[:] = part.heard[link, start:]

    def _opening(self, rows: Ints) -> bool:
        """Whether the wave that these rows are in is the first to count on a new tree."""
        return self.history is not None and bool(self.history.opening(self._number)[rows].any())

    def _use_totals(self, rows: Ints) -> None:
        if not len(rows):
            return
        sums, start = self._state.sums[_DOWN], 1 + self._width
        rows = rows[sums[rows, 0] > 0]
        totals, opening = sums[rows, 1:start], self._opening(rows)
        self.outstanding[rows] = 0
        if self.history is not None:
            if opening:
                self._go_on_from(self.history, rows, sums[rows, start:])
            self.history.note_totals(self._number, rows, totals)
        self.use(rows, totals * self.resolution, opening)

    def _check(self, t: int, rows: Ints, steps: Floats) -> None:
        """Nobody can check a masked sum, so each agent keeps to its part of the range."""
        most = LIMIT / self._agents
        if not (within := np.abs(steps) < most).all():
            agent = self._links.agents[rows[np.argwhere(~within)[0, 0]]]
            raise InputError(
                f"algorithm.mixing: what agent {agent} adds to a wave in round {t} is outside "
                f"±{most * self.resolution:.3g}, the range of exact mixing"
            )

    def _take_added(self) -> None:
        _collect(self._channel.pending, self.unsent)

    def _willing(self, speaking: Bools) -> Bools:
        return speaking & self._members

    def _share(self, t: int, wave: int, rows: Ints) -> Ints:
        raise NotImplementedError

    def _go_on_from(self, history: History, rows: Ints, latest: Ints) -> None:
        raise NotImplementedError

    def use(self, rows: Ints, totals: Floats, opening: bool) -> None:
        raise NotImplementedError

    def memory(self) -> Memory:
        own = {"unsent": self.unsent, "outstanding": self.outstanding, "sent_in": self.part.sent_in}
        if self.history is None:
            return self._state._asdict() | own
        changes = {"history": self.history.memory(), "sizes": self._sizes}
        return self._state._asdict() | own | changes | self._kept_between_trees()

    def _kept_between_trees(self) -> Memory:
        raise NotImplementedError


class ExactAverage(Waves):
    """The value is all that was added, over V, as of the last wave. An agent that is left out of
    the tree counts its own additions at once."""

    def __init__(self, channel: Channel, context: CarrierContext) -> None:
        super().__init__(channel, context)
        self._start = channel.value.copy()
        self._in_doubt = np.zeros_like(self.outstanding)
        """Its shares of waves that were stopped, until it learns whether they count."""

    def _change_tree(self, history: History) -> None:
        self._in_doubt += self.outstanding
        super()._change_tree(history)

    def _take_added(self) -> None:
        if len(rows := self._left_out):
            self._channel.value[rows] += self._channel.pending[rows] / self._agents
        super()._take_added()

    def _share(self, t: int, wave: int, rows: Ints) -> Ints:
        """What rounding leaves over goes with a later wave. A row that is not open adds nothing."""
        steps = np.rint(self.unsent[rows] / self.resolution)
        steps[~self._channel.open[rows]] = 0
        self._check(t, rows, steps + self.outstanding[rows])
        self.unsent[rows] -= steps * self.resolution
        self.outstanding[rows] += steps.astype(np.int64)
        return self.outstanding[rows]

    def _go_on_from(self, history: History, rows: Ints, latest: Ints) -> None:
        given = history.own_part(rows) + self._in_doubt[rows]
        history.held[rows], self._in_doubt[rows] = latest, 0
        self.unsent[rows] += (given - history.own_part(rows)) * self.resolution
        summed = latest[:, : self._width] * self.resolution
        self._channel.value[rows] = self._start[rows] + summed / self._agents

    def use(self, rows: Ints, totals: Floats, opening: bool) -> None:
        self._channel.value[rows] += totals / self._agents

    def _kept_between_trees(self) -> Memory:
        return {"in_doubt": self._in_doubt}


class ExactSum(Waves):
    """A wave passes an agent only once it has asked, and what it asked goes into no other.

    A new tree's first wave carries no amounts. It answers an agent whose wave was stopped, or who
    has missed totals, with the sum of the totals missed. An agent that is left out of the tree is
    answered with its own amounts.
    """

    _channel: Sum

    def __init__(self, channel: Sum, context: CarrierContext) -> None:
        super().__init__(channel, context)
        self._spent = np.zeros(len(channel.value), dtype=bool)
        """Whether what it is waiting on has gone into a wave."""
        self._missed = np.zeros_like(self.unsent)
        self.noise = None
        if self.masks is not None and context.mixing.shared_epsilon:
            self.noise = NoiseShares(context.links, context.mixing, channel.bounded)
            channel.noise[:] = self.noise.variance(0)

    def _change_tree(self, history: History) -> None:
        super()._change_tree(history)
        if self.noise is not None and self._tree.height:
            self._channel.noise[:] = self.noise.variance(self._number)

    def finish(self, t: int, up: Bools) -> None:
        super().finish(t, up)
        if len(rows := self._left_out):
            self._answer_alone(t, rows[(up & self._channel.waiting)[rows]])

    def _answer_alone(self, t: int, rows: Ints) -> None:
        """Amounts that went into a wave that was stopped have had their noise, and are dropped."""
        amounts = np.where(self._spent[rows, None], 0, self.unsent[rows])
        if self.noise is not None:
            amounts = self.noise.add_in_full(t, rows, amounts)
        self.use(rows, amounts, opening=False)

    def _willing(self, speaking: Bools) -> Bools:
        opening = False if self.history is None else self.history.opening(self._number)
        return super()._willing(speaking) & (self._channel.waiting | opening)

    def _share(self, t: int, wave: int, rows: Ints) -> Ints:
        if not self._opening(rows):
            amounts, self._spent[rows] = self.unsent[rows], True
            if self.noise is not None:
                amounts = self.noise.add(self._number, wave, rows, amounts)
            self._check(t, rows, steps := np.rint(amounts / self.resolution))
            self.outstanding[rows] = steps
        return self.outstanding[rows]

    def _go_on_from(self, history: History, rows: Ints, latest: Ints) -> None:
        sums, waves = np.hsplit(latest - history.held[rows], [self._width])
        behind = (waves >= 0).all(axis=1)
        self._missed[rows[behind]] += sums[behind] * self.resolution
        history.held[rows] = latest

    def use(self, rows: Ints, totals: Floats, opening: bool) -> None:
        if opening:
            owed = self._channel.waiting & (self._spent | self._missed.any(axis=1))
            rows, totals = rows[owed[rows]], totals[owed[rows]]
        self._channel.value[rows] = totals + self._missed[rows]
        self._channel.answered[rows] += 1
        self.unsent[rows] = self._missed[rows] = self._spent[rows] = False

    def memory(self) -> Memory:
        return super().memory() | ({} if self.noise is None else self.noise.memory())

    def _kept_between_trees(self) -> Memory:
        return {"spent": self._spent, "missed": self._missed, "noise": self._channel.noise}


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
            if reliable:
                on_links[_GOING_SINCE, link] = 0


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
        if not fresh[link] or sizes[link] < 8 * gathered.shape[1]:
            continue
        on_links[_TO_ACKNOWLEDGE, link] = 1
        if abs(heard[link, 0]) != on_links[_HEARD, link] + 1:
            continue
        on_links[_HEARD, link] += 1
        if roles[link] == CHILD:
            progress[_MISSING, row] -= 1
            gathered[row, 0] |= heard[link, 0] < 0
            for k in range(1, gathered.shape[1]):
                gathered[row, k] += heard[link, k]
        else:
            progress[_DONE, row] += 1
            for k in range(gathered.shape[1]):
                sums[_DOWN, row, k] = heard[link, k]
            for other in range(starts[row], starts[row + 1]):
                if roles[other] == CHILD:
                    on_links[_GOING_SINCE, other] = t + 1
            found[count] = row
            count += 1
    return count
