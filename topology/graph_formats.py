"""Readers for GML, GraphML and other standard formats. They use ids, labels, places and edges."""

import io
import json
import math
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import scipy.io
from scipy.sparse import coo_array

from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_AGENTS, MAX_EDGES
from fedftrl.topology.given import Listing

MAX_MARKUP_BYTES = 50_000_000  # NetworkX's parsers take many times this in memory

_LATITUDE, _LONGITUDE = ("latitude", "lat"), ("longitude", "lon", "long", "lng")
_USED = {"label", "name", *_LATITUDE, *_LONGITUDE}
# On a file of the wrong shape, the parsers raise more than their own error.
_ERRORS = nx.NetworkXError, AttributeError, LookupError, TypeError, ValueError, RuntimeError

_GML_OPENING = re.compile(r"(?m)^[ \t]*graph\s*\[")
_GML_PAIR = re.compile(r'#.*|(?<![^\s\[\]"])([^\s\[\]"]+)(?:\s*("[^"]*")|\s+([^\s\[\]"#]+))')
_GML_KEPT = _USED | {"graph", "node", "edge", "directed", "id", "source", "target", "isgroup"}
_OPENINGS = {
    "gexf": re.compile(r"(?s)\A\s*(?=<).*<gexf\b"),
    "graphml": re.compile(r"\A\s*<"),
    "json": re.compile(r'\A\s*(\{\s*"|\[\s*[\[{])'),
    "mtx": re.compile(r"(?i)\A\s*%+MatrixMarket"),
    "pajek": re.compile(r"(?im)^[ \t]*\*vertices\b"),
    "gml": _GML_OPENING,
}
_DOT = re.compile(r'(?m)^[ \t]*(strict )?(di)?graph( +(\w+|"[^"]*"))?\s*\{\s')


def format_of(path: Path, text: str) -> str:
    """Guess the format from the file's first lines, or else from an unambiguous suffix."""
    for name, opening in _OPENINGS.items():
        if opening.search(text, 0, 10_000):
            return name
    if _DOT.search(text, 0, 10_000):
        raise InputError(f"{path}: this is Graphviz's DOT; convert it with `gv2gml`")
    suffix = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    if suffix == "tgf":  # its list of nodes would be mistaken for edges
        raise InputError(f"{path}: this is the Trivial Graph Format; save it as GraphML")
    return suffix if suffix in ("gml", "graphml", "gexf", "adjlist") else "edges"


def parse_format(path: Path, text: str, name: str) -> Listing:
    title, parse = FORMATS[name]
    if len(text) > MAX_MARKUP_BYTES and name != "mtx":
        raise InputError(
            f"{path}: {title} is read up to {MAX_MARKUP_BYTES / 1e6:g} MB; "
            "save this graph as an edge list"
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            return replace(parse(text), reading=title)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except ElementTree.ParseError as error:
        line = error.position[0] + text[: len(text) - len(text.lstrip())].count("\n")
        cause = str(error).rsplit(": line", 1)[0]
        raise InputError(f"{path}, line {line}: this is not valid XML: {cause}") from None
    except (*_ERRORS, OverflowError, StopIteration) as error:
        cause = f"{error} is missing" if type(error) is KeyError else str(error).partition("\n")[0]
        position = re.search(r" at \((\d+), \d+\)$|: line (\d+) column.*|^Line (\d+): ", cause)
        place = f"{path}, line {max(position.groups(''))}" if position else path
        cause = cause.replace(position[0], "") if position else cause
        raise InputError(f"{place}: this is not valid {title}: {cause[:100]}") from None


def as_node_link(graph: "nx.Graph[Any]") -> str:
    """All that is used of a NetworkX graph, as text that reads back the same."""
    nodes = [{"id": str(node)} | _used(own) for node, own in graph.nodes(data=True)]
    edges = [{"source": str(one), "target": str(other)} for one, other in graph.edges()]
    return json.dumps({"directed": graph.is_directed(), "nodes": nodes, "edges": edges})


def _used(attributes: Mapping[Any, Any]) -> dict[str, str]:
    named = {str(key).lower(): value for key, value in attributes.items() if value is not None}
    return {key: str(value) for key, value in named.items() if key in _USED}


def _listing(
    listed: Iterable[tuple[Any, Mapping[Any, Any]]],
    edges: Iterable[tuple[Any, Any]],
    directed: bool | None,
    boxes: Iterable[Any] = (),
) -> Listing:
    """`boxes` are nodes that only group others in a drawing. Those without edges are dropped."""
    ends = [end for one, other in edges for end in (one, other)]
    idle = set(boxes) - set(ends)
    nodes = [(node, _used(own)) for node, own in listed if node not in idle]
    places = {node: place for place, (node, _) in enumerate(nodes)}
    if strays := [end for end in ends if end not in places]:
        raise ValueError(f"an edge names the node {strays[0]!r}, which is not listed")
    if len(set(map(str, places))) < len(nodes):
        raise ValueError("two nodes have the same id")
    labels = [own.get("label", own.get("name", "")).strip() for _, own in nodes]
    names = labels if all(labels) and len(set(labels)) == len(labels) else list(map(str, places))
    degrees = [_degrees(own, keys) for _, own in nodes for keys in (_LATITUDE, _LONGITUDE)]
    coordinates = np.reshape(degrees, (-1, 2))
    known = (np.abs(coordinates) <= [90, 360]).all(axis=1)
    coordinates[~known] = np.nan
    pairs = np.array([places[end] for end in ends], dtype=np.int64).reshape(-1, 2)
    return Listing("", names, pairs, directed, coordinates=coordinates if known.any() else None)


def _degrees(node: Mapping[str, str], keys: tuple[str, ...]) -> float:
    try:
        return float(next(node[key] for key in keys if key in node))
    except (StopIteration, ValueError):
        return math.nan


def _gml(text: str) -> Listing:
    def kept(pair: re.Match[str]) -> str:
        key, quoted, bare = pair.groups("")
        if bare and key.lower() in _USED and not bare.isdecimal():
            quoted = f'"{bare}"'
        value = re.sub(r"\s*\n\s*", " ", quoted or bare)
        breaks = "\n" * pair[0].count("\n")  # so that errors still name the right line
        return f"{key} {value}{breaks}" if key.lower() in _GML_KEPT else breaks

    # Many files have parallel edges without saying so.
    text = _GML_OPENING.sub(r"\g<0> multigraph 1 ", _GML_PAIR.sub(kept, text), count=1)
    parsed = nx.parse_gml(text.split("\n"), label="id")
    boxes = [node for node, own in parsed.nodes.items() if own.get("isGroup")]
    return _listing(parsed.nodes.items(), parsed.edges(), parsed.is_directed(), boxes)


def _xml(text: str) -> Listing:
    """GraphML and GEXF, which have different words for the same things."""
    root = ElementTree.fromstring(text.lstrip())
    if (graph := root.find("{*}graph")) is None:
        raise ValueError("it has no <graph>")
    keys = [*root.iterfind("{*}key"), *graph.iterfind("{*}attributes[@class='node']/*")]
    titles = {key.get("id"): key.get("attr.name", key.get("title")) for key in keys}
    nodes, edges, boxes = {}, [], []
    for node in graph.iterfind(".//{*}node"):
        own = {titles.get(data.get("key")): data.text for data in node.iterfind("{*}data")}
        own |= {titles.get(a.get("for")): a.get("value") for a in node.iterfind("{*}attvalues/*")}
        label = node.get("label") or node.findtext("{*}data/*/{*}NodeLabel")  # the second is yEd's
        nodes[node.attrib["id"]] = own | ({"label": label} if label else {})
        if node.find(".//{*}node") is not None:
            boxes.append(node.get("id"))
    usual, one_way = graph.get("edgedefault", graph.get("defaultedgetype")), False
    for edge in graph.iterfind(".//{*}edge"):
        ends = edge.attrib["source"], edge.attrib["target"]
        directed = edge.get("directed", edge.get("type", usual)) in ("directed", "true")
        edges += [ends] if directed else [ends, ends[::-1]]
        nodes |= {end: {} for end in ends if end not in nodes}
        one_way |= directed
    if graph.find(".//{*}hyperedge") is not None:
        raise ValueError("it has a hyperedge")
    return _listing(nodes.items(), edges, one_way, boxes)


def _node_link(text: str) -> Listing:
    if not isinstance(data := json.loads(text), dict):
        raise ValueError("it must be an object with nodes and edges")

    def key(node: Any) -> Any:
        return tuple(map(key, node)) if isinstance(node, list) else node

    links = data["links" if "links" in data else "edges"]
    edges = [(key(link["source"]), key(link["target"])) for link in links]
    # d3 names the ends of a link by id, by name or by place.
    by_name = any(isinstance(source, str) for source, _ in edges)
    nodes = [
        (key(node.get("id", node.get("name") if by_name else place)), node)
        for place, node in enumerate(data["nodes"])
    ]
    return _listing(nodes, edges, None if data.get("directed") is None else bool(data["directed"]))


def _pajek(text: str) -> Listing:
    """Parsed here, since NetworkX reads only one section of edges and merges nodes by label."""
    _, *parts = re.split(r"(?m)^[ \t]*\*(\w+)(.*)", re.sub(r"(?m)^[ \t]*%.*", "", text))
    kinds = [kind.lower() for kind in parts[::3]]
    _, counts, listed = parts[3 * kinds.index("vertices") :][:3]
    if (size := int(counts.split()[0])) > MAX_AGENTS:
        raise InputError(f"the graph has {size:,} nodes; the limit is {MAX_AGENTS:,}")
    labels = dict(re.findall(r'(?m)^[ \t]*(\d+)[ \t]+("[^"\n]*"|\S+)', listed))
    ids = list(labels) if len(labels) == size else [str(n + 1) for n in range(size)]
    edges = []
    for kind, body in zip(kinds, parts[2::3], strict=True):
        rows, found = [line.split() for line in body.split("\n") if line.strip()], []
        if kind == "matrix":
            found = [(ids[a], ids[b]) for a, b in np.argwhere(np.array(rows, dtype=float))]
        elif kind in ("edges", "arcs", "edgeslist", "arcslist"):
            found = [
                (row[0], end) for row in rows for end in (row[1:] if "list" in kind else [row[1]])
            ]
        edges += found + [pair[::-1] for pair in found if kind.startswith("edges")]
    return _listing([(n, {"label": labels.get(n, "").strip('"')}) for n in ids], edges, True)


def _matrix_market(text: str) -> Listing:
    """Nodes are named by their row numbers, which start at 1 in this format."""
    data = f"%%{text.lstrip().lstrip('%')}\n".replace("\0", "").encode()
    rows, columns, entries, _, _, symmetry = scipy.io.mminfo(io.BytesIO(data))
    if rows != columns or rows > MAX_AGENTS or entries > 2 * MAX_EDGES:
        raise InputError(
            f"the matrix is {rows:,} × {columns:,}, with {entries:,} entries; it must be square, "
            f"with at most {MAX_AGENTS:,} nodes and {MAX_EDGES:,} edges"
        )
    ends = np.stack(coo_array(scipy.io.mmread(io.BytesIO(data))).nonzero(), axis=1)
    names = [str(row + 1) for row in range(rows)]
    return Listing("", names, ends.astype(np.int64), symmetry == "general")


def _adjacency_list(text: str) -> Listing:
    lines = [line for line in text.split("\n") if line.partition("#")[0].strip()]
    parsed = nx.parse_adjlist(lines, create_using=nx.DiGraph)
    return _listing(parsed.nodes.items(), parsed.edges(), None)


FORMATS: dict[str, tuple[str, Callable[[str], Listing]]] = {
    "gml": ("GML", _gml),
    "graphml": ("GraphML", _xml),
    "gexf": ("GEXF", _xml),
    "json": ("node-link JSON", _node_link),
    "pajek": ("Pajek", _pajek),
    "mtx": ("Matrix Market", _matrix_market),
    "adjlist": ("an adjacency list", _adjacency_list),
}
