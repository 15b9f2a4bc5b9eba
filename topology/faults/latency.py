"""Faults that make a round take longer in real time.

`latency` holds each message for a fixed time, half a measured round trip, or a geographic distance.
`bandwidth` limits a link's kilobits a second. `straggler` slows an agent by `ms` in every round.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.draws import Draws
from fedftrl.base.errors import InputError, reworded, suggestion
from fedftrl.base.limits import Agent, Agents, Milliseconds
from fedftrl.base.names import name_key, stray_name
from fedftrl.topology.faults.fault import AgentFault, During, Fate, FaultContext, LinkFault
from fedftrl.topology.graph import Graph

if TYPE_CHECKING:
    from fedftrl.topology.matrices import Matrix

_EARTH_RADIUS_KM = 6371.0
_KM_PER_MS = 200.0
_LONGEST_ROUND_TRIP_MS = 1_200_000


@dataclass(frozen=True, kw_only=True)
class Latency(LinkFault):
    timed: ClassVar[bool] = True

    ms: Milliseconds | None = None
    jitter_ms: Milliseconds = 0.0
    matrix: Path | None = None
    sites: list[str] | list[Agent] | None = None
    geographic: bool = False
    default_ms: Milliseconds | None = None

    def __post_init__(self) -> None:
        if [self.ms is not None, self.matrix is not None, self.geographic].count(True) != 1:
            raise InputError("ms: give just one of ms, matrix and geographic = true")
        if self.sites is not None and self.matrix is None:
            raise InputError("sites: these name rows of a matrix, and there is no matrix")

    @property
    def longest_wait_s(self) -> float:
        across = self._round_trips.values.max() if self.matrix else 0.0
        antipodes = np.pi * _EARTH_RADIUS_KM / _KM_PER_MS
        longest = max(self.ms or 0, self.default_ms or 0, across, antipodes)
        return float(longest + self.jitter_ms) / 1e3

    def check(self, graph: Graph, rounds: int) -> None:
        super().check(graph, rounds)
        if self.matrix:
            self._site_rows(graph)
        if not self.geographic:
            return
        if graph.coordinates is None:
            raise InputError("geographic: this needs a graph file with Latitude and Longitude")
        unplaced = np.flatnonzero(np.isnan(graph.coordinates).any(axis=1))
        if len(unplaced) and self.default_ms is None:
            name = graph.names[unplaced[0]] if graph.names else unplaced[0]
            raise InputError(f"default_ms: node {name} has no coordinates; give its links this")

    def why_idle(self, graph: Graph) -> str | None:
        return "its ms is 0" if self.ms == self.jitter_ms == 0 else super().why_idle(graph)

    def notes(self, graph: Graph) -> list[str]:
        notes = []
        if self.matrix:
            in_order = (self._site_rows(graph) == np.arange(graph.size)).all()
            rows = "row i is agent i" if in_order else "rows go by the agents' sites or names"
            notes.append(f"{self.matrix.name}: read as {self._round_trips.reading}; {rows}")
        if self.default_ms is not None and not self.geographic:
            notes.append("a latency's default_ms has no effect without geographic = true")
        return notes

    def plan(self, context: FaultContext) -> During:
        ms = self._one_way_ms(context.graph, context.links.neighbours, context.links.owners)
        draws, touched = Draws(context.link_keys()), self.touched(context.links)
        return During(self.window, partial(_hold, touched, draws, ms / 1e3, self.jitter_ms / 1e3))

    def _one_way_ms(self, graph: Graph, senders: Ints, receivers: Ints) -> Floats:
        if self.matrix:
            rows = self._site_rows(graph)
            return self._round_trips.values[rows[senders], rows[receivers]] / 2
        if self.geographic and graph.coordinates is not None:
            km = _great_circle_km(graph.coordinates[senders], graph.coordinates[receivers])
            return np.nan_to_num(km / _KM_PER_MS, nan=self.default_ms or 0.0)
        return np.full(len(senders), self.ms, dtype=np.float64)

    @cached_property
    def _round_trips(self) -> "Matrix":
        from fedftrl.topology.matrices import read_matrix  # Polars stays out of the actors

        assert self.matrix is not None
        with reworded("matrix: "):
            matrix = read_matrix(self.matrix)
        odd = np.argwhere((matrix.values < 0) | (matrix.values > _LONGEST_ROUND_TRIP_MS))
        if len(odd):
            row, column = (matrix.names[i] if matrix.names else i for i in odd[0])
            raise InputError(
                f"matrix: {self.matrix}, from {row} to {column}: {matrix.values[tuple(odd[0])]:g} "
                f"is not a round trip of 0 to {_LONGEST_ROUND_TRIP_MS:,} ms"
            )
        return matrix

    def _site_rows(self, graph: Graph) -> Ints:
        """Each agent's row of the matrix. Without `sites`: by name, or else in order."""
        count = len(self._round_trips.values)
        row_of = {name_key(name): row for row, name in enumerate(self._round_trips.names or ())}
        sites: list[str] | list[int] | None = self.sites
        if sites is None and graph.names and all(name_key(n) in row_of for n in graph.names):
            sites = list(graph.names)
        if sites is None and (stray := stray_name(graph.names, row_of)):
            raise InputError(
                f"matrix: {self.matrix} has no site {stray}; {suggestion(stray, row_of)}"
            )
        if sites is None and count != graph.size:
            raise InputError(
                f"sites: {self.matrix} has {count} sites for {graph.size} agents; "
                "list each agent's site"
            )
        if sites is None:
            return np.arange(count)
        if len(sites) != graph.size:
            raise InputError(f"sites: {len(sites)} are listed for {graph.size} agents")
        rows = [row_of.get(name_key(s), count) if isinstance(s, str) else s for s in sites]
        for site, row in zip(sites, rows, strict=True):
            if row >= count:
                named = isinstance(site, str) and bool(row_of)
                hint = suggestion(str(site), row_of) if named else f"its rows are 0 to {count - 1}"
                raise InputError(f"sites: {self.matrix} has no site {site}; {hint}")
        return np.array(rows)


def _great_circle_km(here: Floats, there: Floats) -> Floats:
    (lat, lon), (other_lat, other_lon) = np.radians(here).T, np.radians(there).T
    haversine = (
        np.sin((lat - other_lat) / 2) ** 2
        + np.cos(lat) * np.cos(other_lat) * np.sin((lon - other_lon) / 2) ** 2
    )
    km: Floats = 2 * _EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.minimum(haversine, 1)))
    return km


def _hold(touched: Bools, draws: Draws, wait: Floats, jitter: float, t: int, fate: Fate) -> None:
    fate.latency_s += np.where(touched, wait + jitter * draws(t), 0)


@dataclass(frozen=True, kw_only=True)
class Bandwidth(LinkFault):
    timed: ClassVar[bool] = True

    kbit_s: Annotated[float, Ge(0.001), Le(1e12)]

    @property
    def seconds_per_byte(self) -> float:
        return 8 / (1e3 * self.kbit_s)

    def plan(self, context: FaultContext) -> During:
        caps = np.where(self.touched(context.links), self.seconds_per_byte, 0)
        return During(self.window, partial(_cap, caps))


def _cap(seconds_per_byte: Floats, t: int, fate: Fate) -> None:
    """Of several caps on a link, the lowest holds."""
    np.maximum(fate.seconds_per_byte, seconds_per_byte, out=fate.seconds_per_byte)


@dataclass(frozen=True, kw_only=True)
class Straggler(AgentFault):
    timed: ClassVar[bool] = True

    agents: Agents
    ms: Milliseconds

    @property
    def longest_wait_s(self) -> float:
        return self.ms / 1e3

    def why_idle(self, graph: Graph) -> str | None:
        return None if self.ms else "its ms is 0"

    def plan(self, context: FaultContext) -> During | None:
        slow = self.touched(context.links)
        return During(self.window, partial(_stall, slow, self.ms / 1e3)) if slow.any() else None


def _stall(slow: Bools, seconds: float, t: int, fate: Fate) -> None:
    fate.stall_s[slow] += seconds
