"""The actors of one run, and calls to all of them that cannot hang.

While calls are out, the actors are pinged. One that does not answer a ping for `timeout_s` is
frozen, or its node is gone. If all answer but none gets any further, the run has stalled.
"""

import pickle
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ray.exceptions import RayError

from fedftrl.base.arrays import Ints
from fedftrl.base.errors import InputError, RunError, whose
from fedftrl.coordinator.engine import ActorsLost, Overhead
from fedftrl.coordinator.nodes import Node
from fedftrl.coordinator.ray_session import ray
from fedftrl.simulation.actor import AgentActor, Failure

_SLICE_S = 0.25
_PING_EVERY_S = 2.0
_BOOT_S = 60.0
_STALL_TIMEOUTS = 6

_Actor: Any = ray.remote(num_cpus=0, max_concurrency=3, enable_task_events=False)(AgentActor)  # type: ignore[call-overload]

Call = tuple[Any, ...]
"""(method, *arguments)"""


@dataclass(eq=False)
class Member:
    agents: Ints
    node: Node
    handle: Any
    booted: bool = False
    lost: bool = False
    pending: Any = None
    ping: Any = None
    pinged_at: float = 0.0
    round: int = 0
    awaited: Sequence[int] = ()

    def __str__(self) -> str:
        where = "" if self.node.on_loopback else f" on {self.node}"
        return f"{whose(self.agents)}{where}"


class ActorGroup:
    def __init__(self, size: int, timeout_s: float, longest_wait_s: float) -> None:
        self.members: list[Member | None] = [None] * size
        self.overhead = Overhead()
        self._timeout_s = timeout_s
        self._stall_s = _STALL_TIMEOUTS * timeout_s + 2 * longest_wait_s
        self._clock = 0.0
        """Seconds spent waiting. It stands still while the driver itself is suspended."""

    def create(self, block: int, agents: Ints, node: Node) -> None:
        handle = _Actor.options(scheduling_strategy=node.affinity).remote()
        self.members[block] = Member(agents, node, handle)

    @property
    def present(self) -> list[Member]:
        return [member for member in self.members if member is not None]

    def ask(self, calls: Sequence[Call], when: str) -> list[Any]:
        """Make one call on each actor, and return the answers. `when` goes into any message."""
        members = self.present
        for member, call in zip(members, calls, strict=True):
            member.pending, member.ping = self._call(member, call), None
            member.pinged_at = self._clock
        answers: dict[Member, Any] = {}
        moved_at = self._clock
        while len(answers) < len(members):
            busy = [member for member in members if member not in answers]
            for member in self._wait(busy):
                answers[member] = self._answer(member, when)
                moved_at = self._clock
            busy = [member for member in busy if member not in answers]
            if self._ping(members if busy else [], when):
                moved_at = self._clock
            if busy:
                self._check_progress(busy, self._clock - moved_at, when)
        return [answers[member] for member in members]

    def _call(self, member: Member, call: Call) -> Any:
        self.overhead.calls += 1
        self.overhead.bytes_sent += _size(call)
        return member.handle.call.remote(*call)

    def _wait(self, busy: list[Member]) -> list[Member]:
        began = time.monotonic()
        ready = _ready([member.pending for member in busy], _SLICE_S)
        self._clock += min(time.monotonic() - began, 4 * _SLICE_S)
        return [member for member in busy if member.pending in ready]

    def _answer(self, member: Member, when: str) -> Any:
        reference, member.pending = member.pending, None
        answer = self._fetch(member, reference, when)
        member.booted = True
        if isinstance(answer, Failure):
            if answer.bad_input:
                raise InputError(answer.message)
            raise RunError(f"{member}: {answer.message}")
        return answer

    def _fetch(self, member: Member, reference: Any, when: str) -> Any:
        try:
            answer = ray.get(reference)
        except RayError:
            member.lost = True
            raise ActorsLost(f"the process of {member} died {when}") from None
        self.overhead.bytes_received += _size([answer])
        return answer

    def _ping(self, members: list[Member], when: str) -> bool:
        """Keep the pings going. Returns whether any actor has reached a later round."""
        out = [member.ping for member in members if member.ping is not None]
        ready = _ready(out, 0)
        moved, due = False, self._clock - min(_PING_EVERY_S, self._timeout_s / 2)
        for member in members:
            if member.ping in ready:
                reference, member.ping = member.ping, None
                reached, member.awaited = self._fetch(member, reference, when)
                moved |= reached != member.round
                member.round = reached
            elif member.ping is None and member.booted and member.pinged_at < due:
                member.ping, member.pinged_at = self._call(member, ("ping",)), self._clock
        silent = [m for m in members if m.ping and self._clock - m.pinged_at > self._timeout_s]
        for member in silent:
            member.lost = True
        if silent:
            others = f" (and {len(silent) - 1} more actors)" if silent[1:] else ""
            raise ActorsLost(f"{silent[0]}{others} gave no answer for {self._timeout_s:g} s {when}")
        return moved

    def _check_progress(self, busy: list[Member], still_s: float, when: str) -> None:
        booting = [member for member in busy if not member.booted]
        if booting and still_s > max(_BOOT_S, self._stall_s):
            for member in booting:
                member.lost = True
            raise ActorsLost(f"the actor of {booting[0]} did not start within {still_s:.0f} s")
        if not booting and still_s > self._stall_s:
            last = min(busy, key=lambda member: (member.round, len(member.awaited)))
            doing = f"waited for {whose(last.awaited)}" if last.awaited else "computed"
            when = f"in round {last.round}" if last.round else when
            raise ActorsLost(f"{last} has {doing} for {still_s:.0f} s {when} (engine.timeout_s)")

    def regroup(self) -> None:
        """Stop every actor's work. Those that are lost, or will not stop, are dismissed."""
        living = [member for member in self.present if not member.lost]
        owed = {
            member: [self._call(member, ("halt",)), *filter(None, [member.pending])]
            for member in living
        }
        references = [reference for own in owed.values() for reference in own]
        ready = _ready(references, self._timeout_s)
        for member, own in owed.items():
            try:
                member.lost = not ready.issuperset(own)
                if not member.lost:
                    ray.get(own)
            except RayError:
                member.lost = True
        for block, present in enumerate(self.members):
            if present is not None and present.lost:
                self.dismiss(block)

    def dismiss(self, block: int) -> None:
        member, self.members[block] = self.members[block], None
        if member is not None:
            with suppress(RayError):
                ray.kill(member.handle)


def _ready(calls: list[Any], within_s: float) -> set[Any]:
    return set(ray.wait(calls, num_returns=len(calls), timeout=within_s)[0]) if calls else set()


def _size(values: Sequence[Any]) -> int:
    return sum(len(v if isinstance(v, bytes) else pickle.dumps(v)) for v in values)
