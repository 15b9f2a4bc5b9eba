"""`fedftrl.Agent`: one live site."""

import atexit
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, Self, SupportsFloat

import numpy as np

from fedftrl.base.errors import RunError
from fedftrl.base.system import in_a_forked_child
from fedftrl.live.arms import KEY_BITS, without_groups
from fedftrl.live.estimates import holdout_gain, own_beliefs, standings
from fedftrl.live.neighbourhood import Link
from fedftrl.live.site import SiteFile
from fedftrl.live.site_reader import SiteLike
from fedftrl.live.sockets import SiteSockets, Sockets
from fedftrl.live.tally import BUCKETS
from fedftrl.live.worker import Worker

_LONGEST_WAIT_S = 0.1
_CLOSED = "this agent is closed"
_FORKED = (
    "this agent belongs to the process that made it; make one after the fork, or share one "
    "through `fedftrl serve`"
)


class Choice(NamedTuple):
    arm: int
    name: str
    probability: float
    """That of this arm, at the time of the choice."""
    ticket: str
    """Give it to `report`, with the outcome."""


class ManualClock:
    """A clock for tests. Agents that are given it have no thread, and work when it advances."""

    def __init__(self, now: float = 0.0) -> None:
        self.now = now
        """Seconds since 1970."""
        self.agents: list[Callable[[], None]] = []

    def __call__(self) -> float:
        return self.now

    def advance(self, seconds: float) -> None:
        self.now += seconds
        for work in tuple(self.agents):
            work()


class Agent:
    """A site that learns with its neighbours, on a thread of its own, until it is closed.

    `site` is a site file, or a dict of the same keys. With a `ManualClock` there is no thread.
    """

    def __init__(
        self,
        site: SiteLike,
        *,
        clock: ManualClock | None = None,
        sockets: Callable[[SiteFile, int], Sockets] = SiteSockets,
    ) -> None:
        self._closing = threading.Lock()
        self._unusable: str | None = None
        """Why it can no longer choose, if so."""
        in_a_forked_child(self, Agent._disown)
        self._time, steady = (time.time, time.monotonic) if clock is None else (clock, clock)
        with ExitStack() as stack:
            worker = self._worker = Worker(site, sockets, self._time, stack)
            self.name, self._features = worker.site.name, worker.site.features
            self._learns_from_contexts = bool(worker.site.learnt_features)
            started = steady()
            self._uptime: Callable[[], float] = lambda: steady() - started
            stack.callback(worker.save, closed=True)
            if clock is None:
                thread = threading.Thread(target=self._run, name="fedftrl-live", daemon=True)
                thread.start()
                stack.callback(thread.join)
                atexit.register(self.close)
                stack.callback(atexit.unregister, self.close)
            else:
                clock.agents.append(work := partial(worker.work, self._uptime))
                stack.callback(clock.agents.remove, work)
            self._stack = stack.pop_all()

    @property
    def arms(self) -> tuple[str, ...]:
        return self._worker.policy.arms.names

    def choose(
        self,
        arms: Iterable[str | int] | None = None,
        user: str | int | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Choice:
        """An arm, among `arms` if they are given. A `user` gets the same one at every site and
        call, as far as the probabilities allow. A `context` has a value, or None, for each of the
        site's features. It waits for neither the network nor the disk."""
        if self._unusable:
            raise RunError(self._unusable)
        worker = self._worker
        policy = worker.policy
        hashed = None if user is None else worker.salt.user(user)
        distribution = policy.overall if arms is None else policy.among(arms)
        numbers: Sequence[float] = ()
        if context is not None or self._features.width:
            checked = self._features.one(context)
            if self._learns_from_contexts:
                numbers, distribution = checked, policy.given(checked, distribution)
        if user is None and not policy.holdout:
            arm, group = bisect_right(distribution.bounds, worker.dice.random()), 0
            probability, key = distribution.probabilities[arm], policy.arms.keys[arm]
        else:
            arm, probability, group = policy.assign(distribution, hashed, worker.dice.random)
            key = policy.arms.keys[arm] | group << KEY_BITS
        now = self._time()
        serial, ticket = worker.tickets.issue(key, probability, now, numbers)
        if worker.decisions:
            who = "" if user is None else worker.salt.pseudonym(user)
            asked = None if context is None else self._features.plain(context)
            choice = policy.arms, arm, probability, now, distribution, asked
            held_out = "true" if group > BUCKETS else ""
            worker.decisions.unwritten[serial] = *choice, f"{who},{held_out}"
        return tuple.__new__(Choice, (arm, policy.arms.names[arm], probability, ticket))

    def report(
        self,
        ticket: str,
        loss: SupportsFloat | None = None,
        *,
        reward: SupportsFloat | None = None,
        event: str | None = None,
    ) -> None:
        """The loss of a choice, or its reward, in the site's units. Where a ticket takes several
        rewards, `event` names this one. A bad value raises `InputError`, and a ticket that is
        unknown, expired or reported already raises `TicketError`. Neither changes anything."""
        if self._unusable:
            raise RunError(self._unusable)
        self._worker.report_queue.report(ticket, loss, reward, event, self._time())

    def status(self) -> dict[str, Any]:
        """Plain data. Its counts are since this start."""
        worker = self._worker
        site, host, neighbourhood = worker.site, worker.host, worker.neighbourhood
        policy, symptoms, scale = worker.policy, worker.report_queue.symptoms, site.scale
        choices, reports = without_groups(worker.tickets.by_arm), without_groups(symptoms.reports)
        keys = policy.arms.keys
        probabilities = policy.probabilities().tolist()
        if self._learns_from_contexts and any(made := [choices[key] for key in keys]):
            probabilities = (np.array(made) / sum(made)).tolist()
        size = site.noise and site.noise.on_contexts
        shared, control = policy.beliefs(host.tally), policy.control or 0
        beliefs = (
            (shared[0], neighbourhood.doubt * shared[1]) if shared else own_beliefs(host.tally)
        )
        standing, winner = standings(beliefs, host.tally.offered.max(), control, scale)
        arms = zip(policy.arms.names, keys, probabilities, standing, strict=True)
        count, total = sum(reports.values()), symptoms.total
        lost = count * scale.high - total if scale.unit == "reward" else total
        held_on = None if policy.control is None else policy.arms.names[control]
        held_out = {"share": policy.holdout, "arm": held_on}
        return {
            "name": self.name,
            "algorithm": site.algorithm,
            "aim": site.options.aim,
            "privacy": site.noise
            and {"noise": site.noise.kind, "epsilon": site.noise.epsilon}
            | ({"delta": size.delta} if size else {}),
            "estimates": "network" if shared else "site",
            "unit": scale.unit,
            "control": policy.arms.names[control],
            "winner": None if winner is None else policy.arms.names[winner],
            "arms": [
                {"name": name, "probability": p, "choices": choices[key]}
                | {"reports": reports[key], **estimate}
                for name, key, p, estimate in arms
            ],
            "choices": worker.tickets.issued,
            "reports": count,
            "total_loss": lost,
            **({"total_reward": total} if scale.unit == "reward" else {}),
            "clipped": symptoms.clipped,
            "expired": symptoms.expired,
            "wait_s": host.wait_s,
            "holdout": held_out | holdout_gain(host.tally, scale) if policy.holdout else None,
            "age": host.age,
            "sites": neighbourhood.site_counter.count,
            "counts": host.counts,
            "neighbours": [self._described(link) for link in neighbourhood.links.values()],
            "rejected_frames": neighbourhood.rejected,
            "troubles": list(worker.troubles.now.values()),
        }

    def _described(self, link: Link) -> dict[str, Any]:
        return {
            "name": link.neighbour.name,
            "state": "linked" if link.session else "refused" if link.refusal else "silent",
            "reason": link.refusal,
            "heard_s_ago": None if link.heard_at is None else self._uptime() - link.heard_at,
            "bytes_sent": link.bytes_sent,
            "bytes_received": link.bytes_received,
        }

    def close(self) -> None:
        """Save, and let go of the port and the state."""
        if self._unusable == _FORKED:
            return
        with self._closing:
            self._unusable = _CLOSED
            with self._worker.report_queue.lock:
                self._worker.report_queue.open = False
            self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> None:
        worker = self._worker
        while not self._unusable:
            try:
                wait_s = min(_LONGEST_WAIT_S, worker.until_the_next_tick(self._uptime()))
                worker.work(self._uptime, wait_s)
                worker.troubles.clear("work")
            except Exception as error:  # choices go on, and nobody waits for this thread
                worker.troubles.note("work", error)
                time.sleep(_LONGEST_WAIT_S)

    def _disown(self) -> None:
        self._unusable = self._unusable or _FORKED
