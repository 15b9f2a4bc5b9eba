"""All that a site does between choices: it ticks, talks, saves, and rereads its file.

A batch of losses affects no choice and no message until it has been saved. So the journal holds
only losses of which no neighbour has heard, and neither playing it again nor losing it can put a
loss in two batches.
"""

import random
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from fedftrl.agents.maths import ridge
from fedftrl.base.contents import stamp
from fedftrl.base.errors import InputError, RunError, reworded
from fedftrl.live import log, protocol
from fedftrl.live.arms import Arms
from fedftrl.live.decisions import DecisionLog
from fedftrl.live.estimates import own_beliefs, standings
from fedftrl.live.identity import identity, least_epsilon, reconciled, stronger_promise
from fedftrl.live.journal import CHANGE, OUTCOME, TICK, Events, packed
from fedftrl.live.neighbourhood import Neighbourhood
from fedftrl.live.policy import Policy
from fedftrl.live.report_queue import ReportQueue, replayed
from fedftrl.live.session import load_kernels
from fedftrl.live.site import SiteFile
from fedftrl.live.site_reader import SiteLike, read_site
from fedftrl.live.sockets import Sockets
from fedftrl.live.store import Store
from fedftrl.live.symptoms import Troubles
from fedftrl.live.tickets import Tickets
from fedftrl.live.ticks import Ticks
from fedftrl.live.users import Salt
from fedftrl.live.warm_start import warm_up
from fedftrl.migrations.sites import journal_reader

_REREAD_S = 1.0
_FRAMES_AT_ONCE = 1000
_UNSAVED = -1
"""Stands for the number of batches in the last save when a save is needed in any case."""
_COPY = (
    "%s starts from a copy of its state, or after a crash of its machine. The outcomes that were "
    "waiting for their noise are dropped, since they may have been sent already"
)


class Worker:
    """Times are seconds since it started."""

    def __init__(
        self,
        source: SiteLike,
        sockets: Callable[[SiteFile, int], Sockets],
        time: Callable[[], float],
        stack: ExitStack,
    ) -> None:
        """`time` gives the seconds since 1970."""
        self._time = time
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
            self.decisions = DecisionLog(settings.log, self.host.arms, site.scale)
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
            site, self.tickets, self._store, self.decisions, self.troubles
        )
        self.salt = Salt(site, saved.get("salt") if saved else None)
        self.neighbourhood = Neighbourhood(site, self.host, self.salt, self._send)
        self._tick_s = settings.tick_ms / 1000
        self._ticks = self._adoptions = self._saved_releases = 0
        self._saved_at = self._reread_at = self._redialled_at = self._checked_at = 0.0
        self._stamp: object = None
        self._compile()
        self.policy = Policy(site, Ticks(site, self.host.arms))
        self._least_epsilon = least_epsilon(site, saved)
        if saved:
            self._recover(saved)
        self._warm_start: dict[str, str] = saved.get("warm_start", {}) if saved else {}
        if warm_up(self.host, site, self._warm_start, afresh=not saved or "host" not in saved):
            self._saved_releases = _UNSAVED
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
        tickets, width = self.tickets, saved["identity"].get("width", self.site.learnt_features)
        entries = list(self._store.entries(saved, journal_reader(saved, width)))
        for kind, serial, *_ in entries:
            if kind != TICK:
                tickets.spend(serial, 0 if kind == OUTCOME else kind - CHANGE)
        if "host" not in saved:
            tickets.begin(0, "void")
            return
        ticks = list(replayed(saved, entries, tickets, width))
        host, promised = self.host, stronger_promise(self.site, saved)
        old = Ticks(replace(self.site, noise=promised), host.arms) if promised else host
        with reworded(f"{self._store.file}: "):
            old.restore(saved["host"])
        self._saved_releases = old.releases
        if self.site.listen:
            self.neighbourhood.site_counter.ages = saved["site_hashes"]
        old.count(self.neighbourhood.site_counter.count)
        if old is host:
            self._publish()
        if old.noise and self._store.is_a_copy(saved):
            log.warning(_COPY, self.site.name)
            unticked = Events.of(width, saved["choices"]).choices["number"].tolist()
            dropped = [*old.waiting.numbers[:1].tolist(), *unticked, saved["tickets"]["next"]]
            tickets.begin(min(dropped), "void")
            old.drop_waiting()
            ticks = [(None, 0.0, Events.of(width))]
        for number, now, events in ticks:
            if number is None and not promised:
                self.report_queue.resume(events)
            else:
                old.chances()
                passed = max(1, (number or 0) - old.ticks)
                # In formats 1 and 2, a tick without reports was a round too.
                old.pass_ticks(events, now, passed, old.age + passed if saved["format"] < 3 else 0)
        if promised:
            old.keep_promise()
            host.restore(old.state())
            self._saved_releases = _UNSAVED
        self.policy.resume(saved.get("steady"), host.chances())

    def _compile(self) -> None:
        """Kernels load on their first call, which would hold up every thread of the process. So a
        spare host first does all that the real one may do."""
        spare, count = Ticks(self.site, self.host.arms), len(self.site.arms)
        spare.chances()
        spare.chances(np.ones(count, dtype=bool))
        key, width = spare.arms.keys[0], self.site.learnt_features
        reports = (packed(kind, 0, key, 1, 0.5, 0, bytes(8 * width)) for kind in (CHANGE, OUTCOME))
        spare.pass_ticks(Events.of(width, b"", b"".join(reports)), 0, 1, 0)
        spare.close_batches()
        if width:
            ridge.load_kernels()
        standings(own_beliefs(spare.tally), 0, 0, self.site.scale)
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
        host, now = self.host, self._time()
        self._ticks += ticks
        events = self.report_queue.hand_over(host.ticks + ticks, now)
        host.block.availability.count(np.full(1, len(events.choices)), self.policy.withheld())
        host.gossip.show()
        host.pass_ticks(events, now, ticks, self.neighbourhood.oldest)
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
        if now - self._checked_at >= _REREAD_S:
            self._checked_at, symptoms = now, self.report_queue.symptoms
            self._try("expiry", symptoms.check_expiry)
            self._try("silence", lambda: symptoms.check_silence(self.tickets.issued, now))
            self._try("range", lambda: symptoms.check_range(self.host.outcomes))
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
        policy = Policy(site, Ticks(site, host.arms))
        self.neighbourhood.leave()
        host.restore(self.host.state())
        host.outcomes = self.host.outcomes
        host.count(self.neighbourhood.site_counter.count)
        policy.follow(host, host.chances())
        policy.resume([self.policy.arms.keys, self.policy.steady.x], host.chances())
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

    def save(self, closed: bool = False) -> None:
        if self._store is None:
            return
        with self.report_queue.lock:
            state = self._store.place() | self.report_queue.state()
        state |= {
            "identity": identity(self.site),
            "host": self.host.state(),
            "site_hashes": self.neighbourhood.site_counter.ages,
            "salt": self.salt.value,
            "steady": [self.policy.arms.keys, self.policy.steady.x],
            "epsilon": self._least_epsilon,
            "warm_start": self._warm_start,
        }
        self._store.save(state, sealed=bool(self.site.noise), closed=closed)
        self._saved_releases = self.host.releases
