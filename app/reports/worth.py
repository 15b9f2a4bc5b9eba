"""Was federating worth it? Each case, between its agents alone and one central learner."""

from dataclasses import dataclass, replace
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fedftrl.reports.cases import Case, identity
from fedftrl.reports.final_plots import POINTS, regret_label
from fedftrl.reports.intervals import DIFFERENCE_TAILS, Interval, bars, interval, paired, with_worst
from fedftrl.reports.page import Section
from fedftrl.reports.style import add_legend, label_axes, picture, rows_of
from fedftrl.reports.tables import Table, counted, reading

_BOUNDS: dict[str, dict[str, Any]] = {
    "none": {"marker": "|", "markersize": 11, "mew": 1.6, "color": "0.2", "linestyle": "none"},
    "central": {"marker": "*", "markersize": 9, "mew": 0, "color": "0.45", "linestyle": "none"},
}
_MOST_SHOWN = 16


@dataclass(frozen=True)
class Worth:
    """Final regrets, over the seeds that all three cases have."""

    case: Case
    alone: Interval
    federated: Interval
    central: Interval
    saved: Interval
    closed: Interval | None
    """Percent of the gap. None unless the central learner is surely better than agents alone."""

    def __str__(self) -> str:
        if self.saved.low > 0:
            verdict = f"Yes: it saves {self.saved}"
        elif self.saved.high < 0:
            verdict = "No: it does worse than agents alone"
        else:
            verdict = f"These runs cannot tell: it saves {self.saved}"
        closed = "The central learner is not clearly better than agents alone."
        if self.closed:
            share, *limits = self.closed.parts
            closed = f"It closes {share}% of the gap{''.join(f' ({each}%)' for each in limits)}."
        return (
            f"{self.case.name.words} ends with a {self.case.measure} regret of {self.federated}, "
            f"where agents alone have {self.alone} and one central learner {self.central}. "
            f"{verdict}. {closed}"
        )


def worth(cases: list[Case]) -> list[Worth]:
    """Compare each case with its most similar baselines, and among equals with the best."""
    bounds = {
        (case.mixing, kinship): case
        for case in sorted(cases, key=lambda case: -interval(case.regrets()).mean)
        if case.mixing in _BOUNDS
        for kinship in _kinships(case)
    }
    if not bounds:
        return []
    found = []
    for case in cases:
        near = [[bounds[m, k] for k in _kinships(case) if (m, k) in bounds] for m in _BOUNDS]
        if case.mixing in _BOUNDS or not all(near):
            continue
        own, alone, central = paired(case, near[0][0], near[1][0])
        if own.size and all(case.is_like(each[0]) for each in near):
            gap, saved, closed = interval(alone - central, DIFFERENCE_TAILS), alone - own, None
            if gap.mean > 0 and not gap.low <= 0:  # the delta method for a ratio of means
                share = saved.mean() / gap.mean
                closed = interval(100 * (share + (saved - share * (alone - central)) / gap.mean))
            regrets = with_worst(alone), with_worst(own), with_worst(central)
            savings = replace(interval(saved, DIFFERENCE_TAILS), worst=float(saved.min()))
            found.append(Worth(case, *regrets, savings, closed))
    return found


def _kinships(case: Case) -> list[str]:
    """Keys for matching a baseline, from the same spec but for mixing down to the same problem."""
    algorithm = case.spec.get("algorithm", {}) | {"mixing": None}
    whole = case.spec | {"algorithm": algorithm, "seed": None, "report": None}
    nearest = whole, algorithm, algorithm.get("name"), None
    return [identity([case.problem, own]) for own in nearest]


def worth_section(cases: list[Case]) -> Section:
    found, over = worth(cases), cases[0].over
    table = Table(
        "worth",
        f"Each case between two bounds, paired by {over}. {reading(cases[0])}",
        {"case": "Case", **counted(cases[0]), "alone": "Alone", "federated": "Federated"}
        | {"central": "Central", "saved": "Saved", "gap_closed_percent": "Gap closed (%)"},
        [
            (w.case.name, w.saved.seeds, w.alone, w.federated, w.central, w.saved, w.closed)
            for w in found
        ],
    )
    shown = found[:_MOST_SHOWN]
    caption = f"Each case, with its 95% interval over {over}s, and the gap that it could close."
    if len(shown) < len(found):
        caption += " The table has the other cases."
    pictures = [picture("worth", caption, _plot(shown))] if found else []
    return Section("Was federating worth it?", list(map(str, shown)), pictures, [table])


def _plot(found: list[Worth]) -> Figure:
    figure, (axes,) = rows_of([""], [each.case.name for each in found])
    for row, each in enumerate(found):
        ends, own = (each.alone.mean, each.central.mean), each.federated
        axes.plot(ends, (row, row), color="0.88", linewidth=7, solid_capstyle="butt")
        for end, style in zip(ends, _BOUNDS.values(), strict=True):
            axes.plot(end, row, **style)
        axes.errorbar(own.mean, row, None, bars([own]), "o", color=each.case.colour, **POINTS)
    first = found[0].case
    label_axes(figure, regret_label(first))
    names = {mixing: first.wording.value("algorithm.mixing", mixing) for mixing in _BOUNDS}
    add_legend(figure, {names[m]: Line2D([], [], **style) for m, style in _BOUNDS.items()})
    return figure
