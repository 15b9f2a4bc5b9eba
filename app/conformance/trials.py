"""Records two runs of a plug-in, then replays them in ways that must change nothing.

    replay                                        a difference shows
    again, just as it was                         randomness that is not keyed
    with a new object, restored, in every round   state that is not declared
    with some rows from each run                  a row that reads another
    with each agent alone                         the same, by its place or the block's size

Each replay varies one thing more than those before it, so the first to fail names the fault.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedftrl.base.arrays import Bools, Ints, Keys
from fedftrl.base.draws import agent_keys, generator
from fedftrl.base.errors import InputError
from fedftrl.conformance import inventory
from fedftrl.conformance.players import ROUNDING, ConformanceError, Inputs, Outputs, Player, Subject


@dataclass(frozen=True)
class _Script:
    """A run of all agents, or some rows of one. The lists go by round."""

    agents: Ints
    keys: Keys
    inputs: list[Inputs]
    outputs: list[Outputs]

    def alone(self, agent: int) -> "_Script":
        row = slice(agent, agent + 1)
        return _Script(
            self.agents[row],
            self.keys[row],
            [[array[row] for array in inputs] for inputs in self.inputs],
            [{name: array[row] for name, array in outputs.items()} for outputs in self.outputs],
        )

    def spliced(self, other: "_Script", theirs: Bools) -> "_Script":
        def splice(own: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
            return np.where(theirs, others.T, own.T).T

        return _Script(
            self.agents,
            splice(self.keys, other.keys),
            [list(map(splice, a, b)) for a, b in zip(self.inputs, other.inputs, strict=True)],
            [
                {name: splice(a[name], b[name]) for name in a if name in b}
                for a, b in zip(self.outputs, other.outputs, strict=True)
            ],
        )


class Trials:
    def __init__(self, subject: Subject, player: Callable[[Subject, Ints, Keys], Player]) -> None:
        self._subject, self._kind, self._player = subject, subject.kind, player
        self._agents, self._rounds = np.arange(subject.world.agents), subject.world.rounds

    def _start(self, script: _Script) -> Player:
        return self._player(self._subject, script.agents.copy(), script.keys)

    def run(self) -> None:
        first, second = self._record(0), self._record(1)
        if found := self._replay(first):
            raise self._unkeyed(f"{found} when the same run is played twice")
        self._restart_every_round(first)
        # Splitting by each bit of the agents' numbers separates every pair at least once.
        for bit in range((len(self._agents) - 1).bit_length()):
            spliced = first.spliced(second, self._agents >> bit & 1 == 1)
            if found := self._replay(spliced, self._last.tolerance):
                raise self._crosstalk(f"{found} when only other agents' inputs change")
        own_generators = inventory.makes_generators(self._kind)
        for agent in self._agents.tolist():
            try:
                found = self._replay(first.alone(agent), ROUNDING)
            except InputError as error:
                raise self._crosstalk(f"alone in its block, it fails with {error}") from error
            if found:
                fault = self._unkeyed if own_generators else self._crosstalk
                raise fault(f"{found} when the agent is alone in its block, as in an actor")
        if own_generators and not self._replay(replace(first, keys=second.keys)):
            raise self._unkeyed("it makes a generator of its own, which the seed does not reach")

    def _record(self, seed: int) -> _Script:
        script = _Script(self._agents, agent_keys(seed, "conformance", self._agents), [], [])
        luck, shared = generator(seed, "conformance"), inventory.of_class(self._kind)
        player = self._last = self._start(script)
        for t in range(1, self._rounds + 1):
            script.inputs.append(player.next_inputs(luck))
            script.outputs.append(player.play(t, script.inputs[-1]))
            if t.bit_count() == 1 or t == self._rounds:  # a module's data can be large
                self._refuse(inventory.changed(shared, inventory.of_class(self._kind)), t)
        return script

    def _replay(self, script: _Script, tolerance: float = 0) -> str | None:
        """The first output that differs from the script's."""
        player = self._start(script)
        for t, inputs in enumerate(script.inputs, 1):
            if found := _difference(script, t, player.play(t, inputs), tolerance):
                return found
        return None

    def _restart_every_round(self, script: _Script) -> None:
        """Compare one lasting instance with a new one that is restored from a checkpoint each
        round."""
        lasting = self._start(script)
        for t, inputs in enumerate(script.inputs, 1):
            fresh = self._start(script)
            for array, saved in zip(fresh.memory, lasting.memory, strict=True):
                array[:] = saved
            both = fresh, lasting
            carried = inventory.changed(*map(inventory.of_instance, both))
            lasting.play(t, inputs)
            try:
                found = _difference(script, t, fresh.play(t, inputs), 0)
            except InputError as error:
                found = f"it fails with {error}"
            if found and not any(item.random for item in carried.values()):
                lost = f", which loses {', '.join(list(carried)[:4])}" if carried else ""
                raise self._undeclared(f"{found} after a recovery{lost}")
            self._refuse(
                carried if found else inventory.changed(*map(inventory.of_instance, both)), t
            )

    def _refuse(self, changes: inventory.Inventory, t: int) -> None:
        for name, item in changes.items():
            if item.random:
                raise self._unkeyed(f"it draws from {name} by round {t}")
            raise self._undeclared(f"{name} has changed by round {t}, and no checkpoint holds it")

    def _unkeyed(self, evidence: str) -> ConformanceError:
        cure = f"draw from {self._last.dice} alone"
        return self._subject.breach(f"has randomness that is not keyed: {evidence}; {cure}")

    def _undeclared(self, evidence: str) -> ConformanceError:
        cure = self._last.cure_for_state
        return self._subject.breach(f"has state that is not declared: {evidence}; {cure}")

    def _crosstalk(self, evidence: str) -> ConformanceError:
        cure = "reduce along axis=1 only, and tell agents apart by their numbers, not their rows"
        return self._subject.breach(f"has a row that reads another row: {evidence}; {cure}")


def _difference(script: _Script, t: int, outputs: Outputs, tolerance: float) -> str | None:
    for name, expected in script.outputs[t - 1].items():
        got = outputs.get(name)
        if got is None or got.shape != expected.shape:
            return f"{name} has another shape in round {t}"
        if not np.array_equal(got, expected):
            same = np.isclose(got, expected, rtol=tolerance, atol=tolerance * 1e-3)
            if len(rows := np.nonzero(~same)[0]):
                return f"for agent {script.agents[rows[0]]} in round {t}, {name} changes"
    return None
