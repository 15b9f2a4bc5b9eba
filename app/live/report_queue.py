"""Where reports are taken, from any thread. Each is in the journal before it counts."""

import logging
import numbers
import random
import threading
from array import array
from typing import Any

from fedftrl.agents.privacy.local import flip_chance
from fedftrl.base.errors import InputError, RunError
from fedftrl.live.decisions import DecisionLog
from fedftrl.live.store import REPORT, TICK, Store
from fedftrl.live.tickets import Tickets

log = logging.getLogger("fedftrl.live")


class Troubles:
    """What is going wrong in the background. Each is logged once, until it has been put right."""

    def __init__(self) -> None:
        self.now: dict[str, str] = {}

    def note(self, what: str, error: Exception) -> None:
        if self.now.get(what) != str(error):
            self.now[what] = str(error)
            log.warning("%s", error, exc_info=not isinstance(error, InputError | RunError))

    def clear(self, what: str) -> None:
        self.now.pop(what, None)


class ReportQueue:
    def __init__(
        self,
        tickets: Tickets,
        store: Store | None,
        decisions: DecisionLog | None,
        epsilon: float | None,
        troubles: Troubles,
    ) -> None:
        self._tickets, self._store, self._decisions = tickets, store, decisions
        self._troubles = troubles
        self._flip = None if epsilon is None else flip_chance(epsilon)
        self._secret_draw = random.SystemRandom().random
        self.lock = threading.Lock()
        self.open = True
        self.waiting = array("d")
        """Arm, probability and loss of each report since the last tick."""
        self.reports = 0
        self.total_loss = 0.0

    def report(self, text: str, loss: Any, now: float) -> None:
        if type(loss) is not float or not 0 <= loss <= 1:
            loss = _checked(loss)
        seen = loss
        if self._flip is not None:
            seen = float(self._secret_draw() < self._flip + (1 - 2 * self._flip) * loss)
        with self.lock:
            if not self.open:
                raise RunError("this agent is closed")
            ticket = self._tickets.read(text, now)
            serial, arm, probability, _ = ticket
            if self._store:
                self._store.note(REPORT, serial, arm, probability, seen)
            self.accept(serial, arm, probability, seen)
            self.reports += 1
            self.total_loss += loss
            if self._decisions:
                try:
                    self._decisions.write(ticket, loss)
                except RunError as error:  # the report has counted, so it must not seem to fail
                    self._troubles.note("log", error)

    def accept(self, serial: int, arm: int, probability: float, loss: float) -> None:
        self._tickets.spend(serial)
        self.waiting.extend((arm, probability, loss))

    def hand_over(self, tick: int | None) -> "array[float]":
        """The reports for a tick. None for one that the journal already has."""
        with self.lock:
            if self._store and self.waiting and tick is not None:
                try:
                    self._store.note(TICK, tick)
                except RunError as error:
                    self._troubles.note("state", error)
            taken, self.waiting = self.waiting, array("d")
        return taken


def _checked(loss: Any) -> float:
    if isinstance(loss, numbers.Real) and not isinstance(loss, bool) and 0 <= loss <= 1:  # type: ignore[operator]
        return float(loss)
    raise InputError(f"loss: must be a number from 0 to 1, not {repr(loss)[:60]}")
