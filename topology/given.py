"""Graphs that the user gives, in a file or in the spec: their keys, and what a reader returns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Len

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.contents import read_bytes, stamp
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_AGENTS
from fedftrl.topology.graph import Graph

EdgeFormat = Literal["edges", "csv", "tsv", "spaces"]
Format = Literal[EdgeFormat, "matrix", "adjlist", "gml", "graphml", "gexf", "json", "pajek", "mtx"]
_Headings = Annotated[list[str], Len(2, 4)]
_Places = Annotated[list[Annotated[int, Ge(0)]], Len(2, 4)]


@dataclass(frozen=True, kw_only=True)
class GraphKeys:
    format: Format | None = None
    columns: _Headings | _Places | None = field(default=None, hash=False)
    header: bool | None = None
    order: Literal["appearance", "number"] = "appearance"
    directed: bool = False

    def __post_init__(self) -> None:
        if self.columns and (len(self.columns) == 3 or len(set(self.columns)) < len(self.columns)):
            raise InputError(
                "columns: give two different columns, the ends of an edge, "
                "or four, with its first and last round"
            )


@dataclass(frozen=True, eq=False)
class Listing:
    """A graph in the order of its file."""

    reading: str
    """How the file was read, phrased to follow "read as" in a note."""
    nodes: list[str]
    ends: Ints
    """(edges, 2) indices into `nodes`."""
    directed: bool | None = None
    """None where the file does not say."""
    spans: Ints | None = None
    """(edges, 2): the first and the last round in which each is up."""
    coordinates: Floats | None = None
    tabular: bool = False
    """It is a table of edges, to which `columns` and `header` apply."""
    settled: bool = False
    """Headings, arrows or a matrix's shape show that it was split into the right cells."""


def number_ranks(names: Sequence[str]) -> list[int] | None:
    """Each name's place in order of number, if all are whole numbers."""
    if not all(re.fullmatch("-?[0-9]{1,30}", name) for name in names):
        return None
    return list(np.argsort(np.argsort([int(name) for name in names], kind="stable")).tolist())


def refuse_too_many(path: Path, nodes: int) -> None:
    if nodes > MAX_AGENTS:
        raise InputError(f"{path}: the graph has {nodes:,} nodes; the limit is {MAX_AGENTS:,}")


class GivenGraph(GraphKeys):
    @property
    def place(self) -> Path:
        """The name that error messages give to the graph."""
        return self.path if isinstance(self, GraphFile) else Path("topology.graph")

    def read(self) -> Graph:
        return _read(self, stamp(self.path) if isinstance(self, GraphFile) else None)

    def build(self, agents: int, seed: int) -> Graph:
        return self.read()


@dataclass(frozen=True)
class GraphFile(GivenGraph):
    path: Path


@dataclass(frozen=True)
class GraphText(GivenGraph):
    """A graph as text inside the spec. A NetworkX graph is converted to this, to be stored."""

    graph: str


@lru_cache(maxsize=8)
def _read(given: GivenGraph, version: object) -> Graph:
    from fedftrl.topology.files import as_graph  # NetworkX takes a while to load

    inline = given.graph.encode(errors="replace") if isinstance(given, GraphText) else None
    return as_graph(given.place, read_bytes(given.place) if inline is None else inline, given)
