"""Reads logs of A/B tests for `clicks`, and conversions by day for `days`.

In `clicks`, each arm is clicked at the rate that the log gives it. A log has counts, or a row for
each visitor. With a column of time, its periods get rounds in proportion to their impressions.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.contents import refuse_unless_room, stamp
from fedftrl.base.errors import InputError, quantity, shown, some, suggestion
from fedftrl.base.limits import MAX_AGENTS, MAX_ARMS
from fedftrl.base.names import name_key, value_key
from fedftrl.base.tables import Headed, Sheet, find_header, headed, read_sheet
from fedftrl.environments.environment import DataSizes, LossModel
from fedftrl.environments.stochastic import BernoulliLosses

_MOST_TESTS, _TESTS_LISTED, _MOST_PERIODS = 1_000_000, 8, 1000
_CLOCK = r"(?i)(\d\d?):(\d\d)(?:[:.\d]* ?([ap])m)?"
_TIMES = "timestamp", "datetime", "date", "day", "time"


@dataclass(frozen=True)
class Clicks:
    path: Path
    test: str | int | None = None
    arm: str = "arm"
    clicks: str = "clicks"
    impressions: str | None = None
    agent: str | Literal[False] | None = None
    time: str | Literal[False] | None = None

    def sizes(self) -> DataSizes:
        return _read(self, stamp(self.path))[0]

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        sizes, arms, rates, ends = _read(self, stamp(self.path))
        refuse_unless_room(self.path, 24 * len(order) * rates[:, 0].size)
        means = 1 - rates[:, order if sizes.agents else np.zeros_like(order)]
        period = partial(bisect_left, (ends[:-1] * rounds).round().tolist())
        return BernoulliLosses(means, period, rounds, seed, arms)


@lru_cache(maxsize=1)
def _table(keys: Clicks, version: object) -> tuple[Headed, dict[str, int], Floats]:
    """The table, the column of each key, and the (rows, 2) counts, which are NaN in a blank row.
    A sweep over the tests of one file parses it once."""
    sheet, wanted = read_sheet(keys.path), [keys.arm, keys.clicks]
    table = headed(sheet, () if find_header(sheet, wanted) is None else wanted)
    named = ((key, getattr(keys, key)) for key in ("arm", "clicks", "impressions", "agent", "time"))
    columns = {key: table.column(heading, key) for key, heading in named if heading}
    free = {name: c for name, c in table.columns.items() if c not in columns.values()}
    for key, usual in {"impressions": ["impressions"], "agent": ["agent"], "time": _TIMES}.items():
        if getattr(keys, key) is None and (found := [free[name] for name in usual if name in free]):
            columns[key] = found[0]
    table, body, outcome = replace(table, columns=free), table.body, columns["clicks"]
    if "impressions" in columns:
        return table, columns, _counts(table, columns["impressions"], outcome, gaps=True)
    clicks = body.outcomes(outcome, table.heading(outcome))
    cause = f"{{}} is not 0 or 1; name one of {table.listed()} with environment.impressions"
    body.refuse((clicks < 0) | (clicks > 1) | (clicks % 1 > 0), cause, outcome)
    body.refuse(np.isnan(clicks) & clicks.all(), "no row has 0, so a blank may mean 0; write it")
    return table, columns, np.column_stack([np.ones(len(clicks)), clicks])


@lru_cache(maxsize=2)
def _read(keys: Clicks, version: object) -> tuple[DataSizes, tuple[str, ...], Floats, Floats]:
    """The sizes, the arms, the (periods, agents or 1, K) rates, and the share of all impressions
    that have come by the end of each period. Rows of one period, agent and arm add up."""
    table, columns, counts = _table(replace(keys, test=None), version)
    of_test = _rows_of_test(table, None if keys.test is None else str(keys.test), "test")
    chosen, path = of_test & ~np.isnan(counts[:, 1]), keys.path
    body, counts = table.body.where(chosen), counts[chosen]

    def named(key: str, limit: int) -> tuple[tuple[str, ...], Ints]:
        if key not in columns:
            return (), np.zeros(len(body), dtype=np.int64)
        return body.names(columns[key], key, limit, value_key if key == "arm" else name_key)

    (arms, places), (agents, rows) = named("arm", MAX_ARMS), named("agent", MAX_AGENTS)
    if len(arms) < 2:
        raise InputError(f"{path}: it counts {quantity(len(arms), 'arm')}; a bandit needs two")
    is_total = body.column(columns["arm"]).str.contains(r"(?i)\b(totals?|all|overall|sum)\b")
    is_total &= pl.Series((2 * counts == counts.sum(axis=0)).all(axis=1) & (len(arms) > 2))
    body.refuse(is_total, "{} seems to be the total of the other rows; remove it", columns["arm"])
    periods, timing = _periods(replace(table, body=body), columns.get("time"), keys, counts[:, 0])
    shape = max(1, len(agents)), len(arms), int(periods.max()) + 1
    refuse_unless_room(path, 32 * math.prod(shape))
    np.add.at(totals := np.zeros((*shape, 2)), (rows, places, periods), counts)
    if len(unseen := np.argwhere(totals[..., 0].sum(axis=2) == 0)):
        row, arm = unseen[0]
        where = f" at agent {shown(agents[row])}" if agents else ""
        raise InputError(f"{path}: arm {shown(arms[arm])} has no impressions{where}")
    # Of n single visitors, pools of n^(2/3) balance the noise of a rate against its blur.
    power = 2 / 3 if counts[:, 0].max() == 1 else 0
    rates = totals[..., 1] / totals[..., 0].clip(1)
    for cell in np.ndindex(shape[:2]) if periods.any() else ():
        rates[cell] = _pooled(totals[cell], totals[cell][:, 0].sum() ** power)
    overall = zip(arms, totals.sum(axis=(0, 2)), strict=True)
    listed = some([f"{shown(name)} {own[1] / own[0]:.2%}" for name, own in overall], 12)
    reading = f"clicks on {len(arms):,} arms ({listed})"
    reading += f" at {len(agents):,} agents{timing}" if agents else timing
    if blank := of_test.sum() - len(body):
        reading += f"; left out as blank: {quantity(blank, 'row')}"
    ends = totals[..., 0].sum(axis=(0, 1)).cumsum() / counts[:, 0].sum()
    sizes = DataSizes(len(arms), len(agents) or None, agents or None, None, str(path), reading)
    return sizes, arms, rates.transpose(2, 0, 1), ends


def _periods(table: Headed, column: int | None, keys: Clicks, tries: Floats) -> tuple[Ints, str]:
    """Each row's period, and what to say of it. Only a column that a key names must hold times."""
    if column is None:
        return np.zeros(len(tries), dtype=np.int64), ""
    numbers = table.body.column(column).cast(pl.Float64, strict=False).to_numpy()
    heading, may_be_lengths = shown(table.heading(column)), max(tries) == 1 or any(numbers % 1 > 0)
    try:
        if table.columns.get("time") == column and may_be_lengths and any(np.diff(numbers) < 0):
            raise InputError(f"{heading} may hold lengths of time; if not, set environment.time")
        periods = _in_order_of_time(table.body, column, tries)
    except InputError as error:
        if keys.time:
            raise
        return np.zeros(len(tries), dtype=np.int64), f"; the rates are constant, since {error}"
    return periods, f"; the rates follow {heading}, unless environment.time = false"


def _in_order_of_time(body: Sheet, column: int, impressions: Floats) -> Ints:
    """Each row's period, from 0. Minutes share one if they hold too few of all the impressions."""
    *clock, half = body.column(column).str.extract_groups(_CLOCK).struct.unnest()
    hour, minute = (part.cast(pl.Float64).fill_null(0).to_numpy() for part in clock)
    hour = np.where(half.is_null(), hour, hour % 12 + np.where(half.is_in(["p", "P"]), 12, 0))
    times = body.days(column, "the time") + (hour + minute / 60) / 24
    places = np.unique(times, return_inverse=True)[1]
    sizes = np.bincount(places, impressions)
    periods = (sizes.cumsum() - sizes) * _MOST_PERIODS // max(1, sizes.sum())
    return np.unique(periods, return_inverse=True)[1][places]


def _pooled(counts: Floats, least: float) -> Floats:
    """(periods,) from one arm's (periods, 2) impressions and clicks. Periods are pooled until
    they hold about `least` impressions, so one that has none takes the rate of the next."""
    before = counts[:, 0].cumsum() - counts[:, 0]
    last = before[before + least <= counts[:, 0].sum()].max(initial=0)
    pools = np.unique(np.minimum(before, last) // least, return_inverse=True)[1]
    impressions, clicks = (np.bincount(pools, column) for column in counts.T)
    rates: Floats = (clicks / impressions)[pools]
    return rates


@lru_cache(maxsize=2)
def daily_rates(path: Path, version: object, test: str | None) -> Floats:
    """Each day's conversions over its visits, in order of time. Rows of one day add up."""
    table = headed(read_sheet(path), ["visits", "conversions"])
    counts = _counts(table, table.column("visits"), table.column("conversions"))
    days = np.arange(len(counts), dtype=np.float64)
    if heading := next((h for h in ("day", "date") if h in table.columns), None):
        days = table.body.days(table.column(heading), f"the {heading}")
    rows = np.flatnonzero(_rows_of_test(table, test, "days_test"))
    _, firsts, places = np.unique(days[rows], return_index=True, return_inverse=True)
    visits, conversions = (np.bincount(places, column) for column in counts[rows].T)
    if empty := rows[firsts[visits == 0]].tolist():
        raise table.body.error(empty[0], "this day has no visits, and so no rate; remove it")
    if not conversions.any():
        raise InputError(f"{path}: no day has a conversion, so there is no level to follow")
    rates: Floats = conversions / visits
    return rates


def _counts(table: Headed, tries: int, successes: int, gaps: bool = False) -> Floats:
    """(rows, 2) from these columns. With `gaps`, a row may lack both counts."""
    body, columns = table.body, [tries, successes]
    titles = list(map(table.heading, columns))
    # 20.000 is 20 only if every count was written with three decimals.
    if not all(body.column(column).str.contains(r"\.000$").all() for column in columns):
        for column, (mark, name) in product(columns, {".": "a point", ",": "a comma"}.items()):
            grouped = body.column(column).str.contains(rf"^[1-9]\d{{0,2}}([{mark}]\d{{3}})+$")
            cause = f"{{}} seems to have {name} between thousands; write counts without separators"
            body.refuse(grouped, cause, column)
    counts = body.numbers(columns, titles, gaps)
    body.refuse(np.isnan(counts[:, 0]) ^ np.isnan(counts[:, 1]), "a count is missing")
    beyond = (counts[:, 1] < 0) | (counts[:, 1] > counts[:, 0])
    body.refuse(beyond, f"{titles[1]} must be from 0 to the {titles[0]}")
    body.refuse((counts % 1).sum(axis=1) > 0, f"{' and '.join(titles)} must be whole numbers")
    return counts


def _rows_of_test(table: Headed, test: str | None, key: str) -> Bools:
    """`key` is the one under `[environment]` that names the test."""
    place = f"environment.{key}: {table.body.path}"
    if "test" not in table.columns:
        if test is not None:
            raise InputError(f"{place} has no column test")
        return np.ones(len(table.body), dtype=bool)
    tests, places = _tests(table)
    chosen = [n for n, name in enumerate(tests) if test is None or name_key(name) == name_key(test)]
    if len(chosen) != 1:
        found = f"{len(tests):,} tests" if test is None else f"no test {shown(test)}"
        raise InputError(f"{place} has {found}; {suggestion(test or '', tests, _TESTS_LISTED)}")
    return np.isin(places, chosen)


@lru_cache(maxsize=1)
def _tests(table: Headed) -> tuple[tuple[str, ...], Ints]:
    return table.body.names(table.column("test"), "test", _MOST_TESTS)
