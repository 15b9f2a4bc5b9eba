"""The local engine: one block that holds every agent, in this process."""

import os
import socket

from fedftrl.agents.gossip.shortcut.gossip import Shortcut
from fedftrl.agents.rounds import Report, Rounds
from fedftrl.agents.transport.transport import InProcess
from fedftrl.coordinator.engine import Accounts, BlockLocation
from fedftrl.coordinator.plan import Plan
from fedftrl.coordinator.waiting import Metered, Prediction


def local_host(plan: Plan, prediction: Prediction | None = None) -> Rounds:
    if not plan.sends_messages:
        briefing = plan.briefing(plan.everyone, None)
        return Rounds(
            briefing, lambda block: Shortcut(block, plan.mixing, plan.network, plan.pairing)
        )
    (briefing,) = plan.briefings([plan.everyone])
    assert briefing.links is not None
    if prediction is None or not prediction.needs_sizes:
        return Rounds.with_messages(briefing, InProcess(briefing.links))
    host = Rounds.with_messages(briefing, Metered(briefing.links, prediction))
    host.keep("prediction", prediction.memory())
    return host


class LocalEngine:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.blocks = [plan.everyone]
        self._locations = [
            BlockLocation(plan.everyone.tolist(), socket.gethostname(), "local", os.getpid(), None)
        ]

    def start(self, saved: list[bytes] | None) -> list[BlockLocation]:
        self._prediction = Prediction.of(self._plan)
        self._host = local_host(self._plan, self._prediction)
        if saved is not None:
            self._host.load(saved[0])
        return self._locations

    def play(self, first: int, last: int, killed: list[int]) -> list[Report]:
        report = self._host.play(first, last)
        if self._prediction:
            self._prediction.catch_up(last)
        return [report]

    def save(self) -> list[bytes]:
        return [self._host.save()]

    def accounts(self) -> Accounts:
        predicted = self._prediction.seconds if self._prediction else None
        return Accounts(self._host.gossip.tally(), self._locations, predicted_s=predicted)
