"""Users' own environments: the class that they extend, and the checks around it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.draws import Dice, agent_keys, derive_key
from fedftrl.base.errors import InputError, whose
from fedftrl.base.features import Declared, Features
from fedftrl.base.packing import Memory
from fedftrl.base.plugins import NoParameters, Plugin
from fedftrl.environments.environment import DataSizes
from fedftrl.environments.stochastic import numbered
from fedftrl.environments.streams import MeanStream, RoundByRound
from fedftrl.environments.traffic import Arrivals

_ROWS_AT_ONCE = 4096
_AGENTS_PROBED, _ROUNDS_PROBED = 4, 120


@dataclass(frozen=True)
class Site:
    """What an environment knows of the block of agents that it serves, one row each."""

    agents: Ints
    """(rows,) the agents' numbers."""
    total_agents: int
    arms: int
    rounds: int
    dice: Dice
    """The only randomness that it may use."""
    shared_key: int = 0
    states: list[NDArray[Any]] = field(default_factory=list)

    def state(self, *shape: int, start: float = 0, dtype: DTypeLike = float) -> NDArray[Any]:
        """Declare a (rows, *shape) array that lasts between rounds. Change it only in `react`."""
        self.states.append(np.full((len(self.agents), *shape), start, dtype=dtype))
        return self.states[-1]

    @cached_property
    def shared_dice(self) -> Dice:
        """These give every agent the same numbers."""
        return Dice(np.full(len(self.agents), self.shared_key, dtype=np.uint64))


class Environment(ABC):
    """Extend this, and give `means`. No row may read another, and only `react` changes state."""

    Parameters: ClassVar[type] = NoParameters
    """A frozen dataclass whose fields become keys of `[environment]`."""
    arms: int | None = None
    """Set this to fix the number of arms; otherwise `environment.arms` does."""
    features: ClassVar[Declared] = {}
    """Set this, as a site file's `[features]`, and give `contexts`, for requests to have them."""

    def __init__(self, site: Site, parameters: Any) -> None:
        self.site = site
        self.parameters = parameters

    @abstractmethod
    def means(self, t: int) -> Floats:
        """(rows, K) expected losses in round t, in [0, 1]. Regret is counted from these."""

    def contexts(self, t: int) -> dict[str, Any]:
        """(rows,) values of each feature in round t. `means` are then those of these requests."""
        raise NotImplementedError("an environment with features gives contexts")

    def losses(self, t: int, arms: Ints) -> Floats:
        """(rows,) losses of the arms played: Bernoulli, unless you give another law."""
        means = np.asarray(self.means(t))[np.arange(len(arms)), arms]
        return np.asarray(self.site.dice.uniform(t, "bernoulli") < means, dtype=np.float64)

    def react(self, t: int, pulls: Ints) -> None:  # noqa: B027
        """Give this for an adversary that reacts. It is called at the end of every round with the
        (rows, K) number of times that each agent played each arm, and updates `site.state`s."""


@dataclass(frozen=True)
class CustomSource:
    plugin: Plugin
    values: dict[str, Any]
    arms: int

    def gives(self, method: str) -> bool:
        """Whether the user's class has its own version of that method."""
        return getattr(self.plugin.load(Environment), method) is not getattr(Environment, method)

    def sizes(self) -> DataSizes:
        fixed = self.plugin.load(Environment).arms
        if fixed is not None and not (isinstance(fixed, int) and fixed >= 2):
            raise self.plugin.fault(f".arms is {fixed!r}; it must be a whole number, at least 2")
        features = _features_of(self.plugin.load(Environment), self.plugin)
        if features and self.gives("react"):
            raise self.plugin.fault(" has both features and react; it may have only one of them")
        return DataSizes(fixed or self.arms, origin=self.plugin.path, features=features or None)

    def build(self, order: Ints, rounds: int, seed: int) -> RoundByRound:
        arms = self.sizes().arms
        stream = partial(_CustomStream, self, (len(order), arms, rounds), seed)
        world = RoundByRound(len(order), numbered(arms), rounds, stream, self.gives("react"))
        if self.gives("losses") and _remembers_in_losses(world):
            raise self.plugin.fault(
                ".losses remembers the arms that were played, which regret and checkpoints would "
                "miss; keep them in a site.state, and update that in react(self, t, pulls)"
            )
        return world


def _features_of(kind: type[Environment], plugin: Plugin) -> Features:
    if kind.contexts is Environment.contexts and not isinstance(kind.features, dict):
        return Features({})  # the name is the class's own
    if not isinstance(kind.features, dict):
        raise plugin.fault('.features must be a dict, such as {"age": [18, 90]}')
    try:
        return Features(kind.features)
    except InputError as error:
        raise plugin.fault(f".{error}") from None


def _remembers_in_losses(world: RoundByRound) -> bool:
    """Whether the arms passed to `losses` affect later rounds.

    Other mistakes, such as unkeyed randomness, are left for the run or the conformance check.
    """
    with suppress(InputError):
        steady = _probe(world, 0)
        return steady != _probe(world, len(world.arm_names) - 1) and steady == _probe(world, 0)
    return False


def _probe(world: RoundByRound, arm: int) -> list[bytes]:
    """Record every third round, in which arm 0 is played. The other rounds play `arm`."""
    agents, seen = np.arange(min(world.agents, _AGENTS_PROBED)), []
    built = cast(_CustomStream, world.stream(agents)).built
    for t in range(1, min(world.rounds, _ROUNDS_PROBED) + 1):
        if t % 3:
            built.losses(t, np.full_like(agents, arm))
        else:
            seen += [built.means(t).tobytes(), built.losses(t, 0 * agents).tobytes()]
    return seen


class _CustomStream(MeanStream):
    """A block's losses from a user's environment, built on first use as it cannot be pickled.

    Where each request needs its own answer, a second, *wide* instance has several rows (*seats*)
    for each agent, one for each request of a round. Rows are independent, so one call serves many.
    """

    def __init__(
        self, source: CustomSource, sizes: tuple[int, int, int], seed: int, agents: Ints
    ) -> None:
        super().__init__(agent_keys(seed, "loss", agents))
        self._source, self._agents, self._sizes = source, agents, sizes
        self._shared_key, self.reacts = derive_key(seed, "shared losses"), source.gives("react")
        self._by_request = source.gives("losses") or bool(source.sizes().features)
        self._most_seats = max(1, _ROWS_AT_ONCE // len(agents))
        self._seats = np.zeros(len(agents), dtype=np.int64)
        """How many rows each agent has in the wide instance."""

    @cached_property
    def built(self) -> "CheckedEnvironment":
        return self._build(np.arange(len(self._agents)), None)

    def _build(self, owners: Ints, offsets: Ints | None) -> "CheckedEnvironment":
        plugin, dice = self._source.plugin, Dice(self._keys[owners], offsets)
        site = Site(self._agents[owners], *self._sizes, dice, self._shared_key)
        return CheckedEnvironment(plugin.load(Environment), site, plugin, self._source.values)

    def _seat(self, rows: Ints, places: Ints) -> Ints:
        """Each request's row in the wide instance, which is rebuilt if it has too few."""
        if not self._seats[0] or (places >= self._seats[rows]).any():
            needed = np.zeros_like(self._seats)
            np.maximum.at(needed, rows, places + 1)
            self._seats = np.maximum(self._seats, 4 + needed * 5 // 4).clip(1, self._most_seats)
            self._firsts = self._seats.cumsum() - self._seats
            self._owners = np.arange(len(self._agents)).repeat(self._seats)
            offsets = np.arange(len(self._owners)) - self._firsts[self._owners]
            self._wide = self._build(self._owners, offsets)
        seats: Ints = self._firsts[rows] + places
        return seats

    def unchanged(self, t: int) -> Floats:
        return self.built.means(t)

    def react(self, t: int, pulls: Ints) -> None:
        self.built.react(t, pulls)

    def memory(self) -> Memory:
        return {str(number): state for number, state in enumerate(self.built.site.states)}

    def observe(self, t: int, arms: Ints, arrivals: Arrivals) -> Floats:
        if not self._by_request:
            return super().observe(t, arms, arrivals)
        losses = np.empty(len(arms))
        for world, asked, rows in self._calls(arrivals):
            played = np.zeros(len(world.site.agents), dtype=np.int64)
            played[rows] = arms[asked]
            losses[asked] = world.losses(t, played)[rows]
        return losses

    def draws(self, arrivals: Arrivals) -> Floats:
        """The uniform draws that the default `Environment.losses` would make."""
        return arrivals.uniforms_of_dice(self._keys, "bernoulli")

    def contexts(self, arrivals: Arrivals) -> Floats:
        return self._each(arrivals, CheckedEnvironment.contexts, self.built.features.width)

    def expected(self, arrivals: Arrivals) -> Floats:
        return self._each(arrivals, CheckedEnvironment.means, self._sizes[1])

    def _each(
        self, arrivals: Arrivals, ask: Callable[["CheckedEnvironment", int], Floats], width: int
    ) -> Floats:
        answers, rounds = np.empty((len(arrivals.rows), width)), arrivals.rounds
        for first, stop in pairwise(np.flatnonzero(np.diff(rounds, prepend=-1, append=-1))):
            for world, asked, rows in self._calls(arrivals.where(slice(first, stop))):
                answers[first + asked] = ask(world, int(rounds[first]))[rows]
        return answers

    def _calls(self, arrivals: Arrivals) -> Iterator[tuple["CheckedEnvironment", Ints, Ints]]:
        """For each call that a round needs: the instance, its requests, and their rows in it."""
        calls, places = np.divmod(arrivals.places, self._most_seats)
        rows = self._seat(arrivals.rows, places)
        if self.reacts:
            for wide, state in zip(self._wide.site.states, self.built.site.states, strict=True):
                wide[:] = state[self._owners]
        for call in range(calls.max(initial=-1) + 1):
            asked = np.flatnonzero(calls == call)
            with self._wide.site.dice.at(call * self._most_seats):
                yield self._wide, asked, rows[asked]


def _for_the_round(dice: Dice, means: Callable[..., Floats], *given: Any, **named: Any) -> Floats:
    with dice.at(None):
        return means(*given, **named)


class CheckedEnvironment:
    """A user's environment. Its mistakes are reported with their line, or their agent and round."""

    def __init__(
        self, kind: type[Environment], site: Site, plugin: Plugin, values: dict[str, Any]
    ) -> None:
        self.site, self._plugin, self._whose = site, plugin, whose(np.unique(site.agents))
        with plugin.blamed("while starting"):
            self.inner = kind(site, kind.Parameters(**values))
        if self.inner.arms not in (None, site.arms):
            raise plugin.fault(".arms must be set on the class, not in __init__")
        self.features = _features_of(kind, plugin)
        if kind.losses is not Environment.losses and not self.features:
            # Regret is counted from one set of means a round, so every request must meet those.
            vars(self.inner)["means"] = partial(_for_the_round, site.dice, self.inner.means)

    def contexts(self, t: int) -> Floats:
        with self._plugin.blamed(when := f"for {self._whose} in round {t}"):
            columns = self.inner.contexts(t)
        try:
            return self.features.many(columns, len(self.site.agents))
        except InputError as error:
            raise self._plugin.fault(f".contexts is wrong {when}: {error}") from None

    def means(self, t: int) -> Floats:
        return self._ask("means", (len(self.site.agents), self.site.arms), t)

    def losses(self, t: int, arms: Ints) -> Floats:
        return self._ask("losses", arms.shape, t, arms.copy())

    def react(self, t: int, pulls: Ints) -> None:
        with self._plugin.blamed(f"for {self._whose} in round {t}"):
            self.inner.react(t, pulls)

    def _ask(self, method: str, shape: tuple[int, ...], t: int, *rest: Ints) -> Floats:
        plugin, when = self._plugin, f"for {self._whose} in round {t}"
        with plugin.blamed(when):
            returned = getattr(self.inner, method)(t, *rest)
            answer = np.array(returned, dtype=np.float64, order="C")
        if answer.shape != shape:
            got = "nothing" if returned is None else f"shape {answer.shape}"
            wanted = "(rows, arms)" if len(shape) == 2 else "(rows,)"
            raise plugin.fault(f".{method} returned {got} {when}, not {wanted} = {shape}")
        if not 0 <= answer.min() <= answer.max() <= 1:
            outside = np.argwhere(~((answer >= 0) & (answer <= 1)))
            value, agent = answer[tuple(outside[0])], self.site.agents[outside[0][0]]
            raise plugin.fault(
                f".{method} returned {value} for agent {agent} in round {t}; losses lie in [0, 1]"
            )
        return answer
