"""A report, from the folders of runs and sweeps."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from fedftrl.base.errors import InputError, quantity, some, suggestion
from fedftrl.base.files import fresh_folder
from fedftrl.plots.pens import colours
from fedftrl.reports import tables
from fedftrl.reports.cases import TEST, Case, gather, identity, pool_tests
from fedftrl.reports.exhibits import Exhibits, growth_figures
from fedftrl.reports.growth import growth_table, growths
from fedftrl.reports.message_sizes import size_figures, sizes_among
from fedftrl.reports.page import Section, write_report
from fedftrl.reports.panels import Panel, arrange
from fedftrl.reports.style import paper_style
from fedftrl.reports.words import Wording
from fedftrl.reports.worth import worth_section
from fedftrl.runs.files import write_run
from fedftrl.runs.results import Result
from fedftrl.spec.document import Document, SpecLike
from fedftrl.spec.report import NAMED, Report, read_report
from fedftrl.sweeps.waiting import SAME_REGRET, is_about_waiting, only_waiting_differs

Folder = str | os.PathLike[str]
_ENOUGH_SEEDS = 30


def report(
    folders: Folder | Result | Iterable[Folder | Result],
    out: Folder | None = None,
    *,
    x: str | None = None,
    spec: SpecLike = None,
    sets: Iterable[str] = (),
) -> Path:
    """Write `report.html`, `figures/` and `tables/` on runs, sweeps and results, in any mix.

    They go into `out`, or else the first folder, or else `runs/DATE-TIME`. `x` is a swept key to
    plot final regret and bytes against. The `[report]` table of `spec`, and then `sets`, change
    the one that is stored with the runs. Returns the page's path.
    """
    if isinstance(folders, pl.DataFrame):
        raise InputError("report: give the sweep's folder; its table lacks the curves")
    given = [folders] if isinstance(folders, str | os.PathLike | Result) else list(folders)
    if not given:
        raise InputError("report: name at least one folder of a run or a sweep")
    stored = [each.folder if isinstance(each, Result) else Path(each) for each in given]
    home = Path(out) if out is not None else stored[0]
    if home and home.exists() and not home.is_dir():
        raise InputError(f"{home}: this is a file, not a folder")
    asked = _asked_for(Document.read(spec, sets))
    with TemporaryDirectory() as scratch:
        paths, names = [], {}
        for number, each in enumerate(given, 1):
            paths.append(Path(scratch, str(number)) if isinstance(each, Result) else Path(each))
            if isinstance(each, Result):  # its folder, if it has one, may have been replaced since
                write_run(paths[-1], each, plot=False)
                names[paths[-1]] = str(each.folder or f"result {number}")
        cases, notes = gather(paths, names)
        wording = Wording(options := _options(cases, asked | ({"x": x} if x else {})))
        cases = [replace(case, wording=wording) for case in cases]
        swept = {key for case in cases for key in (*case.values, *case.variant_keys)}
        if (x := x or asked.get("x")) and x not in swept:
            hint = suggestion(x, swept) if swept else "they differ in no key but the seed"
            raise InputError(f"--x {x}: these runs do not sweep this key; {hint}")
        cases = cases if options.x == TEST else pool_tests(cases, notes)
        panels = arrange(cases)
        across = options.x if options.x in swept else None
        if not across and only_waiting_differs(case.spec for case in cases):
            waits = (key for key in swept if is_about_waiting(key, cases[0].spec))
            across = min(waits, default=None)
        with paper_style(options.width):
            sections = _sections(cases, panels, across)
    if unused := sorted({*options.labels, *options.math} - wording.asked):
        notes.append(f"[report] has labels for what no figure or table names: {', '.join(unused)}.")
    first = stored[0].resolve().name if stored[0] else cases[0].first.algorithm
    title = f"Report on {some([first, *paths[1:]], 1)}"
    notes += _caveats(cases, panels)
    return write_report(home or fresh_folder(), title, _lead(cases, panels), notes, sections)


def _asked_for(document: Document) -> dict[str, Any]:
    for key in document.overridden:
        if key.partition(".")[0] != "report":
            raise InputError(f"--set {key}: a report can change only the keys of [report]")
    with document.blamed():
        return read_report(document.values.get("report", {}))


def _options(cases: list[Case], asked: dict[str, Any]) -> Report:
    """What is asked for now comes first, and then what is stored, in the order of the folders."""
    stored = {identity(own := case.spec.get("report", {})): own for case in cases}.values()
    options: dict[str, Any] = {"labels": {}, "math": {}, "colours": {}}
    for table in reversed([asked, *map(read_report, stored)]):
        for name in table.get("labels", {}):
            options["math"].pop(name, None)
        options |= table | {key: options[key] | table.get(key, {}) for key in NAMED}
    uneven = any(c.value("requests.rate") or c.first.environment == "clicks" for c in cases)
    weighted = any(c.value("requests.rate") and c.value("aim") == "agents" for c in cases)
    if weighted and options.get("regret") == "total":
        raise InputError('report.regret: with aim = "agents", runs are compared by the "mean"')
    if uneven and not weighted and options.get("regret", "auto") == "auto":
        options["regret"] = "total"
    options["colours"] = colours((case.algorithm for case in cases), options["colours"])
    return Report(**options)


def _sections(cases: list[Case], panels: list[Panel], x: str | None) -> list[Section]:
    show = Exhibits(panels)
    regrets = [tables.comparison_table(panels), tables.regret_table(cases)]
    harmed = [c for c in cases if any(getattr(c.first.traffic, harm) for harm in tables.HARMS)]
    grown = growths(cases)
    return [
        worth_section(cases),
        Section(f"Against {x}", [], show.against(x) if x else []),
        Section("How regret grows", [], growth_figures(grown), [growth_table(grown)]),
        Section("Regret", [], show.regret(), regrets),
        Section("Differences", [], show.differences(), [tables.difference_table(panels)]),
        Section("Staying on the best arm", tables=[tables.settling_table(cases)]),
        Section("Metrics", [], show.metrics(), [tables.metric_table(cases)]),
        Section("Worst agent", [], show.worst_agent()),
        Section("Disagreement", [], show.disagreement()),
        Section(
            "Traffic",
            [],
            show.cost() + size_figures(sizes_among(cases)) + show.graphs(),
            [tables.traffic_table(cases, show.traffic.frontier)],
        ),
        Section("Faults", [], show.harm(), [tables.link_table(harmed)]),
        Section("Time", [], show.predicted_time() + show.wall_time(), [tables.timing_table(cases)]),
        Section("Privacy", tables=[tables.privacy_table(cases)]),
    ]


def _lead(cases: list[Case], panels: list[Panel]) -> list[str]:
    runs = [run for case in cases for run in case.runs]

    def listed(field: str) -> str:
        return some(list(dict.fromkeys(getattr(run.summary, field) for run in runs)), 8)

    what = "reward missed" if cases[0].first.values == "rewards" else "extra global loss"
    best = " or, in other cases, ".join(dict.fromkeys(map(_yardstick, cases)))
    fields = "algorithm", "environment", "topology", "agents", "arms", "rounds"
    return [
        f"{quantity(len(runs), 'run')} in {quantity(len(cases), 'case')}. "
        + " ".join(f"{field.capitalize()}: {listed(field)}." for field in fields),
        f"Regret is the {what} against {best}. " + tables.tuning(panels),
    ]


def _yardstick(case: Case) -> str:
    if case.first.wrong_choices is not None:
        return "playing each request's own best arm"
    fixed = "always playing the arm that is best for all"
    limited = case.value("requests.available") not in (1, None)
    return f"{fixed}, of those available" if limited else fixed


def _caveats(cases: list[Case], panels: list[Panel]) -> list[str]:
    def share(count: int) -> str:
        return "" if count == len(cases) else f" in {count:,} of the {len(cases):,} cases"

    notes = [SAME_REGRET] if only_waiting_differs(case.spec for case in cases) else []
    if computed := sum(not case.measured for case in cases):
        notes.append(
            f"Traffic was computed, not measured{share(computed)}: the local engine encoded and "
            "sent nothing. Set engine.measure_traffic = true, or use the Ray engine, to measure it."
        )
    if lone := sum(len(case.samples) == 1 for case in cases):
        notes.append(f"There is only one seed{share(lone)}, and so no interval.")
    if 1 < (fewest := min(len(case.samples) for case in cases)) < _ENOUGH_SEEDS:
        notes.append(
            f"With {fewest} {cases[0].over}s, a failure that comes in one run of ten is missed "
            f"altogether {0.9**fewest:.0%} of the time, and no interval can then allow for it."
        )
    if unlike := sum(not case.is_like(p.lines[0][1]) for p in panels for _, case in p.lines):
        notes.append(
            f"No difference is taken{share(unlike)}: the agents, arms, rounds or data are not "
            "those of the first case in the panel."
        )
    return notes
