"""`results.csv`: one row for each finished run."""

import json
from collections import defaultdict
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import polars as pl

from fedftrl.runs.files import value_at
from fedftrl.sweeps.naming import case_name
from fedftrl.sweeps.record import Record, Regret, Summary, Timing, Traffic

_MEASURES = {
    "requests": "requests",
    **{f"regret_{field.name}": f"regret.{field.name}" for field in fields(Regret)},
    **{name: name for name in ("wrong_choices", "settled", "settled_round")},
    **{field.name: f"traffic.{field.name}" for field in fields(Traffic)},
    **{field.name: f"timing.{field.name}" for field in fields(Timing)},
    "records_by": "records",
    "tuned": "tuned",
    "privacy_statement": "privacy.statement",
}
"""For each column, its dotted key in a run's summary. `tuned` alone comes from the case."""


def results_table(folder: Path, record: Record) -> pl.DataFrame:
    keys = [*record.keys, *record.variant_keys]
    rows = []
    for job in record.jobs():
        if summary := job.summary(folder):
            case, found = job.case, asdict(summary) | {"tuned": job.case.tuned}
            rows.append(
                {key: case.values.get(key, value_at(case.spec, key)) for key in keys}
                | {"label": case.variant or case_name(None, case.values) or summary.algorithm}
                | {name: value_at(found, key) for name, key in _MEASURES.items()}
                | {f"metric_{name}": value for name, value in (summary.metrics or {}).items()}
                | {"seed": job.seed, "actions_sha256": summary.actions_sha256, "folder": job.place}
            )
    absent = {name for name in _MEASURES if rows and all(row[name] is None for row in rows)}
    measures = [name for name in _MEASURES if name not in absent]
    measures += sorted({name for row in rows for name in row if name.startswith("metric_")})
    names = [*keys, "label", "seed", *measures, "actions_sha256", "folder"]
    return pl.DataFrame([column(name, [row.get(name) for row in rows]) for name in names])


def summaries_by_case(folder: Path, record: Record) -> dict[str, list[Summary]]:
    """Those of each seed, by the name of their case."""
    found = defaultdict(list)
    for job in record.jobs():
        if summary := job.summary(folder):
            found[case_name(job.case.variant, job.case.values) or summary.algorithm].append(summary)
    return found


def column(name: str, values: list[Any]) -> pl.Series:
    """Numbers stay numbers. Lists and tables, and a mix of kinds, become JSON text."""
    kinds = {type(value) for value in values if value is not None}
    if kinds in ({bool}, {int}):
        return pl.Series(name, values)
    if kinds <= {int, float}:
        return pl.Series(name, values, pl.Float64)
    text = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
    return pl.Series(name, text, pl.String)
