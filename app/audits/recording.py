"""Plays a run with real messages, and records each curious agent's view and the true losses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedftrl.agents.algorithm import Feedback
from fedftrl.agents.channels import Broadcast, PairAverage, Sum
from fedftrl.agents.gossip.carriers.exact import Waves
from fedftrl.agents.privacy.batches import BatchNoise
from fedftrl.audits.transcribing import Transcriber, WaveLog
from fedftrl.audits.view import Layout, Reading, View
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.errors import InputError
from fedftrl.base.links import Links
from fedftrl.coordinator.plan import Plan
from fedftrl.environments.streams import MeanStream
from fedftrl.environments.traffic import Arrivals, FeedbackOptions, RequestOptions
from fedftrl.simulation.gossip.exchange import MessageExchange
from fedftrl.simulation.rounds import Rounds
from fedftrl.simulation.transport.transport import InProcess
from fedftrl.topology.crowds import key_pairs

MEMORY_BYTES = 500_000_000
"""The most memory that all the views together may take."""


@dataclass(frozen=True)
class Truth:
    """What really happened, which only the scoring may read. Each array is (T, V)."""

    arms: Ints
    """−1 where the agent was down."""
    losses: Floats
    """Before any privacy noise."""


def record(
    plan: Plan, reached: Callable[[int], None], curious: list[int] | None = None
) -> tuple[list[View], Truth]:
    world, agents = plan.world, _curious(plan, curious)
    (briefing,) = plan.briefings([plan.everyone])
    links = briefing.links
    assert links is not None
    host = Rounds.with_messages(briefing, InProcess(links))
    gossip, channels = host.gossip, host.block.channels
    assert isinstance(gossip, MessageExchange)
    books = [Transcriber(plan, links, channels, gossip, agent) for agent in agents.tolist()]
    ears = {link: book for book in books for link in book.links}
    logs = [
        WaveLog(channel, carrier, world.rounds, plan.wired.trees)
        for channel, carrier in zip(channels, gossip.carriers, strict=False)
        if isinstance(carrier, Waves)
    ]

    def tap(t: int, link: int, fields: list[Any]) -> None:
        if link in ears:
            ears[link].hear(t, link, fields)

    gossip.tap = tap
    arms = np.empty((world.rounds, world.agents), dtype=np.int64)
    losses, stream = np.zeros(arms.shape), plan.environment.stream(plan.everyone)
    batches = _BatchLog(host.noise, losses) if isinstance(host.noise, BatchNoise) else None
    for book in books:
        book.close(0)
    for t in range(1, world.rounds + 1):
        arms[t - 1] = host.play(t, t).actions[0]
        if batches is None:
            arrivals = Arrivals.one_each(t, world.agents)
            losses[t - 1] = stream.observe(t, np.maximum(arms[t - 1], 0), arrivals)
        if isinstance(stream, MeanStream) and stream.reacts:
            stream.hear(t, plan.everyone, arms[t - 1], world.arms)
        for book in books:
            book.close(t)
        for log in logs:
            log.close(t)
        if t % 100 == 0:
            reached(t)

    layout, up = _layout(plan, links), arms >= 0
    timetables = [log.timetable(up) for log in logs]
    views = [
        View(
            world=world,
            recipe=plan.recipe,
            mixing=plan.mixing,
            single_losses=plan.losses_come_singly,
            epsilon=plan.epsilon if plan.losses_come_singly else None,
            agent=book.agent,
            neighbours=book.neighbours,
            weights=links.weights[book.links],
            shares=links.shares[book.links],
            lags=np.array(book.lags),
            arms=arms[:, book.agent].copy(),
            losses=np.where(up[:, book.agent], losses[:, book.agent], np.nan),
            channels=[page.written for page in book.gossip],
            records=book.records.written if book.records else None,
            waves=[
                log.heard_by(book.agent, timetable, links, gossip.handshake)
                for log, timetable in zip(logs, timetables, strict=True)
            ],
            layout=layout,
            batches={v: batches.readings[v] for v in book.neighbours.tolist()} if batches else {},
        )
        for book in books
    ]
    return views, Truth(arms, losses)


class _BatchLog:
    """What goes into batch noise in each round, and what comes out."""

    def __init__(self, noise: BatchNoise, losses: Floats) -> None:
        self._hide, self._losses = noise.hide, losses
        noise.hide = self._watch  # type: ignore[method-assign]
        self.readings = [
            Reading(np.zeros(len(own), dtype=np.int64), *np.full((2, len(own)), np.nan))
            for own in losses.T
        ]
        """A batch's mean estimates its last loss. The spread of its other losses counts as error.
        """

    def _watch(self, t: int, feedback: Feedback) -> Feedback:
        self._losses[t - 1, feedback.rows] = feedback.losses
        new = self._hide(t, feedback)
        assert new.counts is not None
        errors = np.sqrt(
            new.noise / new.counts**2 + np.where(new.counts > 1, 1 / 16 / new.counts, 0)
        )
        for agent, *read in zip(new.rows, new.arms, new.losses, errors, strict=True):
            own = self.readings[agent]
            own.arms[t - 1], own.losses[t - 1], own.errors[t - 1] = read
        return new


def _layout(plan: Plan, links: Links) -> Layout | None:
    if not links.trees:
        return None
    keyed = key_pairs(plan.wired) if links.covers else np.empty((0, 2), dtype=np.int64)
    return Layout(plan.wired.trees, keyed, np.array([1 / cover.crowds for cover in links.covers]))


def _curious(plan: Plan, named: list[int] | None) -> Ints:
    """The agents named, or else as many honest ones as fit in memory, by highest degree."""
    world, degrees, mixing = plan.world, plan.wired.graph.degrees, plan.mixing
    honest = np.setdiff1d(plan.everyone, plan.liars) if named is None else np.array(named)
    order = honest[np.argsort(-degrees[honest], kind="stable")]
    mass = 1 if mixing.conserves else 0
    width = sum(channel.value.shape[1] + mass for channel in plan.declared.channels)
    numbers = (degrees[order] + 1) * width
    records = None if plan.declared.flood is None else mixing.records
    if records == "tree":
        numbers *= 2
    elif records == "flood":
        numbers += 3 * world.agents
    sizes = 8 * world.rounds * (numbers + 2)
    if (needed := sizes[0] if named is None else sizes.sum()) > MEMORY_BYTES:
        raise InputError(
            f"rounds: {'one agent' if named is None else 'the curious agents'} would hear "
            f"{needed / 1e6:,.0f} MB, and an audit keeps at most "
            f"{MEMORY_BYTES / 1e6:,.0f} MB; audit fewer rounds, or a sparser graph"
        )
    return np.sort(order[np.cumsum(sizes) <= MEMORY_BYTES])


def check_readable(plan: Plan) -> None:
    """Refuse a run that the audit cannot attack, since a low score would pass for safety."""
    mixing, block = plan.mixing, plan.declared
    if mixing.silent:
        raise InputError(f'algorithm.mixing: under "{mixing.scheme}" there is no message to audit')
    kinds, own = set(map(type, block.channels)), plan.recipe.built_in is None
    beside_waves = block.flood and mixing.scheme == "exact" and mixing.records != "averaged"
    only_averages = kinds.isdisjoint({Broadcast, Sum})
    code = "messages.top" if mixing.top else "messages.bits"
    for there, key, what in [
        (plan.requests != RequestOptions(), "requests", "runs with other than one pull a round"),
        (plan.feedback != FeedbackOptions(), "feedback", "losses that come late or never"),
        (plan.world.features, "environment.kind", "contexts"),
        (bool(kinds) and mixing.coded, code, "coded messages, though a code is no protection"),
        (bool(kinds) and mixing.period > 1, "messages.every", "gossip that skips rounds"),
        (beside_waves, "algorithm.records", "records beside waves"),
        (mixing.one_way and PairAverage in kinds, "topology.directed", "pairs on one-way links"),
        (own and not only_averages, "algorithm.name", "a channel that is no average"),
    ]:
        if there:
            raise InputError(f"{key}: the audit cannot read {what}, so its shares would be too low")
    if plan.world.agents - len(plan.liars) < 2:
        raise InputError("faults: an audit needs at least 2 agents that do not lie")
