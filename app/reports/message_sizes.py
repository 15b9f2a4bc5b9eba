"""Bytes a message against the arms K and the agents V, which tests the claim of O(K) bytes."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator

from fedftrl.base.arrays import Floats
from fedftrl.plots.pens import Pens
from fedftrl.reports.cases import Case
from fedftrl.reports.final_plots import BARS, hollow
from fedftrl.reports.intervals import bars, interval
from fedftrl.reports.panels import lines_along
from fedftrl.reports.style import MOST_LINES, Picture, add_legend, grid, picture, wrapped

Sizes = Mapping[str, Mapping[str, list[Case]]]
"""For "arms" and for "agents", the points of each line, by its name."""

_KEYS = {"arms": "environment.arms", "agents": "topology.agents"}
_SYMBOLS = {"arms": "K", "agents": "V"}
_OTHER = {"arms": "agents", "agents": "arms"}


def message_sizes(case: Case) -> Floats:
    """(seeds,) mean bytes a message."""
    return case.finals(lambda summary: summary.traffic.payload_bytes / summary.traffic.messages)


def sizes_among(cases: list[Case]) -> Sizes:
    """The lines along each size that differs, with the other size held at its largest."""
    talking = [case for case in cases if all(run.summary.traffic.messages for run in case.runs)]
    found: dict[str, dict[str, list[Case]]] = {}
    for size, other in _OTHER.items():
        lines = lines_along(talking, _KEYS[size]).items()
        for line, points in sorted(lines, key=lambda item: getattr(item[0].first, other)):
            if len({getattr(case.first, size) for case in points}) > 1:
                values = {key: own for key, own in line.values.items() if key != _KEYS[other]}
                found.setdefault(size, {})[line.named(line.variant, values)] = points
    return found


def size_figures(sizes: Sizes) -> list[Picture]:
    names = list(dict.fromkeys(name for lines in sizes.values() for name in lines))
    caption = (
        "Mean bytes a message, on log-log axes, with 95% intervals over seeds. A size of O(K) is "
        "no steeper than the guide against K, and level against V."
    )
    if len(names) > MOST_LINES:
        caption += f" These are the first {MOST_LINES} of {len(names):,} lines."
    return [picture("size", caption, _plot(sizes, names[:MOST_LINES]))] if names else []


def _plot(sizes: Sizes, names: list[str]) -> Figure:
    figure, all_axes = grid([_held(size, lines) for size, lines in sizes.items()], sharey=True)
    firsts = {name: points[0] for lines in sizes.values() for name, points in lines.items()}
    pens, wording = Pens.of((name, firsts[name]) for name in names), firsts[names[0]].wording
    keys = pens.keys(names)
    for axes, (size, lines) in zip(all_axes, sizes.items(), strict=True):
        for name in (name for name in names if name in lines):
            points = sorted(lines[name], key=lambda case: getattr(case.first, size))
            across = [getattr(case.first, size) for case in points]
            found = [interval(message_sizes(case)) for case in points]
            pen = pens[name] | BARS | hollow(points[0])
            axes.errorbar(across, [each.mean for each in found], bars(found), **pen)
        ticks = np.unique([getattr(case.first, size) for own in lines.values() for case in own])
        if size == "arms":
            least = min(message_sizes(case).mean() for own in lines.values() for case in own)
            axes.plot(ticks, least / 1.5 * ticks / ticks[0], ":", color="0.6", zorder=0)
            keys[wording.label("growth as K")] = Line2D([], [], linestyle=":", color="0.6")
        axes.set(xscale="log", yscale="log", xticks=ticks[:: 1 + (len(ticks) - 1) // 8])
        axes.set_xlabel(wrapped(wording.label(f"{size}, {_SYMBOLS[size]}"), 36))
        axes.yaxis.set_major_locator(LogLocator(base=2))
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter("{x:,.0f}")
            axis.set_minor_locator(NullLocator())
    bottom, top = all_axes[0].get_ylim()
    all_axes[0].set_ylim(bottom / 1.5, top * 1.5)  # level lines still get two ticks
    note = "" if all(case.measured for case in firsts.values()) else " (hollow: computed)"
    figure.supylabel(wrapped(wording.label("bytes a message", f"bytes a message{note}"), 20))
    add_legend(figure, keys)
    return figure


def _held(size: str, lines: Mapping[str, list[Case]]) -> str:
    held = {getattr(points[0].first, _OTHER[size]) for points in lines.values()}
    return f"{_SYMBOLS[_OTHER[size]]} = {', '.join(f'{each:,}' for each in sorted(held))}"
