"""A report's tables. A cell is text, a number or an interval, until a format is chosen."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from fedftrl.base.arrays import Floats
from fedftrl.reports import intervals
from fedftrl.reports.cases import Case
from fedftrl.reports.intervals import Interval, interval, regret_of, with_worst
from fedftrl.reports.panels import Panel, all_lines
from fedftrl.reports.stored import METRIC
from fedftrl.reports.words import worded, words
from fedftrl.sweeps.record import Summary
from fedftrl.sweeps.results_table import column

Cell = str | int | float | Interval | None
HARMS = ("lost", "late", "repeated")
_MOST_LINKS = 100_000


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    headings: dict[str, str]
    """For each column of the CSV file, its heading for people."""
    rows: list[tuple[Cell, ...]]
    shown: int = 300
    """How many rows the page and the LaTeX have. The CSV file has all."""
    bold: Collection[tuple[int, int]] = ()
    """Cells, by row and column."""

    @property
    def text(self) -> list[list[str]]:
        """With the headings first. An interval has a line for each of its parts."""
        rows = [self.headings.values(), *self.rows[: self.shown]]
        return [[_text(cell) for cell in row] for row in rows]

    @property
    def numeric(self) -> list[bool]:
        return [not isinstance(cell, str) for cell in self.rows[0]]

    def frame(self) -> pl.DataFrame:
        """An interval has its mean in NAME, and then NAME_low, NAME_high and NAME_worst."""
        columns = []
        for name, cells in zip(self.headings, zip(*self.rows, strict=True), strict=True):
            if any(isinstance(cell, Interval) for cell in cells):
                for part in "mean", "low", "high", "worst":
                    parts = [getattr(cell, part, None) for cell in cells]
                    title = name if part == "mean" else f"{name}_{part}"
                    if any(each is not None for each in parts):
                        columns.append(pl.Series(title, parts, pl.Float64).fill_nan(None))
            else:
                columns.append(column(name, list(cells)))
        return pl.DataFrame(columns)


def _text(cell: Cell) -> str:
    if cell is None or (isinstance(cell, Interval) and math.isnan(cell.mean)):
        return "–"
    if isinstance(cell, str):
        return words(cell)
    if isinstance(cell, float):
        return intervals.number(cell)
    return f"{cell:,}" if isinstance(cell, int) else "\n".join(cell.parts)


Column = tuple[str, Callable[[Case], Cell]]
"""Its heading, and the cell for a case."""


def _by_case(name: str, caption: str, cases: list[Case], columns: dict[str, Column]) -> Table:
    """A row for each case. A column that no case fills is left out."""
    cells = {key: [cell(case) for case in cases] for key, (_, cell) in columns.items()}
    cells = {key: own for key, own in cells.items() if any(c not in (None, "") for c in own)}
    headings = {"case": "Case"} | {key: columns[key][0] for key in cells}
    rows = zip((case.name for case in cases), *cells.values(), strict=True)
    return Table(name, caption, headings, list(rows) if cells else [])


def _mean(field: str, case: Case) -> float:
    return float(case.finals(attrgetter(field)).mean())


def _spread(
    figure: Callable[[Summary], Any], case: Case, how: Callable[[Floats], Interval] = interval
) -> Interval | None:
    """The interval of a summary's figure over the runs that have it, or None if none does."""
    finals = case.finals(figure)
    return None if np.isnan(finals).all() else how(finals[~np.isnan(finals)])


def counted(case: Case) -> dict[str, str]:
    return {f"{case.over}s": f"{case.over.title()}s"}


def reading(case: Case) -> str:
    return f"Under each mean over {case.over}s are its 95% interval and the worst {case.over}."


def _wrong_percent(summary: Summary) -> float | None:
    return None if summary.wrong_choices is None else 100 * summary.wrong_choices


def regret_table(cases: list[Case]) -> Table:
    def worst(case: Case) -> str:
        return str(list(case.samples)[case.regrets().argmax()]) if len(case.samples) > 1 else ""

    headings = {"mean": "Mean over agents", "max": "Worst agent", "uniform": "Uniform play"}
    headings["own_mean"] = "Against own best arm"
    if any(_mean("regret.dynamic", case) > _mean("regret.mean", case) + 1e-4 for case in cases):
        headings["dynamic"] = "Against each round's best"
    if cases[0].measure == "total" or any(case.value("requests.rate") for case in cases):
        headings |= {"total": "Total", "uniform_total": "Total of uniform play"}
    columns: dict[str, Column] = {
        key: (heading, lambda case: len(case.samples)) for key, heading in counted(cases[0]).items()
    }
    for key, heading in headings.items():
        figure = attrgetter(f"regret.{key}")
        columns[f"regret_{key}"] = heading, partial(_spread, figure, how=with_worst)
    columns["wrong_percent"] = "Wrong choices (%)", partial(_spread, _wrong_percent, how=with_worst)
    columns[f"worst_{cases[0].over}"] = f"Worst {cases[0].over}", worst
    return _by_case("regret", f"Final regret. {reading(cases[0])}", cases, columns)


def settling_table(cases: list[Case]) -> Table:
    def share(case: Case) -> float | None:
        found = _spread(attrgetter("settled"), case)
        return None if found is None else 100 * found.mean

    def since(case: Case) -> float | None:
        rounds = [run.summary.settled_round for run in case.runs if run.summary.settled_round]
        return float(np.median(rounds)) if rounds else None

    columns: dict[str, Column] = {
        "settled_percent": ("Runs that stayed (%)", share),
        "settled_round": ("From round", since),
    }
    caption = "Runs in which the network stayed on the best arm, and their median round of arrival."
    return _by_case("settling", caption, cases, columns)


def metric_table(cases: list[Case]) -> Table:
    def final(name: str, summary: Summary) -> float | None:
        return (summary.metrics or {}).get(name)

    names = dict.fromkeys(name for case in cases for name in case.first.metrics or {})
    label = cases[0].wording.label
    columns: dict[str, Column] = {
        METRIC + name: (label(name, name.replace("_", " ")), partial(_spread, partial(final, name)))
        for name in names
    }
    caption = f"Plug-ins' final values: the mean over {cases[0].over}s, and its 95% interval."
    return _by_case("metrics", caption, cases, columns)


def tuning(panels: list[Panel]) -> str:
    """Which lines were tuned, and how hard. Nothing if none was."""
    by_trials: dict[int, dict[str, None]] = defaultdict(dict)
    for name, case in all_lines(panels):
        by_trials[case.trials][words(name)] = None
    if not any(by_trials):
        return ""
    sentences = []
    for trials, names in by_trials.items():
        how = f"Tuned with {trials:,} trials on other seeds" if trials else "Not tuned"
        sentences.append(f"{how}: {'; '.join(names) if len(by_trials) > 1 else 'all'}.")
    return " ".join(sentences)


def comparison_table(panels: list[Panel]) -> Table:
    """Algorithms by settings. A case is tied with the best unless it is surely worse."""
    names = list(dict(all_lines(panels)))
    columns, bold = [], set()
    for place, panel in enumerate(panels, 1):
        finals = {name: regret_of(case) for name, case in panel.lines}
        columns.append([finals.get(name) for name in names])
        _, best = min(panel.lines, key=lambda line: finals[line[0]].mean)
        if all(case.is_like(best) for case in panel.cases):
            bold |= {
                (names.index(n), place) for n, case in panel.lines if intervals.is_tied(case, best)
            }
    return Table(
        "comparison",
        f"Final {best.measure} regret. {reading(best)} Bold marks each column's best, and those "
        f"whose difference from it, paired by {best.over}, has 0 in its interval. {tuning(panels)}",
        {"case": ""} | {panel.title or "regret": panel.title or "Regret" for panel in panels},
        list(zip(names, *columns, strict=True)) if len(names) > 1 else [],
        bold=bold,
    )


def difference_table(panels: list[Panel]) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for panel in panels:
        (reference_name, reference), *others = panel.lines
        for _, case in others:
            if found := intervals.paired_difference(case, reference):
                side = "lower" if found.high < 0 else "higher" if found.low > 0 else "unclear"
                rows.append((case.name, reference_name, found.seeds, found, side))
    first = panels[0].cases[0]
    return Table(
        "differences",
        f"Final regret less the reference's, paired by {first.over}. {reading(first)}",
        {"case": "Case", "reference": "Reference", **counted(first)}
        | {"difference": "Difference", "reading": "Regret is"},
        rows,
    )


def traffic_table(cases: list[Case], frontier: Collection[Case] = ()) -> Table:
    messages, size, records = (
        partial(_mean, f"traffic.{name}") for name in ("messages", "payload_bytes", "records")
    )

    def largest(case: Case) -> int | None:
        sizes = (run.summary.traffic.largest_message for run in case.runs)
        return max((size for size in sizes if size is not None), default=None)

    columns: dict[str, Column] = {
        "traffic": ("Traffic", lambda case: "measured" if case.measured else "computed"),
        "messages": ("Messages", messages),
        "payload_bytes": ("Payload (B)", size),
        "bytes_a_message": ("B a message", lambda c: size(c) / messages(c) if size(c) else None),
        "largest_message": ("Largest (B)", largest),
        "records": ("Records", records),
        "records_by": ("Sent by", lambda c: (c.first.records or "") if records(c) else ""),
    }
    if any(_mean(f"traffic.{harm}", case) for case in cases for harm in HARMS):
        columns |= {harm: (harm.title(), partial(_mean, f"traffic.{harm}")) for harm in HARMS}
    columns["frontier"] = "Frontier", lambda case: "yes" if case in frontier else ""
    return _by_case("traffic", "Traffic of a run, on average.", cases, columns)


def timing_table(cases: list[Case]) -> Table:
    def median(name: str, scale: float, case: Case) -> float | None:
        found = scale * float(np.median(case.finals(attrgetter(f"timing.{name}_s"))))
        return None if math.isnan(found) else found

    columns: dict[str, Column] = {
        "engine": ("Engine", lambda case: case.first.engine),
        "round_median_ms": ("Median (ms)", partial(median, "round_median", 1e3)),
        "round_p99_ms": ("99th percentile (ms)", partial(median, "round_p99", 1e3)),
        "rounds_s": ("All rounds (s)", partial(median, "rounds", 1)),
        "predicted_s": ("Predicted (s)", partial(median, "predicted", 1)),
    }
    caption = "Time of a round, and of all rounds, in the median run."
    return _by_case("timing", caption, cases, columns)


def privacy_table(cases: list[Case]) -> Table:
    """One row for each statement."""
    by_statement: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        if case.first.privacy and case.first.privacy.statement:
            by_statement[case.first.privacy.statement].append(case.name)
    rows: list[tuple[Cell, ...]] = [
        ("all" if len(names) == len(cases) else _listed(names), statement)
        for statement, names in by_statement.items()
    ]
    headings = {"cases": "Cases", "statement": "Guarantee"}
    return Table("privacy", "What each run promises, taken alone.", headings, rows)


def _listed(names: list[str]) -> str:
    return worded("; ".join(names), "; ".join(map(words, names)))


def link_table(harmed: list[Case]) -> Table:
    counts = ["sender", "receiver", "messages", *HARMS]
    harm = pl.sum_horizontal(HARMS)
    rows: list[tuple[Any, ...]] = []
    for case in harmed:
        links = case.runs[0].links().filter(harm > 0).sort(-harm, maintain_order=True)
        worst, name = links.head(max(10, _MOST_LINKS // len(harmed))).select(counts), case.name
        rows += [(name, case.first.seed, *row) for row in worst.rows()]
    rows.sort(key=lambda row: -sum(row[-len(HARMS) :]))
    return Table(
        "links",
        "Messages lost, late and repeated by link, worst first, under each case's first seed.",
        {name: name.capitalize() for name in ("case", "seed", *counts)},
        rows,
        shown=20,
    )
