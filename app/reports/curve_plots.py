"""Figures of something against the round, or against wall time."""

from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedftrl.plots.pens import Pens
from fedftrl.plots.regret import shade_faults
from fedftrl.reports.cases import one_problem
from fedftrl.reports.intervals import REGRET_TAILS, band
from fedftrl.reports.panels import Panel, all_lines
from fedftrl.reports.style import add_legend, grid, label_axes, level, spread_out

_MARKS = 5


@dataclass(frozen=True)
class Curve:
    column: str
    label: str
    uniform: str | None = None
    """The column that has the same for uniform play."""
    timed: bool = False
    bounds: tuple[float, float] = -np.inf, np.inf


REGRET = Curve("regret_mean", "mean regret", "regret_uniform")
WORST = Curve("regret_max", "regret of the worst agent", "regret_uniform")
TOTAL = Curve("regret_total", "total regret", "regret_uniform_total")
DISAGREEMENT = Curve("disagreement", "disagreement", bounds=(0, 1))


def plot_curves(panels: list[Panel], pens: Pens, curve: Curve) -> Figure:
    figure, all_axes = grid([panel.title for panel in panels])
    keys, wording = pens.keys(dict(all_lines(panels))), panels[0].cases[0].wording
    for axes, panel in zip(all_axes, panels, strict=True):
        _draw_lines(axes, panel, pens, curve)
        if not curve.timed:
            _draw_faults(axes, panel)
        axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
        if wording.options.x_scale == "log":
            axes.set_xscale("log")
        else:
            axes.set_xlim(left=0)
    if curve.column.startswith("regret"):
        heights = (_heights(panel, curve) for panel in panels)
        spread_out(dict(zip(all_axes, heights, strict=True)), wording.options.y_scale)
    for axes, panel in zip(all_axes, panels, strict=True):
        if curve.uniform:
            _draw_uniform(axes, panel, curve.uniform)
        handles: list[Artist]
        handles, labels = axes.get_legend_handles_labels()
        keys |= {wording.label(k): v for k, v in zip(labels, handles, strict=True) if k not in keys}
    level(all_axes)
    across = "wall time (s)" if curve.timed else "round"
    if curve.column.startswith("regret"):
        up = panels[0].cases[0].axis(curve.label)
    else:
        up = wording.label(curve.label, curve.label.replace("_", " "))
    label_axes(figure, wording.label(across), up)
    add_legend(figure, keys)
    return figure


def _heights(panel: Panel, curve: Curve) -> list[float]:
    """Where each line ends, or else its lowest point, if a log scale would hide much of it."""
    means = [case.curves(curve.column).mean(axis=0) for case in panel.cases]
    return [own.min() if (own <= 0).mean() > 0.1 else own[-1] for own in means]


def _draw_lines(axes: Axes, panel: Panel, pens: Pens, curve: Curve) -> None:
    tails = REGRET_TAILS if curve.column.startswith("regret") else (0, 0)
    for number, (name, case) in enumerate(panel.lines):
        # The median, since the first run in a process also loads the compiled kernels.
        across = np.median(case.curves("seconds"), axis=0) if curve.timed else case.rounds
        mean, *limits = band(case.curves(curve.column), tails)
        # Staggered, so that lines which lie on one another each show their markers.
        marks = (np.arange(_MARKS) + (number + 0.5) / len(panel.lines)) / _MARKS
        pen = pens[name]
        axes.plot(across, mean, markevery=(marks * len(mean)).astype(int).tolist(), **pen)
        if len(case.samples) > 1:
            low, high = np.clip(limits, *curve.bounds)
            alpha = min(0.15, 0.5 / len(panel.lines))
            axes.fill_between(across, low, high, color=pen["color"], alpha=alpha, linewidth=0)


def _draw_uniform(axes: Axes, panel: Panel, column: str) -> None:
    """Draw uniform play's regret, but only if it is the same for every line in the panel."""
    if one_problem(panel.cases):
        fullest = max(panel.cases, key=lambda case: len(case.runs))
        uniform = fullest.curves(column).mean(axis=0)
        if uniform.max() > 2 * axes.get_ylim()[1]:
            axes.set_autoscaley_on(False)  # it may leave the panel, rather than flatten the rest
        axes.plot(fullest.rounds, uniform, ":", color="0.4", zorder=1, label="uniform play")


def _draw_faults(axes: Axes, panel: Panel) -> None:
    windows = [window for case in panel.cases for window in case.windows]
    rounds = max(case.first.rounds for case in panel.cases)
    shade_faults(axes, [vars(window) for window in windows], rounds)
