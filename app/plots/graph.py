"""Drawing a graph."""

import math
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.errors import InputError
from fedftrl.base.files import replacing
from fedftrl.topology.changing import time_up
from fedftrl.topology.crowds import crowds
from fedftrl.topology.distances import pivot_layout
from fedftrl.topology.graph import Graph
from fedftrl.topology.kinds import circle

_MOST_EDGES = 20_000
_MOST_LABELS = 60
_MOST_ON_SPRINGS = 800
_FORMATS = ("png", "pdf", "svg")


def lay_out(size: int, pairs: Ints | None, positions: Floats | None) -> Floats:
    """(V, 2) places: the graph's own where it has them, else by distances, else on a circle."""
    if positions is not None and np.isfinite(positions).all():
        return positions
    if pairs is not None and 0 < len(pairs) < min(max(_MOST_EDGES, 16 * size), math.comb(size, 2)):
        if size > _MOST_ON_SPRINGS:
            large = Graph(size, pairs)
            return pivot_layout(large.starts, large.neighbours)
        graph: nx.Graph[int] = nx.empty_graph(size)
        graph.add_edges_from(pairs.tolist())
        places = nx.kamada_kawai_layout(graph)
        return np.array([places[agent] for agent in range(size)])
    return circle(size)


def save_drawing(graph: Graph, path: Path) -> None:
    kind = path.suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise InputError(f"--draw {path}: end the name in .png, .pdf or .svg")
    places = lay_out(graph.size, graph.pairs, graph.positions)
    inches = 7 if graph.size <= 20 else 12
    figure = Figure(figsize=(inches, 0.8 * inches), layout="constrained")
    axes = figure.subplots()
    title = f"{graph.size:,} agents, {graph.edges:,} edges"
    if graph.arcs is not None:
        title = f"{graph.size:,} agents, {len(graph.arcs):,} one-way links"
    if graph.contacts is not None:
        title += " that come and go; a wider one is up for longer"
    if graph.edges <= _MOST_EDGES:
        _draw_edges(axes, graph, places)
    else:
        title += " (too many to draw)"
    labelled = graph.size <= _MOST_LABELS
    size = 200 if labelled else max(2, 4000 / graph.size)
    exposed = crowds(graph) == 1 if graph.is_fixed_and_two_way else np.zeros(graph.size, dtype=bool)
    dense = graph.size > _MOST_EDGES
    dots = partial(axes.scatter, s=size, linewidths=0, zorder=2, rasterized=dense)
    dots(*places[~exposed].T, color="#0b5394")
    if count := exposed.sum():
        marks = dots(*places[exposed].T, color="#c2410c", marker="s")
        label = f"{count:,} exposed: masks cannot hide their sums from a neighbour"
        figure.legend(
            [marks],
            [label],
            loc="outside lower center",
            frameon=False,
            markerscale=math.sqrt(60 / size),
        )
    for agent, place in enumerate(places.tolist() if labelled else []):
        axes.annotate(str(agent), place, color="white", ha="center", va="center", size=8)
        if graph.names and graph.names[agent] != str(agent):
            below = {"xytext": (0, -16), "textcoords": "offset points", "ha": "center"}
            axes.annotate(graph.names[agent], place, size=7, parse_math=False, **below)  # type: ignore[arg-type]
    axes.set(title=title)
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.08)
    axes.set_axis_off()
    with replacing(path) as file:
        figure.savefig(file, format=kind, dpi=150)


def _draw_edges(axes: Axes, graph: Graph, places: Floats) -> None:
    ends = np.stack([graph.owners, graph.neighbours], axis=1)
    once = ends[:, 0] < ends[:, 1]
    widths = [0.8]
    if graph.contacts is not None:
        up = time_up(graph)[once]
        widths = (0.2 + 2.3 * up / up.max(initial=0)).tolist()
    lines = list(places[ends[once]])
    axes.add_collection(LineCollection(lines, colors="0.55", linewidths=widths, zorder=1))
    if graph.arcs is not None and len(graph.arcs):
        tails, heads = places[graph.arcs.T]
        ways = heads - tails
        axes.quiver(
            *(tails + 0.7 * ways).T,
            *(ways / np.hypot(*ways.T).clip(1e-12)[:, None]).T,
            angles="xy",
            pivot="middle",
            units="inches",
            scale=8,
            width=0.02,
            headwidth=4,
            color="0.4",
        )
