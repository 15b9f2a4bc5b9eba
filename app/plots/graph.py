"""Drawing a graph."""

import math
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.errors import InputError
from fedftrl.base.files import replacing
from fedftrl.topology.crowds import crowds
from fedftrl.topology.distances import pivot_layout
from fedftrl.topology.graph import Graph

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
    angles = np.linspace(0, 2 * np.pi, size, endpoint=False)
    return np.stack([np.sin(angles), np.cos(angles)], axis=1)


def save_drawing(graph: Graph, path: Path) -> None:
    kind = path.suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise InputError(f"--draw {path}: end the name in .png, .pdf or .svg")
    places = lay_out(graph.size, graph.pairs, graph.positions)
    inches = 7 if graph.size <= 20 else 12
    figure = Figure(figsize=(inches, 0.8 * inches), layout="constrained")
    axes = figure.subplots()
    title = f"{graph.size:,} agents, {graph.edges:,} edges"
    if graph.edges <= _MOST_EDGES:
        ends = np.stack([graph.owners, graph.neighbours], axis=1)
        lines = places[ends[ends[:, 0] < ends[:, 1]]]
        axes.add_collection(LineCollection(list(lines), colors="0.55", linewidths=0.8, zorder=1))
    else:
        title += " (too many to draw)"
    labelled = graph.size <= _MOST_LABELS
    size = 200 if labelled else max(2, 4000 / graph.size)
    exposed = crowds(graph) == 1
    dots = partial(
        axes.scatter, s=size, linewidths=0, zorder=2, rasterized=graph.size > _MOST_EDGES
    )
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
