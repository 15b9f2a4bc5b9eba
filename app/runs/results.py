"""What a finished run gives back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from fedftrl.base.arrays import Actions, Floats, Ints

FORMAT = 4


@dataclass(frozen=True, eq=False)
class Result:
    """The contents of a run folder. docs/run-folder.md describes each field and column."""

    summary: dict[str, Any]
    actions: Actions = field(repr=False)
    """(rounds, agents); −1 where the agent was down. Under `requests.rate` they stand in one line,
    by round, agent and request."""
    spec: dict[str, Any] = field(repr=False)
    curves: pl.DataFrame = field(repr=False)
    links: pl.DataFrame = field(repr=False)
    agents: pl.DataFrame = field(repr=False)
    times: pl.DataFrame = field(repr=False)
    journal: pl.DataFrame | None = field(repr=False)
    x: Floats | None = field(repr=False)
    """(rounds, agents, arms), with `output.trace`."""
    expected_losses: Floats | None = field(default=None, repr=False)
    """(rounds, arms) the global losses, from 0 to 1. None in a folder of format 1 or 2."""
    requests: Ints | None = field(default=None, repr=False)
    """(rounds, agents) how many each had, under `requests.rate`."""
    folder: Path | None = None
