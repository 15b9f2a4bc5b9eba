"""All that a site does between choices: it ticks, talks, saves, and rereads its neighbours."""

import random
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

from fedftrl.base.contents import stamp
from fedftrl.base.errors import InputError, RunError
from fedftrl.live import protocol
from fedftrl.live.decisions import DecisionLog
from fedftrl.live.desk import Desk, Troubles
from fedftrl.live.learner import Learner
from fedftrl.live.neighbourhood import Neighbourhood
from fedftrl.live.session import rehearse
from fedftrl.live.site import Site, read_site
from fedftrl.live.sockets import Wires
from fedftrl.live.store import REPORT, TICK, Store
from fedftrl.live.tickets import Tickets

_REREAD_S = 1.0
_FRAMES_AT_ONCE = 1000


class Odds(NamedTuple):
    probabilities: list[float]
    bounds: list[float]
    """Their running sums, without the last."""


class Worker:
    """Times are seconds since it started."""

    def __init__(
        self, site: Site, dice: random.Random, wires: Callable[[Site, int], Wires], stack: ExitStack
    ) -> None:
        self.site = site
        settings = site.settings
        self.troubles = Troubles()
        self.learner = Learner(site)
        self._store = self._decisions = None
        if settings.state:
            self._store = Store(settings.state)
            stack.callback(self._store.close)
        saved = self._store.load() if self._store else None
        self._refuse_state_of_another(saved)
        if settings.log:
            self._decisions = DecisionLog(settings.log, site.arms)
            stack.callback(self._decisions.close)
        self.wires = wires(site, protocol.longest(self.learner.masses))
        stack.callback(self.wires.close)
        self.tickets = Tickets(site.tickets, saved["tickets"] if saved else None)
        self.desk = Desk(self.tickets, self._store, self._decisions, site.epsilon, self.troubles)
        self.neighbourhood = Neighbourhood(site, self.learner, self.wires.send)
        self.sweep: deque[int] = deque()
        """Arms that are still to be tried once, in random order."""
        if saved:
            self._recover(saved)
        if self.learner.algorithm.opens_with_a_sweep and self.learner.age == 0:
            self.sweep.extend(dice.sample(range(len(site.arms)), len(site.arms)))
        self._sweeping = bool(self.sweep)
        self._compile()
        self._publish()
        self.save()  # before any ticket is issued, so that no later start repeats its serial
        self._tick_s = settings.tick_ms / 1000
        self._ticks = self._adoptions = 0
        self._saved_at = self._reread_at = self._redialled_at = 0.0
        self._stamp: object = None
        self._list(site)

    def _identity(self) -> dict[str, str]:
        """Sums that were made with less noise must not go out under a promise of more."""
        terms, keys = self.site.terms, ("arms", "algorithm.name", "privacy.epsilon")
        return {"name": self.site.name} | {key: terms[key] for key in keys}

    def _refuse_state_of_another(self, saved: dict[str, Any] | None) -> None:
        for key, value in self._identity().items():
            if saved and saved["identity"][key] != value:
                raise InputError(
                    f"{self.site.settings.state}: this state was saved with {key} = "
                    f"{saved['identity'][key]}, not {value}; remove it to start afresh"
                )

    def _recover(self, saved: dict[str, Any]) -> None:
        """The journal is played as if alone. A network that went on has heard of those reports, and
        its values will replace these, so none counts twice."""
        assert self._store is not None
        self.learner.restore(saved["learner"])
        self.neighbourhood.census.ages = saved["census"]
        self.desk.waiting.extend(saved["waiting"])
        for kind, number, arm, probability, loss in self._store.entries():
            if kind == REPORT and probability > 0:
                self.desk.accept(number, arm, probability, loss)
            elif kind == TICK and number > self.learner.ticks:
                self._publish()
                self.learner.learn(self.desk.hand_over(None), number - self.learner.ticks, 0, False)

    def _compile(self) -> None:
        """Kernels load on their first call, which would hold up every thread of the process."""
        spare = Learner(self.site)
        spare.decide(1)
        spare.learn(self.desk.waiting[:0], 1, 0, False)
        if self.site.listen:
            rehearse(spare.masses, self.site.mixing)

    def _list(self, site: Site) -> None:
        self.wires.list(site.neighbours)
        self.neighbourhood.list(site.neighbours)

    def _publish(self) -> None:
        x = self.learner.decide(self.neighbourhood.census.count)
        self.odds = Odds(x.tolist(), x.cumsum()[:-1].tolist())

    def until_the_next_tick(self, now: float) -> float:
        return max(0, (self._ticks + 1) * self._tick_s - now)

    def work(self, clock: Callable[[], float], wait_s: float = 0) -> None:
        """Take the frames that come within that time, and do whatever is due."""
        neighbourhood = self.neighbourhood
        for _ in range(_FRAMES_AT_ONCE):
            if (arrival := self.wires.receive(wait_s)) is None:
                break
            neighbourhood.receive(*arrival, clock())
            wait_s = 0
        now = clock()
        if self._adoptions != neighbourhood.adoptions:
            self._adoptions = neighbourhood.adoptions
            if self.learner.age > len(self.site.arms):
                self.sweep.clear()
            self._publish()
        neighbourhood.tend(now)
        if (ticks := int(now / self._tick_s + 1e-3) - self._ticks) > 0:
            self._tick(ticks)
        self._do_chores(now)

    def _tick(self, ticks: int) -> None:
        """Ticks that were missed count too, or a site on a slow machine would weigh less."""
        self._ticks += ticks
        reports = self.desk.hand_over(self.learner.ticks + ticks)
        self.learner.learn(reports, ticks, self.neighbourhood.oldest, self._sweeping)
        self._sweeping = bool(self.sweep)
        self._publish()
        self.neighbourhood.talk()

    def _do_chores(self, now: float) -> None:
        if now - self._redialled_at >= self.neighbourhood.timeout:
            self._redialled_at = now
            for name, link in self.neighbourhood.links.items():
                if link.session is None:
                    self.wires.redial(name)
        if self.site.path and now - self._reread_at >= _REREAD_S:
            self._reread_at = now
            self._try("file", self._reread)
        if now - self._saved_at >= self.site.settings.save_every_s:
            self._saved_at = now
            self._try("state", self.save)
            self._try("log", self._reopen_log)

    def _try(self, what: str, chore: Callable[[], None]) -> None:
        try:
            chore()
        except (InputError, RunError) as error:
            self.troubles.note(what, error)
        else:
            self.troubles.clear(what)

    def _reread(self) -> None:
        site = self.site
        assert site.path is not None
        if (changed := stamp(site.path)) == self._stamp:
            return
        new = read_site(site.path)
        if {**vars(new), "neighbours": ()} != {**vars(site), "neighbours": ()}:
            raise InputError(
                f"{site.path}: more than its neighbours has changed, which takes a restart"
            )
        self._list(new)
        self._stamp = changed

    def _reopen_log(self) -> None:
        if self._decisions:
            with self.desk.lock:
                self._decisions.reopen()

    def save(self) -> None:
        if self._store is None:
            return
        with self.desk.lock:
            self._store.begin_journal()
            reports = {"tickets": self.tickets.state(), "waiting": self.desk.waiting.tolist()}
        self._store.save(
            reports
            | {
                "identity": self._identity(),
                "learner": self.learner.state(),
                "census": self.neighbourhood.census.ages,
            }
        )
