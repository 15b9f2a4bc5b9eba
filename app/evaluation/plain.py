"""Reading any table of arms, rewards and probabilities, as people save them."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from fedftrl.base.errors import InputError, shown
from fedftrl.base.limits import MAX_ARMS
from fedftrl.base.names import GAPS, name_key
from fedftrl.base.tables import Headed, Sheet, are_gaps, headed, read_sheet

_HEADINGS = {
    "arm": "arm, action, variant, treatment, chosen arm, arm name, arm id, item id, choice, name",
    "reward": "reward, rewards, revenue, conversion, converted, click, clicked, outcome",
    "loss": "loss, cost",
    "probability": "probability, propensity, propensity score, pscore, prob, action prob, p",
    "user": "user, user id, userid, visitor, visitor id, customer, customer id",
    "available": "available, available arms, available actions",
    "time": "time, timestamp, datetime, date",
    "context": "context",
}
"""What each column may be called. If a table has several of these, the earliest counts."""


def read_plain(path: Path, need_probability: bool) -> pl.DataFrame:
    """A row for each choice, with the columns of a decision log that `read_outcomes` uses."""
    table, found = _table(read_sheet(path))
    body, unit = table.body, "reward" if "reward" in found else "loss"
    names, places = body.names(found["arm"], "arm", MAX_ARMS)
    arms, values = pl.Series(names).gather(places), _numbers(body, found[unit], unit)
    columns = {"name": arms, unit: values, "context": _contexts(table, found)}
    if "probability" in found:
        columns["probability"] = _probabilities(body, found["probability"])
    elif need_probability:
        raise table.error("there is no column probability, with the chance of the chosen arm")
    if "user" in found:
        columns["user"] = _unless_blank(body.column(found["user"]))
    if "available" in found:
        columns["available"] = _available(body, found["available"], arms)
    if "time" in found:
        columns["time"] = _times(body.column(found["time"]))
    low, high = pl.min_horizontal(pl.min(unit), 0.0), pl.max_horizontal(pl.max(unit), 1.0)
    nothing = pl.lit(0.0) if unit == "reward" else high
    return pl.DataFrame(columns).with_columns(
        unit=pl.lit(unit), low=low, high=high, silence=nothing
    )


def _table(sheet: Sheet) -> tuple[Headed, dict[str, int]]:
    """The table under its header, and the column that has each role."""
    for cells in sheet.head():
        found = _roles(cells)
        if "arm" in found and (value := found.get("reward", found.get("loss"))) is not None:
            break
    else:
        headed(sheet, ["arm", "reward"])  # which says what it found instead
        raise InputError(f"{sheet.path}: expected a header with the columns arm and reward")
    # Last rows that hold an arm and a blank reward would pass for footnotes.
    arms, values = sheet.column(found["arm"]), sheet.column(value)
    values = values.set((values == "") & (arms != "") & arms.is_duplicated(), "NA")
    sheet = replace(sheet, cells=sheet.cells.with_columns(values))
    table = headed(sheet, [cells[found["arm"]], cells[value]])
    found = _roles(table.header.row(0))
    if table.columns.keys() >= {"arm", "name", "loss", "id", "available"}:
        raise table.error("this decision log was saved again; give the file that the site wrote")
    return table, found


def _roles(headings: list[str]) -> dict[str, int]:
    keys = [name_key(re.sub(r"[#_.-]|\(.*\)", " ", heading)) for heading in headings]
    return {
        role: keys.index(word)
        for role, words in _HEADINGS.items()
        for word in reversed(words.split(", "))
        if word in keys
    }


def _unless_blank(cells: pl.Series) -> pl.Series:
    return cells.set(are_gaps(cells, [*GAPS, "none"]), None)


def _numbers(body: Sheet, column: int, title: str) -> pl.Series:
    return pl.Series(body.outcomes(column, title), nan_to_null=True)


def _probabilities(body: Sheet, column: int) -> pl.Series:
    chances = body.numbers([column], ["probability"])[:, 0]
    cause = "probability is {}; it must be above 0, and at most 1"
    body.refuse((chances <= 0) | (chances > 1), cause, column)
    return pl.Series(chances)


def _available(body: Sheet, column: int, arms: pl.Series) -> pl.Series:
    spelling = {name_key(name): name for name in arms.unique()}
    cells = _unless_blank(body.column(column))
    distinct = cells.drop_nulls().unique()
    lists = [
        [spelling.setdefault(name_key(name), name) for name in _listed(cell, spelling)]
        for cell in distinct
    ]
    known = pl.DataFrame({"cell": distinct, "arms": pl.Series(lists, dtype=pl.List(pl.String))})
    rows = pl.DataFrame({"cell": cells, "arm": arms})
    rows = rows.join(known, on="cell", how="left", maintain_order="left")
    offered = rows.select(pl.col("arms").list.contains(pl.col("arm")))["arms"]
    if (row := offered.index_of(False)) is not None:
        cause = f"the arm {shown(arms[row])} is not among those available, {shown(cells[row])}"
        raise body.error(row, cause)
    return rows["arms"]


def _listed(cell: str, arms: dict[str, str]) -> list[str]:
    """The names in a JSON list, in a list as Python prints it, or between separators."""
    if name_key(cell) in arms:
        return [cell]
    with suppress(ValueError, RecursionError):
        if isinstance(listed := json.loads(cell), list):
            return list(map(str, listed))
    mark = next((mark for mark in "|;," if mark in cell), None)
    return [name for part in cell.strip("[]{}()").split(mark) if (name := part.strip(" '\""))]


def _times(cells: pl.Series) -> pl.Series:
    """Numbers and ISO dates. Other dates are null, since 01/02 could be either of two days."""
    if cells.str.contains(r"^\d{4}-\d\d-\d\d").all():
        with suppress(pl.exceptions.PolarsError):
            return cells.str.to_datetime(time_zone="UTC", time_unit="us").dt.epoch() / 1e6
    return cells.cast(pl.Float64, strict=False)


def _contexts(table: Headed, found: dict[str, int]) -> pl.Series:
    """The column `context` if it holds JSON objects, or else every column that has no role."""
    if "context" in found:
        cells = _unless_blank(table.body.column(found["context"]))
        if cells.str.starts_with("{").any():
            return cells
    # A second column of outcomes, such as clicks beside revenue, would give the reward away.
    others = [column for key, column in table.columns.items() if {*_roles([key])} <= {"context"}]
    if not others:
        return pl.Series([None] * len(table.body), dtype=pl.String)
    features = {table.heading(column): _feature(table.body, column) for column in others}
    return pl.DataFrame(features).to_struct().struct.json_encode()


def _feature(body: Sheet, column: int) -> pl.Series:
    cells = body.column(column)
    if (words := cells.str.to_lowercase()).is_in(["true", "false"]).all():
        return words == "true"
    with suppress(InputError):
        if not words.is_in(["yes", "no", "y", "n"]).any():
            return _numbers(body, column, "")
    return cells
