"""Where choices and reports are taken, from any thread, until the next tick.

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
from fedftrl.live.journal import CHANGE, OUTCOME, TICK, Entry
from fedftrl.live.site import SiteFile
from fedftrl.live.store import Store
from fedftrl.live.symptoms import Symptoms, Troubles
from fedftrl.live.tickets import TicketError, Tickets
from fedftrl.live.ticks import Events, packer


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
        self._no_context = (0.0,) * site.learnt_features
        self.choice, self._report = (packer(site.learnt_features + more) for more in (2, 3))
        self._context = struct.Struct(f"<{site.learnt_features}d").pack
        self._exact = not site.noise
        self.symptoms = Symptoms(site)
        self.lock = threading.Lock()
        self.choosing = threading.Lock()
        """Never held for more than a count and an append."""
        self.open = True
        self.waiting = Events([], [], [])

    def report(self, text: str, loss: Any, reward: Any, event: Any, now: float) -> None:
        scale = self._scale
        number, value, clipped, change = scale.read(loss, reward, event)
        with self.lock:
            if not self.open:
                raise RunError("this agent is closed")
            try:
                ticket = self._tickets.read(text, number, now)
            except TicketError as error:
                self.symptoms.refused(error)
                raise
            serial, arm, probability, chosen_at, context = ticket
            kind, taught, era = CHANGE + number, change, self._tickets.era(serial)
            if era == "void" or len(context) != len(self._no_context):
                arm, taught, context = 0, 0.0, self._no_context
            elif era == "uncounted" and not event:
                kind, taught = OUTCOME, change + (scale.silent_loss or 0)
            if self._store:
                rest = self._context(*context) if context else b""
                self._store.note(journal.packed(kind, serial, arm, probability, taught, rest))
            self._tickets.spend(serial, number)
            if kind == OUTCOME:
                self.waiting.outcomes.append((arm, probability, taught, *context))
            else:
                report = self._report(serial, arm, probability, now - chosen_at, taught, *context)
                self.waiting.reports.append(report)
            self.symptoms.reported(ticket[1], value, change, now - chosen_at, clipped, loss is None)
            if self._decisions:
                try:
                    self._decisions.reported(ticket, value, event)
                except RunError as error:  # the report has counted, so it must not seem to fail
                    self._troubles.note("log", error)

    def hand_over(self, tick: int, now: float) -> Events:
        """All that has come for this tick."""
        with self.lock:
            with self.choosing:
                taken, self.waiting = self.waiting, Events([], [], [])
            # Under noise, a tick that brought only reports is not written. A restart goes on from
            # the last tick in the journal, and would otherwise show that a report had come.
            if self._store and (taken.choices or taken.outcomes or (taken.reports and self._exact)):
                count, choices = len(taken.choices), b"".join(taken.choices)
                try:
                    self._store.note(journal.packed(TICK, tick, count, 0, now, choices))
                except RunError as error:
                    self._troubles.note("state", error)
        return taken

    def state(self) -> dict[str, Any]:
        """Call it with `lock`."""
        tickets = self._tickets.state()  # it compresses pages, for which no choice should wait
        with self.choosing:
            choices, reports, outcomes = (own.copy() for own in self.waiting)
            tickets["next"] = self._tickets.next
        return {"choices": choices, "reports": reports, "waiting": outcomes, "tickets": tickets}


def replayed(
    saved: dict[str, Any], entries: Iterable[Entry], tickets: Tickets
) -> Iterable[tuple[int | None, float, Events]]:
    """What came after a save: the number, the time and the events of each tick, and then, with no
    number, what no tick has taken. It spends the tickets that were reported."""
    choices, reports = (saved.get(name, []) for name in ("choices", "reports"))
    outcomes, counted = [*map(tuple, saved.get("waiting", []))], saved["tickets"]["next"]

    def completed() -> list[bytes]:
        """A kill or damage may lose a tick's choices. Those that were reported still count."""
        nonlocal counted
        lost = [one[:32] + one[40:] for one in reports if serial_of(one) >= counted]
        by_serial = {serial_of(choice): choice for choice in [*lost, *choices]}
        counted = max(counted, max(by_serial, default=0) + 1)
        return sorted(by_serial.values())

    for kind, number, arm, probability, value, rest in entries:
        if kind == TICK:  # its choices include any that the save holds
            choices = np.frombuffer(rest, f"V{len(rest) // arm}").tolist() if rest else choices
            yield number, value, Events(completed(), reports, outcomes)
            choices, reports, outcomes = [], [], []
            continue
        context = np.frombuffer(rest, "<f8").tolist()
        tickets.spend(number, 0 if kind == OUTCOME else kind - CHANGE)
        if kind == OUTCOME:
            outcomes.append((arm, probability, value, *context))
        else:
            reports.append(packer(3 + len(context))(number, arm, probability, 0, value, *context))
    last = Events(completed(), reports, outcomes)
    tickets.begin(counted, "uncounted")
    yield None, 0.0, last


def serial_of(event: bytes) -> int:
    return int.from_bytes(event[:8])
