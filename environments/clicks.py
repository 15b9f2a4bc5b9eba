"""`clicks`: each arm is clicked at the rate that a table of impressions and clicks gives it."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.contents import stamp
from fedftrl.base.errors import InputError, suggestion
from fedftrl.base.limits import MAX_AGENTS, MAX_ARMS
from fedftrl.base.tables import headed, name_key, read_sheet, shown
from fedftrl.environments.environment import DataSizes, LossModel
from fedftrl.environments.stochastic import BernoulliLosses, only_phase

_MOST_TESTS, _TESTS_LISTED = 1_000_000, 8


@dataclass(frozen=True)
class Clicks:
    path: Path
    test: str | int | None = None

    def sizes(self) -> DataSizes:
        _, arms, agents = self._read()
        reading = f"clicks on {len(arms):,} arms" + f" at {len(agents):,} agents" * bool(agents)
        return DataSizes(
            len(arms), len(agents) or None, agents or None, None, str(self.path), reading
        )

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        rates, arms, agents = self._read()
        means = 1 - rates[order if agents else np.zeros_like(order)]
        return BernoulliLosses(means[None], only_phase, rounds, seed, arms)

    def _read(self) -> tuple[Floats, tuple[str, ...], tuple[str, ...]]:
        return _read(self.path, stamp(self.path), None if self.test is None else str(self.test))


@lru_cache(maxsize=2)
def _read(
    path: Path, version: object, test: str | None
) -> tuple[Floats, tuple[str, ...], tuple[str, ...]]:
    """The (agents or 1, K) rates, and the names of the arms and agents. Rows of one cell add up."""
    table = headed(read_sheet(path), ["arm", "impressions", "clicks"])
    body, titles = table.body, ["impressions", "clicks"]
    counts = body.numbers([table.column(title) for title in titles], titles)
    if (wrong := (counts[:, 1] < 0) | (counts[:, 1] > counts[:, 0])).any():
        raise body.error(int(wrong.argmax()), "clicks must be from 0 to the impressions")
    if (wrong := (counts != counts.round()).any(axis=1)).any():
        raise body.error(int(wrong.argmax()), "impressions and clicks must be whole numbers")
    chosen = np.ones(len(body), dtype=bool)
    if "test" in table.columns:
        tests, places = body.names(table.column("test"), "test", _MOST_TESTS)
        chosen = places == _pick(path, tests, test)
    elif test is not None:
        raise InputError(f"environment.test: {path} has no column test")

    def named(heading: str, limit: int) -> tuple[tuple[str, ...], Ints]:
        if heading not in table.columns:
            return (), np.zeros(chosen.sum(), dtype=np.int64)
        names, places = body.names(table.column(heading), heading, _MOST_TESTS)
        used, places = np.unique(places[chosen], return_inverse=True)
        if len(used) > limit:
            raise InputError(f"{path}: there are {len(used):,} {heading}s; the limit is {limit:,}")
        return tuple(names[place] for place in used), places

    (arms, columns), (agents, rows) = named("arm", MAX_ARMS), named("agent", MAX_AGENTS)
    if len(arms) < 2:
        raise InputError(f"{path}: the only arm is {shown(arms[0])}; a bandit needs two")
    if len(arms) * len(agents) > len(rows):
        seen = np.bincount(rows).argmin()
        raise InputError(f"{path}: agent {shown(agents[seen])} lacks a row for some of the arms")
    totals = np.zeros((max(1, len(agents)), len(arms), 2))
    np.add.at(totals, (rows, columns), counts[chosen])
    for row, arm in np.argwhere(totals[..., 0] == 0)[:1]:
        where = f" at agent {shown(agents[row])}" if agents else ""
        raise InputError(f"{path}: arm {shown(arms[arm])} has no impressions{where}")
    return totals[..., 1] / totals[..., 0], arms, agents


def _pick(path: Path, tests: tuple[str, ...], test: str | None) -> int:
    keys = [name_key(name) for name in tests]
    if test is not None and name_key(test) in keys:
        return keys.index(name_key(test))
    if test is None and len(tests) == 1:
        return 0
    hint = suggestion(test or "", tests)
    if len(tests) > _TESTS_LISTED and hint.startswith("choose"):
        hint = f"name one, such as {shown(tests[0])}"
    found = f"{len(tests):,} tests" if test is None else f"no test {shown(test)}"
    raise InputError(f"environment.test: {path} has {found}; {hint}")
