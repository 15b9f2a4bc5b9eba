"""Who counts when a run is scored: the agents that never lie, in the rounds when they are present.

The global loss of a round is the mean over those agents, each weighed as the aim says. Each is
compared with the best single arm of its own rounds.
"""

from dataclasses import dataclass

import numpy as np

from fedftrl.base.arrays import Actions, Bools, Floats
from fedftrl.base.errors import InputError
from fedftrl.coordinator.regret import Regret, count_regret
from fedftrl.environments.environment import LossModel
from fedftrl.topology.faults.fault import Fault
from fedftrl.topology.faults.lie import Lie
from fedftrl.topology.faults.membership import Presence


@dataclass(frozen=True, eq=False)
class Counted:
    stretches: list[tuple[slice, Bools]]
    """Rounds, from 0, and the (V,) agents that count in them."""

    @classmethod
    def of(
        cls, faults: list[Fault], presence: Presence | None, agents: int, rounds: int
    ) -> "Counted":
        honest = np.ones(agents, dtype=bool)
        for fault in faults:
            if isinstance(fault, Lie):
                honest[fault.agents] = False
        stretches = presence.stretches(rounds) if presence else [(slice(0, rounds), honest)]
        stretches = [(span, present & honest) for span, present in stretches]
        if not any(counted.any() for _, counted in stretches):
            raise InputError(
                "faults: every agent lies or is absent, so there is no regret to count"
            )
        return cls(stretches)

    @property
    def everyone(self) -> bool:
        return all(counted.all() for _, counted in self.stretches)

    def global_losses(self, environment: LossModel, weights: Floats) -> Floats:
        """(T, K), and 0 in a round in which nobody counts."""
        if self.everyone and not np.ptp(weights):
            return environment.global_losses()
        losses = np.zeros((self.stretches[-1][0].stop, len(environment.arm_names)))
        for span, counted in self.stretches:
            for weight in np.unique(weights[counted & (weights > 0)]):
                alike = np.flatnonzero(counted & (weights == weight))
                share = weights[alike].sum() / weights[counted].sum()
                losses[span] += share * environment.global_losses(alike)[span]
        return losses

    def regret(self, global_losses: Floats, actions: Actions) -> Regret:
        """Of the rounds played so far. An agent that never counts has NaN."""
        if self.everyone:
            return count_regret(global_losses, actions)
        lengths = [span.stop - span.start for span, _ in self.stretches]
        histories = np.transpose([counted for _, counted in self.stretches])
        per_agent, groups = np.full(len(histories), np.nan), []
        for history in np.unique(histories[histories.any(axis=1)], axis=0):
            alike = (histories == history).all(axis=1)
            own_rounds = np.repeat(history, lengths)[: len(global_losses), None]
            groups.append(count_regret(global_losses * own_rounds, actions.compress(alike, axis=1)))
            per_agent[alike] = groups[-1].per_agent
        sizes = [len(group.per_agent) for group in groups]
        return Regret(
            mean=np.average([group.mean for group in groups], axis=0, weights=sizes),
            least=np.min([group.least for group in groups], axis=0),
            most=np.max([group.most for group in groups], axis=0),
            uniform=np.average([group.uniform for group in groups], axis=0, weights=sizes),
            per_agent=per_agent,
        )
