"""Takes reports from any thread, and hands them to the next tick with the choices of `Tickets`.

A report is in the journal before it counts. Choices go there at the tick.
"""

import struct
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np

from fedftrl.base.errors import RunError
from fedftrl.live import journal
from fedftrl.live.decisions import DecisionLog
from fedftrl.live.journal import CHANGE, OUTCOME, TICK, Entry, Events
from fedftrl.live.site import SiteFile
from fedftrl.live.store import Store
from fedftrl.live.symptoms import Symptoms, Troubles
from fedftrl.live.tickets import TicketError, Tickets


class ReportQueue:
    def __init__(
        self,
        site: SiteFile,
        tickets: Tickets,
        store: Store | None,
        decisions: DecisionLog | None,
        troubles: Troubles,
    ) -> None:
        self._tickets, self._store, self._decisions = tickets, store, decisions
        self._scale, self._troubles = site.scale, troubles
        self._features, self._silent = site.learnt_features, site.scale.silent_loss or 0.0
        self._exact = not site.noise
        self.symptoms = Symptoms(site)
        self.lock = threading.Lock()
        self.open = True
        self._reports = bytearray()
        """Their entries, since the last tick."""

    def resume(self, waiting: Events) -> None:
        self._tickets.choices[:], self._reports[:] = (part.tobytes() for part in waiting)

    def report(self, text: str, loss: Any, reward: Any, event: Any, now: float) -> None:
        scale, tickets = self._scale, self._tickets
        if type(loss) is float and 0.0 <= loss <= 1.0 and reward is event is scale.declared is None:
            number, value, clipped, change = 0, loss, False, loss - self._silent  # the usual report
        else:
            number, value, clipped, change = scale.read(loss, reward, event)
        with self.lock:
            if not self.open:
                raise RunError("this agent is closed")
            try:
                ticket = tickets.read(text, number, now)
            except TicketError as error:
                self.symptoms.refused(error)
                raise
            serial, arm, probability, chosen_at, context = ticket
            kind, taught, delay = CHANGE + number, change, now - chosen_at
            era = "counted" if serial >= tickets.first else tickets.past_era(serial)
            if era == "void" or len(context) != self._features:
                arm, taught, context = 0, 0.0, [0.0] * self._features
            elif era == "uncounted" and not event:
                kind, taught = OUTCOME, change + self._silent
            rest = struct.pack(f"<{len(context)}d", *context) if context else b""
            entry = journal.packed(kind, serial, arm, probability, taught, delay, rest)
            if self._store:
                self._store.note(entry)
            tickets.spend(serial, number)
            self._reports += entry
            self.symptoms.reported(ticket[1], value, change, delay, clipped, loss is None)
            if self._decisions:
                try:
                    self._decisions.reported(ticket, value, event)
                except RunError as error:  # the report has counted, so it must not seem to fail
                    self._troubles.note("log", error)

    def hand_over(self, tick: int, now: float) -> Events:
        """All that has come for this tick."""
        with self.lock:
            choices, reports = self._tickets.take_choices(), bytes(self._reports)
            taken, self._reports = Events.of(self._features, choices, reports), bytearray()
            # Under noise, a tick that brought only changes is not written. A restart goes on from
            # the last tick in the journal, and would otherwise show that a report had come.
            shows = choices or (reports and self._exact) or OUTCOME in taken.reports["kind"]
            if self._store and shows:
                entry = journal.packed(TICK, tick, len(taken.choices), 0, now, 0, choices)
                try:
                    self._store.note(entry)
                except RunError as error:
                    self._troubles.note("state", error)
        return taken

    def state(self) -> dict[str, Any]:
        """Call it with `lock`."""
        return self._tickets.state() | {"reports": bytes(self._reports)}


def replayed(
    saved: dict[str, Any], entries: Iterable[Entry], tickets: Tickets, features: int
) -> Iterable[tuple[int | None, float, Events]]:
    """What came after a save: the number, the time and the events of each tick, and then, with no
    number, what no tick has taken."""
    choices, reports, counted = saved["choices"], [saved["reports"]], saved["tickets"]["next"]

    def completed() -> Events:
        """A kill or damage may lose a tick's choices. Those that were reported still count."""
        nonlocal counted
        kept, reported = Events.of(features, choices, b"".join(reports))
        lost = reported[(reported["number"] >= counted) & (reported["kind"] != OUTCOME)]
        remade = np.zeros(len(lost), kept.dtype)
        for field in "number", "arm", "probability", "context":
            remade[field] = lost[field]
        both = np.concatenate([kept, remade], dtype=kept.dtype)
        serials, firsts = np.unique(both["number"], return_index=True)
        counted = max(counted, int(serials.max(initial=0)) + 1)
        return Events(both[firsts], reported)

    for entry in entries:
        if entry.kind == TICK:  # its choices include any that the save holds
            choices = entry.rest or choices
            yield entry.number, entry.value, completed()
            choices, reports = b"", []
        else:
            reports.append(journal.packed(*entry))
    last = completed()
    tickets.begin(counted, "uncounted")
    yield None, 0.0, last
