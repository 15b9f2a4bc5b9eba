"""Records summed on a tree of height H, in K numbers a message.

Up: in round t an agent at depth d sends its parent a running total of its own records through
round t − (H − d), and of the newest total from each child. So all that reaches the root together
was made in one round. Down: the root's total goes one level a round, and each agent holds what is
new in it until round s + D + 1. That needs 2H ≤ D + 2.

Totals are running, so a lost, late or repeated message only delays weight. A link is silent once
the far end has the newest total.
"""

from typing import NamedTuple

import numpy as np

from fedftrl.agents.channels import Records
from fedftrl.agents.gossip.carrier import LIMIT, CarrierContext, FixedPoint
from fedftrl.agents.wire.parts import NOTHING, Part
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.links import CHILD, PARENT
from fedftrl.base.packing import Memory

_UP, _DOWN = 0, 1
_SOUND = -1


class _State(NamedTuple):
    waiting: Ints
    """(H + 1, rows, 3) own records on their way into `own`: made or not, column, weight."""
    own: Ints
    """(rows, K)"""
    news: Bools
    """(rows,) whether the total for the parent must be summed again."""
    totals: Ints
    """(2, rows, K) the subtree's, and the whole network's."""
    changed_in: Ints
    """(2, rows)"""
    due: Ints
    """(slots, rows, K) what to apply in round t is in slot t mod slots."""
    any_due: Bools
    made: Ints


class TreeRecords:
    def __init__(self, records: Records, context: CarrierContext) -> None:
        rows, width = records.into.value.shape
        links, world = context.links, context.world
        tree = links.trees[0]
        height, depths = tree.height, tree.depths
        self._records = records
        records.hold()
        self._links = links
        self._roles = tree.roles
        self._numbers = FixedPoint.of(world)
        self._lags = height - depths
        self._holds = np.minimum(world.diameter + 2 - height - depths.clip(1), world.rounds)
        slots = int(self._holds.max()) + 2
        self._state = _State(
            waiting=np.zeros((min(height, world.rounds) + 1, rows, 3), dtype=np.int64),
            own=np.zeros((rows, width), dtype=np.int64),
            news=np.zeros(rows, dtype=bool),
            totals=np.zeros((2, rows, width), dtype=np.int64),
            changed_in=np.zeros((2, rows), dtype=np.int64),
            due=np.zeros((slots, rows, width), dtype=np.int64),
            any_due=np.zeros((slots, rows), dtype=bool),
            made=np.zeros(1, dtype=np.int64),
        )
        self.part = Part(self._state.totals.reshape(-1, width), np.full(len(links), NOTHING))
        self._reliable = context.mixing.network == "reliable"
        self._delivered = (
            np.zeros(len(links), dtype=np.int64)
            if self._reliable
            else context.receipts.acknowledged
        )

    def compose(self, t: int, speaking: Bools) -> None:
        state, records, links = self._state, self._records, self._links
        scale = 1 / self._numbers.resolution
        row = _sum_up(
            *state, t, records.columns, records.weights, scale, self._lags, self._holds,
            links.starts, self._roles, self.part.heard,
        )  # fmt: skip
        if row != _SOUND:
            raise self._numbers.out_of_range(links.agents[row], t)
        _choose_links(
            state.changed_in, t, speaking, links.rows, self._roles, self._reliable,
            self._delivered, self.part.sources,
        )  # fmt: skip

    def finish(self, t: int, up: Bools) -> None:
        state, part = self._state, self.part
        _take_in(
            *state, t, self._holds, self._links.rows, self._roles,
            part.heard, part.sent_in, part.fresh,
        )  # fmt: skip
        pending = self._records.into.pending
        _apply_due(state.due, state.any_due, t, up, self._numbers.resolution, pending)

    def memory(self) -> Memory:
        part = self.part
        links = {"heard": part.heard, "sent_in": part.sent_in, "delivered": self._delivered}
        return self._state._asdict() | links


@kernel
def _learn(totals: Ints, due: Ints, any_due: Bools, row: int, total: Ints, when: int) -> None:
    """Take a newer total of the whole network, and hold what it adds until round `when`."""
    slot = when % len(due)
    any_due[slot, row] = True
    for k in range(len(total)):
        due[slot, row, k] += total[k] - totals[_DOWN, row, k]
        totals[_DOWN, row, k] = total[k]


@kernel
def _sum_up(
    waiting: Ints, own: Ints, news: Bools, totals: Ints, changed_in: Ints, due: Ints,
    any_due: Bools, made: Ints,
    t: int, columns: Ints, weights: Floats, scale: float, lags: Ints, holds: Ints,
    starts: Ints, roles: Ints, heard: Ints,
) -> int:  # fmt: skip
    """Returns a row whose sum is out of range, or `_SOUND`."""
    now = t % len(waiting)
    for row in range(len(own)):
        if weights[row] != 0:
            if not abs(weights[row]) * scale < LIMIT:
                return row
            if lags[row] < len(waiting):
                slot = (t + lags[row]) % len(waiting)
                waiting[slot, row, 0], waiting[slot, row, 1] = 1, columns[row]
                waiting[slot, row, 2] = np.int64(np.rint(weights[row] * scale))
            weights[row] = 0
            made[0] += 1
        if waiting[now, row, 0]:
            own[row, waiting[now, row, 1]] += waiting[now, row, 2]
            waiting[now, row, 0], news[row] = 0, True
        if not news[row]:
            continue
        news[row], changed_in[_UP, row], is_root, sound = False, t, True, True
        for k in range(own.shape[1]):
            totals[_UP, row, k] = own[row, k]
            sound &= -LIMIT < own[row, k] < LIMIT
        for link in range(starts[row], starts[row + 1]):
            is_root &= roles[link] != PARENT
            if roles[link] == CHILD:
                for k in range(own.shape[1]):
                    totals[_UP, row, k] += heard[link, k]
                    sound &= -LIMIT < totals[_UP, row, k] < LIMIT
        if not sound:
            return row
        if is_root:
            changed_in[_DOWN, row] = t
            _learn(totals, due, any_due, row, totals[_UP, row], t + holds[row])
    return _SOUND


@kernel
def _choose_links(
    changed_in: Ints, t: int, speaking: Bools, rows: Ints, roles: Ints, reliable: bool,
    delivered: Ints, sources: Ints,
) -> None:  # fmt: skip
    for link, row in enumerate(rows):
        if roles[link]:
            way = _UP if roles[link] == PARENT else _DOWN
            lacks = changed_in[way, row] > delivered[link]
            sources[link] = way * len(speaking) + row if lacks else NOTHING
            if reliable and speaking[row]:
                delivered[link] = t


@kernel
def _take_in(
    waiting: Ints, own: Ints, news: Bools, totals: Ints, changed_in: Ints, due: Ints,
    any_due: Bools, made: Ints,
    t: int, holds: Ints, rows: Ints, roles: Ints, heard: Ints, sent_in: Ints, fresh: Bools,
) -> None:  # fmt: skip
    for link, row in enumerate(rows):
        if fresh[link] and roles[link] == CHILD:
            news[row] = True
        elif fresh[link] and roles[link] == PARENT:
            changed_in[_DOWN, row] = t + 1
            _learn(totals, due, any_due, row, heard[link], max(t, sent_in[link] + holds[row]))


@kernel
def _apply_due(
    due: Ints, any_due: Bools, t: int, up: Bools, resolution: float, pending: Floats
) -> None:
    """A row that is down keeps round t's weight for the next round."""
    now, later = t % len(due), (t + 1) % len(due)
    for row in range(len(up)):
        if any_due[now, row]:
            any_due[now, row] = False
            any_due[later, row] |= not up[row]
            for k in range(due.shape[2]):
                if up[row]:
                    pending[row, k] += due[now, row, k] * resolution
                else:
                    due[later, row, k] += due[now, row, k]
                due[now, row, k] = 0


@kernel
def run_calendar(
    due: Ints, t: int, columns: Ints, weights: Floats, resolution: float, made: Bools,
    total: Ints, pending: Floats,
) -> int:  # fmt: skip
    """The shortcut: one (D + 2, K) calendar serves all. Returns as `_sum_up` does."""
    for row in range(len(weights)):
        made[t - 1, row] = weights[row] != 0
        if weights[row] != 0:
            if not abs(weights[row]) / resolution < LIMIT:
                return row
            weight = np.int64(np.rint(weights[row] / resolution))
            due[(t - 1) % len(due), columns[row]] += weight
            total[columns[row]] += weight
            if abs(total[columns[row]]) >= LIMIT:
                return row
            weights[row] = 0
    now = t % len(due)
    if due[now].any():
        for row, k in np.ndindex(pending.shape):
            pending[row, k] += due[now, k] * resolution
    due[now] = 0
    return _SOUND
