"""The local engine: one block that holds every agent, in this process."""

import os
import socket
import time

import numpy as np

from fedftrl.coordinator.engine import Accounts, BlockLocation
from fedftrl.coordinator.plan import Plan
from fedftrl.coordinator.stretches import Stretches
from fedftrl.coordinator.waiting import OnTheClock, SimulatedClock
from fedftrl.simulation.rounds import Report, Rounds
from fedftrl.simulation.shortcut.whole_graph import Shortcut
from fedftrl.simulation.transport.transport import InProcess


def local_host(plan: Plan, clock: SimulatedClock | None = None) -> Rounds:
    if not plan.sends_messages:
        briefing = plan.briefing(plan.everyone, None)
        return Rounds(
            briefing, lambda block: Shortcut(block, plan.mixing, plan.network, plan.pairing)
        )
    (briefing,) = plan.briefings([plan.everyone])
    assert briefing.links is not None
    if clock is None or not clock.needs_messages:
        return Rounds.with_messages(briefing, InProcess(briefing.links))
    host = Rounds.with_messages(briefing, OnTheClock(briefing.links, clock))
    host.memory["prediction"] = clock.memory()
    return host


class LocalEngine:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.blocks = [plan.everyone]
        self._locations = [
            BlockLocation(plan.everyone.tolist(), socket.gethostname(), "local", os.getpid(), None)
        ]

    def start(self, saved: list[bytes] | None) -> list[BlockLocation]:
        self._clock = SimulatedClock.of(self._plan)
        self._stretches = Stretches(self._plan, self.blocks) if self._plan.in_stretches else None
        if self._stretches:
            (briefing,) = self._stretches.briefings()
            assert briefing.links is not None
            self.host = Rounds.with_messages(briefing, InProcess(briefing.links))
        else:
            self.host = local_host(self._plan, self._clock)
        if saved is not None:
            self.host.load(saved[0])
        return self._locations

    def play(self, first: int, last: int, killed: list[int]) -> list[Report]:
        if self._stretches:
            return [self._in_stretches(self._stretches, first, last)]
        report = self.host.play(first, last)
        if self._clock:
            self._clock.catch_up(last)
        return [report]

    def _in_stretches(self, stretches: Stretches, first: int, last: int) -> Report:
        reports, began = [], time.perf_counter()
        for start in range(first, last + 1, stretches.length):
            stop = min(last, start + stretches.length - 1)
            (stretch,) = stretches.between(start, stop)
            self.host.relink(stretch, InProcess(stretch.links))
            before = time.perf_counter() - began
            report = self.host.play(start, stop)
            reports.append((report.actions, report.seconds + before, report.x, report.metrics))
        actions, seconds, x, metrics = zip(*reports, strict=True)
        trace = np.concatenate(x) if self._plan.trace else None
        return Report(
            np.concatenate(actions), np.concatenate(seconds), trace, np.concatenate(metrics)
        )

    def save(self) -> list[bytes]:
        return [self.host.save()]

    def accounts(self) -> Accounts:
        predicted = self._clock.seconds if self._clock else None
        return Accounts(self.host.gossip.tally(), self._locations, predicted_s=predicted)
