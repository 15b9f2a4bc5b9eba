"""Opens what an earlier command stored."""

import os
from pathlib import Path

import polars as pl

from fedftrl.base.errors import InputError
from fedftrl.runs.files import read_run
from fedftrl.runs.locking import in_use, mend
from fedftrl.runs.results import Result
from fedftrl.runs.running import Logged
from fedftrl.sweeps.record import RECORD, Record, read_as
from fedftrl.sweeps.results_table import results_table


def load(folder: str | os.PathLike[str]) -> Result | pl.DataFrame:
    """What `run` or `sweep` returned for this folder. It reads no input, and runs no plug-in.

    An unfinished sweep gives the rows of its finished runs.
    """
    path = Path(folder)
    mend(path, Logged().note)
    if (path / RECORD).exists():
        return results_table(path, read_as(Record, path / RECORD))
    if not (path / "summary.json").exists():
        raise InputError(f"{path}: {why_no_result(path)}")
    return read_run(path)


def why_no_result(folder: Path) -> str:
    if not folder.is_dir():
        return "this is a file, not a folder" if folder.exists() else "there is no such folder"
    if (folder / "study.json").exists():
        return "this is a study, whose page `fedftrl reproduce` makes; name one of its sweeps"
    for kind, lack in ("run", "has no result"), ("sweep", "has no finished run"):
        if (folder / f"{kind}.json").exists():
            if in_use(folder):
                return f"this {kind} is still going, and {lack} yet; try again later"
            return f"this {kind} is unfinished, and {lack}; `fedftrl resume {folder}` finishes it"
    return "this folder holds no run or sweep: it has neither summary.json nor sweep.json"
