"""The host of a block of agents: all that learns, in experiments and at live sites alike.

It has no clock and no source of requests. `simulation/rounds.py` drives it through an experiment,
and a live site drives a block of one by its ticks.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Literal, Protocol, TypeVar

import numpy as np

from fedftrl.agents.algorithm import Block, Feedback, Requests
from fedftrl.agents.channels import Channel
from fedftrl.agents.delays import SHARE_OF_EPSILON
from fedftrl.agents.late import Arrears
from fedftrl.agents.privacy.batches import BatchNoise
from fedftrl.agents.privacy.contexts import ContextNoise, OnContexts
from fedftrl.agents.privacy.local import LocalNoise
from fedftrl.agents.recipe import Recipe
from fedftrl.base.arrays import Floats
from fedftrl.base.packing import Memory


@dataclass(frozen=True)
class Noise:
    """Privacy noise that an agent adds by itself, before its algorithm sees a loss."""

    kind: Literal["local", "batch"]
    epsilon: float
    on_contexts: OnContexts | None = None

    def build(self, block: Block) -> LocalNoise | BatchNoise | ContextNoise:
        if self.on_contexts:
            return ContextNoise(block, self.on_contexts)
        # Where silence counts, a part of ε is kept for learning how long to wait.
        share = 1 if block.world.silence is None else 1 - SHARE_OF_EPSILON
        return (LocalNoise if self.kind == "local" else BatchNoise)(block, share * self.epsilon)


class Remembers(Protocol):
    def memory(self) -> Memory: ...


G = TypeVar("G", bound=Remembers)


class Host(Generic[G]):
    def __init__(
        self, block: Block, recipe: Recipe, noise: Noise | None, gossip: Callable[[Block], G]
    ) -> None:
        self.block, self._recipe = block, recipe
        self.algorithm = recipe.build(block)
        self.gossip = gossip(block)
        self.noise = noise.build(block) if noise else None
        self.memory: Memory = {"algorithm": block.named_memory(), "gossip": self.gossip.memory()}
        self.memory["availability"] = vars(block.availability)
        if self.noise:
            self.memory["privacy"] = self.noise.memory()
        if isinstance(self.noise, BatchNoise) and not self.algorithm.revises:
            self.noise.first_look *= 4  # weights of 1/probability magnify the noise of each look
        sums = self.algorithm.takes_batches and self.algorithm.takes_contexts
        self.arrears = Arrears(block, moments=sums and not self.noise)
        if block.world.silence is not None:
            self.memory["owed"] = self.arrears.owed

    def decide(self, t: int, requests: Requests) -> Floats:
        return self.algorithm.decide(t, requests)

    def learn(self, t: int, feedback: Feedback) -> None:
        if self.block.world.silence is not None:
            feedback = self._with_late_rewards(t, feedback)
        elif self.noise:
            feedback = self.noise.hide(t, feedback)
        self._teach(t, feedback)

    def hold_late(self, late: Feedback) -> None:
        """Its losses are changes to those of earlier outcomes. They count in later rounds."""
        if isinstance(self.noise, BatchNoise | ContextNoise):
            self.noise.hold_late(late)
        else:
            self.arrears.hold_late(self._in_whole_units(late))

    def _with_late_rewards(self, t: int, feedback: Feedback) -> Feedback:
        """The outcomes under any noise, with those that were held."""
        unseen, noise = feedback.unseen, self.noise
        if not isinstance(noise, BatchNoise | ContextNoise):
            feedback = self.arrears.settle(self._in_whole_units(feedback))
        if self.algorithm.revises and not noise and (stuck := self.arrears.stuck(feedback)).any():
            self.algorithm.revise(stuck, 0.0)
        if noise:
            feedback = noise.hide(t, feedback)._replace(unseen=unseen)
        if not isinstance(noise, BatchNoise):
            return feedback
        overdue = noise.overdue()
        if self.algorithm.revises:
            return feedback._replace(unseen=overdue if unseen is None else overdue + unseen)
        feedback = self.arrears.settle(feedback)
        noise.hasten((overdue > 0) | (abs(self.arrears.owed) > 1))
        return feedback

    def settle(self, t: int) -> None:
        """Learn from all that is held back, since no outcome is coming to carry it. Under noise,
        each batch that this closes early gets its full noise."""
        late, noise = None, self.noise
        revises = self.algorithm.revises and self.block.world.silence is not None
        if revises and isinstance(noise, BatchNoise):
            late = noise.close_late(), noise.variance
        elif revises and not noise:
            late = self.arrears.owed.copy(), 0.0
            self.arrears.owed[:] = 0
        if isinstance(noise, BatchNoise | ContextNoise):
            self._teach(t, noise.close())
        if late:
            self.algorithm.revise(*late)
        self.learn(t, Feedback(*np.zeros((2, 0), dtype=np.int64), *np.zeros((2, 0))))

    def _in_whole_units(self, feedback: Feedback) -> Feedback:
        """Under local noise, a late reward must change one bit, and not several by a little."""
        return self.noise.rounded(feedback) if isinstance(self.noise, LocalNoise) else feedback

    def _teach(self, t: int, feedback: Feedback) -> None:
        # Without contexts to model, a batch's mean does as well as its outcomes.
        whole = self.algorithm.takes_batches and not self.algorithm.takes_contexts
        if feedback.counts is not None and not whole:
            feedback = feedback.singly()
        if self.block.weighing:
            self.block.weighing.count_round(feedback.rows)
        self.algorithm.learn(t, feedback)

    def forget(self, t: int, to: int) -> list[float]:
        """Returns the factor by which each channel must now shrink."""
        for counts in self.block.availability.requests, self.block.availability.withheld:
            counts *= to / t
        return self.algorithm.forget(t, to)

    @cached_property
    def arm_runs(self) -> Memory:
        """Where the arms are in `memory`: along each axis of an array, how many runs of one place
        for each arm it begins with. An array that is left out has none.

        An algorithm declares only sizes, so it is asked what it would declare with one more arm.
        """
        block = self.block
        wider = Block(replace(block.world, arms=block.world.arms + 1), block.agents, block.dice)
        self._recipe.build(wider)
        return {
            "algorithm": _growth(block.named_memory(), wider.named_memory()),
            "availability": {"withheld": (0, 1), "shares": (0, 1)},
            "privacy": self.noise.arm_runs if self.noise else {},
            "owed": (0, 1, 0)[: self.arrears.owed.ndim],
        }

    def arm_runs_in(self, channel: Channel) -> int:
        return int(self.arm_runs["algorithm"][self.block.name_of(channel)]["value"][1])


def _growth(own: Memory, wider: Memory) -> Memory:
    return {
        name: _growth(part, wider[name])
        if isinstance(part, dict)
        else np.subtract(wider[name].shape, part.shape)
        for name, part in own.items()
    }
