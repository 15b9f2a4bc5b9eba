"""`fedftrl.Agent`: one live site."""

import atexit
import os
import threading
import time
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, Self, SupportsFloat

import numpy as np

from fedftrl.base.errors import RunError
from fedftrl.live.clock import ManualClock
from fedftrl.live.estimates import estimates, own_beliefs
from fedftrl.live.neighbourhood import Link
from fedftrl.live.policy import check_user
from fedftrl.live.site import SiteFile, SiteLike
from fedftrl.live.sockets import SiteSockets, Sockets
from fedftrl.live.worker import Worker

_LONGEST_WAIT_S = 0.1


class Choice(NamedTuple):
    arm: int
    name: str
    probability: float
    """That of this arm, at the time of the choice."""
    ticket: str
    """Give it to `report`, with the loss."""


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
        self._choosing = threading.Lock()
        """Never held for more than a count and a draw."""
        self._closing = threading.Lock()
        self._choices: dict[int, int] = defaultdict(int)
        """By the arm's key."""
        self._process: int | None = os.getpid()
        """None once closed."""
        self._time, steady = (time.time, time.monotonic) if clock is None else (clock, clock)
        with ExitStack() as stack:
            worker = self._worker = Worker(site, sockets, stack)
            self.name, self._features = worker.site.name, worker.site.features
            self._learns_from_contexts = bool(worker.site.learnt_features)
            started = steady()
            self._uptime: Callable[[], float] = lambda: steady() - started
            stack.callback(worker.save)
            if clock is None:
                thread = threading.Thread(target=self._run, name="fedftrl-live", daemon=True)
                thread.start()
                stack.callback(thread.join)
                atexit.register(self.close)
                stack.callback(atexit.unregister, self.close)
            else:
                clock.agents.append(self._work)
                stack.callback(clock.agents.remove, self._work)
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
        call, as far as the probabilities allow. A `context` has a value for each of the site's
        features. It waits for neither the network nor the disk."""
        if self._process != os.getpid():
            raise self._unusable()
        if user is not None:
            check_user(user)
        worker = self._worker
        policy, tickets = worker.policy, worker.tickets
        plain = context is None and not self._features.width
        numbers: Sequence[float] = () if plain else self._features.one(context)
        distribution = policy.overall if arms is None else policy.among(arms)
        if numbers := numbers if self._learns_from_contexts else ():
            distribution = policy.given(numbers, distribution)
        if user is None:
            arm = bisect_right(distribution.bounds, worker.dice.random())
        else:
            arm = distribution.arm_of(user)
        probability = distribution.probabilities[arm]
        key, now = policy.arms.keys[arm], self._time()
        with self._choosing:
            self._choices[key] += 1
            serial = tickets.next
            tickets.next = serial + 1
        if worker.decisions:
            choice = policy.arms, arm, probability, now, distribution, context and dict(context)
            worker.decisions.unwritten[serial] = choice
        ticket = tickets.write(serial, key, probability, now, numbers)
        return tuple.__new__(Choice, (arm, policy.arms.names[arm], probability, ticket))

    def report(
        self, ticket: str, loss: SupportsFloat | None = None, *, reward: SupportsFloat | None = None
    ) -> None:
        """The loss of a choice, or its reward, which is 1 less the loss. A number that is not from
        0 to 1 raises `InputError`, and a ticket that is unknown, expired or reported already raises
        `TicketError`. Neither changes anything."""
        if self._process != os.getpid():
            raise self._unusable()
        self._worker.report_queue.report(ticket, loss, reward, self._time())

    def status(self) -> dict[str, Any]:
        """Plain data. Its counts are since this start."""
        worker = self._worker
        site, host, neighbourhood = worker.site, worker.host, worker.neighbourhood
        policy, queue = worker.policy, worker.report_queue
        reports, losses = Counter(queue.reports.copy()), queue.losses.copy()
        keys, probabilities = policy.arms.keys, policy.overall.probabilities
        if self._learns_from_contexts and any(made := [self._choices.get(k, 0) for k in keys]):
            probabilities = (np.array(made) / sum(made)).tolist()
        size = site.noise and site.noise.on_contexts
        shared = policy.beliefs()
        beliefs = shared or own_beliefs(
            [reports[k] for k in keys], [losses.get(k, 0) for k in keys]
        )
        arms = zip(policy.arms.names, keys, probabilities, estimates(*beliefs), strict=True)
        return {
            "name": self.name,
            "algorithm": site.algorithm,
            "aim": site.aim,
            "privacy": site.noise
            and {"noise": site.noise.kind, "epsilon": site.noise.epsilon}
            | ({"delta": size.delta} if size else {}),
            "estimates": "network" if shared else "site",
            "arms": [
                {"name": name, "probability": p, "choices": self._choices.get(key, 0)}
                | {"reports": reports[key], **estimate}
                for name, key, p, estimate in arms
            ],
            "choices": worker.tickets.issued,
            "reports": reports.total(),
            "total_loss": sum(losses.values(), 0.0),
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
        if self._process not in (None, os.getpid()):
            return
        with self._closing:
            self._process = None
            with self._worker.report_queue.lock:
                self._worker.report_queue.open = False
            self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _work(self) -> None:
        self._worker.work(self._uptime)

    def _run(self) -> None:
        worker = self._worker
        while self._process is not None:
            try:
                wait_s = min(_LONGEST_WAIT_S, worker.until_the_next_tick(self._uptime()))
                worker.work(self._uptime, wait_s)
                worker.troubles.clear("work")
            except Exception as error:  # choices go on, and nobody waits for this thread
                worker.troubles.note("work", error)
                time.sleep(_LONGEST_WAIT_S)

    def _unusable(self) -> RunError:
        if self._process is None:
            return RunError("this agent is closed")
        return RunError(
            "this agent belongs to the process that made it; make one after the fork, or share one "
            "through `fedftrl serve`"
        )
