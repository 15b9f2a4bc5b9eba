"""What an algorithm is.

It works on a block of agents, one row each, and no row reads another. It does no I/O and knows
nothing of engines, faults or clocks. It declares its state and its channels on the block; the
host mixes, encodes, checkpoints and freezes them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedftrl.agents.channels import Average, Broadcast, Channel, Maximum, PairAverage, Records, Sum
from fedftrl.agents.maths.solver import pick
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.draws import Dice
from fedftrl.base.packing import Memory
from fedftrl.base.plugins import NoParameters

_C = TypeVar("_C", bound=Channel)


@dataclass(frozen=True)
class World:
    """The scalars that every agent is told: V, K, T, D and σ₂."""

    agents: int
    arms: int
    rounds: int
    diameter: int
    sigma2: float
    symmetric: bool = True
    """Whether the two ends of every edge give it the same weight."""
    degree: int = 2
    """The most neighbours that any agent has."""


class Block:
    def __init__(self, world: World, agents: Ints, dice: Dice) -> None:
        self.world = world
        self.agents = agents
        """(rows,) the agents' numbers."""
        self.rows = np.arange(len(agents))
        self.dice = dice
        """The only randomness that an algorithm may use."""
        self.states: list[NDArray[Any]] = []
        self.channels: list[Channel] = []
        self.flood: Records | None = None
        self._names: list[str] = []

    def state(self, *shape: int, start: float = 0, dtype: DTypeLike = float) -> NDArray[Any]:
        """Declare a (rows, *shape) array that lasts between rounds. Update it in place."""
        self.states.append(np.full((len(self.agents), *shape), start, dtype=dtype))
        return self.states[-1]

    def average(self, width: int) -> Average:
        return self._declare(Average(len(self.agents), width, 0))

    def pair_average(self, width: int) -> PairAverage:
        return self._declare(PairAverage(len(self.agents), width, 0))

    def maximum(self, width: int, start: float = 0) -> Maximum:
        return self._declare(Maximum(len(self.agents), width, start))

    def broadcast(self, width: int) -> Broadcast:
        return self._declare(Broadcast(len(self.agents), width, self.world.degree))

    def sum(self, width: int, bounded: int = 0) -> Sum:
        return self._declare(Sum(len(self.agents), width, bounded))

    def records(self, into: Average) -> Records:
        if self.flood is not None:
            raise ValueError("an algorithm can have only one flood of records")
        self.flood = Records(into)
        return self.flood

    def sample(self, t: int, x: Floats) -> Ints:
        """(rows,) arms, each drawn from its row of the (rows, K) distributions x."""
        if x.shape != (len(self.agents), self.world.arms):
            raise ValueError(f"x has shape {x.shape}, not (rows, arms)")
        return pick(x, self.dice.uniform(t, "arm"))

    def memory(self) -> list[NDArray[Any]]:
        """Every array that lasts between rounds, with one row an agent."""
        own = (array for channel in self.channels for array in channel.memory().values())
        return [*self.states, *own]

    def named_memory(self) -> Memory:
        states = {self.name_of(state): state for state in self.states}
        return states | {self.name_of(channel): channel.memory() for channel in self.channels}

    def take_names(self, algorithm: object) -> None:
        """Call each state and channel as the algorithm's own attribute does, if one does."""
        own = {id(value): name for name, value in vars(algorithm).items()}
        self._names = [
            own.get(id(declared), f"{kind} {number}")
            for kind, group in (("state", self.states), ("channel", self.channels))
            for number, declared in enumerate(group)
        ]

    def name_of(self, declared: object) -> str:
        return self._names[[*map(id, self.states), *map(id, self.channels)].index(id(declared))]

    def _declare(self, channel: _C) -> _C:
        self.channels.append(channel)
        return channel


class Algorithm(ABC):
    Parameters: ClassVar[type] = NoParameters
    """A frozen dataclass whose fields become keys of `[algorithm]`."""
    cannot_serve: ClassVar[dict[str, str]] = {}
    """Why no agent can "join", or "leave", if that is so."""
    x: Floats | None = None
    """(rows, K) the distributions last drawn from, for `trace`. None: the choice is certain."""

    def __init__(self, block: Block, parameters: Any) -> None:
        self.block = block
        self.parameters = parameters

    @abstractmethod
    def choose(self, t: int) -> Ints:
        """(rows,) the arms to play in round t."""

    @abstractmethod
    def observe(self, t: int, arms: Ints, losses: Floats) -> None:
        """Learn from the (rows,) losses of those arms."""
