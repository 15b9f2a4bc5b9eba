"""The table of gossip: how each kind of channel travels under each scheme.

A channel that is missing under a scheme cannot use it; `spec/combinations.py` says why.
"""

from collections.abc import Callable
from typing import Any

from fedftrl.agents import channels
from fedftrl.agents.algorithm import Block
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
    (channels.Average, "plain"): PlainAverage,
    (channels.Average, "conserving"): ConservingAverage,
    (channels.Average, "exact"): ExactAverage,
    (channels.Sum, "exact"): ExactSum,
    (channels.PairAverage, "plain"): PlainPair,
    (channels.PairAverage, "conserving"): ConservingPair,
    (channels.Maximum, "plain"): NeighbourMaximum,
    (channels.Maximum, "conserving"): NeighbourMaximum,
    (channels.Average, "clipped"): ClippedAverage,
    (channels.PairAverage, "clipped"): ClippedPair,
    (channels.Broadcast, "plain"): Relay,
    (channels.Broadcast, "conserving"): Relay,
    (channels.Inbox, "plain"): InboxRelay,
    (channels.Inbox, "conserving"): InboxRelay,
    (channels.Average, "coded plain"): CodedAverage,
    (channels.Average, "coded conserving"): CodedConserving,
    (channels.PairAverage, "coded plain"): CodedAverage,
    (channels.PairAverage, "coded conserving"): CodedConserving,
    (channels.Maximum, "coded plain"): CodedMaximum,
    (channels.Maximum, "coded conserving"): CodedMaximum,
    (channels.Records, "flood"): Flood,
    (channels.Records, "tree"): TreeRecords,
}


def ways_of(
    block: Block, mixing: Mixing
) -> list[tuple[channels.Channel | channels.Records, tuple[type, str]]]:
    """What travels, each with its key in the table, in the order of a message's parts.

    Rounds finish in the reverse order, so that the records that are due join what was added to
    their channel.
    """
    ways: list[tuple[channels.Channel | channels.Records, tuple[type, str]]] = [
        (channel, (type(channel), mixing.way)) for channel in block.channels
    ]
    if block.flood is not None and mixing.records != "averaged":
        ways.append((block.flood, (channels.Records, mixing.records)))
    return ways


def carriers_of(block: Block, context: CarrierContext) -> list[Carrier]:
    return [WAYS[way](carried, context) for carried, way in ways_of(block, context.mixing)]
