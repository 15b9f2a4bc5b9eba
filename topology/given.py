"""Graphs that the user gives, in a file or in the spec, and the keys that say how to read them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Len

from fedftrl.base.arrays import Floats, Ints
from fedftrl.topology.graph import Graph

Format = Literal[
    "edges", "csv", "tsv", "spaces", "matrix", "gml", "graphml", "gexf", "json", "pajek", "mtx"
]
_Headings = Annotated[list[str], Len(2)]
_Places = Annotated[list[Annotated[int, Ge(0)]], Len(2, 4)]


@dataclass(frozen=True, eq=False)
class Listing:
    """What a reader finds, in the order of the file."""

    reading: str
    """To follow the words "read as"."""
    nodes: list[str]
    ends: Ints
    """(edges, 2) places among the nodes."""
    directed: bool | None = None
    """None where the file does not say."""
    spans: Ints | None = None
    """(edges, 2): the first and the last round in which each is up."""
    coordinates: Floats | None = None


@dataclass(frozen=True, kw_only=True)
class GivenGraph(ABC):
    """It sets the number of agents."""

    format: Format | None = None
    columns: _Headings | _Places | None = field(default=None, hash=False)
    header: bool | None = None
    order: Literal["appearance", "number"] = "appearance"
    directed: bool = False

    @property
    @abstractmethod
    def place(self) -> Path:
        """What a message calls it."""

    @abstractmethod
    def read(self) -> Graph: ...

    def build(self, agents: int, seed: int) -> Graph:
        return self.read()


@dataclass(frozen=True)
class GraphFile(GivenGraph):
    path: Path

    @property
    def place(self) -> Path:
        return self.path

    def read(self) -> Graph:
        from fedftrl.topology.files import read_graph  # NetworkX takes a while to load

        return read_graph(self.path, self)


@dataclass(frozen=True)
class GraphText(GivenGraph):
    """What a graph file would hold. A NetworkX graph becomes this, so a run can store it."""

    graph: str

    @property
    def place(self) -> Path:
        return Path("topology.graph")

    def read(self) -> Graph:
        from fedftrl.topology.files import parse_graph

        return parse_graph(self.graph, self)
