"""The figures of a report, each with its caption. Call these under `paper_style`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from matplotlib.figure import Figure

from fedftrl.base.errors import InputError, suggestion
from fedftrl.reports import curve_plots, final_plots
from fedftrl.reports.cases import Case, identity
from fedftrl.reports.intervals import paired_difference
from fedftrl.reports.link_plots import Drawing, plot_links
from fedftrl.reports.panels import Panel
from fedftrl.reports.style import MOST_LINES, Pens, Picture, picture
from fedftrl.reports.tables import HARMS
from fedftrl.reports.trade_offs import BYTES, PREDICTED, TradeOffs
from fedftrl.sweeps.naming import case_name

_MOST_PANELS = 9
_MOST_FIGURES = 3
_MOST_GRAPHS = 6
_BANDS = "Bands are 95% t-intervals over seeds, where there are two or more."
_BARS = "Bars are 95% t-intervals over seeds, where there are two or more."


class Exhibits:
    def __init__(self, panels: list[Panel]) -> None:
        self._panels = panels
        self._cases = [case for panel in panels for _, case in panel.lines]
        self._pens = Pens(name for panel in panels for name, _ in panel.lines)
        self.traffic = TradeOffs(self._cases, BYTES)

    def regret(self) -> list[Picture]:
        caption = f"Regret, averaged over the agents. {_BANDS}"
        if any(case.windows for case in self._cases):
            caption += " Hatching marks the rounds in which a fault acts on one of the lines."
        return self._curves("regret", caption, curve_plots.REGRET, self._panels)

    def worst_agent(self) -> list[Picture]:
        caption = f"The largest regret of any agent, round by round. {_BANDS}"
        return self._curves("worst-agent", caption, curve_plots.WORST, self._panels)

    def wall_time(self) -> list[Picture]:
        caption = f"Regret against the median time at which each round ended. {_BANDS}"
        if any(case.first.engine == "local" for case in self._cases):
            caption += (
                " On the local engine that is time spent computing: nothing waits for a link."
            )
        return self._curves("wall-time", caption, curve_plots.TIMED, self._panels)

    def disagreement(self) -> list[Picture]:
        caption = (
            "How far the agents' distributions lie apart: the largest total variation distance "
            f"of an agent's from their mean. {_BANDS}"
        )
        traced = [
            Panel(panel.title, lines)
            for panel in self._panels
            if (lines := [line for line in panel.lines if "disagreement" in line[1].runs[0].curves])
        ]
        return self._curves("disagreement", caption, curve_plots.DISAGREEMENT, traced)

    def differences(self) -> list[Picture]:
        caption = f"Differences paired by seed; left of zero is better than the reference. {_BARS}"
        paired = [
            panel
            for panel in self._panels
            if any(paired_difference(case, panel.lines[0][1]) for _, case in panel.lines[1:])
        ]
        return self._figures("differences", caption, final_plots.plot_differences, paired, keep=1)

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
        caption = f"{caption} {_BARS}"
        return self._figures(name, caption, lambda sheet, _: found.plot(sheet), found.panels)

    def graphs(self) -> list[Picture]:
        """Each graph is drawn once before any is drawn twice."""
        by_graph = defaultdict(list)
        for case in self._cases:
            by_graph[identity(case.spec.get("topology"))].append(case)
        ranks = {case: rank for cases in by_graph.values() for rank, case in enumerate(cases)}
        first = sorted(self._cases, key=ranks.__getitem__)[:_MOST_GRAPHS]
        chosen = [case for case in self._cases if case in first]
        caption = (
            "The graph and its traffic under the first seed; darker and thicker is more. Where "
            "links are too many to draw, each agent is shaded by all that it sent."
        )
        drawings = [Drawing(case.name, case.runs[0], "payload_bytes") for case in chosen]
        return [picture("graph", caption + _share(chosen, self._cases), plot_links(drawings))]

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

    def _curves(
        self, name: str, caption: str, curve: curve_plots.Curve, panels: list[Panel]
    ) -> list[Picture]:
        return self._figures(name, caption, partial(curve_plots.plot_curves, curve=curve), panels)

    def _figures(
        self,
        name: str,
        caption: str,
        plot: Callable[[list[Panel], Pens], Figure],
        panels: list[Panel],
        keep: int = 0,
    ) -> list[Picture]:
        sheets = list(_sheets(panels, keep))
        drawn = {case for s in sheets[:_MOST_FIGURES] for panel in s for _, case in panel.lines}
        caption += _share(list(drawn), [case for panel in panels for _, case in panel.lines])
        return [
            picture(_numbered(name, number), caption, plot(sheet, self._pens))
            for number, sheet in enumerate(sheets[:_MOST_FIGURES])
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


def against(key: str, cases: list[Case]) -> list[Picture]:
    series: dict[str, list[Case]] = defaultdict(list)
    # Variants that set the key are the points of one line, unless they differ in more than that.
    for case in cases:
        rest = {other: value for other, value in case.values.items() if other != key}
        variant = case.variant
        if key in case.variant_keys:
            others = {other: case.value(other) for other in case.variant_keys if other != key}
            variant, rest = None, others | rest
        series[case_name(variant, rest) or _algorithms(key, case)].append(case)
    names = list(series)[: MOST_LINES * _MOST_FIGURES]
    caption = f"Final regret and payload against {key}. {_BARS}"
    caption += _share([case for name in names for case in series[name]], cases)
    sheets = [names[first : first + MOST_LINES] for first in range(0, len(names), MOST_LINES)]
    return [
        picture(
            _numbered("against", n),
            caption,
            final_plots.plot_against(key, {s: series[s] for s in sheet}),
        )
        for n, sheet in enumerate(sheets)
    ]


def check_swept(key: str, cases: list[Case]) -> None:
    known = {own for case in cases for own in (*case.values, *case.variant_keys)}
    if key not in known:
        hint = suggestion(key, known) if known else "they differ in no key but the seed"
        raise InputError(f"--x {key}: these runs do not sweep this key; {hint}")


def _algorithms(key: str, case: Case) -> str:
    return "all cases" if key == "algorithm.name" else case.first.algorithm


def _numbered(name: str, number: int) -> str:
    return f"{name}-{number + 1}" if number else name


def _share(drawn: list[Case], cases: list[Case]) -> str:
    if len(drawn) == len(cases):
        return ""
    return f" {len(drawn):,} of the {len(cases):,} cases are drawn; the tables have all."
