"""Figures of how runs ended: differences, and regret and bytes against a key."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from fedftrl.plots.pens import Pens
from fedftrl.reports import style
from fedftrl.reports.cases import Case
from fedftrl.reports.intervals import Interval, bars, interval, paired_difference, regret_of
from fedftrl.reports.panels import Panel, all_lines
from fedftrl.reports.words import Name, Wording, worded, words
from fedftrl.sweeps.naming import shown

BARS: dict[str, Any] = {"capsize": 2, "elinewidth": 0.8}
POINTS: dict[str, Any] = BARS | {"linestyle": "none", "markersize": 5}
_WIDE_RANGE = 20
_MOST_TICKS = 8
Measure = Literal["regret", "bytes", "time"]


def bytes_of(case: Case) -> Interval:
    return interval(case.finals(lambda summary: summary.traffic.payload_bytes))


def seconds_of(case: Case) -> Interval:
    return interval(case.finals(lambda summary: summary.seconds))


def regret_label(case: Case) -> Name:
    return case.axis(f"final {case.measure} regret")


def bytes_label(cases: list[Case]) -> str:
    note = "" if all(case.measured for case in cases) else " (hollow: computed)"
    return cases[0].wording.label("payload sent", f"payload sent{note}")


def plot_differences(panels: list[Panel], pens: Pens) -> Figure:
    alike = (name for p in panels for name, case in p.lines[1:] if case.is_like(p.lines[0][1]))
    rows = list(dict.fromkeys(alike))
    figure, all_axes = style.rows_of([panel.title for panel in panels], rows)
    references = {panel.lines[0][0] for panel in panels}
    for axes, panel in zip(all_axes, panels, strict=True):
        (reference_name, reference), *others = panel.lines
        axes.axvline(0, color="0.4", linewidth=0.7)
        for name, case in others:
            if found := paired_difference(case, reference):
                pen = pens[name] | POINTS
                axes.errorbar(found.mean, rows.index(name), xerr=bars([found]), **pen)
        if len(references) > 1:
            axes.set_xlabel(style.wrapped(worded("", f"less {words(reference_name)}"), 28))
    against = f"that of “{words(references.pop())}”" if len(references) == 1 else "the reference's"
    first = panels[0].cases[0]
    what = f"{regret_label(first).words}, less {against} under the same {first.over}"
    style.label_axes(figure, worded("", what))
    return figure


def plot_against(
    panels: list[Panel], pens: Pens, key: str, points: dict[Case, list[Case]], what: Measure
) -> Figure:
    """Final regret, bytes or time against a key. A line's case stands for its `points`."""
    figure, all_axes = style.grid([panel.title for panel in panels])
    first = panels[0].cases[0]
    wording, sent = first.wording, what == "bytes"
    measure = {"regret": regret_of, "bytes": bytes_of, "time": seconds_of}[what]
    everyone = [case for _, line in all_lines(panels) for case in points[line]]
    places = _key_axis(all_axes, key, [case.value(key) for case in everyone], wording)
    heights: dict[Axes, list[float]] = {axes: [] for axes in all_axes}
    for axes, panel in zip(all_axes, panels, strict=True):
        for name, line in panel.lines:
            cases = sorted(points[line], key=lambda case: places[shown(case.value(key))])
            across = [places[shown(case.value(key))] for case in cases]
            found = list(map(measure, cases))
            means = [each.mean for each in found]
            axes.errorbar(across, means, bars(found), **pens[name] | BARS)
            for place, mean, case in zip(across, means, cases, strict=True):
                axes.plot(place, mean, zorder=3, **pens[name] | (hollow(case) if sent else {}))
            heights[axes] += means
    if sent:
        for axes in all_axes:
            _scale_for_bytes(axes, [size for own in heights.values() for size in own])
    else:
        style.spread_out(heights, wording.options.y_scale if what == "regret" else "linear")
    predicted = any(case.first.engine == "local" for case in everyone)
    waiting = wording.label("predicted time (s)" if predicted else "wall time (s)")
    up = bytes_label(everyone) if sent else regret_label(first) if what == "regret" else waiting
    style.label_axes(figure, wording.key(key, first.spec), up)
    style.add_legend(figure, pens.keys(dict(all_lines(panels))))
    return figure


def _key_axis(
    all_axes: list[Axes], key: str, values: list[Any], wording: Wording
) -> dict[str, float]:
    """Set up the horizontal axes for these values. Returns where each lies, by its name."""
    numeric = all(type(value) in (int, float) for value in values)
    named, scale = {shown(value): value for value in values}, wording.options.x_scale
    places = {name: float(named[name]) if numeric else n for n, name in enumerate(named)}
    spread = sorted(places.values())
    wide = scale == "log" or (scale == "auto" and 0 < _WIDE_RANGE * spread[0] <= spread[-1])
    for axes in all_axes:
        if not numeric:
            ticks = [style.wrapped(wording.value(key, value), 22) for value in named.values()]
            room = 0.7 * style.letters() / min(3, len(all_axes))
            crowded = len(ticks) * max(map(len, ticks)) > room
            slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if crowded else {}
            axes.set_xticks(spread, ticks, **slant)
        elif wide:
            if spread[0] > 0:
                axes.set_xscale("log")
            else:
                axes.set_xscale("symlog", linthresh=min(filter(None, map(abs, spread)), default=1))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_locator(NullLocator())
            if len(places) <= _MOST_TICKS:
                axes.set_xticks(spread)
    return places


def hollow(case: Case) -> dict[str, Any]:
    return {} if case.measured else {"markerfacecolor": "white"}


def _scale_for_bytes(axes: Axes, sizes: list[float]) -> None:
    """Logarithmic where the sizes lie far apart, yet with a place for a silent algorithm."""
    positive = [size for size in sizes if size > 0]
    most = max(positive, default=1.0)
    if positive and most >= _WIDE_RANGE * min(positive):
        powers = np.arange(np.floor(np.log10(min(positive))), np.ceil(np.log10(most)) + 1)
        silent = len(positive) < len(sizes)
        axes.set_yscale("symlog", linthresh=10 ** powers[0])
        zero = [0] if silent else []
        ticks = (10 ** powers[:: 1 + (len(zero) + len(powers)) // 5]).tolist()
        axes.set_yticks(zero + ticks)
        axes.yaxis.set_minor_locator(NullLocator())
        axes.set_ylim(-0.2 * ticks[0] if silent else ticks[0], 1.2 * 10 ** powers[-1])
    else:
        axes.set_ylim(-0.05 * most, 1.1 * most)
        axes.locator_params(axis="y", nbins=6, integer=True, min_n_ticks=3)
    axes.yaxis.set_major_formatter(EngFormatter("B"))
