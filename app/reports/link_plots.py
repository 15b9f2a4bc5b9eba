"""The graph, with what crossed each link or befell it."""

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

from fedftrl.base.arrays import Floats
from fedftrl.plots.graph import lay_out
from fedftrl.reports.stored import Run
from fedftrl.reports.style import grid

_MOST_EDGES = 10_000
_MOST_LABELS = 36
_SHADES = ListedColormap(colormaps["Blues"](np.linspace(0.25, 1, 128)))


@dataclass(frozen=True)
class Drawing:
    title: str
    run: Run
    column: str
    """Of `links.csv`."""


def plot_links(drawings: list[Drawing]) -> Figure:
    figure, all_axes = grid([drawing.title for drawing in drawings], height=2.7)
    for axes, drawing in zip(all_axes, drawings, strict=True):
        links = drawing.run.links()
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
        agents = drawing.run.summary.agents
        listed = len(edges) <= _MOST_EDGES and bool((links["receiver"] >= 0).all())
        places = lay_out(agents, edges[:, :2], drawing.run.positions().to_numpy())
        if listed:
            scale = _draw_edges(axes, places[edges[:, :2]], edges[:, 2])
            _draw_agents(axes, places)
        else:
            sent = np.bincount(links["sender"], links[drawing.column], agents).astype(float)
            scale = _scale(sent)
            size = max(2, 1000 / agents)
            axes.scatter(places[:, 0], places[:, 1], size, scale.to_rgba(sent), linewidths=0)
        _add_scale(figure, axes, scale, drawing, "both ways" if listed else "by sender")
        axes.set_aspect("equal", adjustable="datalim")
        axes.margins(0.08)
        axes.set_axis_off()
    return figure


def _scale(amounts: Floats) -> ScalarMappable:
    return ScalarMappable(Normalize(0, amounts.max(initial=1)), _SHADES)


def _draw_edges(axes: Axes, ends: Floats, amounts: Floats) -> ScalarMappable:
    scale, thickest = _scale(amounts), float(np.clip(10 / np.sqrt(len(ends) + 1), 0.3, 3))
    widths = thickest * (0.2 + 0.8 * amounts / amounts.max(initial=1))
    axes.add_collection(
        LineCollection(list(ends), colors=scale.to_rgba(amounts), linewidths=widths)
    )
    return scale


def _draw_agents(axes: Axes, places: Floats) -> None:
    x, y = places.T
    if len(places) > _MOST_LABELS:
        axes.scatter(x, y, s=600 / len(places), color="black", linewidths=0, zorder=3)
        return
    axes.scatter(x, y, s=95, color="white", edgecolors="black", linewidths=0.6, zorder=3)
    for agent, (across, up) in enumerate(places.tolist()):
        axes.text(across, up, str(agent), ha="center", va="center_baseline", size=5.5, zorder=4)


def _add_scale(
    figure: Figure, axes: Axes, scale: ScalarMappable, drawing: Drawing, per: str
) -> None:
    in_bytes = drawing.column == "payload_bytes"
    what = "payload" if in_bytes else f"messages {drawing.column}"
    how = "" if drawing.run.summary.traffic.measured else " (computed)"
    figure.colorbar(
        scale,
        ax=axes,
        location="bottom",
        shrink=0.8,
        pad=0.01,
        fraction=0.05,
        ticks=MaxNLocator(3, integer=True),
        format=EngFormatter("B") if in_bytes else "{x:,.0f}",
        label=f"{what}, {per}{how}",
    )
