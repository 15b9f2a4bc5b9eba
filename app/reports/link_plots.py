"""Drawings of the graph, shaded by each link's traffic or by its faults."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from fedftrl.base.arrays import Floats, Ints
from fedftrl.plots.graph import lay_out
from fedftrl.reports.stored import Run
from fedftrl.reports.style import grid
from fedftrl.reports.words import worded, words

_MOST_EDGES = 10_000
_MOST_LABELS = 36
_SHADES = ListedColormap(colormaps["Blues"](np.linspace(0.25, 1, 128)))


@dataclass(frozen=True)
class Drawing:
    title: str
    run: Run
    column: str
    """The column of `links.csv` that is drawn."""


@dataclass(frozen=True)
class _Amounts:
    places: Floats
    ends: Ints | None
    """Each edge's two agents. None if there are too many edges, and `amounts` go by sender."""
    amounts: Floats


def plot_links(drawings: list[Drawing]) -> Figure:
    """All drawings share one colour scale, so they hold either all bytes or all messages."""
    harms = len({drawing.column for drawing in drawings}) > 1
    titles = [worded("", words(d.title) + (f": {d.column}" if harms else "")) for d in drawings]
    figure, all_axes = grid(titles, height=2.4)
    found = [_amounts(drawing) for drawing in drawings]
    for by_sender in False, True:  # totals by sender get a colour scale of their own
        own = [n for n, each in enumerate(found) if (each.ends is None) == by_sender]
        if own:
            most = max(found[n].amounts.max(initial=1) for n in own)
            scale = ScalarMappable(Normalize(0, most), _SHADES)
            for n in own:
                _draw(all_axes[n], found[n], scale, most)
            per = "by sender" if by_sender else "on each edge"
            _add_scale(figure, all_axes, scale, [drawings[n] for n in own], per)
    return figure


def _amounts(drawing: Drawing) -> _Amounts:
    links, agents = drawing.run.links(), drawing.run.summary.agents
    edges = (
        links.filter(pl.col("receiver") >= 0)
        .group_by(
            low=pl.min_horizontal("sender", "receiver"),
            high=pl.max_horizontal("sender", "receiver"),
        )
        .agg(pl.col(drawing.column).sum())
        .sort(drawing.column, "low", "high")
        .to_numpy()
    )
    places = lay_out(agents, edges[:, :2], drawing.run.positions().to_numpy())
    if len(edges) <= _MOST_EDGES and (links["receiver"] >= 0).all():
        return _Amounts(places, edges[:, :2], edges[:, 2].astype(float))
    sent = np.bincount(links["sender"], links[drawing.column], agents)
    return _Amounts(places, None, sent.astype(float))


def _draw(axes: Axes, found: _Amounts, scale: ScalarMappable, most: float) -> None:
    places, shades = found.places, scale.to_rgba(found.amounts)
    if found.ends is None:
        axes.scatter(places[:, 0], places[:, 1], max(2, 1000 / len(places)), shades, linewidths=0)
    else:
        thickest = float(np.clip(10 / np.sqrt(len(found.ends) + 1), 0.3, 3))
        widths = thickest * (0.2 + 0.8 * found.amounts / most)
        lines = list(places[found.ends])
        axes.add_collection(LineCollection(lines, colors=shades, linewidths=widths))
        _draw_agents(axes, places)
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.08)
    axes.set_axis_off()


def _draw_agents(axes: Axes, places: Floats) -> None:
    x, y = places.T
    if len(places) > _MOST_LABELS:
        axes.scatter(x, y, s=600 / len(places), color="black", linewidths=0, zorder=3)
        return
    axes.scatter(x, y, s=95, color="white", edgecolors="black", linewidths=0.6, zorder=3)
    for agent, (across, up) in enumerate(places.tolist()):
        axes.text(across, up, str(agent), ha="center", va="center_baseline", size=5.5, zorder=4)


def _add_scale(
    figure: Figure, all_axes: list[Axes], scale: ScalarMappable, drawings: list[Drawing], per: str
) -> None:
    columns = list(dict.fromkeys(drawing.column for drawing in drawings))
    in_bytes = columns == ["payload_bytes"]
    what = "payload" if in_bytes else f"messages {' or '.join(columns)}"
    measured = [drawing.run.summary.traffic.measured for drawing in drawings]
    how = "" if all(measured) else " (partly computed)" if any(measured) else " (computed)"
    figure.colorbar(
        scale,
        ax=all_axes,
        location="bottom",
        shrink=0.5,
        aspect=35,
        pad=0.01,
        fraction=0.05,
        ticks=MaxNLocator(4, integer=True),
        format=EngFormatter("B") if in_bytes else "{x:,.0f}",
        label=f"{what}, {per}{how}",
    )
