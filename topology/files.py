"""From a graph file to a `Graph`, with notes on how it was read.

A graph is simple, and undirected unless `topology.directed` says otherwise. Its nodes become agents
in order of first appearance, or of number.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.contents import NPY, PARQUET, as_text
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_EDGES
from fedftrl.base.printable import shown
from fedftrl.base.tables import as_sheet
from fedftrl.base.unread import unread
from fedftrl.topology.edge_lists import parse_edge_list
from fedftrl.topology.edge_tables import read_table
from fedftrl.topology.graph import Graph, simple_arcs, simple_pairs
from fedftrl.topology.graph_formats import FORMATS, format_of, parse_format
from fedftrl.topology.listing import GraphKeys, Listing, number_ranks, refuse_too_many
from fedftrl.topology.parts import describe_parts, part_sizes, unreached


def as_graph(path: Path, data: bytes, keys: GraphKeys) -> Graph:
    listing = _listing(path, data, keys)
    if keys.order == "number":
        listing = _in_number_order(path, listing)
    size, coordinates = len(listing.nodes), listing.coordinates
    pairs = _connected_pairs(path, size, listing)
    graph = Graph(
        size,
        pairs,
        names=tuple(listing.nodes),
        positions=None if coordinates is None else _places(coordinates, pairs),
        coordinates=coordinates,
        arcs=_arcs(path, listing) if keys.directed else None,
        contacts=_contacts(listing),
    )
    return replace(graph, notes=tuple(f"{path.name}: {n}" for n in _notes(listing, graph, keys)))


def _listing(path: Path, data: bytes, keys: GraphKeys) -> Listing:
    if data.startswith((NPY, PARQUET)):
        return read_table(as_sheet(path, data), keys)
    text = as_text(path, data)
    name = keys.format or format_of(path, text)
    return parse_format(path, text, name) if name in FORMATS else parse_edge_list(path, text, keys)


def _in_number_order(path: Path, listing: Listing) -> Listing:
    ranks = number_ranks(listing.nodes)
    if ranks is None:
        name = next(name for name in listing.nodes if not number_ranks([name]))
        raise InputError(f"topology.order: node {shown(name)} of {path} is not a whole number")
    order = np.argsort(ranks)
    return replace(
        listing,
        nodes=[listing.nodes[place] for place in order],
        ends=np.array(ranks, dtype=np.int64)[listing.ends],
        coordinates=None if listing.coordinates is None else listing.coordinates[order],
    )


def _notes(listing: Listing, graph: Graph, keys: GraphKeys) -> Iterator[str]:
    links = f"{graph.edges:,} edges" if graph.arcs is None else f"{len(graph.arcs):,} one-way links"
    if graph.contacts is not None:
        links += f", up for {len(graph.contacts):,} spans of rounds"
    yield f"read as {listing.reading}: {graph.size:,} agents and {links}"
    if keys.directed and graph.arcs is None:
        yield "its edges have no directions, so topology.directed has no effect"
    ignored = listing.directed and not keys.directed
    if ignored and len(simple_arcs(graph.size, listing.ends)) < 2 * graph.edges:
        yield "the directions of its edges are ignored; topology.directed = true keeps them"
    if not listing.tabular:
        given = [key for key in ("columns", "header") if getattr(keys, key) is not None]
        yield from (unread(f"topology.{key}", " on this format") for key in given)
    moved = [agent for agent, rank in enumerate(number_ranks(listing.nodes) or ()) if agent != rank]
    if moved:
        agent = next(agent for agent in moved if listing.nodes[agent] != str(agent))
        yield (
            f"agent {agent} is node {listing.nodes[agent]}, since agents count in order of first "
            'appearance; topology.order = "number" follows the numbers of the nodes'
        )


def _connected_pairs(path: Path, size: int, listing: Listing) -> Ints:
    if not size:
        raise InputError(f"{path}: the graph has no nodes")
    refuse_too_many(path, size)
    pairs = simple_pairs(size, listing.ends)
    if len(pairs) > MAX_EDGES:
        raise InputError(f"{path}: the graph has {len(pairs):,} edges; the limit is {MAX_EDGES:,}")
    sizes = part_sizes(size, pairs)
    if len(sizes) > 1:
        cause = f"the graph has {describe_parts(sizes)}; agents must all be connected"
        if listing.tabular and not np.isin(listing.ends[1:], listing.ends[0]).any():
            cause += "; if it is a header that was read as the first edge, set topology.header"
        raise InputError(f"{path}: {cause}")
    return pairs


def _arcs(path: Path, listing: Listing) -> Ints | None:
    if listing.spans is not None:
        raise InputError(f"{path}: edges with first and last rounds cannot also be directed")
    if listing.directed is False:
        return None
    arcs = simple_arcs(len(listing.nodes), listing.ends)
    if gap := unreached(len(listing.nodes), arcs):
        one, other = (shown(listing.nodes[node]) for node in gap)
        raise InputError(
            f"{path}: no path leads from node {one} to node {other}; with topology.directed, "
            "every agent must reach every other"
        )
    return arcs


def _contacts(listing: Listing) -> Ints | None:
    if listing.spans is None:
        return None
    rows = np.hstack([np.sort(listing.ends, axis=1), listing.spans])
    return np.unique(rows[rows[:, 0] != rows[:, 1]], axis=0)


def _places(coordinates: Floats, pairs: Ints) -> Floats:
    """(longitude, latitude) for a drawing. A node without any is put among its neighbours."""
    places = coordinates[:, ::-1].copy()
    near, far = np.concatenate([pairs, pairs[:, ::-1]]).T
    while (unplaced := np.isnan(places[:, 0])).any():
        guides = unplaced[near] & ~unplaced[far]
        counts = np.bincount(near[guides], minlength=len(places))
        totals = np.zeros_like(places)
        np.add.at(totals, near[guides], places[far[guides]])
        placed = np.flatnonzero(counts)
        # Half a degree aside, each in its own direction, so that none hides another.
        aside = 0.5 * np.stack([np.cos(placed), np.sin(placed)], axis=1)
        places[placed] = totals[placed] / counts[placed, None] + aside
    return places
