"""Graphs that the user gives, in a file or in the spec, and the keys that say how to read them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Len

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.contents import read_bytes, stamp
from fedftrl.base.errors import InputError
from fedftrl.topology.graph import Graph

EdgeFormat = Literal["edges", "csv", "tsv", "spaces"]
Format = Literal[EdgeFormat, "matrix", "adjlist", "gml", "graphml", "gexf", "json", "pajek", "mtx"]
_Headings = Annotated[list[str], Len(2, 4)]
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
    doubt: str | None = None
    """Another reading that the file allows, and the key that asks for it."""
    tabular: bool = False
    """It is a table of edges, to which `columns` and `header` apply."""
    settled: bool = False
    """Headings, arrows or a matrix's shape show that it was split into the right cells."""


@dataclass(frozen=True, kw_only=True)
class GivenGraph(ABC):
    """It sets the number of agents."""

    format: Format | None = None
    columns: _Headings | _Places | None = field(default=None, hash=False)
    header: bool | None = None
    order: Literal["appearance", "number"] = "appearance"
    directed: bool = False

    def __post_init__(self) -> None:
        if self.columns and not len(self.columns) == len(set(self.columns)) != 3:
            raise InputError(
                "columns: give two different columns, the ends of an edge, "
                "or four, with its first and last round"
            )

    @property
    @abstractmethod
    def place(self) -> Path:
        """What a message calls it."""

    @abstractmethod
    def contents(self) -> bytes: ...

    def version(self) -> object:
        """What, beside its keys, tells whether it must be read again."""
        return None

    def read(self) -> Graph:
        from fedftrl.topology.files import read_given  # NetworkX takes a while to load

        return read_given(self, self.version())

    def build(self, agents: int, seed: int) -> Graph:
        return self.read()


@dataclass(frozen=True)
class GraphFile(GivenGraph):
    path: Path

    @property
    def place(self) -> Path:
        return self.path

    def contents(self) -> bytes:
        return read_bytes(self.path)

    def version(self) -> object:
        return stamp(self.path)


@dataclass(frozen=True)
class GraphText(GivenGraph):
    """What a graph file would hold. A NetworkX graph becomes this, so a run can store it."""

    graph: str

    @property
    def place(self) -> Path:
        return Path("topology.graph")

    def contents(self) -> bytes:
        return self.graph.encode(errors="replace")


def number_ranks(names: Sequence[str]) -> list[int] | None:
    """Each name's place in order of number, if all are whole numbers."""
    if not all(re.fullmatch("-?[0-9]{1,30}", name) for name in names):
        return None
    return list(np.argsort(np.argsort([int(name) for name in names], kind="stable")).tolist())
