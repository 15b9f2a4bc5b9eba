"""`join` and `leave`: an agent is in the run for only some of its rounds.

Unlike a crashed agent, an absent one is not waited for and not counted. These two act together, so
neither plans an effect of its own: `Presence` goes into each block's schedule.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.errors import InputError
from fedftrl.topology.faults.fault import Fault, SuddenFault


@dataclass(frozen=True, kw_only=True)
class Leave(SuddenFault):
    """`round` is the first round in which the agents are absent."""

    arrives: ClassVar[bool] = False


@dataclass(frozen=True, kw_only=True)
class Join(Leave):
    """`round` is the agents' first round. Unless they left earlier, they are absent until then."""

    arrives: ClassVar[bool] = True


@dataclass(frozen=True, eq=False)
class Presence:
    firsts: Ints
    """(n,) the first round of each period in which nobody joins or leaves."""
    present: Bools
    """(n, V)"""

    @classmethod
    def of(cls, faults: list[Fault], agents: int) -> "Presence | None":
        moves = sorted(
            (fault.round, number, fault)
            for number, fault in enumerate(faults)
            if isinstance(fault, Leave)
        )
        if not moves:
            return None
        firsts = np.unique([1, *(t for t, _, _ in moves)])
        present = np.ones((len(firsts), agents), dtype=bool)
        for _, _, fault in reversed(moves):
            present[:, fault.agents] = not fault.arrives
        moved_in = np.zeros(agents, dtype=np.int64)
        for t, number, fault in moves:
            for agent in set(fault.agents):
                if present[-1, agent] == fault.arrives:
                    cause = f"is already {'in' if fault.arrives else 'out of'} the run"
                elif moved_in[agent] == t:
                    cause = "joins and leaves"
                else:
                    continue
                raise InputError(f"faults.{number}.agents: agent {agent} {cause} in round {t}")
            present[firsts.searchsorted(t) :, fault.agents] = fault.arrives
            moved_in[fault.agents] = t
        return cls(firsts, present)

    def stretches(self, rounds: int) -> list[tuple[slice, Bools]]:
        """Each period as a slice of rounds counted from 0, with a (V,) mask of who is present."""
        bounds = [*(self.firsts - 1).tolist(), rounds]
        return [(slice(*bounds[n : n + 2]), present) for n, present in enumerate(self.present)]
