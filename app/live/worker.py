"""All that a site does between choices: it ticks, talks, saves, and rereads its file.

Nothing that follows from a batch of losses is chosen by or sent until a save holds that batch. So a
journal has only losses that no neighbour has seen anything of, and neither playing it again nor
losing it can put a loss in two batches.
"""

import logging
import random
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fedftrl.agents.maths import ridge
from fedftrl.base.contents import stamp
from fedftrl.base.errors import InputError, RunError
from fedftrl.live import format_1, journal, protocol
from fedftrl.live.arms import Arms
from fedftrl.live.decisions import DecisionLog
from fedftrl.live.estimates import estimates
from fedftrl.live.identity import identity, reconciled, stronger_promise
from fedftrl.live.neighbourhood import Neighbourhood
from fedftrl.live.policy import Policy
from fedftrl.live.report_queue import ReportQueue, Troubles
from fedftrl.live.session import load_kernels
from fedftrl.live.site import SiteFile, SiteLike, read_site
from fedftrl.live.sockets import Sockets
from fedftrl.live.store import Store
from fedftrl.live.tickets import Tickets
from fedftrl.live.ticks import Ticks

log = logging.getLogger("fedftrl.live")

_REREAD_S = 1.0
_FRAMES_AT_ONCE = 1000
_UNSAVED = -1
"""No host has made this many releases."""


class Worker:
    """Times are seconds since it started."""

    def __init__(
        self, source: SiteLike, sockets: Callable[[SiteFile, int], Sockets], stack: ExitStack
    ) -> None:
        site, saved = read_site(source), None
        settings = site.settings
        self.troubles = Troubles()
        self._store = self.decisions = None
        if settings.state:
            self._store = Store(settings.state)
            stack.callback(self._store.close)
            if saved := self._store.load():
                site, saved = reconciled(source, saved)
        for note in site.notes:
            log.warning("%s: %s", site.name, note)
        self.site, self.host = site, Ticks(site, Arms(site.arms))
        if settings.log:
            self.decisions = DecisionLog(settings.log, self.host.arms)
            stack.callback(self.decisions.close)
            stack.callback(self._try, "log", self._log_choices)
            if self.decisions.failure:
                self.troubles.note("log", self.decisions.failure)
        self.sockets = sockets(site, protocol.longest(self.host.columns(np.arange(len(site.arms)))))
        stack.callback(self.sockets.close)
        self.tickets = Tickets(site.tickets, saved["tickets"] if saved else None)
        # Each start has draws of its own, since a kill leaves no word of how many were made.
        seed = settings.seed
        self.dice = random.Random(None if seed is None else f"{seed}/{self.tickets.start}")
        self.report_queue = ReportQueue(
            self.tickets, self._store, self.decisions, site.noise, self.troubles
        )
        self.neighbourhood = Neighbourhood(site, self.host, self._send)
        self._tick_s = settings.tick_ms / 1000
        self._ticks = self._adoptions = self._choices = self._saved_releases = 0
        self._saved_at = self._reread_at = self._redialled_at = 0.0
        self._stamp: object = None
        self._compile()
        self.policy = Policy(Ticks(site, self.host.arms))
        if saved:
            self._recover(saved)
        if self._store and self._store.damage:
            self.troubles.note("damage", RunError("; ".join(self._store.damage)))
        self._try("state", self.save)
        self._publish()
        self._list(site)

    def _recover(self, saved: dict[str, Any]) -> None:
        """The journal is played as if alone. A network that went on has heard of those reports, and
        its values will replace these, so none counts twice.

        Reports that came under more noise than the site now has still get that noise.
        """
        assert self._store is not None
        host = self.host
        if promised := stronger_promise(self.site, saved):
            self.host = Ticks(replace(self.site, noise=promised), host.arms)
        try:
            self.host.restore(saved["host"])
        except InputError as error:
            raise InputError(f"{self._store.file}: {error}") from None
        self._saved_releases = self.host.releases
        if self.site.listen:
            self.neighbourhood.site_counter.ages = saved["site_hashes"]
        queue = self.report_queue
        queue.waiting.extend(map(tuple, saved["waiting"]))
        self._publish()
        released = partial(format_1.read_journal, keys=saved["host"]["arms"])
        current = partial(journal.read, features=self.site.learnt_features)
        read = released if saved["format"] == 1 else current
        for kind, number, arm, probability, loss, context in self._store.entries(saved, read):
            if kind == journal.REPORT:
                self.tickets.spend(number)
                queue.waiting.append((arm, probability, loss, *context))
            elif number > self.host.ticks:
                self.host.pass_ticks(queue.hand_over(None), number - self.host.ticks, 0)
                self.host.chances()
        if promised:
            self.host.close_batches(queue.hand_over(None))
            host.restore(self.host.state())
            self.host, self._saved_releases = host, _UNSAVED

    def _compile(self) -> None:
        """Kernels load on their first call, which would hold up every thread of the process."""
        spare, count = Ticks(self.site, self.host.arms), len(self.site.arms)
        spare.chances()
        spare.chances(np.ones(count, dtype=bool))
        context = [0.0] * self.site.learnt_features
        spare.pass_ticks([(spare.arms.keys[0], 1.0, 0.5, *context)], 1, 0)
        if context:
            ridge.load_kernels()
        estimates(np.zeros(2), np.ones(2))
        if self.site.listen:
            load_kernels(spare.gossip, spare.columns(np.arange(count)), self.site.mixing)

    def _list(self, site: SiteFile) -> None:
        self.sockets.list(site.neighbours)
        self.neighbourhood.list(site.neighbours)

    @property
    def _unsaved(self) -> bool:
        """Whether a batch has been closed that no save holds."""
        return self._store is not None and self.host.releases != self._saved_releases

    def _send(self, name: str, frame: bytes) -> bool:
        return not self._unsaved and self.sockets.send(name, frame)

    def _publish(self) -> None:
        self.host.count(self.neighbourhood.site_counter.count)
        chances = self.host.chances()
        if not self._unsaved:
            self.policy.follow(self.host, chances)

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
            self._publish()
        neighbourhood.tend(now)
        if (ticks := int(now / self._tick_s + 1e-3) - self._ticks) > 0:
            self._tick(ticks)
        self._do_periodic_tasks(now)

    def _tick(self, ticks: int) -> None:
        host, choices = self.host, self.tickets.issued
        self._ticks += ticks
        host.note_choices(choices - self._choices, self.policy.withheld())
        self._choices = choices
        host.gossip.show()
        reports = self.report_queue.hand_over(host.ticks + ticks)
        host.pass_ticks(reports, ticks, self.neighbourhood.oldest)
        if self._unsaved:
            self._try("state", self.save)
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
        if (changed := stamp(site.path)) == self._stamp or self._unsaved:
            return
        new = read_site(site.path, site.kept)
        if replace(new, arms=site.arms, neighbours=site.neighbours) != site:
            raise InputError(
                f"{site.path}: more than its arms and neighbours has changed, which takes a restart"
            )
        if new.arms != site.arms:
            self._change_arms(new)
        self._list(new)
        self._stamp = changed

    def _change_arms(self, site: SiteFile) -> None:
        host = Ticks(site, Arms(site.arms))
        policy = Policy(Ticks(site, host.arms))
        self.neighbourhood.leave()
        host.restore(self.host.state())
        host.count(self.neighbourhood.site_counter.count)
        policy.follow(host, host.chances())
        self.site, self.host, self.policy = site, host, policy
        self.neighbourhood.serve(site, host)
        if self.decisions:
            self.decisions.arms = host.arms
        self._try("state", self.save)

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
            state = self._store.place() | {
                "tickets": self.tickets.state(),
                "waiting": self.report_queue.waiting.copy(),
            }
        state["identity"], state["host"] = identity(self.site), self.host.state()
        self._store.save(state | {"site_hashes": self.neighbourhood.site_counter.ages})
        self._saved_releases = self.host.releases
