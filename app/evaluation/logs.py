"""Reading decision logs."""

import os
from pathlib import Path

import polars as pl

from fedftrl.base.errors import InputError
from fedftrl.live.decisions import COLUMNS, FIRST_LINE, FORMULA, HEADER


def read_decisions(*paths: str | os.PathLike[str]) -> pl.DataFrame:
    """The logs as one table with a row for each choice. Its loss is null if none was reported."""
    kinds = pl.String, pl.Int64, pl.String, pl.Float64, pl.Float64, pl.String, pl.String, pl.String
    schema = dict(zip(COLUMNS, kinds, strict=True))
    tables = [pl.DataFrame(schema=schema)]
    for path in map(Path, paths):
        try:
            with path.open("rb") as file:
                start = file.read(len(HEADER))
            if start and start != HEADER and not FIRST_LINE.match(start):
                raise InputError(f"{path}: this file is not a decision log")
            header = start.startswith(b"time")
            cells = pl.read_csv(
                path, has_header=header, infer_schema=False, raise_if_empty=False, glob=False
            )
            cells.columns = list(COLUMNS[: cells.width])
            tables.append(cells.cast({name: schema[name] for name in cells.columns}))
        except (OSError, pl.exceptions.PolarsError) as error:
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            raise InputError(f"{path}: cannot read: {cause}") from None
    rows = pl.concat(tables, how="diagonal")
    identity = pl.col("id").fill_null(pl.row_index().cast(pl.String) + " without an id")
    return (
        rows.group_by(identity.alias("choice"), maintain_order=True)
        .agg(pl.all().drop_nulls().first())
        .drop("choice")
        .with_columns(
            pl.col("time").str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%:z", time_zone="UTC"),
            pl.col("name").str.replace(f"^'({FORMULA})", "$1"),
            pl.col("available").str.json_decode(pl.List(pl.String)),
        )
        .sort("time", maintain_order=True)
    )
