"""A spec whose every key has been checked. No data file has been read yet."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from fedftrl.agents.algorithm import Aim
from fedftrl.base.errors import InputError
from fedftrl.base.limits import AgentCount, ArmCount, Round, Seed
from fedftrl.coordinator.plan import EngineOptions
from fedftrl.environments import kinds as environments
from fedftrl.environments.changes import Changed, Changes
from fedftrl.environments.custom import CustomSource, Environment
from fedftrl.environments.environment import Source
from fedftrl.environments.movielens import MovieLens
from fedftrl.environments.stochastic import DEFAULT_ARMS
from fedftrl.environments.traffic import FeedbackOptions, RequestOptions
from fedftrl.spec import fields, learner
from fedftrl.spec.agent_names import with_numbers
from fedftrl.spec.document import SECTIONS, Document
from fedftrl.spec.kinds import KindReader, Selection
from fedftrl.spec.learner import Learner
from fedftrl.spec.report import read_report
from fedftrl.topology import kinds as graphs
from fedftrl.topology.faults import kinds as faults


@dataclass(frozen=True)
class General:
    rounds: Round | None = None
    seed: Seed = 0
    aim: Aim = "requests"
    format: Literal[1, 2, 3] | None = None
    """That of a run which an earlier release began. Three refusals that came later spare it."""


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
    return fields.read("tuned", TunedOn, values.get("tuned", {})).seeds


@dataclass(frozen=True)
class Spec(Learner):
    document: Document
    general: General
    graph: Selection
    topology: AnyTopology
    losses: Selection
    environment: AnyEnvironment
    engine: EngineOptions
    replay: Replay
    requests: RequestOptions
    feedback: FeedbackOptions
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

    def numbered(self, number_of: Callable[[str], int]) -> "Spec":
        """With each agent that a fault names replaced by its number."""
        own = enumerate(self.faults)
        return replace(
            self, faults=[_fault(f"faults.{n}", f.name, f.typed, number_of) for n, f in own]
        )

    def filled(self, agents: int, arms: int, rounds: int) -> dict[str, Any]:
        """The spec with every default written out."""
        table = fields.filled
        own, taken = table(self.learner.parameters), fields.values_of(self.learner.parameters)
        listed = [{"kind": fault.name} | table(fault.parameters) for fault in self.faults]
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
            **({"faults": listed} if listed else {}),
        }

    def refilled(self) -> dict[str, Any]:
        """The same for a spec that was filled before, and so has its sizes. It reads no data."""
        sizes = self.topology.agents, self.environment.arms, self.general.rounds
        return self.filled(*(size or 0 for size in sizes))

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


_PLAIN: dict[str, list[type]] = {
    "engine": [EngineOptions, Replay],
    "requests": [RequestOptions],
    "feedback": [FeedbackOptions],
    "output": [Output],
}
_OWNERS: dict[str, list[type]] = (
    _PLAIN
    | learner.OWNERS
    | {
        "topology": [AnyTopology, *graphs.KINDS.values()],
        "environment": [AnyEnvironment, *environments.KINDS.values()],
    }
)
_SELECTORS = ["algorithm.name", "topology.kind", "environment.kind"]
_EVERY_KEY = sorted(["rounds", "seed", "aim", *_SELECTORS, *fields.dotted_keys(_OWNERS)])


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
        general, reader = fields.build("", General, values), KindReader(_EVERY_KEY)
        given = "inline" if "graph" in topology else "file" if "path" in topology else "grid"
        graph = _graph({"kind": given} | topology, reader)
        named = {"kind": "table" if "path" in environment else "gaussian"} | environment
        losses = reader.read(
            "environment.kind", named, environments.KINDS, AnyEnvironment, Environment
        )
        changes = losses.without_own(environment) if losses.plugin else environment
        own = learner.read(tables, reader)
        notes = reader.notes()
        if general.seed in tuned_seeds(values):
            notes.append(f"these constants were tuned on seed {general.seed}, which flatters them")
        return Spec(
            **vars(own),
            document=document,
            general=general,
            graph=graph,
            topology=fields.build("topology", AnyTopology, topology),
            losses=losses,
            environment=fields.build("environment", AnyEnvironment, changes),
            engine=fields.build("engine", EngineOptions, tables["engine"]),
            replay=fields.build("engine", Replay, tables["engine"]),
            requests=fields.build("requests", RequestOptions, tables["requests"]),
            feedback=fields.build("feedback", FeedbackOptions, tables["feedback"]),
            output=fields.build("output", Output, tables["output"]),
            report=read_report(values.get("report", {})),
            faults=_faults(values.get("faults", [])),
            notes=notes,
            unread={
                value: f"{key}: {kind} does not read this file, so {value.name} would play no "
                "part; remove the key, or choose a kind that reads it"
                for key, (value, kind) in reader.unused.items()
                if isinstance(value, Path)
            },
        )


def _graph(table: dict[str, Any], reader: KindReader) -> Selection:
    choice = reader.read("topology.kind", table, graphs.KINDS, AnyTopology)
    if table.get("directed") and not hasattr(choice.parameters, "directed"):
        raise InputError(
            f"topology.directed: the edges of {choice.name} have no direction to keep; "
            "only a ring, or a graph that you give, can be directed"
        )
    return choice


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
        own = {key: value for key, value in table.items() if key != "kind"}
        chosen.append(_fault(place, name, own, lambda _: 0))
    return chosen


def _fault(
    place: str, name: str, table: dict[str, Any], number_of: Callable[[str], int]
) -> Selection:
    numbered = with_numbers(place, faults.KINDS[name], table, number_of)
    return Selection(name, fields.read(place, faults.KINDS[name], numbered), typed=table)
