"""From a graph file to a `Graph`, with notes on how it was read.

A graph is simple, and undirected unless `topology.directed` says otherwise. Its nodes become agents
in order of first appearance, or of number.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.contents import NPY, PARQUET, as_text, refuse_unless_room
from fedftrl.base.errors import InputError, shown
from fedftrl.base.limits import MAX_EDGES, unread
from fedftrl.base.names import is_number
from fedftrl.base.tables import as_sheet, parse_sheet, separators
from fedftrl.topology.edge_tables import is_connected, leads_on, read_table
from fedftrl.topology.given import GraphKeys, Listing, number_ranks, refuse_too_many
from fedftrl.topology.graph import Graph, simple_arcs, simple_pairs
from fedftrl.topology.graph_formats import FORMATS, format_of, parse_format
from fedftrl.topology.parts import describe_parts, part_sizes, unreached

_MARKS = ("#", "%", "//")
_COMMENT = r"(?m)^[ \t]*(?:{marks}).*|[ \t]#[ \t].*"
_IN_A_NAME = r'(?m)^[ \t]*(?:"|[^\s,;|]+ +"?|[^\n\t,;|]*[\t,;|] *"?){mark}\w'
_TIGHT_COMMENT = re.compile(r"(?m)^[ \t]*(#|%|//)(\w[^,;|\t\n]*)[\t,;|]([^,;|\t\n]+)")
_NETWORKX_ATTRIBUTES = r"(?m)[ \t,;]\{.*\}[ \t]*$"
_ITEMS = r"(?:[^()\n\"]|\([^()\n\"]*\))*"
_NETWORKX_TUPLES = rf"(?m)^(\({_ITEMS},{_ITEMS}\))([ \t,;] *)(\({_ITEMS},{_ITEMS}\))"
_SAYS_DIRECTED = re.compile(r"% *asym\b|# *Directed graph")  # KONECT and SNAP
_COPIES_OF_TEXT = 14  # at the peak of taking comments out, with room for threads
_SEPARATORS: dict[str | None, str] = {"csv": ",", "tsv": "\t", "spaces": " "}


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
    return parse_format(path, text, name) if name in FORMATS else _edge_list(path, text, keys)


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


def _edge_list(path: Path, text: str, keys: GraphKeys) -> Listing:
    """Read an edge list from text: strip its comments, and find its separator."""
    refuse_unless_room(path, _COPIES_OF_TEXT * len(text))
    bare = _without_comments(text, keys.format in ("csv", "tsv"))
    marks = [_SEPARATORS[keys.format]] if keys.format in _SEPARATORS else separators(bare)
    # Lists that are typed mix tabs with spaces; a tab on every row lets names hold spaces.
    if keys.format != "tsv" and marks[0] == "\t" and re.search(r"(?m)^ *\d+ +\d+\s", bare):
        marks = [" "]
    listing = _joined_up(path, bare, marks, keys, two_kinds=bool(re.match(r"% *bip\b", text)))
    if keys.format is None and any(mark in text for mark in _MARKS):
        _refuse_unclear_comments(path, text, set(listing.nodes))
    return replace(listing, directed=True) if _SAYS_DIRECTED.match(text) else listing


def _without_comments(text: str, in_names: bool) -> str:
    """Strip comments. If a node's name starts with #, % or //, that mark needs a blank after it."""
    spaced = "|".join(rf"{mark}+(?:[ \t]|$)" for mark in _MARKS)
    whole = pl.Series([text]).str.replace_all(_COMMENT.format(marks=spaced), "")
    free = [m for m in _MARKS if not whole.str.contains(_IN_A_NAME.format(mark=m)).item()]
    if free and not in_names:
        whole = whole.str.replace_all(_COMMENT.format(marks="|".join(free)), "")
    whole = whole.str.replace_all(_NETWORKX_ATTRIBUTES, "")
    return str(whole.str.replace_all(_NETWORKX_TUPLES, '"$1"$2"$3"').item())


def _joined_up(
    path: Path, text: str, marks: list[str], keys: GraphKeys, two_kinds: bool
) -> Listing:
    """Read the text with each likely separator, and keep the reading that makes a sound graph.

    With a wrong separator the graph is disconnected, or no edge starts where another ends. A true
    star looks like that too, so star-like readings are compared at the end.
    """
    stars: list[Listing] = []
    failure: InputError | None = None
    for mark in marks:
        try:
            listing = read_table(sheet := parse_sheet(path, text, mark), keys, two_kinds)
        except InputError as error:
            failure = error if mark == marks[0] else failure
            continue
        if mark != marks[0] and not listing.settled:
            beyond = sheet.cells.tail(min(len(listing.ends), 1000))[:, 2:].to_numpy()
            pieces = any(n != n.strip(marks[0]) or ";" in n or "\t" in n for n in listing.nodes)
            if pieces or not all(map(is_number, beyond[beyond != ""])) or not is_connected(listing):
                continue
        if len(marks) == 1 or listing.settled or leads_on(listing):
            return listing
        stars.append(listing)
    if failure:
        raise failure
    first, *rivals = stars
    # A wrong separator merges a star's leaves, and names seldom hold a tab or a bar.
    for rival in rivals:
        worse = is_connected(first) and (len(rival.nodes) < len(first.nodes) or marks[0] != ",")
        if not (worse or rival.nodes == first.nodes or ".csv" in path.name.lower()):
            one, other = (" and ".join(map(shown, each.nodes[:2])) for each in (first, rival))
            raise InputError(
                f"{path}: the first edge may join {one}, or {other}; "
                'quote the names, or set topology.format to "csv" or "spaces"'
            )
    return first


def _refuse_unclear_comments(path: Path, text: str, nodes: set[str]) -> None:
    """Refuse a line that may be a comment or an edge, since CSV has no convention for comments."""
    for found in _TIGHT_COMMENT.finditer(text):
        mark, first, second = (group.strip() for group in found.groups())
        strange = not (nodes & {first, mark + first} or is_number(second))
        if second in nodes and (strange or re.fullmatch(r"N/A|[A-Z/0]+[!?]", first)):
            line = text.count("\n", 0, found.start()) + 1
            raise InputError(
                f"{path}, line {line}: this may be a comment, or an edge from "
                f"{shown(mark + first)}; put a space after {mark}, or the name in quotes"
            )
