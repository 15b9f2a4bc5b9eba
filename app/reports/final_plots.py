"""Figures of how runs ended: differences, and regret and bytes against a key."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from fedftrl.reports.cases import Case
from fedftrl.reports.intervals import Interval, interval, paired_difference
from fedftrl.reports.panels import Panel
from fedftrl.reports.style import WIDTH, Pens, add_legend, grid, wrapped
from fedftrl.sweeps.naming import shown

BARS: dict[str, Any] = {"capsize": 2, "elinewidth": 0.8}
_POINTS: dict[str, Any] = BARS | {"linestyle": "none", "markersize": 5}
_WIDE_RANGE = 20
_MOST_TICKS = 8


def regret_of(case: Case) -> Interval:
    return interval(case.finals(lambda summary: summary.regret.mean))


def bytes_of(case: Case) -> Interval:
    return interval(case.finals(lambda summary: summary.traffic.payload_bytes))


def plot_differences(panels: list[Panel], pens: Pens) -> Figure:
    alike = (name for p in panels for name, case in p.lines[1:] if case.is_like(p.lines[0][1]))
    rows = list(dict.fromkeys(alike))
    labels = [wrapped(name, 26) for name in rows]
    lines = max(label.count("\n") + 1 for label in labels)
    height = 0.55 + (0.08 + 0.12 * lines) * len(rows)
    figure, all_axes = grid([panel.title for panel in panels], height, sharey=True)
    references = {panel.lines[0][0] for panel in panels}
    for axes, panel in zip(all_axes, panels, strict=True):
        (reference_name, reference), *others = panel.lines
        axes.axvline(0, color="0.4", linewidth=0.7)
        for name, case in others:
            if found := paired_difference(case, reference):
                pen = pens[name] | _POINTS
                axes.errorbar(found.mean, rows.index(name), xerr=found.half_width, **pen)
        axes.set_yticks(range(len(rows)), labels)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.grid(axis="y", color="0.92")
        axes.locator_params(axis="x", nbins=4, min_n_ticks=3)
        if len(references) > 1:
            axes.set_xlabel(wrapped(f"less {reference_name}", 28))
    against = f"that of “{references.pop()}”" if len(references) == 1 else "the reference's"
    figure.supxlabel(wrapped(f"final mean regret, less {against} under the same seed", 100))
    return figure


def plot_against(key: str, series: dict[str, list[Case]]) -> Figure:
    """Final regret and bytes against a key, with one line for each series."""
    figure = Figure((WIDTH, 2.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    pens, everyone = Pens(series), [case for cases in series.values() for case in cases]
    places = key_axis([left, right], key, [case.value(key) for case in everyone])
    for name, cases in series.items():
        cases = sorted(cases, key=lambda case: places[shown(case.value(key))])
        across = [places[shown(case.value(key))] for case in cases]
        for axes, measure in (left, regret_of), (right, bytes_of):
            found = [measure(case) for case in cases]
            means, pen = [each.mean for each in found], pens[name]
            axes.errorbar(across, means, [f.half_width for f in found], **pen | BARS)
        for place, mean, case in zip(across, means, cases, strict=True):
            right.plot(place, mean, zorder=3, **pen | _fill(case))
    _scale_for_bytes(right, [bytes_of(case).mean for case in everyone])
    left.set_ylabel("final mean regret")
    right.set_ylabel(
        "payload sent" + "\n(hollow: computed)" * any(not c.measured for c in everyone)
    )
    add_legend(figure, pens.keys(series))
    return figure


def key_axis(all_axes: list[Axes], label: str, values: list[Any]) -> dict[str, float]:
    """Set up the horizontal axes for these values. Returns where each lies, by its name."""
    numeric = all(type(value) in (int, float) for value in values)
    places = {shown(value): float(value) if numeric else 0 for value in values}
    if not numeric:
        places = {name: number for number, name in enumerate(places)}
    spread = sorted(places.values())
    logarithmic = numeric and 0 < _WIDE_RANGE * spread[0] <= spread[-1]
    for axes in all_axes:
        axes.set_xlabel(wrapped(label, 44))
        if logarithmic:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_locator(NullLocator())
        if not numeric:
            crowded = len(places) * max(map(len, places)) > 40
            slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if crowded else {}
            axes.set_xticks(spread, [wrapped(name, 22) for name in places], **slant)
        elif logarithmic and len(places) <= _MOST_TICKS:
            axes.set_xticks(spread)
    return places


def _fill(case: Case) -> dict[str, Any]:
    return {} if case.measured else {"markerfacecolor": "white"}


def _scale_for_bytes(axes: Axes, sizes: list[float]) -> None:
    """Logarithmic where the sizes lie far apart, yet with a place for a silent algorithm."""
    positive = [size for size in sizes if size > 0]
    most = max(positive, default=1.0)
    if positive and most >= _WIDE_RANGE * min(positive):
        powers = np.arange(np.floor(np.log10(min(positive))), np.ceil(np.log10(most)) + 1)
        silent = len(positive) < len(sizes)
        axes.set_yscale("symlog", linthresh=10 ** powers[0])
        ticks = (10 ** powers[:: 1 + (len(powers) + silent) // 5]).tolist()
        axes.set_yticks([0] * silent + ticks)
        axes.yaxis.set_minor_locator(NullLocator())
        axes.set_ylim(-0.2 * ticks[0] if silent else ticks[0], 1.2 * 10 ** powers[-1])
    else:
        axes.set_ylim(-0.05 * most, 1.1 * most)
        axes.locator_params(axis="y", nbins=6, integer=True, min_n_ticks=3)
    axes.yaxis.set_major_formatter(EngFormatter("B"))
