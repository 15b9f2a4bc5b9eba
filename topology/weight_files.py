"""The mixing matrix P, from a file."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fedftrl.base.arrays import Bools, Floats
from fedftrl.base.errors import InputError
from fedftrl.base.names import name_key, stray_name
from fedftrl.topology.distances import diameter
from fedftrl.topology.given import number_ranks
from fedftrl.topology.graph import Graph
from fedftrl.topology.matrices import read_matrix
from fedftrl.topology.measures import sigma2_of
from fedftrl.topology.network import Network
from fedftrl.topology.parts import part_sizes

SUM_TOLERANCE = 1e-7
_SMALLEST_GAP = 1e-13


def weigh_by_file(graph: Graph, path: Path) -> Network:
    """The network with P from a file. Its graph gains a note on how the file was read."""
    mixing, labels, note = _read_in_graph_order(graph, path)
    graph = replace(graph, notes=(*graph.notes, note))
    _refuse_bad_entries(graph, path, mixing, labels)
    _refuse_bad_sums(path, mixing, labels)
    if graph.size == 1:
        return Network(graph, None, 0, 0.0)
    on_links = mixing[graph.neighbours, graph.owners]
    # σ₂ < 1 exactly when P's entries, as edges between rows and columns, join them all.
    entries = np.argwhere(mixing > 0) + np.array([0, graph.size])
    joined = len(part_sizes(2 * graph.size, entries)) == 1
    sigma2 = sigma2_of(graph, on_links) if joined else 1.0
    if sigma2 > 1 - _SMALLEST_GAP:
        raise InputError(
            f"{path}: σ₂ is 1, so the agents would never agree; "
            "give weight to the diagonal, and to enough edges to connect all agents"
        )
    return Network(graph, on_links, diameter(graph), sigma2)


def _read_in_graph_order(graph: Graph, path: Path) -> tuple[Floats, list[str], str]:
    """P, what the file calls each agent's row and column, and how they were matched."""
    matrix = read_matrix(path)
    size = len(matrix.values)
    if size != graph.size:
        raise InputError(
            f"{path}: the matrix is {size} × {size}, but the graph has {graph.size} agents"
        )
    if stray := stray_name(graph.names, matrix.names):
        raise InputError(f"{path}: no row is named {stray!r}, though others have the graph's names")
    places = {name_key(name): place for place, name in enumerate(matrix.names or ())}
    wanted = [name_key(name) for name in graph.names or map(str, range(size))]

    def fits(order: list[int]) -> bool:
        return not _off_the_graph(graph, matrix.values[np.ix_(order, order)]).any()

    order, rows = list(range(size)), "row i is agent i"
    if set(wanted) == set(places):
        order, rows = [places[key] for key in wanted], "rows go by name"
    elif (ranks := number_ranks(graph.names or ())) and not fits(order) and fits(ranks):
        node = "node i" if set(wanted) == set(map(str, order)) else "the i-th node by number"
        order, rows = ranks, f"row i is {node}, since the weights fit the graph only in that order"
    labels = [repr(matrix.names[place]) if matrix.names else str(place + 1) for place in order]
    note = f"{path.name}: read as {matrix.reading}; {rows}"
    return matrix.values[np.ix_(order, order)], labels, note


def _off_the_graph(graph: Graph, mixing: Floats) -> Bools:
    stray: Bools = mixing != 0
    stray[graph.neighbours, graph.owners] = False
    np.fill_diagonal(stray, False)
    return stray


def _refuse_bad_entries(graph: Graph, path: Path, mixing: Floats, labels: list[str]) -> None:
    for bad, cause in (
        (mixing < 0, "weights cannot be negative"),
        (_off_the_graph(graph, mixing), "the graph has no edge between these agents"),
    ):
        if bad.any():
            row, column = np.unravel_index(bad.argmax(), bad.shape)
            place = f"row {labels[row]}, column {labels[column]}"
            raise InputError(f"{path}: {place} is {mixing[row, column]:g}, but {cause}")


def _refuse_bad_sums(path: Path, mixing: Floats, labels: list[str]) -> None:
    for side, lines in (("row", mixing), ("column", mixing.T)):
        sums = lines.sum(axis=1)
        worst = np.abs(sums - 1).argmax()
        miss = abs(sums[worst] - 1)
        if miss <= SUM_TOLERANCE:
            continue
        entries = lines[worst][lines[worst] > 0]
        decimals = next((d for d in range(9) if (entries.round(d) == entries).all()), 0)
        advice = "the matrix must be doubly stochastic"
        if decimals >= 2 and miss <= len(entries) * 0.5 * 10.0**-decimals:
            advice = f"the weights look rounded to {decimals} decimals, so save them with 12"
        raise InputError(
            f"{path}: {side} {labels[worst]} sums to {sums[worst]:.10g}, "
            f"not to 1 within {SUM_TOLERANCE:g}; {advice}"
        )
