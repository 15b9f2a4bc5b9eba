"""Where reports are taken, from any thread. Each is in the journal before it counts."""

import logging
import numbers
import random
import threading
from collections import defaultdict
from decimal import Decimal
from typing import Any

import numpy as np

from fedftrl.agents.host import Noise
from fedftrl.agents.privacy.local import flip_chance
from fedftrl.base.errors import InputError, RunError
from fedftrl.live.decisions import DecisionLog
from fedftrl.live.journal import REPORT, TICK
from fedftrl.live.store import Store
from fedftrl.live.tickets import Tickets
from fedftrl.live.ticks import Reports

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
        noise: Noise | None,
        troubles: Troubles,
    ) -> None:
        self._tickets, self._store, self._decisions = tickets, store, decisions
        self._troubles = troubles
        self._flip = flip_chance(noise.epsilon) if noise and noise.kind == "local" else None
        self._secret_draw = random.SystemRandom().random
        self.lock = threading.Lock()
        self.open = True
        self.waiting: Reports = []
        """Since the last tick."""
        self.reports: dict[int, int] = defaultdict(int)
        self.losses: dict[int, float] = defaultdict(float)
        """With `reports`, the totals of each arm since the start, by its key."""

    def report(self, text: str, loss: Any, reward: Any, now: float) -> None:
        if type(loss) is not float or not 0 <= loss <= 1 or reward is not None:
            loss = _loss(loss, reward)
        seen = loss
        if self._flip is not None:
            seen = float(self._secret_draw() < self._flip + (1 - 2 * self._flip) * loss)
        with self.lock:
            if not self.open:
                raise RunError("this agent is closed")
            ticket = self._tickets.read(text, now)
            serial, arm, probability, _, context = ticket
            if self._store:
                self._store.note(REPORT, serial, arm, probability, seen, context)
            self._tickets.spend(serial)
            self.waiting.append((arm, probability, seen, *context))
            self.reports[arm] += 1
            self.losses[arm] += loss
            if self._decisions:
                try:
                    self._decisions.reported(ticket, loss)
                except RunError as error:  # the report has counted, so it must not seem to fail
                    self._troubles.note("log", error)

    def hand_over(self, tick: int | None) -> Reports:
        """The reports for a tick. None for one that the journal already has."""
        with self.lock:
            if self._store and self.waiting and tick is not None:
                try:
                    self._store.note(TICK, tick)
                except RunError as error:
                    self._troubles.note("state", error)
            taken, self.waiting = self.waiting, []
        return taken


def _loss(loss: Any, reward: Any) -> float:
    if reward is None:
        return _from_0_to_1("loss", loss)
    if loss is not None:
        raise InputError("give a loss or a reward, not both")
    return 1 - _from_0_to_1("reward", reward)


def _from_0_to_1(name: str, given: Any) -> float:
    number: Any = np.asarray(given).item() if getattr(given, "ndim", None) == 0 else given
    real = isinstance(number, numbers.Real) and not isinstance(number, bool)
    if (real or (isinstance(number, Decimal) and number.is_finite())) and 0 <= number <= 1:
        return float(number)
    raise InputError(f"{name}: must be a number from 0 to 1, not {repr(given)[:60]}")
