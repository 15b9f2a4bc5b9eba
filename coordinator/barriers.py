"""The coordinator's loop: barriers, checkpoints, and rolling back when actors are lost."""

import time
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from fedftrl.base.arrays import Actions, Floats
from fedftrl.base.errors import RunError
from fedftrl.coordinator.checkpoints import Checkpoint
from fedftrl.coordinator.engine import Accounts, ActorsLost, BlockLocation, Engine
from fedftrl.coordinator.plan import Plan
from fedftrl.topology.faults.crash import Kill

_CHECKPOINT_SHARE = 0.03
"""Checkpoints are spaced out further where they would take more than this share of the time."""
_SHOW_EVERY_S = 2.0
"""The rounds so far are shown this often, or as often as checkpoints, and within the same share."""


class Watcher:
    """Is told how a run or sweep goes. This one says nothing; override what you need."""

    def stage(self, text: str) -> None:
        """Work that has no rounds to count."""

    def advance(self, done: int, total: int, on_best_arm: float) -> None:
        """A barrier was passed. The share `on_best_arm` is NaN in a world that reacts."""

    def note(self, text: str) -> None:
        """Something that the user should know."""

    def ended(self, done: int, total: int, failed: int) -> None:
        """Called before a sweep's first run, and after each. `done` counts the failed runs too."""


@dataclass
class RecoveryLog:
    """What must outlive a rollback, and so stays outside the checkpoints."""

    recoveries: int = 0
    kills_fired: list[int] = field(default_factory=list)


class Archive(Protocol):
    """Lets a run outlive its driver."""

    def store(self, checkpoint: Checkpoint) -> None: ...
    def record(self, recovery_log: RecoveryLog, locations: list[BlockLocation]) -> None: ...
    def show(self, so_far: "Outcome") -> None: ...


@dataclass(frozen=True)
class Outcome:
    actions: Actions
    seconds: Floats
    """(T,) when each round ended, from the start of the first. Recoveries are in it."""
    x: Floats | None
    metrics: Floats
    """(T, M) the agents' mean of each metric that a plug-in declares."""
    accounts: Accounts
    recoveries: int
    startup_s: float
    checkpoints: int
    checkpoints_s: float


class Coordinator:
    def __init__(
        self,
        plan: Plan,
        engine: Engine,
        watcher: Watcher,
        archive: Archive | None = None,
        resumed: Checkpoint | None = None,
        recovery_log: RecoveryLog | None = None,
    ) -> None:
        world = plan.world
        self._plan, self._engine, self._watcher, self._archive = plan, engine, watcher, archive
        self._recovery_log = recovery_log or RecoveryLog()
        self._actions = plan.demand.empty()
        self._seconds = np.empty(world.rounds)
        self._x = np.empty((world.rounds, world.agents, world.arms)) if plan.trace else None
        self._metrics = np.empty((world.rounds, len(plan.declared.metrics)))
        self._real = plan.engine.kind == "ray"
        self._locations: list[BlockLocation] = []
        self._done = self._saved_round = 0
        self._saved: list[bytes] | None = None
        self._checkpoints, self._checkpoints_s = 0, 0.0
        self._origin: float | None = None
        self._show_every_s = min(_SHOW_EVERY_S, plan.engine.checkpoint_every_s)
        if resumed is not None:
            self._saved_round, self._saved = resumed.round, resumed.states
            self._actions[: len(resumed.actions)] = resumed.actions
            self._seconds[: resumed.round] = resumed.seconds
            if self._x is not None:
                self._x[: resumed.round] = resumed.x
            self._metrics[: resumed.round] = resumed.metrics

    def run(self, started: float) -> Outcome:
        """`started` is the `time.monotonic()` from which start-up counts."""
        allowed = self._plan.engine.max_recoveries
        for used in range(allowed + 1):
            try:
                return self._attempt(started)
            except ActorsLost as lost:
                if used == allowed:
                    why = f"all {allowed} recoveries are used" if allowed else "recovery is off"
                    raise RunError(f"{lost}, and {why} (engine.max_recoveries)") from None
                self._recovery_log.recoveries += 1
                self._record()
                self._watcher.note(f"{lost}; going back to round {self._saved_round + 1}")
                self._watcher.stage("Recovering")
        raise AssertionError

    def _attempt(self, started: float) -> Outcome:
        self._done = self._saved_round
        self._locations = self._engine.start(self._saved)
        self._record()
        self._checkpoint_due = time.monotonic() + self._plan.engine.checkpoint_every_s
        if self._saved is None:
            self._checkpoint()
        if self._origin is None:
            self._startup_s = time.monotonic() - started
            self._origin = time.monotonic() - (self._seconds[self._done - 1] if self._done else 0)
        self._show_due = time.monotonic() + self._show_every_s
        while self._done < self._plan.world.rounds:
            self._play_to_barrier(self._origin)
            if self._done < self._plan.world.rounds:
                if time.monotonic() >= self._checkpoint_due:
                    self._checkpoint()
                if time.monotonic() >= self._show_due:
                    self._show()
        return self._outcome()

    def _outcome(self) -> Outcome:
        return Outcome(
            self._played(),
            self._seconds[: self._done],
            None if self._x is None else self._x[: self._done],
            self._metrics[: self._done],
            self._engine.accounts(),
            self._recovery_log.recoveries,
            self._startup_s,
            self._checkpoints,
            self._checkpoints_s,
        )

    def _play_to_barrier(self, origin: float) -> None:
        plan, first = self._plan, self._done + 1
        killed = self._fire_kills(first)
        every = plan.engine.barrier_every
        before_kills = [kill.round - 1 for kill in self._kills().values() if kill.round > first]
        last = min([plan.world.rounds, (self._done // every + 1) * every, *before_kills])
        began = time.monotonic() - origin
        reports = self._engine.play(first, last, killed)
        span = slice(self._done, last)
        metrics = np.empty((last - self._done, self._metrics.shape[1], plan.world.agents))
        for agents, report in zip(self._engine.blocks, reports, strict=True):
            self._actions[plan.demand.places(span, agents)] = report.actions
            metrics[:, :, agents] = report.metrics.swapaxes(1, 2)
            if self._x is not None:
                self._x[span, agents] = report.x
        self._seconds[span] = began + np.max([report.seconds for report in reports], axis=0)
        self._metrics[span], self._done = metrics.mean(axis=2), last
        self._watcher.advance(last, plan.world.rounds, plan.on_best_arm(self._actions, span))

    def _played(self) -> Actions:
        return self._actions[self._plan.demand.during(slice(0, self._done))]

    def _kills(self) -> dict[int, Kill]:
        """The `kill` faults that have yet to fire, by their place among the faults."""
        return {
            number: fault
            for number, fault in enumerate(self._plan.faults)
            if isinstance(fault, Kill)
            and self._real
            and number not in self._recovery_log.kills_fired
        }

    def _fire_kills(self, t: int) -> list[int]:
        due = {number: kill for number, kill in self._kills().items() if kill.round <= t}
        if due:
            self._recovery_log.kills_fired += due
            self._record()
        return [agent for kill in due.values() for agent in kill.agents]

    def _record(self) -> None:
        if self._archive:
            self._archive.record(self._recovery_log, self._locations)

    def _checkpoint(self) -> None:
        if not self._archive and not (self._real and self._plan.engine.max_recoveries):
            return
        began, done = time.monotonic(), self._done
        self._saved, self._saved_round = self._engine.save(), done
        if self._archive:
            x = None if self._x is None else self._x[:done]
            history = self._played(), self._seconds[:done], x, self._metrics[:done]
            self._archive.store(Checkpoint(done, self._engine.blocks, self._saved, *history))
        cost = time.monotonic() - began
        if done:
            self._checkpoints += 1
            self._checkpoints_s += cost
        self._checkpoint_due = _next_due(self._plan.engine.checkpoint_every_s, cost)

    def _show(self) -> None:
        if self._archive:
            began = time.monotonic()
            self._archive.show(self._outcome())
            self._show_due = _next_due(self._show_every_s, time.monotonic() - began)


def _next_due(interval: float, cost: float) -> float:
    return time.monotonic() + (interval and max(interval, cost / _CHECKPOINT_SHARE))
