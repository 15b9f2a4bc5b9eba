"""The figures of a report, each with its caption. Call these under `paper_style`."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from matplotlib.figure import Figure

from fedftrl.plots.pens import Pens
from fedftrl.reports import curve_plots, final_plots
from fedftrl.reports.cases import Case, grouped
from fedftrl.reports.growth import Growth, plot_growth
from fedftrl.reports.intervals import paired_difference
from fedftrl.reports.link_plots import Drawing, plot_links
from fedftrl.reports.panels import Panel, all_lines, arrange, lines_along
from fedftrl.reports.stored import METRIC
from fedftrl.reports.style import MOST_LINES, Picture, picture
from fedftrl.reports.tables import HARMS
from fedftrl.reports.trade_offs import BYTES, PREDICTED, TradeOffs
from fedftrl.sweeps.waiting import waits

_MOST_PANELS = 9
_MOST_FIGURES = 3
_MOST_GRAPHS = 6
_SPREAD = "Bands and bars are 95% intervals over {}s, where there are two or more."


class Exhibits:
    def __init__(self, panels: list[Panel]) -> None:
        self._panels = panels
        self._cases = [case for _, case in all_lines(panels)]
        self._pens = Pens.of(*(panel.lines for panel in panels))
        self._totalled = self._cases[0].measure == "total"
        self._regret = curve_plots.TOTAL if self._totalled else curve_plots.REGRET
        self.traffic = TradeOffs(self._cases, BYTES)

    def regret(self) -> list[Picture]:
        caption = "Regret of all agents together." if self._totalled else "The mean agent's regret."
        if any(case.windows for case in self._cases):
            caption += " Hatching marks the rounds in which a fault acts on one of the lines."
        return self._curves("regret", caption, self._regret)

    def worst_agent(self) -> list[Picture]:
        caption = "The largest regret of any agent, round by round."
        return self._curves("worst-agent", caption, curve_plots.WORST)

    def wall_time(self) -> list[Picture]:
        caption = "Regret against the median time at which each round ended."
        if any(case.first.engine == "local" for case in self._cases):
            caption += (
                " On the local engine that is time spent computing: nothing waits for a link."
            )
        timed = replace(self._regret, uniform=None, timed=True)
        return self._curves("wall-time", caption, timed)

    def disagreement(self) -> list[Picture]:
        caption = (
            "How far the agents' distributions lie apart: the largest total variation distance "
            "of an agent's from their mean."
        )
        return self._curves("disagreement", caption, curve_plots.DISAGREEMENT)

    def metrics(self) -> list[Picture]:
        columns = dict.fromkeys(name for c in self._cases for name in c.runs[0].curves.columns)
        pictures = []
        for column in [name for name in columns if name.startswith(METRIC)][:_MOST_PANELS]:
            name = column.removeprefix(METRIC)
            file = re.sub(r"\W", "-", column, flags=re.ASCII).replace("_", "-", 1)
            caption = f"The plug-in's own {name}, averaged over the agents."
            pictures += self._curves(file, caption, curve_plots.Curve(column, name))
        return pictures

    def differences(self) -> list[Picture]:
        caption = "Paired differences; left of zero is better than the reference."
        paired = []
        for panel in self._panels:
            first, *others = panel.lines
            if others := [(n, case) for n, case in others if paired_difference(case, first[1])]:
                paired.append(Panel(panel.title, [first, *others]))
        plot = partial(final_plots.plot_differences, pens=self._pens)
        return _figures("differences", caption, plot, paired, keep=1)

    def against(self, key: str) -> list[Picture]:
        points = lines_along(self._cases, key)
        panels = arrange(list(points))
        if key == "algorithm.name":  # a line then runs through them all
            names = (c.wording.name(c.variant, c.values, c.spec) or "all cases" for c in points)
            panels = [Panel("", list(zip(names, points, strict=True)))]
        lines = all_lines(panels)
        pens = Pens(name for name, _ in lines) if key == "algorithm.name" else Pens.of(lines)
        pictures = []
        shown: dict[final_plots.Measure, str] = {"regret": "Final regret", "bytes": "Payload"}
        if any(waits(case.spec) for case in self._cases):
            shown["time"] = "Time (as predicted, on the local engine)"
        for what, words in shown.items():
            plot = partial(final_plots.plot_against, pens=pens, key=key, points=points, what=what)
            name = "against" if what == "regret" else f"against-{what}"
            pictures += _figures(name, f"{words} against {key}.", plot, panels)
        return pictures

    def cost(self) -> list[Picture]:
        caption = "Final regret against the payload that all agents sent."
        return self._trade_offs("regret-bytes", caption, self.traffic)

    def predicted_time(self) -> list[Picture]:
        caption = "Final regret against the time that the spec's links and delays would take."
        timed = [case for case in self._cases if case.first.timing.predicted_s]
        return self._trade_offs("regret-predicted", caption, TradeOffs(timed, PREDICTED))

    def _trade_offs(self, name: str, caption: str, found: TradeOffs) -> list[Picture]:
        if found.frontier:
            caption += " Rings mark the frontier: cases whose means no other beats on both counts."
        if any(not found.cost.of(case).mean for case in found.lines):
            caption += " A case that costs nothing is a line across the panel."
        return _figures(name, caption, found.plot, found.panels)

    def graphs(self) -> list[Picture]:
        """Draw the graphs of a few cases, preferring cases whose graphs differ."""
        by_graph = grouped(self._cases, lambda case: case.spec.get("topology"))
        ranks = {case: rank for cases in by_graph for rank, case in enumerate(cases)}
        first = sorted(self._cases, key=ranks.__getitem__)[:_MOST_GRAPHS]
        chosen = [case for case in self._cases if case in first]
        caption = (
            "The graph and its traffic under the first seed; darker and thicker is more. Where "
            "links are too many to draw, each agent is shaded by all that it sent."
        )
        drawings = [Drawing(case.name, case.runs[0], "payload_bytes") for case in chosen]
        caption += _share(len(chosen), len(self._cases))
        return [picture("graph", caption, plot_links(drawings))]

    def harm(self) -> list[Picture]:
        drawings = [
            Drawing(case.name, case.runs[0], harm)
            for case in self._cases
            for harm in HARMS
            if getattr(case.first.traffic, harm)
        ]
        caption = "Messages lost, late or repeated on each link, under the first seed."
        if len(drawings) > _MOST_PANELS:
            caption += f" These are the first {_MOST_PANELS} of {len(drawings):,} drawings."
        return [picture("harm", caption, plot_links(drawings[:_MOST_PANELS]))] if drawings else []

    def _curves(self, name: str, caption: str, curve: curve_plots.Curve) -> list[Picture]:
        """The figures of one curve, for the cases that have it."""
        panels = []
        for panel in self._panels:
            lines = [(n, c) for n, c in panel.lines if all(run.has(curve.column) for run in c.runs)]
            if lines:
                panels.append(Panel(panel.title, lines))
        plot = partial(curve_plots.plot_curves, pens=self._pens, curve=curve)
        return _figures(name, caption, plot, panels)


def growth_figures(found: Mapping[Case, Growth]) -> list[Picture]:
    caption = "Final regret against the rounds T on log-log axes, with the line that fits it best."
    if any((each.samples.mean(axis=0) <= 0).any() for each in found.values()):
        caption += " A mean that is not above 0 has no place here, and its case has no line."
    drawn = [line for line, each in found.items() if (each.samples.mean(axis=0) > 0).any()]
    panels = arrange(drawn)
    plot = partial(plot_growth, pens=Pens.of(all_lines(panels)), found=found)
    return _figures("growth", caption, plot, panels)


def _figures(
    name: str,
    caption: str,
    plot: Callable[[list[Panel]], Figure],
    panels: list[Panel],
    keep: int = 0,
) -> list[Picture]:
    sheets = list(_sheets(panels, keep))[:_MOST_FIGURES]
    caption += f" {_SPREAD.format(panels[0].cases[0].over)}" if panels else ""
    drawn = {case for sheet in sheets for _, case in all_lines(sheet)}
    caption += _share(len(drawn), len(all_lines(panels)))
    return [
        picture(f"{name}-{number}" if number > 1 else name, caption, plot(sheet))
        for number, sheet in enumerate(sheets, 1)
    ]


def _sheets(panels: list[Panel], keep: int) -> Iterator[list[Panel]]:
    """Panels for one figure at a time. A crowded panel is cut up; each piece keeps `keep` lines."""
    sheet: list[Panel] = []
    step = MOST_LINES - keep
    for first in range(keep, max((len(panel.lines) for panel in panels), default=0), step):
        for panel in panels:
            if len(panel.lines) > first:
                piece = Panel(panel.title, panel.lines[:keep] + panel.lines[first : first + step])
                names = {name for each in [*sheet, piece] for name, _ in each.lines}
                if len(sheet) == _MOST_PANELS or len(names) > MOST_LINES:
                    yield sheet
                    sheet = []
                sheet.append(piece)
    if sheet:
        yield sheet


def _share(drawn: int, cases: int) -> str:
    if drawn >= cases:
        return ""
    return f" {drawn:,} of the {cases:,} cases are drawn; the tables have all."
