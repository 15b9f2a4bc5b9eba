"""How regret grows with the number of rounds T: the exponent p in regret ∝ T^p."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator

from fedftrl.base.arrays import Floats
from fedftrl.plots.pens import Pens
from fedftrl.reports.cases import Case
from fedftrl.reports.final_plots import POINTS, regret_label
from fedftrl.reports.intervals import Interval, bars, interval, paired, with_worst
from fedftrl.reports.panels import Panel, all_lines, lines_along
from fedftrl.reports.style import add_legend, grid, label_axes
from fedftrl.reports.tables import Cell, Table, counted, reading

_GUIDES: dict[str, tuple[float, Any]] = {"T": (1.0, "-"), "√T": (0.5, "--")}
_MOST_TICKS = 5


def log_log_slope(across: Floats, samples: Floats) -> Interval:
    """The least-squares slope of the mean of (seeds, points) samples, on log-log axes.

    Rates are about expected values, and one seed's regret may well be negative where the mean is
    not. The interval is by the delta method, with each seed's points taken together. The slope is
    NaN unless every mean is positive, and has no limits if one is so thanks to a single seed.
    """
    x = np.log(across) - np.log(across).mean()
    weights, means = x / (x @ x), samples.mean(axis=0)
    means = np.where(means > 0, means, np.nan)
    found = interval((np.log(means) + samples / means - 1) @ weights)
    if (samples.sum(axis=0) <= samples.max(axis=0)).any():
        return replace(found, low=np.nan, high=np.nan)
    return found


@dataclass(frozen=True)
class Growth:
    rounds: Floats
    """(horizons,) from the shortest."""
    samples: Floats
    """(seeds, horizons) final regrets, under the seeds that every horizon has."""

    @classmethod
    def of(cls, cases: list[Case]) -> "Growth":
        cases = sorted(cases, key=lambda case: case.first.rounds)
        return cls(np.array([case.first.rounds for case in cases]), np.array(paired(*cases)).T)

    @property
    def regrets(self) -> list[Interval]:
        return [with_worst(each) for each in self.samples.T]

    @property
    def exponent(self) -> Interval:
        return log_log_slope(self.rounds, self.samples)

    @property
    def caveat(self) -> str:
        """Why the exponent, or its interval, is missing. Empty if neither is."""
        means = self.samples.mean(axis=0)
        if (means <= 0).any():
            return f"regret is not above 0 at {self.rounds[means <= 0][0]:,} rounds"
        if len(self.samples) > 1 and np.isnan(self.exponent.high):
            return "regret is too near 0 for an interval"
        return ""


def growths(cases: list[Case]) -> dict[Case, Growth]:
    """The growth of each group of cases that differ only in T, keyed by one case for the group."""
    found = {line: Growth.of(points) for line, points in lines_along(cases, "rounds").items()}
    return {line: g for line, g in found.items() if g.rounds[0] < g.rounds[-1] and g.samples.size}


def growth_table(found: Mapping[Case, Growth]) -> Table:
    caption, headings = "", {}
    if first := next(iter(found), None):
        caption = f"The exponent p in {first.measure} regret ∝ T^p. {reading(first)}"
        headings = {"case": "Case", **counted(first), "shortest": "From T", "longest": "To T"}
        headings |= {"regret_first": "Regret from", "regret_last": "Regret to"}
    rows: list[tuple[Cell, ...]] = [
        (
            line.name,
            len(each.samples),
            *each.rounds[[0, -1]].tolist(),
            each.regrets[0],
            each.regrets[-1],
            each.exponent,
            each.caveat,
        )
        for line, each in found.items()
    ]
    return Table("growth", caption, headings | {"exponent": "Exponent", "caveat": "Note"}, rows)


def plot_growth(panels: list[Panel], pens: Pens, found: Mapping[Case, Growth]) -> Figure:
    figure, all_axes = grid([panel.title for panel in panels])
    for axes, panel in zip(all_axes, panels, strict=True):
        axes.set(xscale="log", yscale="log")
        for name, line in panel.lines:
            _draw(axes, found[line], pens, name)
        _frame(axes, [found[line] for line in panel.cases])
    first = panels[0].cases[0]
    label_axes(figure, first.wording.key("rounds", first.spec), regret_label(first))
    guides: dict[str, Artist] = {
        f"growth as {name}": Line2D([], [], color="0.75", linewidth=0.8, linestyle=dashes)
        for name, (_, dashes) in _GUIDES.items()
    }
    add_legend(figure, pens.keys(dict(all_lines(panels))) | guides)
    return figure


def _draw(axes: Axes, growth: Growth, pens: Pens, name: str) -> None:
    means = growth.samples.mean(axis=0)
    shown = np.where(means > 0, means, np.nan)
    axes.errorbar(growth.rounds, shown, bars(growth.regrets), **pens[name] | POINTS)
    if (means > 0).all():
        fit = growth.rounds**growth.exponent.mean
        bare: dict[str, Any] = pens[name] | {"marker": ""}
        axes.plot(growth.rounds, fit * np.exp(np.log(means / fit).mean()), **bare)


def _frame(axes: Axes, lines: list[Growth]) -> None:
    """Set the ticks and limits, and draw the slopes of T and √T for comparison."""
    rounds = np.unique(np.concatenate([line.rounds for line in lines]))
    points = [regret for line in lines for regret in line.regrets if regret.mean > 0]
    least = min(regret.mean for regret in points)
    most = max(np.fmax(regret.mean, regret.high) for regret in points)
    for power, dashes in _GUIDES.values():
        guide = least / 1.5 * (rounds / rounds[0]) ** power
        axes.plot(rounds, guide, dashes, color="0.75", linewidth=0.8, zorder=0)
    axes.set_ylim(least / 2, 1.5 * most)
    axes.yaxis.set_major_locator(LogLocator(subs=(1,) if most > 100 * least else (1, 2, 5)))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set_xticks(rounds[:: 1 + (len(rounds) - 1) // _MOST_TICKS])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:,g}")
