"""Graph formats that have a name, each read by its library.

A library is shown only what is used here, so that no other attribute can make it fail.
"""

import io
import json
import math
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import scipy.io
from scipy.sparse import coo_array

from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_AGENTS, MAX_EDGES
from fedftrl.topology.listing import Listing

MAX_MARKUP_BYTES = 50_000_000  # NetworkX's parsers take many times this in memory

_Parsed: TypeAlias = "nx.Graph[Any]"
_LATITUDE = ("latitude", "lat")
_LONGITUDE = ("longitude", "lon", "long", "lng")
_USED = {"label", "name", *_LATITUDE, *_LONGITUDE}
# On a file of the wrong shape, the parsers raise more than their own error.
_PARSER_ERRORS = (
    *(nx.NetworkXError, AttributeError, LookupError, TypeError, ValueError),
    *(RuntimeError, OverflowError, StopIteration),
)

_GML_OPENING = re.compile(r"(?m)^[ \t]*graph\s*\[")
_GML_PAIR = re.compile(r'#.*|(?<![^\s\[\]"])([^\s\[\]"]+)(?:\s*("[^"]*")|\s+([^\s\[\]"#]+))')
_GML_KEPT = _USED | {"graph", "node", "edge", "directed", "id", "source", "target", "isgroup"}
_XML_KEPT = {
    *("graph", "node", "edge", "hyperedge", "key", "data"),
    *("nodes", "edges", "attributes", "attribute", "attvalues", "attvalue"),
}
_ID_OF_ATTRIBUTE = {"key": "id", "data": "key", "attribute": "id", "attvalue": "for"}
_UNUSED_TIMES = ("start", "end", "mode")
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
    """By the file's opening, or else by a suffix that means one thing."""
    for name, opening in _OPENINGS.items():
        if opening.search(text, 0, 10_000):
            return name
    if _DOT.search(text, 0, 10_000):
        raise InputError(f"{path}: this is Graphviz's DOT; convert it with `gv2gml`")
    suffix = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    if suffix == "tgf":  # whose list of nodes would pass for edges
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
    except _PARSER_ERRORS as error:
        cause = f"{error} is missing" if type(error) is KeyError else str(error).partition("\n")[0]
        position = re.search(r" at \((\d+), \d+\)$|: line (\d+) column.*|^Line (\d+): ", cause)
        place = f"{path}, line {max(position.groups(''))}" if position else path
        cause = cause.replace(position[0], "") if position else cause
        raise InputError(f"{place}: this is not valid {title}: {cause[:100]}") from None


def as_node_link(graph: _Parsed) -> str:
    """All that is used of a NetworkX graph, as text that reads back the same."""
    nodes = [{"id": str(node)} | _used(own) for node, own in graph.nodes(data=True)]
    edges = [{"source": str(one), "target": str(other)} for one, other in graph.edges()]
    return json.dumps({"directed": graph.is_directed(), "nodes": nodes, "edges": edges})


def _used(attributes: Mapping[Any, Any]) -> dict[str, str]:
    named = {str(key).lower(): value for key, value in attributes.items() if value is not None}
    return {key: str(value) for key, value in named.items() if key in _USED}


def _listing(parsed: _Parsed, boxes: list[Any] | None = None) -> Listing:
    """`boxes` are drawn around groups of nodes. One is a node itself only if it has an edge."""
    parsed.remove_nodes_from([box for box in boxes or () if not parsed.degree[box]])
    places = {node: place for place, node in enumerate(parsed)}
    ends = np.array([(places[one], places[other]) for one, other in parsed.edges()], dtype=np.int64)
    nodes = [_used(parsed.nodes[node]) for node in parsed]
    labels = [node.get("label", node.get("name", "")).strip() for node in nodes]
    names = labels if all(labels) and len(set(labels)) == len(labels) else list(map(str, parsed))
    if len(set(names)) < len(names):
        raise ValueError("two nodes have the same id")
    degrees = [_degrees(node, keys) for node in nodes for keys in (_LATITUDE, _LONGITUDE)]
    coordinates = np.reshape(degrees, (-1, 2))
    known = (np.abs(coordinates) <= [90, 360]).all(axis=1)
    coordinates[~known] = np.nan
    placed = coordinates if known.any() else None
    return Listing("", names, ends.reshape(-1, 2), parsed.is_directed(), coordinates=placed)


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
        return f"{key} {value}" * (key.lower() in _GML_KEPT) + "\n" * pair[0].count("\n")

    # Many files have parallel edges without saying so.
    text = _GML_OPENING.sub(r"\g<0> multigraph 1 ", _GML_PAIR.sub(kept, text), count=1)
    parsed = nx.parse_gml(text.split("\n"), label="id")
    return _listing(parsed, [node for node in parsed if parsed.nodes[node].get("isGroup")])


def _graphml(text: str) -> Listing:
    xml, boxes = _pruned(text, "http://graphml.graphdrawing.org/xmlns", "edgedefault", "directed")
    return _listing(nx.read_graphml(xml), boxes)


def _gexf(text: str) -> Listing:
    xml, boxes = _pruned(text, "http://www.gexf.net/1.2draft", "defaultedgetype", "type")
    return _listing(nx.read_gexf(xml), boxes)


def _pruned(text: str, space: str, default: str, direction: str) -> tuple[io.BytesIO, list[str]]:
    """GraphML or GEXF in the one namespace that NetworkX knows, and its nodes that hold others.

    `direction` is the attribute in which an edge says if it is directed; `default`, its graph's.
    """
    root = ElementTree.fromstring(text.lstrip())
    if (graph := root.find("{*}graph")) is None:
        raise ValueError("it has no <graph>")
    declared = [*root.iterfind("{*}key"), *graph.iterfind("{*}attributes[@class='node']/*")]
    used = set()
    for key in declared:
        if key.get("attr.name", key.get("title", "")).lower() in _USED or key.get("yfiles.type"):
            key.attrib |= {"attr.type": "string", "type": "string"}
            used.add(key.get("id"))
    one_way = {
        edge: edge.get(direction, graph.get(default)) in ("directed", "true")
        for edge in graph.iterfind(".//{*}edge")
    }
    graph.attrib = {default: "directed" if any(one_way.values()) else "undirected"}

    def prune(parent: ElementTree.Element) -> None:
        children, parent[:] = list(parent), []
        for child in children:
            tag = child.tag.rpartition("}")[2]
            unused = tag in _ID_OF_ATTRIBUTE and child.get(_ID_OF_ATTRIBUTE[tag]) not in used
            if unused or tag not in _XML_KEPT or child.get("class") == "edge":
                continue
            child.tag = f"{{{space}}}{tag}"
            parent.append(child)
            if tag == "edge":
                ends = child.attrib["source"], child.attrib["target"]
                child.clear()
                child.attrib = {"source": ends[0], "target": ends[1]}
                if not one_way.get(child) and graph.get(default) == "directed":
                    ElementTree.SubElement(parent, child.tag, source=ends[1], target=ends[0])
            elif tag != "data":  # which may hold yEd's label
                child.attrib = {k: v for k, v in child.attrib.items() if k not in _UNUSED_TIMES}
                prune(child)

    prune(root)
    boxes = [node for node in graph.iterfind(".//{*}node") if node.find(".//{*}node") is not None]
    for box in boxes:
        box.set("yfiles.foldertype", "group")  # NetworkX looks inside no other
    return io.BytesIO(ElementTree.tostring(root)), [box.attrib["id"] for box in boxes]


def _node_link(text: str) -> Listing:
    data = json.loads(text)
    if not isinstance(data, dict):
        raise ValueError("it must be an object with nodes and edges")
    links = [
        {"source": link["source"], "target": link["target"]}
        for link in data["links" if "links" in data else "edges"]
    ]
    # d3 names the ends of a link by id, by name or by place.
    by_name = any(isinstance(link["source"], str) for link in links)
    nodes = [
        _used(node) | {"id": node.get("id", node.get("name") if by_name else place)}
        for place, node in enumerate(data["nodes"])
    ]
    directed = data.get("directed")
    pruned = {"directed": directed is not False, "nodes": nodes, "edges": links}
    parsed = nx.node_link_graph(pruned, edges="edges")
    if len(parsed) > len(nodes):
        raise ValueError(f"an edge names the node {list(parsed)[-1]!r}, which is not listed")
    if len(parsed) < len(nodes):
        raise ValueError("two nodes have the same id")
    return replace(_listing(parsed), directed=None if directed is None else bool(directed))


def _pajek(text: str) -> Listing:
    """A section at a time, since NetworkX reads only the first, and merges nodes by label."""
    _, *parts = re.split(r"(?m)^[ \t]*\*(\w+)(.*)", re.sub(r"(?m)^[ \t]*%.*", "", text))
    sections = list(zip(map(str.lower, parts[::3]), parts[1::3], parts[2::3], strict=True))
    counts, listed = {kind: (rest, body) for kind, rest, body in sections[::-1]}["vertices"]
    if (size := int(counts.split()[0])) > MAX_AGENTS:
        raise InputError(f"the graph has {size:,} nodes; the limit is {MAX_AGENTS:,}")
    labels = dict(re.findall(r'(?m)^[ \t]*(\d+)[ \t]+("[^"\n]*"|\S+)', listed))
    ids = list(labels) if len(labels) == size else [str(n + 1) for n in range(size)]
    whole: _Parsed = nx.DiGraph()
    whole.add_nodes_from((node, {"label": labels.get(node, "").strip('"')}) for node in ids)
    vertices = [f"*vertices {size}", *(f"{node} {node}" for node in ids)]
    for kind, _, body in sections:
        lines = [line for line in body.split("\n") if line.strip()]
        if kind in ("edgeslist", "arcslist"):
            part = nx.parse_adjlist(lines, create_using=nx.DiGraph)
        elif kind in ("edges", "arcs"):
            part = nx.parse_pajek([*vertices, "*arcs", *(" ".join(x.split()[:2]) for x in lines)])
        elif kind == "matrix":
            part = nx.parse_pajek([*vertices, "*matrix", *lines])
        else:
            continue
        whole.add_edges_from(part.edges())
        if kind.startswith("edges"):
            whole.add_edges_from((other, one) for one, other in part.edges())
    if len(whole) > size:
        raise ValueError(f"an edge names the node {list(whole)[-1]!r}, which is not listed")
    return _listing(whole)


def _matrix_market(text: str) -> Listing:
    """Nodes count from 1, as its rows do."""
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
    return replace(_listing(nx.parse_adjlist(lines, create_using=nx.DiGraph)), directed=None)


FORMATS: dict[str, tuple[str, Callable[[str], Listing]]] = {
    "gml": ("GML", _gml),
    "graphml": ("GraphML", _graphml),
    "gexf": ("GEXF", _gexf),
    "json": ("node-link JSON", _node_link),
    "pajek": ("Pajek", _pajek),
    "mtx": ("Matrix Market", _matrix_market),
    "adjlist": ("an adjacency list", _adjacency_list),
}
