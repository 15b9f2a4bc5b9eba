"""The kinds of graph that a spec can name. Each can `build` a connected graph, or says why not."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np
from scipy.spatial import KDTree

from fedftrl.base.arrays import Floats
from fedftrl.base.draws import generator
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_EDGES, AgentCount, Positive, Probability
from fedftrl.topology import random_graphs
from fedftrl.topology.given import GraphFile, GraphText
from fedftrl.topology.graph import Graph, simple_arcs, simple_pairs
from fedftrl.topology.parts import describe_parts, part_sizes

MAX_DRAWS = 1000
# Large graphs get fewer draws: whether they connect hardly depends on luck.
_MIN_DRAWS = 5
_AGENTS_AND_EDGES_DRAWN = 1_000_000


@runtime_checkable
class Redrawable(Protocol):
    def draw(self, agents: int, seed: int) -> Graph:
        """Draw one graph of a changing topology. It need not be connected."""


class _Random(ABC):
    key: ClassVar[str]
    """The key that a user should raise if the graph is not connected."""
    purpose: ClassVar[str]

    @abstractmethod
    def _draw(self, agents: int, draws: np.random.Generator) -> Graph: ...

    def draw(self, agents: int, seed: int) -> Graph:
        return self._draw(agents, generator(seed, self.purpose))

    def build(self, agents: int, seed: int) -> Graph:
        draws, work = generator(seed, self.purpose), 0
        for count in range(1, MAX_DRAWS + 1):
            graph = self._draw(agents, draws)
            if graph.pairs is None or len(sizes := part_sizes(graph.size, graph.pairs)) == 1:
                return graph
            work += graph.size + graph.edges
            if count >= _MIN_DRAWS and work > _AGENTS_AND_EDGES_DRAWN:
                break
        raise InputError(
            f"topology.{self.key}: at {getattr(self, self.key):g}, none of {count:,} random graphs "
            f"was connected, and the last had {describe_parts(sizes)}; raise the {self.key}"
        )


@dataclass(frozen=True)
class Complete:
    def build(self, agents: int, seed: int) -> Graph:
        return Graph(agents, None)


@dataclass(frozen=True)
class Ring:
    """With `directed`, agent v sends only to v + 1."""

    directed: bool = False

    def build(self, agents: int, seed: int) -> Graph:
        each = np.arange(agents)
        ends = np.stack([each, (each + 1) % agents], axis=1)
        arcs = simple_arcs(agents, ends) if self.directed else None
        return Graph(agents, simple_pairs(agents, ends), positions=circle(agents), arcs=arcs)

    def draw(self, agents: int, seed: int) -> Graph:
        """With the agents in a random order."""
        order = generator(seed, "ring").permutation(agents)
        return Graph(agents, simple_pairs(agents, np.stack([order, np.roll(order, 1)], axis=1)))


@dataclass(frozen=True)
class Line:
    def build(self, agents: int, seed: int) -> Graph:
        return Grid(rows=1).build(agents, seed)


@dataclass(frozen=True)
class Star:
    """Agent 0 is the hub."""

    def build(self, agents: int, seed: int) -> Graph:
        leaves = np.arange(1, agents)
        pairs = np.stack([np.zeros_like(leaves), leaves], axis=1)
        return Graph(agents, pairs, positions=np.vstack([[0.0, 0.0], circle(agents - 1)]))


@dataclass(frozen=True)
class Grid:
    """Numbered row by row, with a short last row where needed. By default it has ⌊√V⌋ rows."""

    rows: AgentCount | None = None

    def build(self, agents: int, seed: int) -> Graph:
        rows = self.rows or math.isqrt(agents)
        columns = math.ceil(agents / rows)
        filled = math.ceil(agents / columns)
        if filled != rows:
            raise InputError(
                f"topology.rows: {agents} agents in rows of {columns} fill {filled} rows, "
                f"not {rows}"
            )
        each = np.arange(agents)
        row, column = np.divmod(each, columns)
        right = np.stack([each, each + 1], axis=1)[column < columns - 1]
        ends = np.concatenate([right, np.stack([each, each + columns], axis=1)])
        pairs = simple_pairs(agents, ends[ends[:, 1] < agents])
        return Graph(agents, pairs, positions=np.stack([column, -row], axis=1).astype(float))


@dataclass(frozen=True)
class Geometric(_Random):
    """Agents are uniform in the unit square, and linked within `radius` of each other."""

    key, purpose = "radius", "rgg"
    radius: Positive = 0.5

    def _draw(self, agents: int, draws: np.random.Generator) -> Graph:
        points = draws.random((agents, 2))
        if self.radius >= math.sqrt(2):
            return Graph(agents, None, positions=points)
        tree = KDTree(points)
        if math.comb(agents, 2) > MAX_EDGES:
            links = int(tree.count_neighbors(tree, self.radius)) - agents
            _refuse_too_many("radius", agents, links // 2)
        ends = tree.query_pairs(self.radius, output_type="ndarray")
        return Graph(agents, simple_pairs(agents, ends), positions=points)


@dataclass(frozen=True)
class ErdosRenyi(_Random):
    key, purpose = "probability", "erdos_renyi"
    probability: Probability = 0.3

    def _draw(self, agents: int, draws: np.random.Generator) -> Graph:
        if self.probability == 1:
            return Graph(agents, None)
        _refuse_too_many("probability", agents, round(self.probability * math.comb(agents, 2)))
        return Graph(agents, random_graphs.pairs_by_chance(agents, self.probability, draws))


@dataclass(frozen=True)
class Regular(_Random):
    key, purpose = "degree", "regular"
    degree: AgentCount = 4

    def _draw(self, agents: int, draws: np.random.Generator) -> Graph:
        if self.degree >= agents:
            raise InputError(
                f"topology.degree: {self.degree} neighbours each takes at least "
                f"{self.degree + 1} agents, not {agents}"
            )
        if self.degree == agents - 1:
            return Graph(agents, None)
        if agents * self.degree % 2:
            raise InputError(
                f"topology.degree: no graph has {agents} agents of degree {self.degree}; "
                "one of the two must be even"
            )
        _refuse_too_many("degree", agents, agents * self.degree // 2)
        return Graph(agents, random_graphs.regular_pairs(agents, self.degree, draws))


KINDS: dict[str, type] = {
    "complete": Complete,
    "ring": Ring,
    "path": Line,
    "star": Star,
    "grid": Grid,
    "rgg": Geometric,
    "erdos_renyi": ErdosRenyi,
    "regular": Regular,
    "file": GraphFile,
    "inline": GraphText,
}
RANDOM_KINDS = ("rgg", "erdos_renyi", "regular")


def circle(count: int) -> Floats:
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.stack([np.sin(angles), np.cos(angles)], axis=1)


def _refuse_too_many(key: str, agents: int, edges: int) -> None:
    if edges > MAX_EDGES:
        raise InputError(
            f"topology.{key}: {agents:,} agents would have about {edges:,} edges, and the limit "
            f"is {MAX_EDGES:,}; lower the {key}, or use the complete graph"
        )
