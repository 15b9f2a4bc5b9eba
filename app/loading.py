"""Opens what an earlier command stored."""

import os
from pathlib import Path

import polars as pl

from fedftrl.base.errors import InputError
from fedftrl.runs.files import read_as, read_run
from fedftrl.runs.locking import mend, why_no_result
from fedftrl.runs.results import Result
from fedftrl.runs.running import Logged
from fedftrl.sweeps.record import RECORD, Record
from fedftrl.sweeps.results_table import results_table
from fedftrl.tuning.record import BEST, Search, Tuned
from fedftrl.tuning.record import RECORD as SEARCH


def load(folder: str | os.PathLike[str]) -> Result | pl.DataFrame | Tuned:
    """What `run`, `sweep` or `tune` returned for this folder. It reads no input, runs no plug-in.

    An unfinished sweep gives the rows of its finished runs.
    """
    path = Path(folder)
    mend(path, Logged().note)
    if (path / RECORD).exists():
        return results_table(path, read_as(Record, path / RECORD))
    if (path / SEARCH).exists() and (path / BEST).exists():
        return read_as(Search, path / SEARCH).outcome()
    if not (path / "summary.json").exists():
        raise InputError(f"{path}: {why_no_result(path)}")
    return read_run(path)
