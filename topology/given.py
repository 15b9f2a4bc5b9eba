"""Graphs that the user gives, in a file or in the spec. They set the number of agents."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from fedftrl.base.contents import read_bytes, stamp
from fedftrl.topology.graph import Graph
from fedftrl.topology.listing import GraphKeys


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
