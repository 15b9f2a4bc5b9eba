"""What an algorithm is.

It works on a block of agents, one row each, and no row reads another. It does no I/O and knows
nothing of engines, faults or clocks. It declares its state and its channels on the block; the
host mixes, encodes, checkpoints and freezes them.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedftrl.agents import channels
from fedftrl.agents.channels import Average, Channel, Maximum, Records, Sum
from fedftrl.agents.maths.ridge import add_outcomes
from fedftrl.agents.maths.solver import pick
from fedftrl.agents.weights import Availability, Weights
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.draws import Dice
from fedftrl.base.packing import Memory
from fedftrl.base.plugins import NoParameters

_C = TypeVar("_C", bound=Channel)
Aim = Literal["requests", "agents"]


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
    aim: Aim = "agents"
    """Whether every request counts equally, or every agent."""
    leavers: bool = False
    """Whether agents may leave, or be cut off, for long."""
    features: int = 0
    """The numbers in a request's context."""
    shared_key: int = 0
    """Hashed from the seed, for the draws that all agents share."""
    period: int = 1
    """Messages leave in the rounds that are multiples of this."""
    live: bool = False
    """Whether it runs at a site, and not in an experiment."""
    silence: float | None = None
    """The loss of a choice that is not reported. None: it is left out."""
    wait: float | None = None
    """The rounds that silence is given. None: as long as most reports take."""


class Requests(NamedTuple):
    """Any number for each row, or none."""

    rows: Ints
    """(n,) whose each is."""
    available: Bools | None = None
    """(n, K) with at least one arm in each. None: all are."""
    contexts: Floats | None = None
    """(n, features) in [−1, 1], for an algorithm that `takes_contexts`. None: there are none."""

    def in_full(self, world: World) -> tuple[Ints, Floats, Bools]:
        """The rows, the contexts and the available arms, with an array for each None."""
        n = len(self.rows)
        contexts = np.zeros((n, world.features)) if self.contexts is None else self.contexts
        available = np.ones((n, world.arms), bool) if self.available is None else self.available
        return self.rows, contexts, available

    def among(self, x: Floats) -> Floats:
        """(n, K): each request's row of the (rows, K) x, scaled up over its available arms."""
        chances = x.take(self.rows, axis=0)
        if self.available is not None:
            chances = np.where(self.available, np.maximum(chances, 1e-300), 0)
            chances /= chances.sum(axis=1, keepdims=True)
        return chances


class Feedback(NamedTuple):
    """The outcomes of any number of earlier choices, of any age and in any order."""

    rows: Ints
    arms: Ints
    probabilities: Floats
    """(n,) each arm's when it was chosen."""
    losses: Floats
    contexts: Floats | None = None
    available: Bools | None = None
    counts: Floats | None = None
    """(n,) under batch noise, the losses of which each entry is the mean. It may leave [0, 1]."""
    noise: float = 0.0
    """The variance of the noise in a batch's sum."""
    moments: Floats | None = None
    """Under batch noise on contexts, these stand in for all outcomes. See `add_to`."""
    held: Floats | None = None
    """(rows, K) with `counts`, the outcomes that are still held back in open batches."""
    unseen: Floats | None = None
    """(rows, K) the share of each arm's rewards so far that its outcomes may have missed."""

    def where(self, chosen: Bools) -> "Feedback":
        fields: Any = (None if field is None else field[chosen] for field in self[:6])
        return Feedback(*fields)

    def add_to(self, moments: Floats) -> None:
        """Add it all to a (rows, K, width) array, packed as `maths/ridge.py` says."""
        if self.moments is not None:
            moments += self.moments
        if len(self.rows):
            contexts = np.empty((len(self.rows), 0)) if self.contexts is None else self.contexts
            add_outcomes(moments, self.rows, self.arms, contexts, self.losses)

    def add_late_to(self, moments: Floats) -> None:
        """As `add_to`, where each loss is a change to that of an outcome which is there already."""
        after, before = np.zeros((2, *moments.shape))
        self.add_to(after)
        self._replace(losses=np.zeros_like(self.losses)).add_to(before)
        moments += after - before

    def singly(self) -> "Feedback":
        """Batches as that many outcomes, each with its batch's mean. Clipping would bias it."""
        assert self.counts is not None
        each = np.arange(len(self.rows)).repeat(self.counts.astype(np.int64))
        fields: Any = (field[each] for field in self[:4])
        return Feedback(*fields)


class Metric(NamedTuple):
    values: Floats
    curve: bool
    """Whether the results have it for every round, and not only for the last."""


class Block:
    def __init__(self, world: World, agents: Ints, dice: Dice) -> None:
        self.world = world
        self.agents = agents
        """(rows,) the agents' numbers."""
        self.rows = np.arange(len(agents))
        self._no_renewal = np.zeros(len(agents))
        self.reach = np.full(len(agents), world.agents)
        """(rows,) how many agents each one's averages are over: V, or fewer while cut off."""
        self.dice = dice
        """The only randomness that an algorithm may use."""
        self.shared_dice = Dice(np.full(len(agents), world.shared_key, dtype=np.uint64))
        """These give every agent the same numbers."""
        self.metrics: dict[str, Metric] = {}
        self.states: list[NDArray[Any]] = []
        self.channels: list[Channel] = []
        self.flood: Records | None = None
        self.weighing: Weights | None = None
        self.availability = Availability(len(agents), world.arms)
        self.fading: list[Floats] = []
        self._names: dict[int, str] = {}

    def state(
        self, *shape: int, start: float = 0, dtype: DTypeLike = float, fades: bool = False
    ) -> NDArray[Any]:
        """Declare a (rows, *shape) array that lasts between rounds. Update it in place.

        One that `fades` is a sum over rounds, and shrinks as a live site forgets.
        """
        self.states.append(np.full((len(self.agents), *shape), start, dtype=dtype))
        if fades:
            self.fading.append(self.states[-1])
        return self.states[-1]

    def metric(self, name: str, start: float = 0, curve: bool = False) -> Floats:
        """Declare a (rows,) state whose mean over the agents goes into the results."""
        if not (name.isascii() and name.isidentifier()) or name in self.metrics:
            raise ValueError(f"{name!r} must be a new name of letters, digits and underscores")
        self.metrics[name] = Metric(self.state(start=start), curve)
        return self.metrics[name].values

    def average(self, width: int) -> Average:
        return self._declare(Average(len(self.agents), width, 0))

    def pair_average(self, width: int) -> channels.PairAverage:
        return self._declare(channels.PairAverage(len(self.agents), width, 0))

    def maximum(self, width: int, start: float = 0) -> Maximum:
        return self._declare(Maximum(len(self.agents), width, start))

    def broadcast(self, width: int) -> channels.Broadcast:
        return self._declare(channels.Broadcast(len(self.agents), width, self.world.degree))

    def inbox(self, width: int) -> channels.Inbox:
        return self._declare(channels.Inbox(len(self.agents), width, self.world.degree))

    def sum(self, width: int, bounded: int = 0) -> Sum:
        return self._declare(Sum(len(self.agents), width, bounded))

    def records(self, into: Average) -> Records:
        if self.flood is not None:
            raise ValueError("an algorithm can have only one flood of records")
        into.total = True  # every agent adds each record
        self.flood = Records(into, lambda: self.world.agents)
        return self.flood

    def weights(self, alone: bool = False) -> Weights:
        """`alone` is for an algorithm that shares nothing."""
        self.weighing = self.weighing or Weights(self, alone)
        return self.weighing

    def renewal(self) -> Floats:
        """(rows,) for an average of values that each agent keeps revising. If each adds this share
        of (own value − average) in every round, the values of agents that are gone wash out."""
        if not self.world.leavers:
            return self._no_renewal
        # It must be slow beside mixing, which in a part of m agents takes about m² rounds at most.
        slowest = min(0.005, 0.02 * (1 - self.world.sigma2))
        return np.where(self.reach < self.world.agents, 0.05 / self.reach**2, 0).clip(slowest)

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

    def name(self, /, **declared: object) -> None:
        """Checkpoints and messages to users call states and channels by these names."""
        self._names |= {id(value): name for name, value in declared.items()}

    def take_names(self, algorithm: object) -> None:
        """Call each state and channel as the algorithm's own attribute does, if one does."""
        own = vars(algorithm)
        self._names = {key: f"{n}_" if n in own else n for key, n in self._names.items()}
        self.name(**own)
        for kind, group in ("state", self.states), ("channel", self.channels):
            for number, declared in enumerate(group):
                self._names.setdefault(id(declared), f"{kind} {number}")

    def name_of(self, declared: object) -> str:
        return self._names[id(declared)]

    def _declare(self, channel: _C) -> _C:
        self.channels.append(channel)
        return channel


class Algorithm:
    """Give `decide` and `learn`. With one pull a round, `choose` and `observe` will do instead."""

    Parameters: ClassVar[type] = NoParameters
    """A frozen dataclass whose fields become keys of `[algorithm]`."""
    cannot_serve: ClassVar[dict[str, str]] = {}
    """Why no agent can "join", or "leave", if that is so."""
    takes_batches = False
    """Whether `learn` reads `Feedback.counts`. If not, it gets a batch as single outcomes."""
    revises = False
    """Whether it reads `Feedback.unseen`, and gives `revise`."""
    takes_contexts = False
    """If not, it is given none. With `takes_batches` too, `learn` uses `Feedback.add_to`."""
    reads_diameter = True
    """If not, runs that differ only in `algorithm.diameter` are the same."""
    talks_every = 1
    """The default of `messages.every`."""

    x: Floats | None = None
    """(rows, K) the distributions last drawn from, for `trace`. None: the choice is certain."""

    def __init__(self, block: Block, parameters: Any) -> None:
        self.block = block
        self.parameters = parameters

    @classmethod
    def takes_traffic(cls) -> bool:
        return cls.choose is Algorithm.choose and cls.observe is Algorithm.observe

    def decide(self, t: int, requests: Requests) -> Floats:
        """(n, K): the chance of each arm for each request, and 0 for one that is not available.

        It is called at least once in a round, and asking again must give the same.
        """
        chances = np.zeros((len(requests.rows), self.block.world.arms))
        chances[requests.rows, self.choose(t)] = 1
        return chances

    def learn(self, t: int, feedback: Feedback) -> None:
        """Called once at the end of each round, even if no outcome has come."""
        self.observe(t, feedback.arms, feedback.losses)

    def choose(self, t: int) -> Ints:
        """(rows,) the arms to play in round t, where each agent has one request."""
        raise NotImplementedError("give decide and learn, or choose and observe")

    def observe(self, t: int, arms: Ints, losses: Floats) -> None:
        """Learn from the (rows,) losses of those arms."""
        raise NotImplementedError("give decide and learn, or choose and observe")

    def forget(self, t: int, to: int) -> list[float]:
        """Shrink what t rounds have built up to the size of `to` rounds, as a live site must.

        Returns the factor for each channel, which the host applies.
        """
        for state in self.block.fading:
            state *= to / t
        return [to / t if isinstance(c, Average) else 1.0 for c in self.block.channels]

    def revise(self, late: Floats, noise: float) -> None:
        """If it `revises`: add late reports to each arm's total loss, (rows, K), where an agent has
        no new outcomes to carry them. `noise` is the variance of the noise in each."""
        raise NotImplementedError

    def pooled_variance(self) -> Floats | None:
        """(rows,) that of one loss, if `beliefs` takes it to be the same for every arm."""
        return None

    def beliefs(self) -> tuple[Floats, Floats] | None:
        """Each arm's estimated loss and its standard error, both (rows, K), if it has them."""
        return None
