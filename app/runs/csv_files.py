"""CSV files in which users' text stays text."""

from pathlib import Path

import polars as pl

from fedftrl.base.files import write_whole

_FORMULA = r"^([=+\-@\t\r])"


def csv_bytes(table: pl.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    names = pl.Series(table.columns, dtype=pl.String).str.replace(_FORMULA, "'$1")
    safe = table.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
    return safe.rename(dict(zip(table.columns, names, strict=True))).write_csv().encode()


def write_csv(path: Path, table: pl.DataFrame) -> None:
    write_whole(path, csv_bytes(table))
