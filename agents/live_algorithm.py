"""What an algorithm needs in order to run live, in a block of one agent.

A live round has any number of choices, whose losses come later or never. The block's `world` is
replaced when the number of agents changes.
"""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

from fedftrl.agents.algorithm import Algorithm
from fedftrl.base.arrays import Floats, Ints


class Reports(NamedTuple):
    """The losses that came in one round."""

    arms: Ints
    chances: Floats
    """Each arm's probability when it was chosen."""
    losses: Floats
    share: float
    """How many rounds each stands for: a fraction at a busy agent, several at a quiet one."""


class LiveAlgorithm(Algorithm):
    x: Floats
    opens_with_a_sweep: ClassVar[bool] = False
    """Whether it first tries each arm once."""

    @abstractmethod
    def decide(self, t: int, pace: float = 1.0) -> None:
        """Set x. `pace` is the usual number of rounds from one with reports to the next."""

    @abstractmethod
    def learn(self, t: int, reports: Reports, rounds: int) -> None:
        """Add to the channels what this agent has to say for that many rounds, perhaps 0."""

    @abstractmethod
    def fade(self, t: int, rounds: int) -> list[float]:
        """Let rounds pass while t stands still. Returns the share that each channel must lose in
        a round, if it is to stay at the size that it has after t rounds."""
