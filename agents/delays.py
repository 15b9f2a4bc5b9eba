"""How long silence is given, where nobody has said: for as long as most reports take.

A choice that is counted too early makes an arm look poor whenever it gains traffic. So an agent
sorts its reports by their delay, and sets the wait anew after each *window* of choices. Under
privacy noise those counts get noise too, since the wait shows in all that the agent sends.
"""

import os
import struct

import numpy as np

from fedftrl.agents.privacy.keystream import laplace
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.packing import Memory

SHARE_OF_EPSILON = 1 / 16
_BINS, _STEP = 12, 4.0
"""Each bin holds delays up to this many times those of the last."""
_TAIL, _LEAST_TAIL = 0.1, 0.001
"""The reports that may come late: this share of them or of the silent choices, whichever are fewer,
and at least this share of them."""
_FEWEST, _NOISE_SCALES = 3, 9
"""A bin counts only if it has this many reports, and stands this far above the noise."""
_SHORTEST_WINDOW, _LONGEST_WINDOW = 200, 50_000
_YOUTH = 120
"""In shortest waits. Without noise, a new agent counts no silence for up to this long, while its
first reports are on their way."""
_PATIENT_BIN = 2
_PACE = 0.5
"""Rounds by which the wait may change in a round. A jump would part rewards from their choices."""


class Delays:
    def __init__(self, rows: int, shortest: float, epsilon: float | None, patient: bool) -> None:
        """`shortest` is the least wait, in rounds. If `patient`, it rises until reports tell."""
        self._edges = shortest * _STEP ** np.arange(_BINS)
        self._rate = epsilon and epsilon * SHARE_OF_EPSILON
        self._least = _FEWEST + (_NOISE_SCALES / self._rate if self._rate else 0)
        self._secrets = [os.urandom(32)]
        self._reports = np.zeros((rows, _BINS))
        self._choices = np.zeros((rows, 2))
        """In this window, and before it."""
        self._bins = np.full(rows, _PATIENT_BIN if patient else 0)
        """The last that is waited for."""
        self.waits, self._now = np.full(rows, shortest, dtype=np.float64), np.zeros(1)
        self._young = np.full(rows, not self._rate)
        self.releases = 0

    def note(self, now: float, chosen: Ints, reported: Ints, delays: Floats) -> None:
        """Take the rows of this round's choices and of its reports, and move `waits`."""
        places = reported * _BINS + self._edges[:-1].searchsorted(delays)
        np.add.at(self._reports.reshape(-1), places, 1.0)
        own, before = self._choices.T
        own += np.bincount(chosen, minlength=len(own))
        windows = (before / 2).clip(max(_SHORTEST_WINDOW, 4 * self._least), _LONGEST_WINDOW)
        for row in np.flatnonzero((own >= windows) & ~self._young).tolist():
            self._close(row, now)
        step = _PACE * (now - self._now[0])
        self.waits += (self._edges[self._bins] - self.waits).clip(-step, step)
        self._now[0] = now
        for row in np.flatnonzero(self._young).tolist():
            self._grow_up(row, now)

    def _grow_up(self, row: int, now: float) -> None:
        counts = self._reports[row]
        self._bins[row] = np.flatnonzero(counts).max(initial=0)
        longest = self._edges[self._bins[row]]
        has_seen_all = counts.any() and (now >= 2 * longest or counts.sum() >= _SHORTEST_WINDOW)
        self._young[row] = not has_seen_all and now < _YOUTH * self._edges[0]
        self.waits[row] = now + 1 if self._young[row] else longest

    def unseen(self) -> Floats:
        """(rows,) by how much the wait is still too short, as a share of the agent's age."""
        shortfalls: Floats = (self._edges[self._bins] - self.waits) / max(1, self._now[0])
        return np.where(self._young, 0, shortfalls.clip(0, 1))

    def _close(self, row: int, now: float) -> None:
        counts = self._reports[row, : self._edges.searchsorted(now) + 1].copy()
        if self._rate:
            self.releases += 1
            for place, count in enumerate(counts.tolist()):
                label = struct.pack("<4d", row, self._choices[row, 1], place, count)
                counts[place] += laplace(self._secrets[0], label, self._rate)
        counts[counts < self._least] = 0
        if total := counts.sum():
            late = max(_TAIL * min(total, self._choices[row, 0] - total), _LEAST_TAIL * total)
            self._bins[row] = counts.cumsum().searchsorted(total - late)
        self._reports[row], self._choices[row] = 0, (0, self._choices[row].sum())

    def drop(self) -> None:
        self._reports[:] = 0

    def memory(self) -> Memory:
        counts = {"reports": self._reports, "choices": self._choices, "bins": self._bins}
        times = {"waits": self.waits, "now": self._now, "young": self._young}
        return counts | times | {"secrets": self._secrets}
