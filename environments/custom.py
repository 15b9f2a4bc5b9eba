"""Users' own environments: the class that they extend, and the checks around it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from fedftrl.base.arrays import Floats, Ints, Keys
from fedftrl.base.draws import Dice, agent_keys, derive_key
from fedftrl.base.errors import InputError, whose
from fedftrl.base.features import Declared, Features
from fedftrl.base.plugins import NoParameters, Plugin
from fedftrl.environments.environment import EVERYONE, Among, DataSizes, Stream
from fedftrl.environments.stochastic import numbered
from fedftrl.environments.traffic import Arrivals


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

    @cached_property
    def shared_dice(self) -> Dice:
        """These give every agent the same numbers."""
        return Dice(np.full(len(self.agents), self.shared_key, dtype=np.uint64))


class Environment(ABC):
    """Extend this, and give `means`. It keeps no state, and no row may read another."""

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


@dataclass(frozen=True)
class CustomSource:
    plugin: Plugin
    values: dict[str, Any]
    arms: int

    def sizes(self) -> DataSizes:
        fixed = self.plugin.load(Environment).arms
        if fixed is not None and not (isinstance(fixed, int) and fixed >= 2):
            raise self.plugin.fault(f".arms is {fixed!r}; it must be a whole number, at least 2")
        features = _features_of(self.plugin.load(Environment), self.plugin)
        return DataSizes(fixed or self.arms, origin=self.plugin.path, features=features or None)

    def build(self, order: Ints, rounds: int, seed: int) -> "_CustomLosses":
        return _CustomLosses(self, len(order), self.sizes().arms, rounds, seed)


def _features_of(kind: type[Environment], plugin: Plugin) -> Features:
    if kind.contexts is Environment.contexts and not isinstance(kind.features, dict):
        return Features({})  # the name is the class's own
    if not isinstance(kind.features, dict):
        raise plugin.fault('.features must be a dict, such as {"age": [18, 90]}')
    try:
        return Features(kind.features)
    except InputError as error:
        raise plugin.fault(f".{error}") from None


@dataclass(frozen=True)
class _CustomLosses:
    source: CustomSource
    agents: int
    arms: int
    rounds: int
    seed: int

    @property
    def arm_names(self) -> list[str]:
        return numbered(self.arms)

    def global_losses(self, among: Among = EVERYONE) -> Floats:
        counted = self._deferred(np.arange(self.agents)[among]).built
        return np.array([counted.means(t).mean(axis=0) for t in range(1, self.rounds + 1)])

    def own_losses(self) -> Iterator[tuple[slice, Floats]]:
        everyone = self._deferred(np.arange(self.agents)).built
        return ((slice(t, t + 1), everyone.means(t + 1)[None]) for t in range(self.rounds))

    def stream(self, agents: Ints) -> Stream:
        return self._deferred(agents)

    def _deferred(self, agents: Ints) -> "_Deferred":
        keys, sizes = agent_keys(self.seed, "loss", agents), (self.agents, self.arms, self.rounds)
        return _Deferred(self.source, agents, keys, sizes, derive_key(self.seed, "shared losses"))


@dataclass
class _Deferred:
    """Builds the user's object where it is first used: its class cannot be pickled."""

    source: CustomSource
    agents: Ints
    keys: Keys
    sizes: tuple[int, int, int]
    shared_key: int

    @cached_property
    def built(self) -> "CheckedEnvironment":
        plugin, values = self.source.plugin, self.source.values
        site = Site(self.agents, *self.sizes, Dice(self.keys), self.shared_key)
        return CheckedEnvironment(plugin.load(Environment), site, plugin, values)

    def observe(self, t: int, arms: Ints, arrivals: Arrivals | None = None) -> Floats:
        if arrivals is None:
            return self.built.losses(t, arms)
        losses, places = np.empty(len(arms)), arrivals.places
        for place in range(places.max(initial=-1) + 1):
            asked, played = places == place, np.zeros(len(self.agents), dtype=np.int64)
            played[arrivals.rows[asked]] = arms[asked]
            with self.built.dice.at(place):
                losses[asked] = self.built.losses(t, played)[arrivals.rows[asked]]
        return losses

    def contexts(self, arrivals: Arrivals) -> Floats:
        return self._each(arrivals, CheckedEnvironment.contexts, self.built.features.width)

    def expected(self, arrivals: Arrivals) -> Floats:
        return self._each(arrivals, CheckedEnvironment.means, self.sizes[1])

    def _each(
        self, arrivals: Arrivals, ask: Callable[["CheckedEnvironment", int], Floats], width: int
    ) -> Floats:
        answers, order = np.empty((len(arrivals.rows), width)), arrivals.counters.argsort()
        firsts = np.unique(arrivals.counters[order], return_index=True)[1]
        for together in np.split(order, firsts)[1:]:
            some = arrivals.where(together)
            with self.built.dice.at(some.places[0]):
                answers[together] = ask(self.built, int(some.rounds[0]))[some.rows]
        return answers


def _for_the_round(dice: Dice, means: Callable[..., Floats], *given: Any, **named: Any) -> Floats:
    with dice.at(0):
        return means(*given, **named)


class CheckedEnvironment:
    """A user's environment. Its mistakes are reported with their line, or their agent and round."""

    def __init__(
        self, kind: type[Environment], site: Site, plugin: Plugin, values: dict[str, Any]
    ) -> None:
        self._site, self._plugin, self._whose = site, plugin, whose(site.agents)
        with plugin.blamed("while starting"):
            self.inner = kind(site, kind.Parameters(**values))
        if self.inner.arms not in (None, site.arms):
            raise plugin.fault(".arms must be set on the class, not in __init__")
        self.features, self.dice = _features_of(kind, plugin), site.dice
        if not self.features:  # every request has the means from which regret is counted
            vars(self.inner)["means"] = partial(_for_the_round, site.dice, self.inner.means)

    def contexts(self, t: int) -> Floats:
        with self._plugin.blamed(when := f"for {self._whose} in round {t}"):
            columns = self.inner.contexts(t)
        try:
            return self.features.many(columns, len(self._site.agents))
        except InputError as error:
            raise self._plugin.fault(f".contexts is wrong {when}: {error}") from None

    def means(self, t: int) -> Floats:
        return self._ask("means", (len(self._site.agents), self._site.arms), t)

    def losses(self, t: int, arms: Ints) -> Floats:
        return self._ask("losses", arms.shape, t, arms.copy())

    def _ask(self, method: str, shape: tuple[int, ...], t: int, *rest: Ints) -> Floats:
        plugin, when = self._plugin, f"for {self._whose} in round {t}"
        with plugin.blamed(when):
            returned = getattr(self.inner, method)(t, *rest)
            answer = np.array(returned, dtype=np.float64, order="C")
        if answer.shape != shape:
            got = "nothing" if returned is None else f"shape {answer.shape}"
            wanted = "(rows, arms)" if len(shape) == 2 else "(rows,)"
            raise plugin.fault(f".{method} returned {got} {when}, not {wanted} = {shape}")
        outside = np.argwhere(~((answer >= 0) & (answer <= 1)))
        if len(outside):
            value, agent = answer[tuple(outside[0])], self._site.agents[outside[0][0]]
            raise plugin.fault(
                f".{method} returned {value} for agent {agent} in round {t}; losses lie in [0, 1]"
            )
        return answer
