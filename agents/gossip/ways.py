"""The table of gossip: how each kind of channel travels under each scheme.

A channel that is missing under a scheme cannot use it; `spec/combinations.py` says why.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from fedftrl.agents.algorithm import Block
from fedftrl.agents.channels import (
    Average,
    Broadcast,
    Channel,
    Inbox,
    Maximum,
    PairAverage,
    Records,
    Sum,
)
from fedftrl.agents.gossip.carrier import Carrier, CarrierContext
from fedftrl.agents.gossip.carriers.clipped import (
    ClippedAverage,
    ClippedConserving,
    ClippedConservingPair,
    ClippedPair,
)
from fedftrl.agents.gossip.carriers.coded import CodedAverage
from fedftrl.agents.gossip.carriers.coded_conserving import CodedConserving
from fedftrl.agents.gossip.carriers.coded_maximum import CodedMaximum
from fedftrl.agents.gossip.carriers.conserving import ConservingAverage, ConservingPair
from fedftrl.agents.gossip.carriers.exact import ExactAverage, ExactSum
from fedftrl.agents.gossip.carriers.inbox import InboxRelay
from fedftrl.agents.gossip.carriers.plain import NeighbourMaximum, PlainAverage, PlainPair
from fedftrl.agents.gossip.carriers.relay import Relay
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.gossip.records.averaged import AveragedRecords
from fedftrl.agents.gossip.records.flood import Flood
from fedftrl.agents.gossip.records.tree import TreeRecords
from fedftrl.agents.gossip.shortcut import whole_graph


class Way(NamedTuple):
    carrier: Callable[[Any, CarrierContext], Carrier]
    shortcut: Callable[[Any, whole_graph.WholeGraph], whole_graph.Step] | None = None


WAYS: dict[tuple[type, str], Way] = {
    (Average, "plain"): Way(PlainAverage, whole_graph.average),
    (Average, "conserving"): Way(ConservingAverage),
    (Average, "exact"): Way(ExactAverage),
    (Sum, "exact"): Way(ExactSum),
    (PairAverage, "plain"): Way(PlainPair, whole_graph.pair_average),
    (PairAverage, "conserving"): Way(ConservingPair),
    (Maximum, "plain"): Way(NeighbourMaximum, whole_graph.maximum),
    (Maximum, "conserving"): Way(NeighbourMaximum),
    (Average, "clipped"): Way(ClippedAverage),
    (PairAverage, "clipped"): Way(ClippedPair),
    (Average, "clipped conserving"): Way(ClippedConserving),
    (PairAverage, "clipped conserving"): Way(ClippedConservingPair),
    (Broadcast, "plain"): Way(Relay),
    (Broadcast, "conserving"): Way(Relay),
    (Inbox, "plain"): Way(InboxRelay),
    (Inbox, "conserving"): Way(InboxRelay),
    (Average, "coded plain"): Way(CodedAverage),
    (Average, "coded conserving"): Way(CodedConserving),
    (PairAverage, "coded plain"): Way(CodedAverage),
    (PairAverage, "coded conserving"): Way(CodedConserving),
    (Maximum, "coded plain"): Way(CodedMaximum),
    (Maximum, "coded conserving"): Way(CodedMaximum),
    (Records, "flood"): Way(Flood, whole_graph.flood),
    (Records, "tree"): Way(TreeRecords, whole_graph.tree),
    (Records, "averaged"): Way(AveragedRecords),
}


def ways_of(block: Block, mixing: Mixing) -> list[tuple[Channel | Records, Way]]:
    """In the order of a message's parts. Rounds finish in the reverse order, so that the records
    that are due join what was added to their channel."""
    ways: list[tuple[Channel | Records, Way]] = [
        (channel, WAYS[type(channel), mixing.way]) for channel in block.channels
    ]
    if block.flood is not None:
        ways.append((block.flood, WAYS[Records, mixing.records]))
    return ways
