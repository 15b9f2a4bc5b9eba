"""Choices and their outcomes, in one form whether they come from decision logs or other tables."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import polars as pl

from fedftrl.base.arrays import Floats
from fedftrl.base.errors import InputError, reworded, shown, some
from fedftrl.base.features import Features
from fedftrl.base.limits import Silence
from fedftrl.base.names import name_key
from fedftrl.evaluation.logs import PathLike, is_decision_log, read_decisions
from fedftrl.evaluation.plain import read_plain

_COLUMNS = "name", "probability", "value", "reported", "user", "available", "context"


@dataclass(frozen=True, eq=False)
class Outcomes:
    rows: pl.DataFrame
    """One for each choice, in order of time: `name`, `probability`, `value`, `reported`, `user`,
    `available` (a list of names, or null for all) and `context` (a JSON object, or null)."""
    unit: Literal["reward", "loss"]
    low: float
    high: float
    source: str
    """The files, as a message names them."""
    timed: bool
    """Whether every row had a time. If not, they are in the order of the files."""
    notes: tuple[str, ...] = ()

    def distinct_contexts(self) -> Iterator[dict[str, Any]]:
        for text in self.rows["context"].drop_nulls().unique(maintain_order=True):
            try:
                yield dict(json.loads(text))
            except (ValueError, TypeError, RecursionError):
                cause = f"the context {shown(text)} is not a JSON object"
                raise InputError(f"{self.source}: {cause}") from None

    def contexts(self, features: Features, partial: bool = False) -> Floats:
        """(rows, width), from the declared features alone. A row without a context has zeros, and
        with `partial` so has a feature that a context lacks."""
        texts = self.rows["context"]
        distinct = texts.drop_nulls().unique(maintain_order=True)
        numbers = np.zeros((len(distinct) + 1, features.width))
        declared = {name_key(name): name for name in features.declared}
        names: dict[str, str | None] = {}
        gaps = dict.fromkeys(features.declared if partial else ())
        for place, given in enumerate(self.distinct_contexts()):
            names |= {key: declared.get(name_key(key)) for key in given.keys() - names.keys()}
            with reworded(f"{self.source}: "):
                numbers[place] = features.one(
                    gaps | {names[k]: given[k] for k in given if names[k]}
                )
        places = texts.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1)
        return numbers.take(places.to_numpy(), axis=0)


def read_outcomes(
    *paths: PathLike, silence: Silence | None = None, need_probability: bool = True
) -> Outcomes:
    """`silence` overrides what a choice counts as if it has no outcome. A table that need not have
    probabilities gets each arm's share of the rows instead."""
    if silence not in (None, *get_args(Silence)):
        raise InputError(f"silence: must be failure, success or unknown, not {silence!r:.40}")
    if not paths:
        raise InputError("give at least one decision log or table")
    files = list({Path(path).resolve(): Path(path) for path in paths}.values())
    source = some(files, 1)
    logs = list(filter(is_decision_log, files))
    tables = [read_plain(path, need_probability) for path in files if path not in logs]
    rows = pl.concat([_logged(logs), *tables], how="diagonal").drop_nulls("name")
    if rows.is_empty():
        raise InputError(f"{source}: there are no choices")
    if timed := not rows["time"].has_nulls():
        rows = rows.sort("time", maintain_order=True)
    share = pl.len().over("name") / pl.len()
    rows = _with_values(rows, silence).with_columns(pl.col("probability").fill_null(share))
    if (rows := rows.drop_nulls("value")).is_empty():
        raise InputError(f"{source}: no choice has an outcome, and silence counts as unknown")
    unit = rows["unit"][-1]
    low, high = rows.filter(unit=unit).select(pl.min("low"), pl.max("high")).row(0)
    # Rewards among losses, or losses among rewards, keep their place between worst and best.
    place = (pl.col("value") - pl.col("low")) / (pl.col("high") - pl.col("low"))
    turned = high - (high - low) * place
    rows = rows.with_columns(value=pl.when(unit=unit).then("value").otherwise(turned))
    scales = rows.select("unit", "low", "high").unique(maintain_order=True).rows()
    listed = ", then ".join("{} from {:g} to {:g}".format(*scale) for scale in scales)
    changed = len(scales) > 1 and (logs or rows["unit"].n_unique() > 1)
    notes = (f"{source}: the outcomes are on several scales: {listed}",) if changed else ()
    return Outcomes(rows.select(_COLUMNS), unit, low, high, source, timed, notes)


def _logged(paths: list[Path]) -> pl.DataFrame:
    """Rows of the released formats have no unit. They hold rewards from 0 to 1."""
    return read_decisions(*paths).with_columns(
        pl.col("time").dt.epoch() / 1e6,
        pl.col("unit").fill_null("reward"),
        pl.col("low").fill_null(0),
        pl.col("high").fill_null(1),
        silence=pl.when(pl.col("unit").is_null()).then(0.0).otherwise("silence"),
    )


def _with_values(rows: pl.DataFrame, silence: Silence | None) -> pl.DataFrame:
    rewarded = pl.when(unit="reward")
    given = rewarded.then("reward").otherwise("loss")
    unreported = {
        None: pl.col("silence"),
        "failure": rewarded.then(0.0).otherwise("high"),
        "success": rewarded.then("high").otherwise("low"),
        "unknown": pl.lit(None, pl.Float64),
    }
    value = given.fill_null(unreported[silence]).clip("low", "high")
    return rows.with_columns(value=value, reported=given.is_not_null())
