"""Losses from a table: `round, agent` and one column an arm, or `round, agent, arm, loss`.
A NumPy array of rounds × agents × arms is one too.

The order of the rows never matters: agents, and the arms of the long layout, are numbered in the
natural order of their names, in which site2 comes before site10.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.contents import NPY, as_array, read_bytes, stamp
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_AGENTS, MAX_ARMS, MAX_ROUNDS
from fedftrl.base.tables import Sheet, as_sheet, name_key, shown
from fedftrl.environments.environment import EVERYONE, Among, DataSizes
from fedftrl.environments.streams import TableStream

_HEAD_ROWS = 50
_CHOICES = {"arm", "action", "choice", "chosen", "pull", "pulled", "played"}
_OUTCOMES = {"loss", "reward", "cost", "payoff", "regret"}
_A_LOG = "a log of pulls is not enough, since a run needs every arm's loss in every round"


@dataclass(frozen=True, eq=False)
class TableLosses:
    losses: Floats
    """(T, V, K)"""
    agent_names: tuple[str, ...]
    """Empty for an array, which has none."""
    arm_names: tuple[str, ...]

    def global_losses(self, among: Among = EVERYONE) -> Floats:
        means: Floats = self.losses[:, among].mean(axis=1)
        return means

    def stream(self, agents: Ints) -> TableStream:
        return TableStream(self.losses.take(agents, axis=1))


@dataclass(frozen=True)
class Table:
    path: Path

    def sizes(self) -> DataSizes:
        table, form = _read(self.path, stamp(self.path))
        rounds, agents, arms = table.losses.shape
        listed = ", ".join([*map(shown, table.arm_names[:3]), *"…" * (arms > 3)])
        reading = f"{form}: {rounds:,} rounds, {agents:,} agents and {arms:,} arms ({listed})"
        return DataSizes(arms, agents, table.agent_names or None, rounds, str(self.path), reading)

    def build(self, order: Ints, rounds: int, seed: int) -> TableLosses:
        table, _ = _read(self.path, stamp(self.path))
        names = tuple(table.agent_names[place] for place in order if table.agent_names)
        return TableLosses(table.losses[:rounds].take(order, axis=1), names, table.arm_names)


@lru_cache(maxsize=2)
def _read(path: Path, version: object) -> tuple[TableLosses, str]:
    """The losses, and the form in which the file held them."""
    data = read_bytes(path)
    if data.startswith(NPY):
        return _from_array(path, as_array(path, data, 3, "rounds × agents × arms"))
    return _from_sheet(_from_header(as_sheet(path, data).without_footnotes()))


def _from_array(path: Path, losses: Floats) -> tuple[TableLosses, str]:
    rounds, agents, arms = losses.shape
    if rounds > MAX_ROUNDS or agents > MAX_AGENTS or not 2 <= arms <= MAX_ARMS:
        raise InputError(
            f"{path}: the array has shape {losses.shape}, but there can be at most {MAX_ROUNDS:,} "
            f"rounds, {MAX_AGENTS:,} agents, and 2 to {MAX_ARMS:,} arms"
        )
    inside = (losses >= 0) & (losses <= 1)
    if not inside.all():
        t, v, k = np.unravel_index(inside.argmin(), inside.shape)
        raise InputError(f"{path}: [{t}, {v}, {k}] is {losses[t, v, k]}; losses must lie in [0, 1]")
    return TableLosses(losses, (), tuple(map(str, range(arms)))), "a NumPy array"


def _from_sheet(sheet: Sheet) -> tuple[TableLosses, str]:
    path, header, body = sheet.path, sheet.row(0), sheet.rows(1)
    if not len(body):
        raise sheet.error(0, "there are no rows below the header")
    columns = _columns(sheet)
    rounds = body.rounds(columns.pop("round"), "the round")
    agent_names, agents = _names(body, columns.pop("agent"), "agent", MAX_AGENTS)
    axes = {"agent": agent_names}
    places, remarks = [rounds - 1, agents], []
    if "arm" in columns and "loss" in columns:
        arm_names, arms = _names(body, columns["arm"], "arm", MAX_ARMS)
        if len(arm_names) > 1 and len(body) == len(np.unique(rounds * MAX_AGENTS + agents)):
            raise InputError(f"{path}: each round and agent has only one row; {_A_LOG}")
        axes["arm"] = arm_names
        places.append(arms)
        values = _losses(body, [columns["loss"]], ["the loss"])
    else:
        remarks = _remarks(sheet, columns)
        columns = {heading: own for heading, own in columns.items() if own not in remarks}
        arm_names = tuple(header[column] for column in columns.values())
        if not 2 <= len(arm_names) <= MAX_ARMS:
            raise sheet.error(
                0,
                f"beside round and agent there must be a column for each of 2 to {MAX_ARMS:,} "
                f"arms, or the columns arm and loss; found {len(arm_names):,}",
            )
        _refuse_log(sheet, list(columns))
        titles = [f"the loss of arm {shown(name)}" for name in arm_names]
        values = _losses(body, list(columns.values()), titles)
    if len(arm_names) < 2:
        raise InputError(f"{path}: the only arm is {shown(arm_names[0])}; a bandit needs two")
    losses = values[_sorted_rows(body, places, axes)].reshape(-1, len(agent_names), len(arm_names))
    form = f"a table {sheet.form}, with a {'row' if 'arm' in axes else 'column'} for each arm"
    form += "".join(f", less {shown(header[column])}, which holds words" for column in remarks)
    return TableLosses(losses, agent_names, arm_names), form


def _remarks(sheet: Sheet, columns: dict[str, int]) -> list[int]:
    """Columns of words after the arms. One that comes before may name the arm played."""
    _refuse_log(sheet, list(columns))
    words = [c for c in sheet.rows(1).columns_of_words() if c in columns.values()]
    last_arm = max(set(columns.values()) - set(words), default=0)
    for heading, column in columns.items():
        if column in words and (column < last_arm or heading in _CHOICES):
            raise sheet.error(
                0,
                f"the column {shown(heading)} holds words. If they name the arm played, {_A_LOG}; "
                "if they are remarks, put them after the arms",
            )
    return words


def _refuse_log(sheet: Sheet, headings: list[str]) -> None:
    """The columns of a log would otherwise be read as arms."""
    words = [set(re.split("[ _]", heading)) for heading in headings]
    choices = [own for own in words if own <= _CHOICES | {"id", "index"}]
    outcomes = [own for own in words if own & _OUTCOMES]
    if (choices and outcomes) or (len(headings) == 2 and len(_OUTCOMES & set(headings)) == 1):
        raise sheet.error(
            0,
            f"{shown(', '.join(headings))} do not look like arms; {_A_LOG}. "
            "With a row for each arm, name the columns arm and loss",
        )


def _heading(cell: str) -> str:
    """NumPy writes a header as a comment."""
    return name_key(cell.removeprefix("#"))


def _from_header(sheet: Sheet) -> Sheet:
    for row in range(min(_HEAD_ROWS, len(sheet))):
        if {"round", "agent"} <= set(map(_heading, sheet.row(row))):
            return sheet.rows(row).without_empty_columns()
    found = shown(", ".join(cell for cell in sheet.row(0) if cell))
    raise sheet.error(0, f"expected a header with the columns round and agent, but found {found}")


def _columns(sheet: Sheet) -> dict[str, int]:
    columns: dict[str, int] = {}
    for column, cell in enumerate(sheet.row(0)):
        if not cell and column == 0:
            continue  # the row numbers that pandas and R write
        if not cell:
            row = (sheet.column(column) != "").arg_true()[0]
            raise sheet.error(
                row, f"{shown(sheet.column(column)[row])} is in a column that has no heading"
            )
        if _heading(cell) in columns:
            raise sheet.error(0, f"the column {shown(cell)} appears twice")
        columns[_heading(cell)] = column
    return columns


def _names(body: Sheet, column: int, noun: str, limit: int) -> tuple[tuple[str, ...], Ints]:
    """The names in natural order, each as most rows spell it, and each row's place among them."""
    cells = body.column(column)
    if (empty := cells == "").any():
        raise body.error(empty.arg_true()[0], f"the {noun} is empty")
    counts = cells.rename("name").value_counts()
    if len(counts) > 10 * limit:
        raise InputError(f"{body.path}: there are {len(counts):,} {noun}s; the limit is {limit:,}")
    spellings = counts.sort("count", "name")["name"].to_list()
    names = {name_key(spelling): spelling for spelling in spellings}
    if len(names) > limit:
        raise InputError(f"{body.path}: there are {len(names):,} {noun}s; the limit is {limit:,}")
    places = {key: place for place, key in enumerate(sorted(names, key=_natural))}
    rows = cells.replace_strict(spellings, [places[name_key(name)] for name in spellings])
    return tuple(names[key] for key in places), rows.to_numpy().astype(np.int64)


def _natural(name: str) -> tuple[float, list[str | tuple[int, str]], str]:
    """Names that are numbers go by value; in the others, each run of digits does."""
    value = float(name) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", name) else np.inf
    pieces = re.split("0*([0-9]+)", name)
    return value, [(len(p), p) if place % 2 else p for place, p in enumerate(pieces)], name


def _losses(body: Sheet, columns: list[int], titles: list[str]) -> Floats:
    losses = body.numbers(columns, titles)
    outside = (losses < 0) | (losses > 1)
    if outside.any():
        row, place = divmod(int(outside.argmax()), len(columns))
        found = body.column(columns[place])[row]
        raise body.error(row, f"{titles[place]} is {found}; losses must lie in [0, 1]")
    return losses


def _sorted_rows(body: Sheet, places: list[Ints], axes: dict[str, tuple[str, ...]]) -> Ints:
    """The rows in order of (round, agent, arm), once it is sure that each is there exactly once."""
    shape = (int(places[0].max()) + 1, *map(len, axes.values()))

    def describe(code: int) -> str:
        before, *others = np.unravel_index(code, shape)
        named = [f"{noun} {shown(axes[noun][p])}" for noun, p in zip(axes, others, strict=True)]
        return ", ".join([f"round {before + 1}", *named])

    codes = np.ravel_multi_index(tuple(places), shape)
    rows = np.argsort(codes, kind="stable")
    codes = codes[rows]
    repeats = np.flatnonzero(codes[1:] == codes[:-1])
    if len(repeats):
        first = repeats[rows[repeats + 1].argmin()]
        cause = f"{describe(codes[first])} is already on line {body.lines[rows[first]]}"
        raise body.error(rows[first + 1], cause)
    missing = int(np.prod(shape)) - len(codes)
    if missing:
        gap = int((codes == np.arange(len(codes))).sum())
        more = f" ({missing:,} rows are missing in all)" if missing > 1 else ""
        side = "after" if gap else "before"
        raise body.error(
            rows[max(gap - 1, 0)], f"there is no row for {describe(gap)} {side} this one{more}"
        )
    return rows
