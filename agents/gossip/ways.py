"""The table of gossip: how each kind of channel travels under each scheme.

A channel that is missing under a scheme cannot use it; `spec/combinations.py` says why.
"""

from collections.abc import Callable
from typing import Any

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
from fedftrl.agents.gossip.carriers.clipped import ClippedAverage, ClippedPair
from fedftrl.agents.gossip.carriers.coded import CodedAverage
from fedftrl.agents.gossip.carriers.coded_conserving import CodedConserving
from fedftrl.agents.gossip.carriers.coded_maximum import CodedMaximum
from fedftrl.agents.gossip.carriers.conserving import ConservingAverage, ConservingPair
from fedftrl.agents.gossip.carriers.exact import ExactAverage, ExactSum
from fedftrl.agents.gossip.carriers.plain import NeighbourMaximum, PlainAverage, PlainPair
from fedftrl.agents.gossip.carriers.relay import InboxRelay, Relay
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.gossip.records.flood import Flood
from fedftrl.agents.gossip.records.tree import TreeRecords

WAYS: dict[tuple[type, str], Callable[[Any, CarrierContext], Carrier]] = {
    (Average, "plain"): PlainAverage,
    (Average, "conserving"): ConservingAverage,
    (Average, "exact"): ExactAverage,
    (Sum, "exact"): ExactSum,
    (PairAverage, "plain"): PlainPair,
    (PairAverage, "conserving"): ConservingPair,
    (Maximum, "plain"): NeighbourMaximum,
    (Maximum, "conserving"): NeighbourMaximum,
    (Average, "clipped"): ClippedAverage,
    (PairAverage, "clipped"): ClippedPair,
    (Broadcast, "plain"): Relay,
    (Broadcast, "conserving"): Relay,
    (Inbox, "plain"): InboxRelay,
    (Inbox, "conserving"): InboxRelay,
    (Average, "coded plain"): CodedAverage,
    (Average, "coded conserving"): CodedConserving,
    (PairAverage, "coded plain"): CodedAverage,
    (PairAverage, "coded conserving"): CodedConserving,
    (Maximum, "coded plain"): CodedMaximum,
    (Maximum, "coded conserving"): CodedMaximum,
    (Records, "flood"): Flood,
    (Records, "tree"): TreeRecords,
}


def ways_of(block: Block, mixing: Mixing) -> list[tuple[Channel | Records, tuple[type, str]]]:
    """What travels, each with its key in the table, in the order of a message's parts.

    Rounds finish in the reverse order, so that the records that are due join what was added to
    their channel.
    """
    ways: list[tuple[Channel | Records, tuple[type, str]]] = [
        (channel, (type(channel), mixing.way)) for channel in block.channels
    ]
    if block.flood is not None and mixing.records != "averaged":
        ways.append((block.flood, (Records, mixing.records)))
    return ways


def carriers_of(block: Block, context: CarrierContext) -> list[Carrier]:
    return [WAYS[way](carried, context) for carried, way in ways_of(block, context.mixing)]
