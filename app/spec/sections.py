"""A spec whose every key has been checked. No data file has been read yet."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from fedftrl.agents.algorithm import Aim, Algorithm
from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.agents.recipe import Recipe
from fedftrl.base.errors import InputError
from fedftrl.base.limits import AgentCount, ArmCount, Round, Seed
from fedftrl.base.plugins import Plugin, names_a_plugin
from fedftrl.coordinator.plan import EngineOptions
from fedftrl.environments import kinds as environments
from fedftrl.environments.changes import Changed, Changes
from fedftrl.environments.custom import CustomSource, Environment
from fedftrl.environments.environment import Source
from fedftrl.environments.movielens import MovieLens
from fedftrl.environments.stochastic import DEFAULT_ARMS
from fedftrl.environments.traffic import FeedbackOptions, RequestOptions
from fedftrl.spec import fields
from fedftrl.spec.agent_names import with_numbers
from fedftrl.spec.budget import Messages
from fedftrl.spec.document import SECTIONS, Document
from fedftrl.spec.gossip import RESERVED, AnyAlgorithm
from fedftrl.spec.privacy import Privacy
from fedftrl.spec.report import read_report
from fedftrl.topology import kinds as graphs
from fedftrl.topology.faults import kinds as faults


@dataclass(frozen=True)
class General:
    rounds: Round | None = None
    seed: Seed = 0
    aim: Aim = "requests"
    format: Literal[1, 2] | None = None
    """That of a stored run which an earlier release began. It goes on by that release's rules."""


@dataclass(frozen=True)
class AnyTopology:
    agents: AgentCount | None = None
    weights: Literal["max-degree", "metropolis"] | Path = "max-degree"
    seed: Seed | None = None
    redraw_every: Round | None = None


@dataclass(frozen=True)
class AnyEnvironment(Changes):
    arms: ArmCount | None = None


@dataclass(frozen=True)
class Replay:
    journal: Path | None = None


@dataclass(frozen=True)
class Output:
    trace: bool = False


@dataclass(frozen=True)
class TunedOn:
    """`[tuned]`: what a search writes into `best.toml`. It changes no run."""

    seeds: list[Seed] = field(default_factory=list)
    environments: list[dict[str, Any]] = field(default_factory=list)


def tuned_seeds(values: Mapping[str, Any]) -> list[int]:
    table = fields.as_table("tuned", values.get("tuned", {}))
    fields.refuse_unknown("tuned", table, fields.keys_of(TunedOn))
    return fields.build("tuned", TunedOn, table).seeds


@dataclass(frozen=True)
class Selection:
    """A section in which one key picks a kind, and the kind owns further keys."""

    name: str
    parameters: Any
    plugin: Plugin | None = None
    typed: dict[str, Any] = field(default_factory=dict)
    """A fault's table. Until `numbered`, its `parameters` hold 0 for each agent given by name."""

    def numbered(self, place: str, number_of: Callable[[str], int]) -> "Selection":
        return _fault(place, self.name, self.typed, number_of)

    @property
    def reference(self) -> str:
        """The name, in a form that holds in any working folder."""
        if self.plugin is None or self.plugin.held_as:
            return self.name
        return f"{Path(self.plugin.path).absolute()}:{self.plugin.name}"

    @property
    def label(self) -> str:
        if self.plugin is None:
            return self.name
        file = "" if self.plugin.held_as else f"{Path(self.plugin.path).name}:"
        return file + self.plugin.name


@dataclass(frozen=True)
class Spec:
    document: Document
    general: General
    graph: Selection
    topology: AnyTopology
    losses: Selection
    environment: AnyEnvironment
    learner: Selection
    algorithm: AnyAlgorithm
    engine: EngineOptions
    replay: Replay
    requests: RequestOptions
    feedback: FeedbackOptions
    messages: Messages
    privacy: Privacy
    output: Output
    report: dict[str, Any]
    faults: list[Selection]
    notes: list[str]
    unread: dict[Path, str]
    """Why each file that is named would not be read. Only a sweep's case may have any."""

    @property
    def source(self) -> Source:
        source: Source = self.losses.parameters
        own = fields.values_of(source)
        if plugin := self.losses.plugin:
            source = CustomSource(plugin, own, self.environment.arms or DEFAULT_ARMS)
        if not self.environment.asked:
            return source
        return Changed(source, self.environment, None if plugin else own.get("seed"))

    @property
    def recipe(self) -> Recipe:
        return Recipe(
            self.learner.plugin or self.learner.name, fields.values_of(self.learner.parameters)
        )

    def filled(self, agents: int, arms: int, rounds: int) -> dict[str, Any]:
        """The spec with every default written out."""
        table = fields.filled
        own, taken = table(self.learner.parameters), fields.values_of(self.learner.parameters)
        return {
            "rounds": rounds,
            "seed": self.general.seed,
            "aim": self.general.aim,
            **({"format": self.general.format} if self.general.format else {}),
            "topology": {"kind": self.graph.name, "agents": agents}
            | table(self.topology)
            | table(self.graph.parameters),
            "environment": {"kind": self.losses.reference, "arms": arms}
            | table(self.losses.parameters)
            | {
                key: value
                for key, value in table(self.environment.with_defaults(rounds)).items()
                if key not in ("arms", *fields.values_of(self.losses.parameters))
            },
            "algorithm": {"name": self.learner.reference}
            | own
            | {k: v for k, v in table(self.algorithm).items() if k not in taken},
            "requests": table(self.requests),
            "feedback": table(self.feedback),
            "messages": table(self.messages),
            "engine": table(self.engine) | table(self.replay),
            "privacy": table(self.privacy),
            "output": table(self.output),
            **({"report": self.report} if self.report else {}),
            **(
                {"faults": [{"kind": f.name} | table(f.parameters) for f in self.faults]}
                if self.faults
                else {}
            ),
        }

    def files(self) -> list[Path]:
        """Every file that the run reads."""
        choices = [self.graph, self.losses, self.learner, *self.faults]
        owners = [self.topology, self.environment, self.replay, *(c.parameters for c in choices)]
        named = [
            v for owner in owners for v in fields.values_of(owner).values() if isinstance(v, Path)
        ]
        if isinstance(self.losses.parameters, MovieLens):
            named += self.losses.parameters.files()
        # A class from a notebook has no file.
        code = [path for c in choices if c.plugin for path in c.plugin.files() if path.is_file()]
        return [path for path in dict.fromkeys(named + code) if not path.is_dir()]


_Unused = dict[str, tuple[Any, str]]
"""Keys of other kinds, each with its value and the kind that was chosen."""
_PLAIN: dict[str, list[type]] = {
    "engine": [EngineOptions, Replay],
    "requests": [RequestOptions],
    "feedback": [FeedbackOptions],
    "messages": [Messages],
    "privacy": [Privacy],
    "output": [Output],
}
_PARAMETERS = {name: algorithm.Parameters for name, algorithm in ALGORITHMS.items()}
_OWNERS: dict[str, list[type]] = _PLAIN | {
    "topology": [AnyTopology, *graphs.KINDS.values()],
    "environment": [AnyEnvironment, *environments.KINDS.values()],
    "algorithm": [AnyAlgorithm, *_PARAMETERS.values()],
}
_EVERY_KEY = sorted(
    {"rounds", "seed", "aim", "algorithm.name", "topology.kind", "environment.kind"}
    | {
        f"{name}.{key}"
        for name, owners in _OWNERS.items()
        for o in owners
        for key in fields.keys_of(o)
    }
)


def parse(document: Document) -> Spec:
    """Everything but `[sweep]`, which is left to whoever sweeps."""
    with document.blamed():
        values = document.values
        fields.refuse_unknown("", values, [*fields.keys_of(General), *SECTIONS], _EVERY_KEY)
        tables = {name: fields.as_table(name, values.get(name, {})) for name in _OWNERS}
        for name, owners in _PLAIN.items():
            known = [key for owner in owners for key in fields.keys_of(owner)]
            fields.refuse_unknown(name, tables[name], known, _EVERY_KEY)
        topology, environment = tables["topology"], tables["environment"]
        unused: _Unused = {}
        given = "inline" if "graph" in topology else "file" if "path" in topology else "grid"
        graph = {"kind": given} | topology
        losses = {"kind": "table" if "path" in environment else "gaussian"} | environment
        learner = {"name": "fedftrl"} | tables["algorithm"]
        return Spec(
            document,
            general := fields.build("", General, values),
            _graph(graph, unused),
            fields.build("topology", AnyTopology, topology),
            kind := _choice("environment", "kind", losses, environments.KINDS, Environment, unused),
            fields.build(
                "environment",
                AnyEnvironment,
                _without_keys_of(kind, environment) if kind.plugin else environment,
            ),
            chosen := _choice("algorithm", "name", learner, _PARAMETERS, Algorithm, unused),
            fields.build("algorithm", AnyAlgorithm, _without_keys_of(chosen, learner)),
            fields.build("engine", EngineOptions, tables["engine"]),
            fields.build("engine", Replay, tables["engine"]),
            fields.build("requests", RequestOptions, tables["requests"]),
            fields.build("feedback", FeedbackOptions, tables["feedback"]),
            fields.build(
                "messages", Messages, _usual_messages(chosen, learner) | tables["messages"]
            ),
            fields.build("privacy", Privacy, tables["privacy"]),
            fields.build("output", Output, tables["output"]),
            read_report(values.get("report", {})),
            _faults(values.get("faults", [])),
            [f"{key} has no effect on {kind}" for key, (_, kind) in unused.items()]
            + [f"these constants were tuned on seed {general.seed}, which flatters them"]
            * (general.seed in tuned_seeds(values)),
            {
                value: f"{key}: {kind} does not read this file, so {value.name} would play no "
                "part; remove the key, or choose a kind that reads it"
                for key, (value, kind) in unused.items()
                if isinstance(value, Path)
            },
        )


def _usual_messages(chosen: Selection, table: dict[str, Any]) -> dict[str, Any]:
    silent = table.get("mixing") in ("none", "central")
    return {} if silent else {"every": Recipe(chosen.plugin or chosen.name, {}).kind.talks_every}


def _graph(table: dict[str, Any], unused: _Unused) -> Selection:
    choice = _choice("topology", "kind", table, graphs.KINDS, None, unused)
    if table.get("directed") and not hasattr(choice.parameters, "directed"):
        raise InputError(
            f"topology.directed: the edges of {choice.name} have no direction to keep; "
            "only a ring, or a graph that you give, can be directed"
        )
    return choice


def _without_keys_of(choice: Selection, table: dict[str, Any]) -> dict[str, Any]:
    own = fields.values_of(choice.parameters)
    return {key: value for key, value in table.items() if key not in own}


def _choice(
    place: str,
    selector: str,
    table: dict[str, Any],
    kinds: Mapping[str, type],
    plugin_base: type | None,
    unused: _Unused,
) -> Selection:
    """Another kind's keys are checked but not used, so that the kind can be swept."""
    name, plugin = table[selector], None
    if plugin_base and isinstance(name, str) and names_a_plugin(name):
        plugin = Plugin.read(name)
        owner = plugin_parameters(plugin, plugin.load(plugin_base))
    else:
        name = fields.choose(f"{place}.{selector}", name, kinds)
        owner = kinds[name]
    used = {selector, *fields.keys_of(owner), *fields.keys_of(_OWNERS[place][0])}
    others = {key: other for other in kinds.values() for key in fields.keys_of(other)}
    fields.refuse_unknown(place, table, used | others.keys(), _EVERY_KEY)
    for key in [key for key in table if key not in used]:
        value = fields.checked(place, others[key], {key: table[key]})[key]
        if value != getattr(others[key], key, None):
            unused[f"{place}.{key}"] = value, plugin.name if plugin else name
    if plugin is None:
        return Selection(name, fields.build(place, owner, table))
    fields.checked(place, owner, table)
    with plugin.blamed("while reading its parameters"):
        return Selection(name, fields.build(place, owner, table), plugin)


def plugin_parameters(plugin: Plugin, kind: type[Algorithm] | type[Environment]) -> type:
    """The dataclass whose fields become keys, beside those that its section already has."""
    owner: type = kind.Parameters
    taken = ["name", *RESERVED] if issubclass(kind, Algorithm) else ["kind", "arms"]
    if not (isinstance(owner, type) and dataclasses.is_dataclass(owner)):
        raise plugin.fault(".Parameters must be a dataclass")
    with plugin.blamed("while reading its parameters"):
        clashes = [key for key in fields.keys_of(owner) if key in taken]
        fields.prepare(owner)
    if clashes:
        raise plugin.fault(f".Parameters cannot have a field {clashes[0]}; the spec uses that key")
    return owner


def _faults(tables: Any) -> list[Selection]:
    if not isinstance(tables, list):
        raise InputError("faults: write each fault under its own [[faults]], with two brackets")
    chosen = []
    for number, table in enumerate(tables):
        place = f"faults.{number}"
        if "kind" not in fields.as_table(place, table):
            raise InputError(
                f"{place}.kind: this key is missing; choose from {', '.join(faults.KINDS)}"
            )
        name = fields.choose(f"{place}.kind", table["kind"], faults.KINDS)
        chosen.append(_fault(place, name, table, lambda _: 0))
    return chosen


def _fault(
    place: str, name: str, table: dict[str, Any], number_of: Callable[[str], int]
) -> Selection:
    kind: type = faults.KINDS[name]
    fields.refuse_unknown(place, table, ["kind", *fields.keys_of(kind)])
    numbered = with_numbers(place, kind, table, number_of)
    return Selection(name, fields.build(place, kind, numbered), typed=table)
