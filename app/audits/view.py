"""All that a curious agent knows: its state and links, its messages, and public constants.

Every attack is a function of one `View`, which has no seed and no other agent's data. Under exact
mixing the attacker is also granted the trees, when each agent took part, and the totals. Curious
agents that collude are a *pool*. Arrays go by round, with round t at index t − 1.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedftrl.agents.algorithm import World
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.recipe import Recipe
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.topology.network import Tree


@dataclass(frozen=True)
class Transcript:
    """One gossip channel, as one agent saw it."""

    own: Floats
    """(T, width) its own value, as it stood in each round."""
    own_mass: Floats
    """(T,) its weight z under conserving mixing; otherwise 1."""
    heard: Floats
    """(links, T, width) by the round sent; NaN where nothing came. A conserving channel carries
    running totals, and has one more column, for z."""


@dataclass(frozen=True)
class RecordsHeard:
    """The arrays are (V, T), by the record's origin and round."""

    channel: int
    """The channel that they are added to."""
    columns: Ints
    weights: Floats
    """0 where no record came."""
    arrived: Ints
    """The round in which it first came."""


@dataclass(frozen=True)
class RecordTotals:
    """Records summed on the tree. Each is (T, K): a running total, by the round they were made."""

    channel: int
    subtrees: dict[int, Floats]
    """The agent's own, and each child's."""
    network: Floats


@dataclass(frozen=True)
class Timetable:
    """How each agent took part in the waves of a channel, those that were given up included."""

    numbers: Ints
    trees: Ints
    """(waves,) the index of the tree on which each wave ran."""
    first: Ints
    last: Ints
    """(T, V) the first and the last wave that carried a round's additions, or −1."""
    values: Floats
    """(n, width) the values that the channel took as totals arrived."""
    held: Ints
    """(T, V) which of those an agent held as each round began."""
    noise: Floats
    """(T,) the variance of the shared noise in a total."""


@dataclass(frozen=True)
class WavesHeard:
    """One channel's waves, as the (waves, width) integers that travelled. They are masked arrays,
    which lack the waves that did not pass."""

    resolution: float
    timetable: Timetable
    subtrees: dict[int, Ints]
    """What the agent sent up, and what each child did."""
    totals: Ints
    masks: dict[int, Ints]
    """What it added for each neighbour with whom it has a key."""


@dataclass(frozen=True)
class Layout:
    """The trees and keyed pairs. No privacy guarantee depends on keeping them secret."""

    trees: tuple[Tree, ...]
    keyed: Ints
    """(n, 2) the pairs of agents that have a key."""
    doses: Floats
    """(trees, V) each agent's share of one draw of the shared Laplace noise."""


@dataclass(frozen=True)
class View:
    world: World
    recipe: Recipe
    mixing: Mixing
    single_losses: bool
    """Whether each agent's algorithm gets one loss in each round."""
    epsilon: float | None
    """The privacy budget of local noise, if there is any."""
    agent: int
    neighbours: Ints
    weights: Floats
    """(links,) the weight that it gives to each neighbour."""
    shares: Floats
    """(links,) the weight that each neighbour gives to it."""
    lags: Ints
    """(links,) how many rounds late the last message on each link was."""
    arms: Ints
    """(T,) its own; −1 while it was down."""
    losses: Floats
    """(T,) its own, before any privacy noise."""
    channels: list[Transcript]
    records: RecordsHeard | RecordTotals | None
    waves: list[WavesHeard]
    """Under exact mixing, these replace `channels`."""
    layout: Layout | None
    batches: dict[int, "Reading"]
    """Under batch noise, each neighbour's noisy batches with their arms and rounds. They are
    granted outright, since no algorithm's messages can reveal more of the losses."""
    allies: tuple["View", ...] = ()
    """The views of the agents that collude with this one."""

    @property
    def pool(self) -> tuple["View", ...]:
        return self, *self.allies

    @cached_property
    def earshot(self) -> Ints:
        """The pool's neighbours, ascending."""
        near = np.concatenate([member.neighbours for member in self.pool])
        return np.setdiff1d(near, [member.agent for member in self.pool])

    @property
    def up(self) -> Bools:
        return self.arms >= 0


@dataclass(frozen=True)
class Reading:
    """What an estimator makes of one other agent. Each is (T,)."""

    arms: Ints
    losses: Floats
    """As its algorithm saw them, and so after any privacy noise. NaN where nothing was learnt."""
    errors: Floats
    """The standard error of each loss."""
    expected_pulls: Floats | None = None
    """(K,) each arm's expected pulls in the rounds read, for when a loss of 0 hides its arm."""
