"""Records waiting for their round, summed by (round due, column).

Records of one round reach each agent in a different order, and a large network has millions
waiting. So each weight is split into a whole part and a fraction in multiples of 2⁻³⁸. Sums of
either are exact, whatever the order, and a ledger's size does not depend on how many it holds.
"""

import numpy as np
from numpy.typing import NDArray

from fedftrl.agents.wire.codec import RECORD
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import inlined, kernel

_GRAIN = 2.0**38
_RECORD_BYTES = RECORD.itemsize


def empty_ledger(rows: int, width: int, diameter: int, rounds: int) -> Floats:
    """(rows, D + 2, width, 2). Round t's slot is t mod (D + 2)."""
    return np.zeros((rows, min(diameter, rounds) + 2, width, 2))


@inlined
def _enter(ledger: Floats, row: int, slot: int, column: int, weight: float) -> None:
    whole = np.floor(weight)
    ledger[row, slot, column, 0] += whole
    ledger[row, slot, column, 1] += np.rint((weight - whole) * _GRAIN) / _GRAIN


@kernel
def enter_unseen(
    ledger: Floats,
    newest: NDArray[np.int32],
    t: int,
    data: memoryview,
    rows: Ints,
    starts: Ints,
    sizes: Ints,
) -> tuple[NDArray[np.void], Ints]:
    """Enter the records that these rows have not seen, and return them with their rows.

    Each origin's records arrive in order and without gaps, so the newest round seen from it tells
    a repeat. A record that is overdue is entered for round t. An impossible one is passed over.
    """
    _, slots, width, _ = ledger.shape
    every, most, count = np.frombuffer(data, np.uint8), sizes.sum() // _RECORD_BYTES, 0
    unseen, whose = np.empty(most, dtype=RECORD), np.empty(most, dtype=np.int64)
    for place, row in enumerate(rows):
        if not sizes[place]:
            continue
        for record in np.frombuffer(every[starts[place] : starts[place] + sizes[place]], RECORD):
            origin, made = record["origin"], np.int64(record["round"])
            if origin >= newest.shape[1] or made <= newest[row, origin]:
                continue
            if made > t or record["column"] >= width or not abs(record["weight"]) < np.inf:
                continue
            newest[row, origin] = made
            slot = max(t, made + slots - 1) % slots
            _enter(ledger, row, slot, record["column"], record["weight"])
            unseen[count], whose[count] = record, row
            count += 1
    return unseen[:count], whose[:count]


@kernel
def apply_due(ledger: Floats, t: int, up: Bools, pending: Floats) -> None:
    """Add round t's records to each row. A row that is down keeps them for the next round."""
    rows, slots, width, _ = ledger.shape
    now, later = t % slots, (t + 1) % slots
    for row in range(rows):
        for k in range(width):
            whole, fraction = ledger[row, now, k, 0], ledger[row, now, k, 1]
            ledger[row, now, k, 0] = ledger[row, now, k, 1] = 0
            if up[row]:
                pending[row, k] += whole + fraction
            else:
                ledger[row, later, k, 0] += whole
                ledger[row, later, k, 1] += fraction


@kernel
def run_calendar(
    ledger: Floats, t: int, columns: Ints, weights: Floats, made: Bools, pending: Floats
) -> None:
    """The shortcut: where every record reaches everyone in time, one ledger row serves all."""
    _, slots, width, _ = ledger.shape
    for row in range(len(weights)):
        made[t - 1, row] = weights[row] != 0
        if weights[row] != 0:
            _enter(ledger, 0, (t - 1) % slots, columns[row], weights[row])
            weights[row] = 0
    now = t % slots
    for k in range(width):
        due = ledger[0, now, k, 0] + ledger[0, now, k, 1]
        ledger[0, now, k, 0] = ledger[0, now, k, 1] = 0
        if due != 0:
            for row in range(len(pending)):
                pending[row, k] += due
