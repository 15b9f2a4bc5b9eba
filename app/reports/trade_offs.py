"""Final regret against what it cost, in bytes or seconds: a line for each algorithm."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from fedftrl.plots.pens import Pens
from fedftrl.reports.cases import Case, grouped, identity, one_problem
from fedftrl.reports.final_plots import BARS, bytes_label, bytes_of, hollow, regret_label
from fedftrl.reports.intervals import Interval, bars, interval, regret_of
from fedftrl.reports.panels import (
    Panel,
    all_lines,
    environments_of_variants,
    split,
    title,
    variants_are_settings,
)
from fedftrl.reports.style import add_legend, grid, label_axes, spread_out, wrapped
from fedftrl.reports.words import worded

_STEPS: dict[str, Any] = {"color": "0.86", "linewidth": 5, "solid_capstyle": "butt"}
_RINGS: dict[str, Any] = {
    "marker": "o",
    "markersize": 9.5,
    "fillstyle": "none",
    "mew": 0.6,
    "mec": "0.3",
}
_LABELS: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "va": "top", "size": 6}
_MOST_LABELS = 10
_TICKS = {40: (1,), 6: (1, 3), 2.5: (1, 2, 5), 0: (1, 1.5, 2, 3, 5, 7)}
"""The ticks in each power of ten, for costs that span at least this factor."""
_BUDGETS = ("algorithm.records", "algorithm.threshold")


@dataclass(frozen=True)
class Cost:
    label: str
    unit: str
    of: Callable[[Case], Interval]


BYTES = Cost("payload sent", "B", bytes_of)
PREDICTED = Cost(
    "predicted time",
    "s",
    lambda case: interval(case.finals(lambda summary: summary.timing.predicted_s or 0)),
)


class TradeOffs:
    """Groups cases into lines: those that differ only in message budget, or else only in graph.

    In `panels`, each line is represented by its first case.
    """

    def __init__(self, cases: list[Case], cost: Cost) -> None:
        self.cost = cost
        keys = dict.fromkeys(key for case in cases for key in (*case.variant_keys, *case.values))
        differing = [key for key in keys if _varies(key, cases)]
        algorithms = grouped(cases, lambda case: case.value("algorithm.name"))
        within = [key for key in differing if any(_varies(key, own) for own in algorithms)]
        self._along = list(filter(_is_a_budget, within)) or list(filter(_is_a_graph, within))
        rest = [key for key in differing if key not in self._along]
        settings = [
            k for k in rest if not k.startswith("algorithm") and any(k in c.values for c in cases)
        ]
        settings += environments_of_variants(cases)
        by_variant = variants_are_settings(cases) and not self._along
        groups = [panel.cases for panel in split(cases, settings, by_variant)]
        if cases and len(groups) == len(cases):
            settings, groups, by_variant = [], [cases], False
        own = [key for key in rest if key not in settings]
        self.lines: dict[Case, list[Case]] = {}
        self.panels: list[Panel] = []
        self.frontier: set[Case] = set()
        self._panel_of: dict[Case, list[Case]] = {}
        for group in groups:
            lines = grouped(group, lambda case: self._line_of(case, own))
            self.lines |= {line[0]: line for line in lines}
            self._panel_of |= dict.fromkeys(group, group)
            named = [(_name(line, own, by_variant), line[0]) for line in lines]
            self.panels.append(Panel(title(group[0], settings, by_variant), named))
            if len(group) > 1 and one_problem(group):
                self.frontier |= set(self._unbeaten([c for c in group if c.mixing != "central"]))

    def _line_of(self, case: Case, keys: list[str]) -> list[Any]:
        label = None if set(case.variant_keys) & set(self._along) else case.variant
        return [label, *(case.value(key) for key in keys), self._along or case.name]

    def _unbeaten(self, cases: list[Case]) -> list[Case]:
        """The Pareto frontier of mean cost and mean regret, from the cheapest case."""
        points = {case: (self.cost.of(case).mean, regret_of(case).mean) for case in cases}
        kept: list[Case] = []
        for case, point in sorted(points.items(), key=lambda item: item[1]):
            if not kept or point[1] < points[kept[-1]][1] or point == points[kept[-1]]:
                kept.append(case)
        return kept

    def plot(self, panels: list[Panel]) -> Figure:
        figure, all_axes = grid([panel.title for panel in panels], height=2.8)
        pens, first = Pens.of(*(panel.lines for panel in self.panels)), panels[0].cases[0]
        wording = first.wording
        shown = {a: self._panel_of[p.cases[0]] for a, p in zip(all_axes, panels, strict=True)}
        for axes, panel in zip(all_axes, panels, strict=True):
            self._set_scale(axes, shown[axes])
            for name, line in panel.lines:
                self._draw_line(axes, self.lines[line], pens[name])
        regrets = {axes: [regret_of(case).mean for case in shown[axes]] for axes in shown}
        spread_out(regrets, wording.options.y_scale)
        for axes, cases in shown.items():
            self._draw_frontier(axes, [case for case in cases if case in self.frontier])
        across = bytes_label(list(self._panel_of)) if self.cost is BYTES else self.cost.label
        label_axes(figure, across, regret_label(first))
        keys: dict[str, Artist] = pens.keys(dict(all_lines(panels)))
        if self.frontier:
            keys.setdefault("frontier", Line2D([], [], **_STEPS | _RINGS))
        add_legend(figure, keys)
        figure.draw_without_rendering()
        for axes in all_axes:
            _untangle(list(axes.texts))
        return figure

    def _set_scale(self, axes: Axes, cases: list[Case]) -> None:
        costs = [mean for case in cases if (mean := self.cost.of(case).mean) > 0] or [1.0]
        spread = max(costs) / min(costs)
        margin = max(1.5, spread**0.08)
        axes.set(xscale="log", xlim=(min(costs) / margin, max(costs) * margin))
        steps = next(own for least, own in _TICKS.items() if spread >= least)
        axes.xaxis.set_major_locator(LogLocator(subs=steps))
        axes.xaxis.set_major_formatter(EngFormatter(self.cost.unit))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.margins(y=0.14)

    def _draw_line(self, axes: Axes, line: list[Case], pen: dict[str, Any]) -> None:
        """A log axis has no place for what costs nothing, so that is drawn right across it."""
        points = [(self.cost.of(case), regret_of(case), case) for case in line]
        for level in {str(regret): regret for cost, regret, _ in points if not cost.mean}.values():
            axes.axhline(level.mean, color=pen["color"], linestyle=pen["linestyle"])
            axes.plot(axes.get_xlim()[0], level.mean, clip_on=False, **pen)
            if level.high > level.low:
                axes.axhspan(level.low, level.high, color=pen["color"], alpha=0.07, linewidth=0)
        points = sorted((p for p in points if p[0].mean), key=lambda point: point[0].mean)
        # Through every mix of several keys, a line would zigzag.
        best = set(self._unbeaten([p[2] for p in points]) if len(self._along) > 1 else line)
        joined = [(cost.mean, regret.mean) for cost, regret, case in points if case in best]
        bare: dict[str, Any] = pen | {"marker": ""}
        axes.plot([p[0] for p in joined], [p[1] for p in joined], **bare)
        for cost, regret, case in points:
            fill = hollow(case) if self.cost is BYTES else {}
            style: dict[str, Any] = pen | BARS | fill | {"linestyle": "none"}
            axes.errorbar(cost.mean, regret.mean, bars([regret]), bars([cost]), **style)

    def _draw_frontier(self, axes: Axes, cases: list[Case]) -> None:
        if not cases:
            return
        left, right = axes.get_xlim()
        points = {(max(left, self.cost.of(c).mean), regret_of(c).mean): c for c in cases[::-1]}
        across, up = zip(*sorted(points), strict=True)
        axes.step([*across, right], [*up, up[-1]], where="post", zorder=1, **_STEPS)
        axes.plot(across, up, linestyle="none", clip_on=False, gid="frontier", **_RINGS)
        # Algorithms cost much the same under one setting, so it is named once, under the best.
        named = {self._setting(points[p]): p for p in sorted(points) if p[0] > left}
        if len(named) > _MOST_LABELS:
            return
        for setting, point in named.items():
            text = wrapped(worded("", setting), 18)
            axes.annotate(text, point, (0, -10), **_LABELS).set_in_layout(False)

    def _setting(self, case: Case) -> str:
        """The label of a point. It omits a variant that its whole line shares, which the legend
        has."""
        line = next(line for line in self.lines.values() if case in line)
        variant = case.variant if any(other.variant != case.variant for other in line) else None
        values = {key: value for key, value in case.values.items() if key in self._along}
        return case.wording.name(variant, values, case.spec).words


def _untangle(labels: list[Text]) -> None:
    """Move overlapping labels apart, and hide those that still overlap."""

    def touch(one: Text, other: Text) -> bool:
        return bool(one.get_window_extent().padded(3).overlaps(other.get_window_extent()))

    for one, other in pairwise(sorted(labels, key=lambda label: label.get_window_extent().x0)):
        if touch(one, other):
            one.set_horizontalalignment("right")
            other.set_horizontalalignment("left")
    for one, other in combinations(labels, 2):
        if one.get_visible() and touch(one, other):
            other.set_visible(False)


def _varies(key: str, cases: list[Case]) -> bool:
    return len({identity(case.value(key)) for case in cases}) > 1


def _is_a_budget(key: str) -> bool:
    return key.partition(".")[0] == "messages" or key in _BUDGETS


def _is_a_graph(key: str) -> bool:
    return key.partition(".")[0] == "topology" and key != "topology.agents"


def _name(line: list[Case], keys: list[str], in_title: bool) -> str:
    """A variant's label names the line only if all its points have it."""
    case, keys = line[0], sorted(keys, key=lambda key: key != "algorithm.name")
    variant = case.variant if all(other.variant == case.variant for other in line) else None
    values = {k: case.values.get(k, case.value(k)) for k in keys if k in case.values or not variant}
    return case.named(None if in_title else variant, values)
