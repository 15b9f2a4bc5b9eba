"""The traffic that the message form would have had, worked out for the shortcut, to the byte."""

import numpy as np

from fedftrl.agents.algorithm import Block
from fedftrl.agents.channels import PairAverage
from fedftrl.agents.gossip.ledger import RECORD
from fedftrl.agents.gossip.tally import EVERY_NEIGHBOUR, Tally
from fedftrl.agents.wire import messages
from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.kernels import kernel
from fedftrl.base.limits import MAX_LINKS_WITH_MESSAGES
from fedftrl.base.packing import Memory
from fedftrl.topology.distances import distances_from
from fedftrl.topology.graph import Graph


class ComputedTraffic:
    def __init__(self, block: Block, graph: Graph, pairing: Ints) -> None:
        rounds = block.world.rounds
        self._channels = block.channels
        self._floods = block.flood is not None
        self._graph = graph
        self._pairing = pairing
        self._opened: list[list[bytes]] = [[] for _ in block.channels]
        self._settled = np.zeros(1, dtype=np.int64)
        self._on_each_link = np.zeros((graph.size, 2), dtype=np.int64)  # messages, bytes
        pairs = any(isinstance(channel, PairAverage) for channel in block.channels)
        self._on_the_pair = np.zeros((len(pairing) if pairs else 0, 2, 2), dtype=np.int64)
        self._bytes_by_round = np.zeros(rounds, dtype=np.int64)
        self.made: Bools = np.zeros((rounds if self._floods else 0, graph.size), dtype=bool)
        """(T, V): who made a record when."""

    def note(self, t: int) -> None:
        for channel, log in zip(self._channels, self._opened, strict=True):
            log.append(channel.open.tobytes())

    def settle(self, last: int) -> None:
        """Count the rounds noted since the last call, leaving records aside."""
        rounds = np.arange(self._settled[0], last)  # from 0
        self._settled[0] = last
        shape = len(rounds), self._graph.size
        speaks = np.full(shape, self._floods)
        sizes = np.add.outer(
            messages.integer_sizes(rounds + 1) + self._fixed_size(),
            messages.integer_sizes(np.arange(self._graph.size)),
        )
        for_the_partner = np.zeros(shape, dtype=np.int64) if len(self._on_the_pair) else None
        for channel, log in zip(self._channels, self._opened, strict=True):
            opened = np.frombuffer(b"".join(log), dtype=bool).reshape(shape)
            log.clear()
            extra = opened * (messages.part_size(channel.value.shape[1]) - messages.NIL)
            if not isinstance(channel, PairAverage):
                speaks |= opened
                sizes += extra
            elif for_the_partner is not None:
                for_the_partner += extra
        if for_the_partner is not None:
            ends = np.arange(len(rounds))[:, None], self._pairing[rounds]
            only_message = (for_the_partner[ends] > 0) & ~speaks[ends]
            pair_bytes = for_the_partner[ends] + only_message * sizes[ends]
            self._on_the_pair[rounds] = np.stack([only_message, pair_bytes], axis=2)
            self._bytes_by_round[rounds] += pair_bytes.sum(axis=1)
        sizes *= speaks
        self._on_each_link += np.stack([speaks.sum(axis=0), sizes.sum(axis=0)], axis=1)
        self._bytes_by_round[rounds] += sizes @ self._graph.degrees

    def _fixed_size(self) -> int:
        channels = len(self._channels)
        bare = messages.bare_size(channels + self._floods)
        return bare + channels * messages.NIL + self._floods * messages.RECORDS_HEADER

    def tally(self) -> Tally:
        graph = self._graph
        on_each_link, bytes_by_round = self._on_each_link.copy(), self._bytes_by_round.copy()
        passed_on, crossings = np.zeros(graph.size, np.int64), np.zeros_like(bytes_by_round)
        for origin, made in enumerate(np.ascontiguousarray(self.made.T)):
            if made.any():
                _spread(made, distances_from(graph, origin), graph.degrees, passed_on, crossings)
        on_each_link[:, 1] += RECORD.itemsize * passed_on
        bytes_by_round += RECORD.itemsize * crossings

        pairing = self._pairing[: len(self._on_the_pair)]
        if 2 * graph.edges > MAX_LINKS_WITH_MESSAGES:
            ends = np.stack([np.arange(graph.size), np.full(graph.size, EVERY_NEIGHBOUR)], axis=1)
            counts, paired = on_each_link * graph.degrees[:, None], pairing
        else:
            ends = np.stack([graph.owners, graph.neighbours], axis=1)
            counts = on_each_link[graph.owners]
            code = [graph.size, 1]
            paired = np.searchsorted(ends @ code, pairing * code[0] + pairing[:, ::-1])
        np.add.at(counts, paired, self._on_the_pair)
        return Tally(
            sent=np.hstack([ends, counts]),
            harmed=np.hstack([ends, np.zeros((len(ends), 3), dtype=np.int64)]),
            bytes_by_round=bytes_by_round,
            journal=np.empty((0, 4), dtype=np.int64),
            records=int(np.count_nonzero(self.made)),
            ticks=2 * graph.edges * len(bytes_by_round) - int(counts[:, 0].sum()),
            malformed=0,
        )

    def memory(self) -> Memory:
        return [
            self._settled,
            self._on_each_link,
            self._on_the_pair,
            self._bytes_by_round,
            self.made,
        ]


@kernel
def _spread(made: Bools, hops: Ints, degrees: Ints, passed_on: Ints, crossings: Ints) -> None:
    """One origin's records: an agent h hops away sends each on all its links, h rounds later."""
    rounds = len(made)
    so_far = np.zeros(rounds + 1, dtype=np.int64)
    for t in range(rounds):
        so_far[t + 1] = so_far[t] + made[t]
    links_at = np.zeros(min(hops.max() + 1, rounds), dtype=np.int64)
    for agent in range(len(hops)):
        if hops[agent] < rounds:
            links_at[hops[agent]] += degrees[agent]
            passed_on[agent] += so_far[rounds - hops[agent]]
    for t in range(rounds):
        if made[t]:
            later = crossings[t:]
            for hop in range(min(len(links_at), len(later))):
                later[hop] += links_at[hop]
