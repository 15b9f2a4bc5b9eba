"""Reading decision logs, of every format that sites have written."""

import gzip
import os
import zlib
from pathlib import Path

import polars as pl

from fedftrl.base.errors import InputError, shown
from fedftrl.live.decisions import COLUMNS, FIRST_LINE, FORMULA

PathLike = str | os.PathLike[str]

_KINDS: dict[str, pl.DataType] = {
    **dict.fromkeys(COLUMNS, pl.String()),
    **dict.fromkeys(("probability", "loss", "reward", "low", "high", "silence"), pl.Float64()),
    "time": pl.Datetime("us", "UTC"),
    "arm": pl.Int64(),
    "available": pl.List(pl.String()),
    "holdout": pl.Boolean(),
}
"""A log without a header has the first few of these columns, in this order."""


def read_decisions(*paths: PathLike) -> pl.DataFrame:
    """The logs as one table with a row for each choice, in order of time.

    `reward` is the sum over the choice's `events`. It and `loss` are null if nothing was reported.
    """
    files = [_rows(Path(path)) for path in paths]
    rows = pl.concat([pl.DataFrame(schema=_KINDS), *files], how="diagonal")
    # The oldest logs have no ids, and one row for each choice.
    identity = pl.col("id").fill_null(pl.row_index().cast(pl.String) + " without an id")
    reward = pl.when(pl.col("unit").is_null()).then(1 - pl.col("loss")).otherwise("reward")
    rows = rows.with_columns(choice=identity, reward=reward)
    # Files may overlap, and then hold the same report twice.
    rewards = rows.drop_nulls("reward").unique(["choice", "event"], maintain_order=True)
    totals = rewards.group_by("choice").agg(pl.col("reward").sum(), pl.col("event").drop_nulls())
    choices = rows.drop("reward", "event").group_by("choice", maintain_order=True)
    return (
        choices.agg(pl.all().first(ignore_nulls=True))
        .join(totals, on="choice", how="left", maintain_order="left")
        .select(*_KINDS)
        .rename({"event": "events"})
        .with_columns(pl.col("holdout").fill_null(False))
        .sort("time", maintain_order=True)
    )


def is_decision_log(path: Path) -> bool:
    """A site's log may be empty just after it was rotated, and packed by gzip later."""
    try:
        with path.open("rb") as file:
            packed = file.peek(2).startswith(b"\x1f\x8b")
            start = (gzip.GzipFile(fileobj=file) if packed else file).read(100)
    except (OSError, EOFError, zlib.error) as error:
        raise _unreadable(path, error) from None
    return not start or bool(FIRST_LINE.match(start))


def _rows(path: Path) -> pl.DataFrame:
    if not is_decision_log(path):
        raise InputError(f"{path}: this file is not a decision log")
    try:
        cells = pl.read_csv(
            path, has_header=False, infer_schema=False, raise_if_empty=False, glob=False
        )
        if cells.is_empty():
            return cells
        header = cells.row(0) if cells[0, 0] == "time" else list(_KINDS)[: cells.width]
        cells.columns = list(map(str, header))
        # Logs that were joined end to end have several headers.
        cells = cells.with_row_index("line", 1).filter(pl.col("time") != "time")
        return pl.DataFrame([_typed(path, cells, name) for name in _KINDS if name in cells])
    except (OSError, pl.exceptions.PolarsError) as error:
        raise _unreadable(path, error) from None


def _typed(path: Path, cells: pl.DataFrame, name: str) -> pl.Series:
    text = cells[name].replace("", None)
    if name in ("name", "event"):
        return text.str.replace(f"^'({FORMULA})", "$1")
    if name == "available":
        return text.str.json_decode(_KINDS[name])
    if name == "holdout":
        return text == "true"
    if name == "time":
        values = text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%:z", time_zone="UTC", strict=False)
    else:
        values = text.cast(_KINDS[name], strict=False)
    sound = values.is_finite() if values.dtype.is_float() else values.is_not_null()
    if name == "probability":
        sound, text = (values > 0) & (values <= 1), text.fill_null("")
    if (row := (text.is_not_null() & ~sound.fill_null(False)).index_of(True)) is not None:
        raise InputError(f"{path}, line {cells['line'][row]}: {name} cannot be {shown(text[row])}")
    return values


def _unreadable(path: Path, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
    return InputError(f"{path}: cannot read: {cause}")
