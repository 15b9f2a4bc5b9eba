"""`sweep.json`, and the summaries of a sweep's runs. Reading them runs no plug-in."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Len

from fedftrl.base import VERSION
from fedftrl.base.errors import InputError
from fedftrl.runs.contents import run_place, stored_spec
from fedftrl.runs.files import read_as
from fedftrl.runs.results import FORMAT
from fedftrl.tuning.record import Search

RECORD = "sweep.json"


@dataclass(frozen=True)
class Case:
    variant: str | None
    values: dict[str, Any]
    """The value of each listed key, as it was typed."""
    spec: dict[str, Any]
    """With every default written out and every path absolute. Only the seed is left to set."""
    memory_bytes: int
    same_as: int | None = None
    """An earlier case that differs only in keys that neither reads, and whose runs it shares."""
    search: str | None = None
    """The folder of the search that tunes it."""
    tuned: dict[str, Any] | None = None
    """What that search found, once it has ended. These constants are then in `spec` too."""


@dataclass(frozen=True)
class Job:
    """One run of a sweep."""

    number: int
    case: Case
    seed: int
    shared: "Job | None" = None
    """An equivalent run whose results this one uses, so that it need not be made."""

    @property
    def place(self) -> str:
        """Its folder, within the sweep's."""
        return run_place((self.shared or self).number, self.seed)

    def summary(self, sweep: Path) -> "Summary | None":
        """None if it is not finished, or if another run has been put in its place."""
        spec = (self.shared or self).case.spec
        ours = spec | {"seed": self.seed, "engine": {}, "report": {}}  # these may change
        same = _agree(ours, stored_spec(sweep / self.place))
        return finished(sweep / self.place) if same else None


def _agree(one: Any, other: Any) -> bool:
    """In the keys that both have, since a later format has more."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_agree(one[key], other[key]) for key in one.keys() & other.keys())
    if isinstance(one, list | tuple) and isinstance(other, list):
        return len(one) == len(other) and all(map(_agree, one, other))
    return bool(one == other)


@dataclass(frozen=True)
class Record:
    keys: list[str]
    variant_keys: list[str]
    seeds: Annotated[list[int], Len(1)]
    cases: Annotated[list[Case], Len(1)]
    inputs: dict[str, str]
    """The SHA-256 of each file that the runs read."""
    searches: dict[str, Search] = field(default_factory=dict)
    """What tunes the cases, by its folder. The trials are kept there."""
    version: str = VERSION
    format: int = FORMAT

    def jobs(self) -> Iterator[Job]:
        for number, case in enumerate(self.cases):
            for seed in self.seeds:
                first = case.same_as
                shared = None if first is None else Job(first, self.cases[first], seed)
                yield Job(number, case, seed, shared)


@dataclass(frozen=True)
class Regret:
    mean: float
    max: float
    uniform: float
    total: float | None = None
    uniform_total: float | None = None
    own_mean: float | None = None
    dynamic: float | None = None


@dataclass(frozen=True)
class Traffic:
    measured: bool
    messages: int
    payload_bytes: int
    records: int
    lost: int
    late: int
    repeated: int
    ticks: int
    malformed: int
    largest_message: int | None = None


@dataclass(frozen=True)
class Timing:
    rounds_s: float
    round_median_s: float
    round_p99_s: float
    predicted_s: float | None = None


@dataclass(frozen=True)
class Privacy:
    statement: str | None = None


@dataclass(frozen=True)
class Window:
    kind: str
    rounds: tuple[int, int]


@dataclass(frozen=True)
class Summary:
    """The part of `summary.json` that sweeps and reports use."""

    algorithm: str
    environment: str
    topology: str
    engine: str
    seed: int
    agents: Annotated[int, Ge(1)]
    arms: int
    rounds: Annotated[int, Ge(1)]
    regret: Regret
    traffic: Traffic
    timing: Timing
    fault_windows: tuple[Window, ...]
    actions_sha256: str
    values: str = "losses"
    settled: bool | None = None
    settled_round: int | None = None
    metrics: dict[str, float | None] | None = None
    requests: int | None = None
    wrong_choices: float | None = None
    """Only where requests have contexts."""
    records: str | None = None
    privacy: Privacy | None = None
    inputs: dict[str, str] | None = None
    """The SHA-256 of each file that the run read. Format 1 did not store them."""
    format: int = FORMAT

    @property
    def seconds(self) -> float:
        """The time of the rounds: as measured on Ray, and as predicted on the local engine."""
        return self.timing.rounds_s if self.engine == "ray" else self.timing.predicted_s or 0


def finished(folder: Path) -> Summary | None:
    """The summary of one of a sweep's runs. A run whose summary is damaged is not finished."""
    with suppress(InputError):
        return read_as(Summary, folder / "summary.json")
    return None
