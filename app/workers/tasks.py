"""One run among many: how it is resumed, prepared, made and stored. Only the driver reads data."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from fedftrl.base.contents import stamp
from fedftrl.base.errors import InputError, RunError
from fedftrl.coordinator.barriers import Watcher
from fedftrl.coordinator.footprint import footprint
from fedftrl.migrations.specs import upgraded
from fedftrl.runs.files import value_at, write_run
from fedftrl.runs.results import Result
from fedftrl.runs.running import execute, reopened, with_inputs
from fedftrl.spec.document import Document
from fedftrl.spec.resolve import Setup, resolve
from fedftrl.spec.sections import parse


@dataclass(frozen=True, eq=False)
class Task:
    spec: dict[str, Any]
    """With every default written out."""
    memory_bytes: int
    folder: Path | None = None
    """Where the run is stored. Without one, only its regret is kept."""


class Regrets(NamedTuple):
    """Each is a pair: the regret of a run, and that of uniform play."""

    aimed: tuple[float, float]
    """Against the best fixed arm: the total or the agents' mean, whichever the run's aim lowers."""
    dynamic: tuple[float, float]
    """The agents' mean, against each round's best arm."""


Ended = tuple[Task, Regrets | str]
"""A run with its regret, or with why it failed."""


class Ready(NamedTuple):
    setup: Setup
    """The checked run, with its data and plug-ins loaded."""
    inputs: dict[str, str]
    """The SHA-256 of each file that the run read."""


Prepare = Callable[[Task], Ready | str]


def local_by_default(document: Document) -> Document:
    engine = document.values.get("engine", {})
    if not isinstance(engine, dict):
        return document
    return replace(document, values=document.values | {"engine": {"kind": "local"} | engine})


def memory_needed(setup: Setup) -> int:
    return round(sum(size for size, _ in footprint(setup.plan).values()))


def preparer(folder: Path, inputs: Mapping[str, str]) -> Prepare:
    """A function that loads a task, or says why it cannot. It raises if an input has changed."""
    stamps = {name: stamp(Path(name)) for name in inputs}

    def prepare(task: Task) -> Ready | str:
        for name, before in stamps.items():
            if stamp(Path(name)) != before:
                raise InputError(f"{name}: this has changed since the runs in {folder} began")
        try:
            setup = resolve(parse(Document.read(task.spec)))
            _ = setup.plan.environment  # cached, and so sent along
        except InputError as error:
            return str(error)
        read = [str(file.absolute()) for file in setup.files]
        return Ready(setup, {name: digest for name, digest in inputs.items() if name in read})

    return prepare


def attempt(ready: Ready | str) -> Result | str:
    """The result, or why there is none."""
    if isinstance(ready, str):
        return ready
    try:
        return with_inputs(execute(ready.setup, Watcher()), ready.inputs)
    except Exception as error:  # whatever one run raises, the others must go on
        return cause(error)


def store(outcome: Result | str, folder: Path | None) -> Regrets | str:
    if isinstance(outcome, str):
        return outcome
    try:
        if folder is not None:
            write_run(folder, outcome, plot=False)
    except RunError as error:
        return cause(error)
    by_request = value_at(outcome.spec, "requests.rate") and outcome.spec["aim"] == "requests"
    regret = outcome.summary["regret"]
    mean, total = (regret["mean"], regret["uniform"]), (regret["total"], regret["uniform_total"])
    dynamic = regret["dynamic"]
    # Whatever the comparator, the run and uniform play are the same distance apart.
    return Regrets(total if by_request else mean, (dynamic, dynamic + mean[1] - mean[0]))


def make(ready: Ready | str, folder: Path | None) -> Regrets | str:
    return store(attempt(ready), folder)


def in_turn(tasks: list[Task], prepare: Prepare) -> Generator[Ended]:
    for task in tasks:
        yield task, make(prepare(task), task.folder)


def cause(error: BaseException) -> str:
    text = " ".join(str(error).split())
    return text if isinstance(error, InputError | RunError) else f"{type(error).__name__}: {text}"


def resumed(spec: dict[str, Any], sets: list[str], record: Path, format: int) -> dict[str, Any]:
    """A stored spec as it is written today, with these overrides."""
    document = reopened(spec, sets, record)
    return upgraded(document, format).refilled()
