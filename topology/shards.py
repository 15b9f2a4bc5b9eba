"""Splits agents into groups with few edges between them, by recursive bisection.

A bisection lays the agents out in a plane by their distances from a few pivots, takes the best of
several straight cuts, and improves it by moving agents across (Fiduccia and Mattheyses 1982).
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.kernels import kernel
from fedftrl.topology.distances import pivot_layout
from fedftrl.topology.graph import Graph

_DIRECTIONS = 24
_PASSES = 8
_PATIENCE = 200  # moves without gain after which a pass ends
_MOVED = -(2**62)


def shard(graph: Graph, agents: Ints, per_shard: int) -> list[Ints]:
    """⌈n / per_shard⌉ sorted groups of about equal size. Consecutive groups lie near each other."""
    agents = np.sort(agents)
    count = math.ceil(len(agents) / per_shard)
    if count <= 1 or per_shard == 1 or graph.is_complete:
        return np.array_split(agents, count) if count else []
    present = np.ones(len(graph.neighbours), dtype=bool)
    adjacency = csr_array((present, graph.neighbours, graph.starts), shape=(graph.size,) * 2)
    shards: list[Ints] = []
    pending = [(agents, count)]
    while pending:
        group, count = pending.pop()
        if count == 1:
            shards.append(group)
            continue
        links = adjacency[group]
        inside = _bisect(links[:, group], len(group) * (count // 2) // count)
        halves = [(group[inside], count // 2), (group[~inside], count - count // 2)]
        # Put first the half that is better linked to the previous shard, or less to the next group.
        before = _lean(links, inside, shards[-1]) if shards else 0
        after = _lean(links, inside, pending[-1][0]) if pending else 0
        inside_first = (before, -after, bool(inside[0])) > (0, 0, False)
        pending += halves[::-1] if inside_first else halves
    return shards


def _lean(links: csr_array, inside: Bools, others: Ints) -> int:
    """How many more links lead to `others` from inside than from outside."""
    counts = np.diff(links[:, others].indptr)
    return int(counts[inside].sum() - counts[~inside].sum())


def _bisect(adjacency: csr_array, size: int) -> Bools:
    """Which `size` agents to take so as to cut few edges."""
    starts, neighbours = adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int64)
    cuts = []
    for order in _orders(adjacency, pivot_layout(starts, neighbours)):
        inside = np.zeros(len(order), dtype=bool)
        inside[order[:size]] = True
        cuts.append(inside)
    best = min(cuts, key=lambda inside: int(_crossing(starts, neighbours, inside).sum()))
    for _ in range(_PASSES):
        if not _improve(starts, neighbours, best):
            break
    return best


def _orders(adjacency: csr_array, layout: Floats) -> Iterator[Ints]:
    # A breadth-first order keeps the parts of a disconnected group together.
    yield reverse_cuthill_mckee(adjacency, symmetric_mode=True).astype(np.int64)
    for angle in np.linspace(0, 2 * np.pi, min(_DIRECTIONS, 2 * len(layout)), endpoint=False):
        along = layout[:, 0] * math.cos(angle) + layout[:, 1] * math.sin(angle)
        yield np.argsort(along.round(6), kind="stable")


@kernel
def _crossing(starts: Ints, neighbours: Ints, inside: Bools) -> Ints:
    """(n,): how many of each agent's links cross the cut."""
    crossing = np.zeros(len(inside), dtype=np.int64)
    for agent in range(len(inside)):
        for link in range(starts[agent], starts[agent + 1]):
            if inside[neighbours[link]] != inside[agent]:
                crossing[agent] += 1
    return crossing


@kernel
def _improve(starts: Ints, neighbours: Ints, inside: Bools) -> bool:
    """Moves the most gainful agent of each side in turn, then goes back to the best cut seen."""
    size = len(inside)
    gains = 2 * _crossing(starts, neighbours, inside) - (starts[1:] - starts[:-1])
    # For each side, a tournament among its unmoved agents; the lowest number wins a tie.
    merits = np.full((2, 2 * size), _MOVED)
    for agent in range(size):
        _enter(merits[np.int64(inside[agent])], agent, gains[agent] * size - agent)
    moves = np.empty(size, dtype=np.int64)
    made = kept = gained = most = 0
    while made - kept < _PATIENCE and merits[1 - made % 2, 1] != _MOVED:
        side = 1 - made % 2
        mover = -merits[side, 1] % size
        gained += gains[mover]
        _enter(merits[side], mover, _MOVED)
        inside[mover], moves[made] = not side, mover
        made += 1
        for other in neighbours[starts[mover] : starts[mover + 1]]:
            if merits[np.int64(inside[other]), size + other] != _MOVED:
                gains[other] += 2 if inside[other] == side else -2
                _enter(merits[np.int64(inside[other])], other, gains[other] * size - other)
        if made % 2 == 0 and gained > most:
            kept, most = made, gained
    for move in range(kept, made):
        inside[moves[move]] = not inside[moves[move]]
    return most > 0


@kernel
def _enter(tournament: Ints, agent: int, merit: int) -> None:
    """Set a merit in a max-tree. Agents fill its second half, and p has children 2p, 2p + 1."""
    place = len(tournament) // 2 + agent
    while place and tournament[place] != merit:
        tournament[place] = merit
        merit = max(merit, tournament[place ^ 1])
        place //= 2
