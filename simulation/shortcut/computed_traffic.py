"""The traffic that the message form would have had, worked out for the shortcut, to the byte.

An agent says the same on all its links, except for two extras: a pair's average on the round's one
edge, and the sums of records on the links of the tree. Flooded records are added at the end.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fedftrl.agents.algorithm import Block
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.wire.codec import RECORD, bare_sizes, part_size
from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.limits import MAX_LINKS_WITH_MESSAGES
from fedftrl.base.packing import Memory
from fedftrl.simulation.gossip.tally import EVERY_NEIGHBOUR, Tally
from fedftrl.topology.distances import distances_from
from fedftrl.topology.graph import Graph
from fedftrl.topology.network import Network, Tree

_SPARSE = 16
"""An origin with records in fewer than one round of this many has them listed."""


class ComputedTraffic:
    def __init__(
        self, block: Block, mixing: Mixing, network: Network, pairing: Ints, made: Bools
    ) -> None:
        self._channels = block.channels
        self._graph, self._made = network.graph, made
        self._floods = block.flood is not None and mixing.records == "flood"
        self._tree, self._tree_part = None, 0
        if block.flood is not None and mixing.records == "tree":
            self._tree = network.tree
            self._tree_part = part_size(block.flood.into.value.shape[1])
        paired = any(channel.paired for channel in block.channels)
        self._pairing = pairing if paired else pairing[:0]
        self._opened = bytearray()
        """For each round since the last settling and each channel, which rows were open."""
        self._settled, self._largest = np.zeros((2, 1), dtype=np.int64)
        # The last axis of these three is messages, then bytes.
        agents = self._graph.size
        self._on_each_link = np.zeros((agents, 2), dtype=np.int64)
        self._on_the_pair = np.zeros((len(self._pairing), 2, 2), dtype=np.int64)
        self._on_the_tree = np.zeros((agents if self._tree else 0, 2, 2), dtype=np.int64)
        self._bytes_by_round = np.zeros(block.world.rounds, dtype=np.int64)

    def note(self) -> None:
        for channel in self._channels:
            self._opened += channel.open.tobytes()

    def settle(self, last: int) -> None:
        """Count the rounds noted since the last call."""
        rounds = np.arange(self._settled[0], last)  # from 0
        self._settled[0] = last
        sizes = self._bare_sizes(rounds, np.arange(self._graph.size))
        speaks = np.full(sizes.shape, self._floods)
        for_the_partner = np.zeros_like(sizes, shape=sizes.shape if len(self._pairing) else 0)
        shape = len(rounds), len(self._channels), self._graph.size
        log, self._opened = np.frombuffer(self._opened, dtype=bool).reshape(shape), bytearray()
        for channel, opened in zip(self._channels, log.swapaxes(0, 1), strict=True):
            part = np.where(opened, part_size(channel.value.shape[1]), 0)
            if not channel.paired:
                speaks |= opened
                sizes += part
            elif len(self._pairing):
                for_the_partner += part

        moments, pairs = np.arange(len(rounds))[:, None], self._pairing[last - len(rounds) : last]
        with_sums = np.zeros(pairs.shape, dtype=bool)
        if self._tree:
            parents = self._tree.parents
            up, down = on_the_tree(self._made, self._tree, rounds)
            for way, (on, senders) in enumerate([(up, np.arange(len(parents))), (down, parents)]):
                extra = self._extra(
                    rounds, np.where(on, self._tree_part, 0), speaks[:, senders], sizes[:, senders]
                )
                self._on_the_tree[:, way] += np.stack([added.sum(axis=0) for added in extra], 1)
            if len(pairs):
                partners = pairs[:, ::-1]
                with_sums |= (parents[pairs] == partners) & up[moments, pairs]
                with_sums |= (parents[partners] == pairs) & down[moments, partners]
        if len(pairs):
            ends = moments, pairs
            so_far = sizes[ends] + np.where(with_sums, self._tree_part, 0)
            already = speaks[ends] | with_sums, so_far
            extra = self._extra(rounds, for_the_partner[ends], *already)
            self._on_the_pair[rounds] = np.stack(extra, axis=2)
        sizes[~speaks] = 0
        self._on_each_link += np.stack([speaks.sum(axis=0), sizes.sum(axis=0)], axis=1)
        self._bytes_by_round[rounds] += sizes @ self._graph.degrees
        if self._graph.edges:
            self._largest[0] = sizes.max(initial=self._largest[0])

    def _bare_sizes(self, rounds: Ints, senders: Ints) -> Ints:
        return bare_sizes(rounds + 1, senders, len(self._channels) + bool(self._tree), self._floods)

    def _extra(self, rounds: Ints, part: Ints, speaks: Bools, sizes: Ints) -> tuple[Bools, Ints]:
        """The messages and bytes that a part adds on links that may have had a message already."""
        said = part > 0
        alone = said & ~speaks
        added = np.where(alone, part + sizes, part)
        self._bytes_by_round[rounds] += added.sum(axis=1)
        self._largest[0] = (part + sizes).max(initial=self._largest[0], where=said)
        return alone, added

    def tally(self) -> Tally:
        graph, played = self._graph, int(self._settled[0])
        on_each_link, bytes_by_round = self._on_each_link.copy(), self._bytes_by_round.copy()
        largest = int(self._largest[0])
        if self._floods and graph.edges and self._made.any():
            # The largest message is taken to have had every channel open.
            parts = sum(part_size(channel.value.shape[1]) for channel in self._channels)
            sizes = self._bare_sizes(np.arange(played), np.zeros(1, dtype=np.int64))[:, 0] + parts
            for agent, carried in enumerate(flooded(self._made[:played], graph)):
                added = RECORD.itemsize * carried
                on_each_link[agent, 1] += added.sum()
                bytes_by_round[:played] += graph.degrees[agent] * added
                t = (sizes + added).argmax(axis=0, keepdims=True)
                size = self._bare_sizes(t, np.array([agent])).item() + parts + added[t].item()
                largest = max(largest, size)

        senders, receivers = self._pairing, self._pairing[:, ::-1]
        extras = self._on_the_pair
        if self._tree:
            below = np.flatnonzero(self._tree.parents >= 0)
            edges = np.stack([below, self._tree.parents[below]], axis=1)
            senders, receivers = np.vstack([senders, edges]), np.vstack([receivers, edges[:, ::-1]])
            extras = np.vstack([extras, self._on_the_tree[below]])
        if 2 * graph.edges > MAX_LINKS_WITH_MESSAGES:
            ends = np.stack([np.arange(graph.size), np.full(graph.size, EVERY_NEIGHBOUR)], axis=1)
            counts, places = on_each_link * graph.degrees[:, None], senders
        else:
            ends = np.stack([graph.owners, graph.neighbours], axis=1)
            counts = on_each_link[graph.owners]
            places = np.searchsorted(ends @ [graph.size, 1], senders * graph.size + receivers)
        np.add.at(counts, places, extras)
        return Tally(
            sent=np.hstack([ends, counts]),
            harmed=np.hstack([ends, np.zeros((len(ends), 3), dtype=np.int64)]),
            bytes_by_round=bytes_by_round,
            records=int(np.count_nonzero(self._made)),
            ticks=2 * graph.edges * played - int(counts[:, 0].sum()),
            largest_message=largest,
            flood_bytes=int(bytes_by_round.sum() - self._bytes_by_round.sum()),
        )

    def memory(self) -> Memory:
        return {
            "settled": self._settled,
            "largest": self._largest,
            "on_each_link": self._on_each_link,
            "on_the_pair": self._on_the_pair,
            "on_the_tree": self._on_the_tree,
            "bytes_by_round": self._bytes_by_round,
            "made": self._made,
        }


def flooded(made: Bools, graph: Graph) -> Iterator[Ints]:
    """For each agent in turn, (T,) how many records it sends on each of its links.

    `made` is (T, V), and says who made a record when.
    """
    by_origin = np.ascontiguousarray(made.T).view(np.uint8)
    starts = np.concatenate([[0], np.cumsum(np.count_nonzero(by_origin, axis=1))])
    rounds = np.nonzero(by_origin)[1].astype(np.int32)
    for agent in range(graph.size):
        yield _passing(by_origin, starts, rounds, distances_from(graph, agent)).astype(np.int64)


@kernel
def _passing(
    made: NDArray[np.uint8], starts: Ints, rounds: NDArray[np.int32], hops: Ints
) -> NDArray[np.uint16]:
    """An agent h hops from a record's origin passes it on h rounds after it was made."""
    length = made.shape[1]
    passing = np.zeros(length + hops.max(), dtype=np.uint16)
    for origin, hop in enumerate(hops):
        if (starts[origin + 1] - starts[origin]) * _SPARSE < length:
            for place in range(starts[origin], starts[origin + 1]):
                passing[rounds[place] + hop] += 1
        else:
            later, own = passing[hop:], made[origin]
            for t in range(length):
                later[t] += own[t]
    return passing[:length]


def on_the_tree(made: Bools, tree: Tree, rounds: Ints) -> tuple[Bools, Bools]:
    """(rounds, V) whether an agent sends its parent a sum, and whether it gets one from it."""
    deepest_first = np.argsort(-tree.depths, kind="stable")
    return _news(made, tree.parents, tree.depths, tree.height, deepest_first, rounds)


@kernel
def _news(
    made: Bools, parents: Ints, depths: Ints, height: int, deepest_first: Ints, rounds: Ints
) -> tuple[Bools, Bools]:
    up = np.zeros((len(rounds), len(parents)), dtype=np.bool_)
    down = np.zeros_like(up)
    for s in range(max(0, rounds[0] - 2 * height), rounds[-1] + 1):
        if not made[s].any():
            continue
        below = made[s].copy()
        for agent in deepest_first[:-1]:
            below[parents[agent]] |= below[agent]
            rising, falling = s + height - depths[agent], s + height + depths[agent] - 1
            if rounds[0] <= rising <= rounds[-1]:
                up[rising - rounds[0], agent] = below[agent]
            if rounds[0] <= falling <= rounds[-1]:
                down[falling - rounds[0], agent] = True
    return up, down
