"""`tune.json`: what a search is to do, the trials that it has made, and how they are scored."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import Annotated, Any

import polars as pl
from annotated_types import Len

from fedftrl.base.limits import Range
from fedftrl.migrations.specs import as_asked_then
from fedftrl.runs.results import FORMAT

FILES = RECORD, TRIALS, BEST = "tune.json", "trials.csv", "best.toml"

Space = Range | list[Any]

_NEGLIGIBLE = 1e-3
"""A smaller share of uniform play's regret counts as this share, so that no ratio divides by 0."""
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Problem:
    """One of the environments of a search, with the graph and traffic that go with it."""

    label: str
    spec: dict[str, Any]
    """With every default written out."""
    typed: dict[str, Any]
    """The dotted keys that it changes, with absolute paths."""

    def run(self, seed: int) -> str:
        """The name under which a trial keeps this run."""
        return f"{self.label}/{seed}" if self.label else str(seed)


@dataclass(frozen=True)
class Trial:
    constants: dict[str, Any]
    """Empty where the defaults are tried."""
    regrets: dict[str, float | str] = field(default_factory=dict)
    """For each run that has been made, the regret, or why the run failed."""
    uniform: dict[str, float] = field(default_factory=dict)
    """The regret of uniform play in the same runs."""

    @property
    def failure(self) -> str | None:
        causes = (each for _, each in sorted(self.regrets.items()) if isinstance(each, str))
        return next(causes, None)


@dataclass(frozen=True)
class Tuned:
    """What a search found. Its figures are from the search's seeds, which flatter the winner."""

    constants: dict[str, Any]
    spec: dict[str, Any]
    """The contents of `best.toml`."""
    regret: float
    """With several environments, in the one that has the worst ratio."""
    regret_worst_seed: float
    trials: pl.DataFrame
    ratio: float | None
    """The worst over `tune.environments`, if the spec lists any."""
    environments: pl.DataFrame
    """Rows of `environment`, `regret`, `regret_worst_seed`, `uniform`, `best`, `ratio`."""

    @property
    def worse_than_uniform(self) -> list[str]:
        """The environments in which uniform play has less regret."""
        worse = pl.col("regret") > pl.col("uniform") + _ROUNDING
        return self.environments.filter(worse)["environment"].to_list()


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
    environments: list[Problem] = field(default_factory=list)
    """Those that the spec lists. Their regrets are against each round's best arm."""
    trials: list[Trial] = field(default_factory=list)
    format: int = FORMAT

    @property
    def problems(self) -> list[Problem]:
        own = {"environment": self.typed.get("environment", {})}
        return self.environments or [Problem("", self.spec, own)]

    @property
    def runs_per_trial(self) -> int:
        return len(self.problems) * len(self.seeds)

    @property
    def length(self) -> int:
        """How many trials there are to be: the budget, or fewer where the ranges hold fewer."""
        choices = {key: self.choices(key) for key in self.ranges}
        if not all(choices.values()):
            return self.budget
        defaults = self.constants(Trial({}))
        is_apart = any(key not in defaults or defaults[key] not in choices[key] for key in choices)
        distinct = math.prod(map(len, choices.values())) + int(self.try_defaults and is_apart)
        return max(len(self.trials), min(self.budget, distinct))

    def choices(self, key: str) -> Sequence[Any]:
        """The values that a key can take. There are none to list in a range of real numbers."""
        if isinstance(space := self.ranges[key], list):
            return list(dict.fromkeys(space))
        return range(int(space.low), int(space.high) + 1) if key in self.whole else ()

    @property
    def ended(self) -> list[Trial]:
        return [trial for trial in self.trials if len(trial.regrets) == self.runs_per_trial]

    def with_specs(self, change: Callable[[dict[str, Any]], dict[str, Any]]) -> "Search":
        listed = [replace(problem, spec=change(problem.spec)) for problem in self.environments]
        return replace(self, spec=change(self.spec), environments=listed)

    def identity(self) -> str:
        """Two searches that agree in this make the same trials."""
        runs = {each.label: each.spec | {"seed": None, "report": None} for each in self.problems}
        plan = replace(self, spec=runs, environments=[], typed={}, memory_bytes=0, trials=[])
        return json.dumps(asdict(plan) | {"format": None}, sort_keys=True)

    def as_asked_then(self, stored: "Search") -> "Search":
        """Up to format 3, `thompson` had other defaults, and its `floor` was searched too."""
        asked = self.with_specs(partial(as_asked_then, format=stored.format))
        was_searched = asked.spec != self.spec and stored.ranges.keys() - self.ranges == {"floor"}
        floor = {"floor": stored.ranges["floor"]} if was_searched else {}
        return replace(asked, ranges=floor | self.ranges)

    def constants(self, trial: Trial) -> dict[str, Any]:
        defaults = self.spec["algorithm"]
        return trial.constants or {key: defaults[key] for key in self.ranges if key in defaults}

    def standings(self) -> list[list[dict[str, Any]]]:
        """For each trial that has ended, a row for each environment, or none if the trial failed.

        An environment's best is the least regret of any trial so far. So a new best changes the
        ratios of the earlier trials too, and ratios are never stored.
        """
        standings = [
            [] if trial.failure else [self._standing(trial, each) for each in self.problems]
            for trial in self.ended
        ]
        for rows in zip(*filter(None, standings), strict=True):
            best = min(row["regret"] for row in rows)
            floor = max(_ROUNDING, *(_NEGLIGIBLE * (row["uniform"] or 0) for row in rows))
            for row in rows:
                ratio = max(row["regret"], floor) / max(best, floor)
                row.update(best=best, ratio=ratio if self.environments else None)
        return standings

    def _standing(self, trial: Trial, problem: Problem) -> dict[str, Any]:
        runs = [problem.run(seed) for seed in self.seeds]
        regrets = [float(trial.regrets[run]) for run in runs]
        known = all(run in trial.uniform for run in runs)  # a stored search may lack them
        return {
            "environment": self._name(problem),
            "regret": fmean(regrets),
            "regret_worst_seed": max(regrets),
            "uniform": fmean(trial.uniform[run] for run in runs) if known else None,
        }

    def _name(self, problem: Problem) -> str:
        return problem.label or str(self.spec["environment"]["kind"]).rpartition("/")[2]

    def scores(self) -> list[list[float]]:
        """What the search lowers, for each trial that has ended: its regret, or its ratios.

        The worst ratio comes first, and the others decide between trials that share it.
        """
        measure = "ratio" if self.environments else "regret"
        return [
            sorted((row[measure] for row in rows), reverse=True) or [math.inf]
            for rows in self.standings()
        ]

    def table(self) -> pl.DataFrame:
        numbers = [n for n, t in enumerate(self.trials) if len(t.regrets) == self.runs_per_trial]
        rows = [
            {"trial": number}
            | {f"algorithm.{key}": self.constants(trial).get(key) for key in self.ranges}
            | self._columns(standing or [{}] * len(self.problems))
            | {"failure": trial.failure}
            for number, trial, standing in zip(numbers, self.ended, self.standings(), strict=True)
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def _columns(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        if not self.environments:
            return {name: rows[0].get(name) for name in ("regret", "regret_worst_seed")}
        return {"ratio": max((row["ratio"] for row in rows if row), default=None)} | {
            f"{name}.{problem.label}": row.get(name)
            for name in ("ratio", "regret", "regret_worst_seed")
            for problem, row in zip(self.environments, rows, strict=True)
        }

    def outcome(self) -> Tuned:
        scores = self.scores()
        winner = scores.index(min(scores))
        constants, rows = self.constants(self.ended[winner]), self.standings()[winner]
        worst = max(rows, key=lambda row: row["ratio"] or 0)
        return Tuned(
            constants,
            with_constants(self.typed, constants) | {"tuned": self._tuned_on()},
            worst["regret"],
            worst["regret_worst_seed"],
            self.table(),
            worst["ratio"],
            pl.DataFrame(rows),
        )

    def _tuned_on(self) -> dict[str, Any]:
        """A spec that was tuned before may keep some of those constants, so its record stays."""
        earlier = self.typed.get("tuned", {})
        before = earlier.get("environments", [])
        own = [{"label": self._name(each)} | each.typed for each in self.problems]
        return {
            "seeds": list(dict.fromkeys(earlier.get("seeds", []) + self.seeds)),
            "environments": before + [each for each in own if each not in before],
        }


def with_constants(spec: dict[str, Any], constants: Mapping[str, Any]) -> dict[str, Any]:
    return spec | {"algorithm": spec.get("algorithm", {}) | constants}
