"""Graph files: GML, GraphML and edge lists, told apart by what they hold.

Every graph is read as simple and undirected, and its nodes become agents in order of first
appearance.
"""

import json
import math
import re
import warnings
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_AGENTS, MAX_EDGES
from fedftrl.base.tables import read_text, shown, stamp
from fedftrl.topology.edge_lists import parse_edge_list
from fedftrl.topology.given import GivenGraph, GraphFile, Listing
from fedftrl.topology.graph import Graph, simple_arcs, simple_pairs
from fedftrl.topology.parts import describe_parts, part_sizes, unreached

MAX_MARKUP_BYTES = 50_000_000  # NetworkX's parsers take many times this in memory

_GML_OPENING = re.compile(r"(?m)^[ \t]*graph\s*\[")
_LATITUDE = ("latitude", "lat")
_LONGITUDE = ("longitude", "lon", "long", "lng")
# On a file of the wrong shape, NetworkX's parsers raise more than their own error.
_PARSER_ERRORS = (nx.NetworkXError, AttributeError, LookupError, TypeError, ValueError)


def read_graph(path: Path, keys: GivenGraph | None = None) -> Graph:
    """The connected graph in a file. Each version of a file is parsed once."""
    return _read(path, keys or GraphFile(path), stamp(path), repr(keys))


@lru_cache(maxsize=8)
def _read(path: Path, keys: GivenGraph, *version: object) -> Graph:
    return parse_graph(read_text(path), keys)


def parse_graph(text: str, keys: GivenGraph) -> Graph:
    return _graph(_listing(keys.place, text), keys)


def as_node_link(graph: "nx.Graph[Any]") -> str:
    nodes = [{"id": str(node)} for node in graph]
    edges = [{"source": str(one), "target": str(other)} for one, other in graph.edges()]
    return json.dumps({"directed": graph.is_directed(), "nodes": nodes, "edges": edges})


def _listing(path: Path, text: str) -> Listing:
    suffix = path.suffix.lower()
    if text.startswith("{"):
        return _from_networkx("node-link JSON", nx.node_link_graph(json.loads(text), edges="edges"))
    is_graphml = suffix == ".graphml" or text.lstrip().startswith("<")
    if not (is_graphml or suffix == ".gml" or _GML_OPENING.search(text, 0, 10_000)):
        return parse_edge_list(path, text)
    if len(text) > MAX_MARKUP_BYTES:
        raise InputError(
            f"{path}: GML and GraphML are read up to {MAX_MARKUP_BYTES / 1e6:g} MB; "
            "save this graph as an edge list"
        )
    return _from_networkx("GraphML" if is_graphml else "GML", _parse_markup(path, text, is_graphml))


def _graph(listing: Listing, keys: GivenGraph) -> Graph:
    path, names, ends = keys.place, listing.nodes, listing.ends.reshape(-1, 2)
    pairs = _connected_pairs(path, len(names), ends)
    arcs = contacts = positions = None
    if keys.directed and listing.directed is not False:
        arcs = simple_arcs(len(names), ends)
        if gap := unreached(len(names), arcs):
            one, other = (shown(names[node]) for node in gap)
            raise InputError(
                f"{path}: no path leads from node {one} to node {other}; with topology.directed, "
                "every agent must reach every other"
            )
    if listing.spans is not None:
        if keys.directed:
            raise InputError(f"{path}: edges with first and last rounds cannot also be directed")
        rows = np.hstack([np.sort(ends, axis=1), listing.spans])
        contacts = np.unique(rows[rows[:, 0] != rows[:, 1]], axis=0)
    if listing.coordinates is not None:
        positions = _places(listing.coordinates, pairs)
    notes = (f"{path}: read as {listing.reading}",)
    return Graph(
        len(names), pairs, tuple(names), positions, listing.coordinates, arcs, contacts, notes
    )


def _parse_markup(path: Path, text: str, is_graphml: bool) -> "nx.Graph[Any]":
    parsed: nx.Graph[Any]
    try:
        if is_graphml:
            with warnings.catch_warnings(action="ignore"):  # about ports and untyped attributes
                parsed = nx.parse_graphml(text.lstrip())
        else:
            parsed = nx.parse_gml(_as_multigraph(text), label="id")
    except ParseError as error:
        line = error.position[0] + text[: len(text) - len(text.lstrip())].count("\n")
        cause = str(error).rsplit(": line", 1)[0]
        raise InputError(f"{path}, line {line}: this is not valid XML: {cause}") from None
    except (*_PARSER_ERRORS, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        position = re.search(r" at \((\d+), \d+\)$", cause)
        place = f"{path}, line {position[1]}" if position else path
        cause = cause[: position.start()] if position else cause
        kind = "GraphML" if is_graphml else "GML"
        raise InputError(f"{place}: this is not valid {kind}: {cause[:100]}") from None
    return parsed


def _as_multigraph(gml: str) -> list[str]:
    """GML's lines, declaring the parallel edges that many files have without saying so."""
    declared = _GML_OPENING.sub(r"\g<0> multigraph 1 ", gml, count=1)
    return [line.rstrip() or " " for line in declared.split("\n")]


def _from_networkx(reading: str, parsed: "nx.Graph[Any]") -> Listing:
    places = {node: place for place, node in enumerate(parsed)}
    ends = np.array([(places[one], places[other]) for one, other in parsed.edges()], dtype=np.int64)
    nodes = [{key.lower(): value for key, value in parsed.nodes[n].items()} for n in parsed]
    labels = tuple(str(node.get("label", node.get("name", ""))).strip() for node in nodes)
    names = labels if all(labels) and len(set(labels)) == len(labels) else tuple(map(str, parsed))
    coordinates = np.array([[_degrees(n, _LATITUDE), _degrees(n, _LONGITUDE)] for n in nodes])
    coordinates = coordinates.reshape(-1, 2)
    known = (np.abs(coordinates) <= [90, 360]).all(axis=1)
    coordinates[~known] = np.nan
    places_known = coordinates if known.any() else None
    return Listing(reading, list(names), ends, parsed.is_directed(), coordinates=places_known)


def _connected_pairs(path: Path, size: int, ends: Ints) -> Ints:
    if not size:
        raise InputError(f"{path}: the graph has no nodes")
    if size > MAX_AGENTS:
        raise InputError(f"{path}: the graph has {size:,} nodes; the limit is {MAX_AGENTS:,}")
    pairs = simple_pairs(size, ends)
    if len(pairs) > MAX_EDGES:
        raise InputError(f"{path}: the graph has {len(pairs):,} edges; the limit is {MAX_EDGES:,}")
    sizes = part_sizes(size, pairs)
    if len(sizes) > 1:
        raise InputError(
            f"{path}: the graph has {describe_parts(sizes)}; agents must all be connected"
        )
    return pairs


def _degrees(node: Mapping[str, object], keys: tuple[str, ...]) -> float:
    try:
        return float(next(str(node[key]) for key in keys if key in node))
    except (StopIteration, ValueError):
        return math.nan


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
