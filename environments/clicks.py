"""Reads tables of counts: clicks by arm for `clicks`, and conversions by day for `days`.

In `clicks`, each arm is clicked at the rate that its impressions and clicks give it.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.contents import stamp
from fedftrl.base.errors import InputError, shown, suggestion
from fedftrl.base.limits import MAX_AGENTS, MAX_ARMS
from fedftrl.base.names import name_key
from fedftrl.base.tables import Headed, headed, read_sheet
from fedftrl.environments.environment import DataSizes, LossModel
from fedftrl.environments.stochastic import BernoulliLosses, only_phase

_MOST_TESTS, _TESTS_LISTED = 1_000_000, 8


@dataclass(frozen=True)
class Clicks:
    path: Path
    test: str | int | None = None

    def sizes(self) -> DataSizes:
        _, arms, agents = self._read()
        reading = f"clicks on {len(arms):,} arms"
        if agents:
            reading += f" at {len(agents):,} agents"
        count = len(agents) or None
        return DataSizes(len(arms), count, agents or None, None, str(self.path), reading)

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        rates, arms, agents = self._read()
        means = 1 - rates[order if agents else np.zeros_like(order)]
        return BernoulliLosses(means[None], only_phase, rounds, seed, arms)

    def _read(self) -> tuple[Floats, tuple[str, ...], tuple[str, ...]]:
        return _read(self.path, stamp(self.path), None if self.test is None else str(self.test))


@lru_cache(maxsize=1)
def _table(path: Path, version: object) -> tuple[Headed, Floats]:
    """A sweep over the tests of one file parses it once."""
    table = headed(read_sheet(path), ["arm", "impressions", "clicks"])
    return table, _counts(table, "impressions", "clicks")


@lru_cache(maxsize=2)
def _read(
    path: Path, version: object, test: str | None
) -> tuple[Floats, tuple[str, ...], tuple[str, ...]]:
    """The (agents or 1, K) rates, and the names of the arms and agents. Rows of one cell add up."""
    table, counts = _table(path, version)
    chosen = np.flatnonzero(_rows_of_test(table, test, "test"))
    body = table.body.take(chosen.tolist())

    def named(heading: str, limit: int) -> tuple[tuple[str, ...], Ints]:
        if heading not in table.columns:
            return (), np.zeros(len(chosen), dtype=np.int64)
        return body.names(table.column(heading), heading, limit)

    (arms, columns), (agents, rows) = named("arm", MAX_ARMS), named("agent", MAX_AGENTS)
    if len(arms) < 2:
        raise InputError(f"{path}: the only arm is {shown(arms[0])}; a bandit needs two")
    if len(arms) * len(agents) > len(rows):
        seen = np.bincount(rows).argmin()
        raise InputError(f"{path}: agent {shown(agents[seen])} lacks a row for some of the arms")
    totals = np.zeros((max(1, len(agents)), len(arms), 2))
    np.add.at(totals, (rows, columns), counts[chosen])
    if len(unseen := np.argwhere(totals[..., 0] == 0)):
        row, arm = unseen[0]
        where = f" at agent {shown(agents[row])}" if agents else ""
        raise InputError(f"{path}: arm {shown(arms[arm])} has no impressions{where}")
    return totals[..., 1] / totals[..., 0], arms, agents


@lru_cache(maxsize=2)
def daily_rates(path: Path, version: object, test: str | None) -> Floats:
    """Each day's conversions over its visits, in order of time. Rows of one day add up."""
    table = headed(read_sheet(path), ["visits", "conversions"])
    counts, days = _counts(table, "visits", "conversions"), _days(table)
    rows = np.flatnonzero(_rows_of_test(table, test, "days_test"))
    _, firsts, places = np.unique(days[rows], return_index=True, return_inverse=True)
    visits, conversions = (np.bincount(places, column) for column in counts[rows].T)
    if empty := rows[firsts[visits == 0]].tolist():
        raise table.body.error(empty[0], "this day has no visits, and so no rate; remove it")
    if not conversions.any():
        raise InputError(f"{path}: no day has a conversion, so there is no level to follow")
    rates: Floats = conversions / visits
    return rates


def _days(table: Headed) -> Floats:
    """A sort key for each row: its day or date, or without such a column its position."""
    body, heading = table.body, next((h for h in ("day", "date") if h in table.columns), None)
    if heading is None:
        return np.arange(len(body), dtype=np.float64)
    cells = body.column(table.column(heading))
    if not cells.str.contains(r"\d[-/ ]\w|\d\.\d+\.\d|[a-zA-Z]{3}").any():
        return body.numbers([table.column(heading)], [f"the {heading}"])[:, 0]
    dates = cells.str.to_date("%Y-%m-%d", strict=False, exact=False)
    if (row := (dates.is_null() | ~cells.str.contains(r"^\d{4}-")).index_of(True)) is not None:
        raise body.error(
            row, f"the {heading} is {shown(cells[row])}; write a number, or a date as 2024-01-31"
        )
    return dates.cast(pl.Int32).to_numpy().astype(np.float64)


def _counts(table: Headed, tries: str, successes: str) -> Floats:
    """(rows, 2) from the columns with these headings."""
    body = table.body
    counts = body.numbers([table.column(tries), table.column(successes)], [tries, successes])
    cells = pl.concat([body.column(table.column(name)) for name in (tries, successes)])
    # 1.234 is a decimal only if every count was written with three decimals.
    place = cells.str.contains(r"^[1-9]\d{0,2}\.\d{3}$").index_of(True)
    if place is not None and not cells.str.contains(r"\.\d{3}$").all():
        why = "seems to have a point between thousands; write counts without separators"
        raise body.error(place % len(body), f"{shown(cells[place])} {why}")
    if (wrong := (counts[:, 1] < 0) | (counts[:, 1] > counts[:, 0])).any():
        raise body.error(int(wrong.argmax()), f"{successes} must be from 0 to the {tries}")
    if (wrong := (counts != counts.round()).any(axis=1)).any():
        raise body.error(int(wrong.argmax()), f"{tries} and {successes} must be whole numbers")
    return counts


def _rows_of_test(table: Headed, test: str | None, key: str) -> Bools:
    """`key` is the one under `[environment]` that names the test."""
    body = table.body
    if "test" in table.columns:
        tests, places = _tests(table)
        chosen: Bools = places == _pick(body.path, tests, test, key)
        return chosen
    if test is not None:
        raise InputError(f"environment.{key}: {body.path} has no column test")
    return np.ones(len(body), dtype=bool)


@lru_cache(maxsize=1)
def _tests(table: Headed) -> tuple[tuple[str, ...], Ints]:
    return table.body.names(table.column("test"), "test", _MOST_TESTS)


def _pick(path: Path, tests: tuple[str, ...], test: str | None, key: str) -> int:
    keys = [name_key(name) for name in tests]
    if test is not None and name_key(test) in keys:
        return keys.index(name_key(test))
    if test is None and len(tests) == 1:
        return 0
    hint = suggestion(test or "", tests, _TESTS_LISTED)
    found = f"{len(tests):,} tests" if test is None else f"no test {shown(test)}"
    raise InputError(f"environment.{key}: {path} has {found}; {hint}")
