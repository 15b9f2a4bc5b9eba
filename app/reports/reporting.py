"""A report, from the folders of runs and sweeps."""

import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from fedftrl.base.errors import InputError
from fedftrl.base.files import fresh_folder
from fedftrl.reports import tables
from fedftrl.reports.cases import Case, gather
from fedftrl.reports.exhibits import Exhibits, against, check_swept
from fedftrl.reports.page import Section, write_report
from fedftrl.reports.panels import Panel, arrange
from fedftrl.reports.style import paper_style
from fedftrl.runs.files import write_run
from fedftrl.runs.results import Result

Folder = str | os.PathLike[str]


def report(
    folders: Folder | Result | Iterable[Folder | Result],
    out: Folder | None = None,
    *,
    x: str | None = None,
) -> Path:
    """Write `report.html`, `figures/` and `tables/` on runs, sweeps and results, in any mix.

    They go into `out`, or else the first folder, or else `runs/DATE-TIME`. `x` is a swept key to
    plot final regret and bytes against. Returns the page's path.
    """
    if isinstance(folders, pl.DataFrame):
        raise InputError("report: give the sweep's folder; its table lacks the curves")
    given = [folders] if isinstance(folders, str | os.PathLike | Result) else list(folders)
    if not given:
        raise InputError("report: name at least one folder of a run or a sweep")
    stored = [each.folder if isinstance(each, Result) else Path(each) for each in given]
    home = Path(out) if out is not None else stored[0] or fresh_folder()
    if home.exists() and not home.is_dir():
        raise InputError(f"{home}: this is a file, not a folder")
    with TemporaryDirectory() as scratch:
        paths, names = [], {}
        for number, each in enumerate(given, 1):
            paths.append(Path(scratch, str(number)) if isinstance(each, Result) else Path(each))
            if isinstance(each, Result):  # its folder, if it has one, may have been replaced since
                write_run(paths[-1], each, plot=False)
                names[paths[-1]] = str(each.folder or f"result {number}")
        cases, notes = gather(paths, names)
        if x is not None:
            check_swept(x, cases)
        panels = arrange(cases)
        with paper_style():
            sections = [Section(f"Against {x}", pictures=against(x, cases))] if x else []
            sections += _sections(cases, panels)
    first = stored[0].resolve().name if stored[0] else cases[0].first.algorithm
    title = f"Report on {first}" + f" and {len(paths) - 1} more" * (len(paths) > 1)
    return write_report(home, title, _lead(cases), notes + _caveats(cases, panels), sections)


def _sections(cases: list[Case], panels: list[Panel]) -> list[Section]:
    show = Exhibits(panels)
    harmed = [c for c in cases if any(getattr(c.first.traffic, harm) for harm in tables.HARMS)]
    return [
        Section("Regret", [], show.regret(), [tables.regret_table(cases)]),
        Section("Differences", [], show.differences(), [tables.difference_table(panels)]),
        Section("Worst agent", [], show.worst_agent()),
        Section("Disagreement", [], show.disagreement()),
        Section(
            "Traffic",
            [],
            show.cost() + show.graphs(),
            [tables.traffic_table(cases, show.traffic.frontier)],
        ),
        Section("Faults", [], show.harm(), [tables.link_table(harmed)]),
        Section("Time", [], show.predicted_time() + show.wall_time(), [tables.timing_table(cases)]),
        Section("Privacy", tables=[tables.privacy_table(cases)]),
    ]


def _lead(cases: list[Case]) -> list[str]:
    def listed(field: str) -> str:
        values = list(dict.fromkeys(str(getattr(case.first, field)) for case in cases))
        return ", ".join(values[:8]) + ", …" * (len(values) > 8)

    runs = sum(len(case.runs) for case in cases)
    fields = "algorithm", "environment", "topology", "agents", "arms", "rounds"
    return [
        f"{runs:,} run{'s' * (runs > 1)} in {len(cases):,} case{'s' * (len(cases) > 1)}. "
        + " ".join(f"{field.capitalize()}: {listed(field)}." for field in fields),
        "Regret is the extra global loss against always playing the arm that is best for all.",
    ]


def _caveats(cases: list[Case], panels: list[Panel]) -> list[str]:
    def share(count: int) -> str:
        return "" if count == len(cases) else f" in {count:,} of the {len(cases):,} cases"

    notes = []
    if computed := sum(not case.measured for case in cases):
        notes.append(
            f"Traffic was computed, not measured{share(computed)}: the local engine encoded and "
            "sent nothing. Set engine.measure_traffic = true, or use the Ray engine, to measure it."
        )
    if lone := sum(len(case.runs) == 1 for case in cases):
        notes.append(f"There is only one seed{share(lone)}, and so no interval.")
    if unlike := sum(not case.is_like(p.lines[0][1]) for p in panels for _, case in p.lines):
        notes.append(
            f"No difference is taken{share(unlike)}: the agents, arms, rounds or data are not "
            "those of the first case in the panel."
        )
    return notes
