"""An algorithm under traffic: uneven requests, unavailable arms and feedback out of order.

Each agent has a few slots for requests and for outcomes, so that all inputs have one row an agent.
A slot's turn orders it among the whole block's, and is 0 where the slot is empty.
"""

import numpy as np

from fedftrl.agents.algorithm import Feedback, Requests
from fedftrl.base.arrays import Floats, Ints
from fedftrl.conformance.players import ROUNDING, AlgorithmPlayer, ConformanceError, Inputs, Outputs

_SLOTS = 4


class TrafficPlayer(AlgorithmPlayer):
    tolerance = ROUNDING  # other rows' requests change the arrays' sizes
    under_traffic = True

    def _draw(self, luck: np.random.Generator) -> Inputs:
        """Outcomes bear no relation to this round's requests, as late ones do not."""
        world = self._block.world
        slots = 2, world.agents, _SLOTS  # of requests, and of outcomes
        rates = np.geomspace(0.8, 0.05, world.agents)[:, None]
        busy = np.where(luck.random((2, 1, 1)) < 0.9, rates, 0)
        turns = luck.uniform(1, 2, slots)
        turns[luck.random(slots) >= busy] = 0
        arms = luck.integers(world.arms, size=slots)
        available = luck.random((*slots, world.arms)) < 0.6
        available |= arms[..., None] == np.arange(world.arms)
        contexts = luck.normal(size=(*slots, world.features))
        chances = luck.uniform(0.1, 1, slots[1:])
        losses = luck.normal(np.linspace(0.1, 0.9, world.arms)[arms[1]], 0.25).clip(0, 1)
        return [*turns, *available, *contexts, arms[1], chances, losses]

    def _act(self, t: int, inputs: Inputs) -> Outputs:
        asking, hearing, allowed, was_allowed, contexts, old_contexts, *outcomes = inputs
        asked, heard, features = _in_turn(asking), _in_turn(hearing), self._block.world.features

        def decide(slots: tuple[Ints, ...]) -> Floats:
            available = allowed[slots] if t % 4 else None
            requests = Requests(slots[0], available, contexts[slots] if features else None)
            return self._host.decide(t, requests)

        chances = np.zeros(allowed.shape)
        chances[asked] = decide(asked)
        lasting = [*self.memory, *(channel.pending for channel in self._block.channels)]
        before, again = [array.copy() for array in lasting], tuple(a[::-2] for a in asked)
        if not np.allclose(decide(again), chances[again], ROUNDING, ROUNDING):
            raise self._lasts(f"some of round {t}'s requests get other chances when asked again")
        for array, earlier in zip(lasting, before, strict=True):
            if not np.allclose(array, earlier, ROUNDING, ROUNDING):
                raise self._lasts(f"its state or a channel changes when round {t} is asked again")
        arms, probabilities, losses = (array[heard] for array in outcomes)
        old = old_contexts[heard] if features else None
        self._host.learn(
            t, Feedback(heard[0], arms, probabilities, losses, old, was_allowed[heard])
        )
        return {"the chance of an arm": chances}

    def _lasts(self, evidence: str) -> ConformanceError:
        cure = "decide for each request on its own, and change state and channels only in learn"
        fault = f" has a decide that depends on what else is asked: {evidence}; {cure}"
        return ConformanceError(str(self._plugin.fault(fault)))


def _in_turn(turns: Floats) -> tuple[Ints, ...]:
    """The rows and slots that are filled."""
    filled = np.nonzero(turns)
    return tuple(places[turns[filled].argsort()] for places in filled)
