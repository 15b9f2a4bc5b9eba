"""The host of a block of agents: all that learns, in experiments and at live sites alike.

It has no clock and no source of requests. `rounds.py` drives it through an experiment, and a live
site drives a block of one by its ticks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, Protocol, TypeVar

from fedftrl.agents.algorithm import Block, Feedback, Requests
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
        return (LocalNoise if self.kind == "local" else BatchNoise)(block, self.epsilon)


class Remembers(Protocol):
    def memory(self) -> Memory: ...


G = TypeVar("G", bound=Remembers)


class Host(Generic[G]):
    def __init__(
        self, block: Block, recipe: Recipe, noise: Noise | None, gossip: Callable[[Block], G]
    ) -> None:
        self.block = block
        self.algorithm = recipe.build(block)
        self.gossip = gossip(block)
        self.noise = noise.build(block) if noise else None
        self.memory: Memory = {"algorithm": block.named_memory(), "gossip": self.gossip.memory()}
        if self.noise:
            self.memory["privacy"] = self.noise.memory()

    def decide(self, t: int, requests: Requests) -> Floats:
        return self.algorithm.decide(t, requests)

    def learn(self, t: int, feedback: Feedback) -> None:
        self._teach(t, self.noise.hide(t, feedback) if self.noise else feedback)

    def _teach(self, t: int, feedback: Feedback) -> None:
        # Without contexts to model, a batch's mean does as well as its outcomes.
        whole = self.algorithm.takes_batches and not self.algorithm.takes_contexts
        if feedback.counts is not None and not whole:
            feedback = feedback.singly()
        self.algorithm.learn(t, feedback)

    def forget(self, t: int, to: int) -> list[float]:
        """Returns the factor by which each channel must now shrink."""
        return self.algorithm.forget(t, to)
