"""`tune.json`: what a search is to do, and the trials that it has made."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Annotated, Any

import polars as pl
from annotated_types import Len

from fedftrl.base.ranges import Range
from fedftrl.runs.results import FORMAT

FILES = RECORD, TRIALS, BEST = "tune.json", "trials.csv", "best.toml"

Space = Range | list[Any]


@dataclass(frozen=True)
class Trial:
    constants: dict[str, Any]
    """Empty where the defaults are tried."""
    regrets: dict[int, float | str] = field(default_factory=dict)
    """For each seed that has been run, the regret, or why the run failed."""

    @property
    def failure(self) -> str | None:
        return next((each for each in self.regrets.values() if isinstance(each, str)), None)

    @property
    def regret(self) -> float:
        return math.inf if self.failure else fmean(map(float, self.regrets.values()))


@dataclass(frozen=True)
class Tuned:
    """What a search found."""

    constants: dict[str, Any]
    spec: dict[str, Any]
    """The contents of `best.toml`."""
    regret: float
    """On the seeds of the search, which flatter the winner."""
    trials: pl.DataFrame


@dataclass(frozen=True)
class Search:
    spec: dict[str, Any]
    """With every default written out."""
    typed: dict[str, Any]
    """As it was typed, but with absolute paths."""
    label: str
    ranges: dict[str, Space]
    whole: list[str]
    """The keys that take whole numbers."""
    budget: int
    batch: int
    seeds: Annotated[list[int], Len(1)]
    search_seed: int
    try_defaults: bool
    memory_bytes: int
    inputs: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file that the runs read."""
    trials: list[Trial] = field(default_factory=list)
    format: int = FORMAT

    @property
    def ended(self) -> list[Trial]:
        return [trial for trial in self.trials if len(trial.regrets) == len(self.seeds)]

    def identity(self) -> str:
        """Two searches that agree in this make the same trials."""
        spec = self.spec | {"seed": None, "report": None}
        plan = asdict(replace(self, spec=spec, typed={}, memory_bytes=0, trials=[], format=0))
        return json.dumps(plan, sort_keys=True)

    def constants(self, trial: Trial) -> dict[str, Any]:
        defaults = self.spec["algorithm"]
        return trial.constants or {key: defaults[key] for key in self.ranges if key in defaults}

    def table(self) -> pl.DataFrame:
        rows = [
            {"trial": number}
            | {f"algorithm.{key}": self.constants(trial).get(key) for key in self.ranges}
            | {"regret": None if trial.failure else trial.regret}
            | {"regret_worst_seed": None if trial.failure else max(trial.regrets.values())}
            | {"failure": trial.failure}
            for number, trial in enumerate(self.trials)
            if len(trial.regrets) == len(self.seeds)
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def outcome(self) -> Tuned:
        best = min(self.ended, key=lambda trial: trial.regret)
        constants = self.constants(best)
        return Tuned(constants, with_constants(self.typed, constants), best.regret, self.table())


def with_constants(spec: dict[str, Any], constants: Mapping[str, Any]) -> dict[str, Any]:
    return spec | {"algorithm": spec.get("algorithm", {}) | constants}
