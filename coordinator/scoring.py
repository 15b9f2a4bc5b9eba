"""Who counts when a run is scored: the agents that never lie, in the rounds when they are present.

The global loss of a round is the mean over those agents, each weighed as the aim says. Each is
compared with the best single arm of its own rounds.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedftrl.base.arrays import Bools, Floats
from fedftrl.base.errors import InputError
from fedftrl.environments.environment import HasOwnLosses, LossModel
from fedftrl.environments.streams import RoundByRound
from fedftrl.topology.faults.membership import Presence


@dataclass(frozen=True, eq=False)
class Counted:
    stretches: list[tuple[slice, Bools]]
    """Rounds, from 0, and the (V,) agents that count in them."""

    @classmethod
    def of(cls, liars: list[int], presence: Presence | None, agents: int, rounds: int) -> "Counted":
        honest = np.ones(agents, dtype=bool)
        honest[liars] = False
        stretches = presence.stretches(rounds) if presence else [(slice(0, rounds), honest)]
        stretches = [(span, present & honest) for span, present in stretches]
        if not any(counted.any() for _, counted in stretches):
            raise InputError(
                "faults: every agent lies or is absent, so there is no regret to count"
            )
        return cls(stretches)

    def own_losses(self, environment: HasOwnLosses) -> Iterator[tuple[slice, Bools, Floats]]:
        """Some rounds, the agents that count in them, and their (rounds or 1, V, K) means."""
        for spell, means in environment.own_losses():
            for span, counted in self.stretches:
                first, stop = max(spell.start, span.start), min(spell.stop, span.stop)
                if first < stop:
                    within = slice(first - spell.start, stop - spell.start)
                    yield slice(first, stop), counted, means if len(means) == 1 else means[within]

    def global_losses(self, environment: LossModel, weights: Floats) -> Floats:
        """(T, K), and 0 in a round in which nobody counts."""
        if isinstance(environment, RoundByRound):
            return self._in_one_pass(environment, weights)
        if all(counted.all() for _, counted in self.stretches) and not np.ptp(weights):
            return environment.global_losses()
        losses = np.zeros((self.stretches[-1][0].stop, len(environment.arm_names)))
        for span, counted in self.stretches:
            for weight in np.unique(weights[counted & (weights > 0)]):
                alike = np.flatnonzero(counted & (weights == weight))
                share = weights[alike].sum() / weights[counted].sum()
                losses[span] += share * environment.global_losses(alike)[span]
        return losses

    def _in_one_pass(self, environment: RoundByRound, weights: Floats) -> Floats:
        losses = np.zeros((environment.rounds, len(environment.arm_names)))
        for rounds, counted, means in self.own_losses(environment):
            if weights[counted].any():
                losses[rounds] = np.average(means, axis=1, weights=np.where(counted, weights, 0))
        return losses
