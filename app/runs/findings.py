"""Notes on problems that show only once a run has been played, such as a disconnected network."""

from collections.abc import Iterator

import numpy as np

from fedftrl.coordinator.plan import Plan
from fedftrl.simulation.gossip.tally import Tally
from fedftrl.topology.one_way import heard_on
from fedftrl.topology.parts import unreached

_MOST_LINKS_SEARCHED = 20_000_000


def findings(plan: Plan, tally: Tally) -> list[str]:
    return [*_cut_apart(plan, tally), *_mostly_flood(plan, tally)]


def _cut_apart(plan: Plan, tally: Tally) -> Iterator[str]:
    if not len(tally.stalls) or not plan.declared.channels or plan.mixing.scheme == "exact":
        return
    graph, (*ends, first, last) = plan.network.graph, tally.stalls.T
    links = np.stack([graph.owners, graph.neighbours], axis=1)
    missing = np.flatnonzero(~heard_on(graph)[graph.opposites])
    places = np.searchsorted(links @ [graph.size, 1], ends[0] * graph.size + ends[1])
    changes = np.unique(np.concatenate([first, last + 1]))
    most = max(20, _MOST_LINKS_SEARCHED // max(len(links), len(first), 10_000))
    changes = np.append(changes[: -1 : 1 + len(changes) // most], changes[-1])
    rounds, earliest = 0, None
    for t, length in zip(changes.tolist(), np.diff(changes).tolist(), strict=False):
        carrying = np.delete(links, np.append(missing, places[(first <= t) & (t <= last)]), axis=0)
        if apart := unreached(graph.size, carrying):
            rounds, earliest = rounds + length, earliest or (t, *apart)
    if earliest:
        t, sender, receiver = earliest
        why = (
            "conserving mixing stops using a link that is not acknowledged"
            if plan.mixing.conserves and plan.mixing.acknowledges
            else "messages were lost or late"
        )
        yield (
            f"in about {rounds:,} of {plan.world.rounds:,} rounds, the links that carried mass did "
            f"not connect the agents (from round {t:,}, none could get from agent {sender} to "
            f"agent {receiver}); {why}"
        )


def _mostly_flood(plan: Plan, tally: Tally) -> Iterator[str]:
    payload = tally.bytes_by_round.sum()
    if 2 * tally.flood_bytes > payload:
        way = "averaged" if plan.mixing.one_way else "tree"
        yield (
            f"flooded records are {tally.flood_bytes / payload:.0%} of the traffic; set "
            f'algorithm.records = "{way}" to sum them in one number an arm'
        )
