"""`[algorithm]`, `[messages]` and `[privacy]`, which experiments and live sites have in common."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le

from fedftrl.agents.algorithm import Algorithm
from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.agents.gossip.mixing import Messages
from fedftrl.agents.host import Noise
from fedftrl.agents.privacy.contexts import OnContexts
from fedftrl.agents.recipe import Recipe
from fedftrl.base.errors import InputError
from fedftrl.base.features import Features
from fedftrl.base.limits import MAX_AGENTS, Needs, Positive
from fedftrl.spec import fields
from fedftrl.spec.kinds import KindReader, Selection

_EPSILONS_ON_SUMS = 1e-3, 1e3


@dataclass(frozen=True)
class AnyAlgorithm:
    diameter: Annotated[int, Ge(0), Le(MAX_AGENTS)] | None = None
    mixing: Literal["auto", "plain", "conserving", "clipped", "exact", "none", "central"] = "auto"
    radius: Annotated[Positive, Needs("mixing", "clipped")] = 1.0
    records: Literal["auto", "flood", "tree", "averaged"] = "auto"


@dataclass(frozen=True)
class Privacy:
    epsilon: Annotated[float, Gt(0)] | bool | None = None
    noise: Literal["local", "batch", "shared"] = "local"
    delta: Annotated[float, Ge(1e-15), Le(0.01)] = 1e-6
    """Of batch noise on contexts."""
    masks: bool | None = None
    """None: as the noise needs."""
    allow_exposed: bool = False
    allow_replay: bool = False

    def __post_init__(self) -> None:
        if self.epsilon is True:
            raise InputError("epsilon: must be a number such as 1.0, or false, not true")
        if self.noise == "local" or self.epsilon is False:
            return
        if self.epsilon is None:
            raise InputError(f"noise: {self.noise} noise needs privacy.epsilon, such as 1.0")
        if self.masks is False and self.noise == "shared":
            raise InputError("masks: shared noise protects nobody without masks; remove this key")
        least, most = _EPSILONS_ON_SUMS
        if not least <= self.epsilon <= most:
            raise InputError(
                f"epsilon: with {self.noise} noise it must be from {least:g} to {most:g}, "
                f"not {self.epsilon:g}"
            )

    def own_noise(self, recipe: Recipe, features: Features | None) -> Noise | None:
        """The noise that each agent adds by itself."""
        if not self.epsilon or self.noise == "shared":
            return None
        if not (features and recipe.kind.takes_contexts):
            return Noise(self.noise, self.epsilon)
        size = OnContexts.calibrated(self.epsilon, self.delta, len(features))
        return Noise(self.noise, self.epsilon, size)

    @property
    def added(self) -> str | None:
        """The kind of noise, if there is any."""
        return self.noise if self.epsilon else None

    @property
    def may_expose(self) -> bool:
        return bool(self.epsilon) or self.allow_exposed

    @property
    def masked_by(self) -> str | None:
        """The key that asks for masks, if one does."""
        if self.added == "shared":
            return "privacy.noise"
        return "privacy.masks" if self.masks else None


@dataclass(frozen=True)
class Learner:
    learner: Selection
    algorithm: AnyAlgorithm
    messages: Messages
    privacy: Privacy

    @property
    def recipe(self) -> Recipe:
        return _recipe(self.learner)


_PARAMETERS = {name: algorithm.Parameters for name, algorithm in ALGORITHMS.items()}
OWNERS: dict[str, list[type]] = {
    "algorithm": [AnyAlgorithm, *_PARAMETERS.values()],
    "messages": [Messages],
    "privacy": [Privacy],
}


def read(tables: dict[str, dict[str, Any]], reader: KindReader) -> Learner:
    for name, owner in ("messages", Messages), ("privacy", Privacy):
        fields.refuse_unknown(name, tables[name], fields.keys_of(owner), reader.every_key)
    table = {"name": "fedftrl"} | tables["algorithm"]
    chosen = reader.read("algorithm.name", table, _PARAMETERS, AnyAlgorithm, Algorithm)
    algorithm = fields.build("algorithm", AnyAlgorithm, chosen.without_own(table))
    every = 1 if algorithm.mixing in ("none", "central") else _recipe(chosen).kind.talks_every
    messages = fields.build("messages", Messages, {"every": every} | tables["messages"])
    return Learner(chosen, algorithm, messages, fields.build("privacy", Privacy, tables["privacy"]))


def _recipe(chosen: Selection) -> Recipe:
    return Recipe(chosen.plugin or chosen.name, fields.values_of(chosen.parameters))
