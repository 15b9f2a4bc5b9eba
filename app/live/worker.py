"""All that a site does between choices: it ticks, talks, saves, and rereads its neighbours."""

import random
from array import array
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from fedftrl.base.contents import stamp
from fedftrl.base.errors import InputError, RunError
from fedftrl.live import format_1, journal, protocol
from fedftrl.live.arms import Arms
from fedftrl.live.decisions import DecisionLog
from fedftrl.live.learner import Learner
from fedftrl.live.neighbourhood import Neighbourhood
from fedftrl.live.policy import Policy
from fedftrl.live.report_queue import ReportQueue, Troubles
from fedftrl.live.session import load_kernels
from fedftrl.live.site import Site, read_site
from fedftrl.live.sockets import Sockets
from fedftrl.live.store import Store
from fedftrl.live.tickets import Tickets

_REREAD_S = 1.0
_FRAMES_AT_ONCE = 1000


class Worker:
    """Times are seconds since it started."""

    def __init__(
        self,
        site: Site,
        sockets: Callable[[Site, int], Sockets],
        stack: ExitStack,
    ) -> None:
        self.site = site
        settings = site.settings
        self.troubles = Troubles()
        self.arms = Arms(site.arms)
        self.learner = Learner(site)
        self._store = self.decisions = None
        if settings.state:
            self._store = Store(settings.state)
            stack.callback(self._store.close)
        saved = self._store.load() if self._store else None
        self._refuse_state_of_another(saved)
        if saved and saved["format"] == 1:
            saved = format_1.upgraded(saved, self.arms.keys)
        if settings.log:
            self.decisions = DecisionLog(settings.log, self.arms)
            if self.decisions.failure:
                self.troubles.note("log", self.decisions.failure)
            stack.callback(self.decisions.close)
            stack.callback(self._try, "log", self._log_choices)
        self.sockets = sockets(site, protocol.longest(self.learner.masses))
        stack.callback(self.sockets.close)
        self.tickets = Tickets(site.tickets, saved["tickets"] if saved else None)
        self.dice = random.Random(_seed(settings.seed, self.tickets.start))
        self.report_queue = ReportQueue(
            self.tickets, self._store, self.decisions, site.epsilon, self.troubles
        )
        self.neighbourhood = Neighbourhood(site, self.learner, self.sockets.send)
        self.sweep: deque[int] = deque()
        """Arms that are still to be tried once, in random order."""
        if saved:
            self._recover(saved)
        if self.learner.algorithm.opens_with_a_sweep and self.learner.age == 0:
            self.sweep.extend(self.dice.sample(range(len(site.arms)), len(site.arms)))
        self._sweeping = bool(self.sweep)
        self._compile()
        self._publish()
        self._try("state", self.save)
        if self._store and self._store.damage:
            self.troubles.note("damage", RunError("; ".join(self._store.damage)))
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
        self.neighbourhood.site_counter.ages = saved["site_hashes"]
        self.report_queue.waiting.extend(map(tuple, saved["waiting"]))
        released = partial(format_1.read_journal, keys=saved.get("arms", []))
        read = released if saved["format"] == 1 else journal.read
        for kind, number, arm, probability, loss in self._store.entries(saved, read):
            if kind == journal.REPORT:
                self.report_queue.accept(number, arm, probability, loss)
            elif kind == journal.TICK and number > self.learner.ticks:
                self._publish()
                self.learner.learn(self._reports(None), number - self.learner.ticks, 0, False)

    def _reports(self, tick: int | None) -> Any:
        reports = self.report_queue.hand_over(tick)
        return [(self.arms.numbers[arm], probability, loss) for arm, probability, loss in reports]

    def _compile(self) -> None:
        """Kernels load on their first call, which would hold up every thread of the process."""
        spare = Learner(self.site)
        spare.decide(1)
        spare.learn(array("d"), 1, 0, False)
        if self.site.listen:
            load_kernels(spare.masses, self.site.mixing)

    def _list(self, site: Site) -> None:
        self.sockets.list(site.neighbours)
        self.neighbourhood.list(site.neighbours)

    def _publish(self) -> None:
        x = self.learner.decide(self.neighbourhood.site_counter.count)
        self.policy = Policy(self.arms, x, lambda available: x * available)

    def until_the_next_tick(self, now: float) -> float:
        return max(0, (self._ticks + 1) * self._tick_s - now)

    def work(self, clock: Callable[[], float], wait_s: float = 0) -> None:
        """Take the frames that come within that time, and do whatever is due."""
        neighbourhood = self.neighbourhood
        for _ in range(_FRAMES_AT_ONCE):
            if (arrival := self.sockets.receive(wait_s)) is None:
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
        self._do_periodic_tasks(now)

    def _tick(self, ticks: int) -> None:
        """Ticks that were missed count too, or a site on a slow machine would weigh less."""
        self._ticks += ticks
        reports = self._reports(self.learner.ticks + ticks)
        self.learner.learn(reports, ticks, self.neighbourhood.oldest, self._sweeping)
        self._sweeping = bool(self.sweep)
        self._publish()
        self.neighbourhood.talk()
        if self.decisions and self.decisions.unwritten:
            self._try("log", self._log_choices)

    def _do_periodic_tasks(self, now: float) -> None:
        if now - self._redialled_at >= self.neighbourhood.timeout:
            self._redialled_at = now
            for name, link in self.neighbourhood.links.items():
                if link.session is None:
                    self.sockets.redial(name)
        self._try("names", self.sockets.tend)
        self._try("twins", lambda: self._refuse_twins(now))
        if self.site.path and now - self._reread_at >= _REREAD_S:
            self._reread_at = now
            self._try("file", self._reread)
        if now - self._saved_at >= self.site.settings.save_every_s:
            self._saved_at = now
            self._try("state", self.save)
            self._try("log", self._reopen_log)

    def _try(self, what: str, task: Callable[[], None]) -> None:
        try:
            task()
        except (InputError, RunError) as error:
            self.troubles.note(what, error)
        else:
            self.troubles.clear(what)

    def _refuse_twins(self, now: float) -> None:
        if twins := ", ".join(self.neighbourhood.twins(now)):
            raise RunError(f"two sites run under the name {twins}; give each a name of its own")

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

    def _log_choices(self) -> None:
        assert self.decisions is not None
        with self.report_queue.lock:
            self.decisions.write_choices()

    def _reopen_log(self) -> None:
        if self.decisions:
            with self.report_queue.lock:
                self.decisions.reopen()

    def save(self) -> None:
        if self._store is None:
            return
        with self.report_queue.lock:
            reports = self._store.place() | {
                "tickets": self.tickets.state(),
                "waiting": self.report_queue.waiting.copy(),
            }
        self._store.save(
            reports
            | {
                "identity": self._identity(),
                "learner": self.learner.state(),
                "site_hashes": self.neighbourhood.site_counter.ages,
            }
        )


def _seed(seed: int | None, start: int) -> int | str | None:
    """Each start has draws of its own, since a kill leaves no word of how many were made."""
    return seed if seed is None or start == 1 else f"{seed}/{start}"
