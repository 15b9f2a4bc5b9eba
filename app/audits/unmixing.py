"""Undoing gossip. From one step to the next, a neighbour u's averaged channel obeys

    z′ᵤ·(L′ᵤ − Lᵤ) = Σ P(w, u)·z_w·(L_w − Lᵤ) + due records + what u added,

summed over u's neighbours w, with z = 1 under plain mixing. The curious agent hears some of those
w and is not told which, nor their weights. What it cannot hear is the noise in its estimates.
"""

from dataclasses import dataclass

import numpy as np

from fedftrl.audits.view import RecordTotals, View
from fedftrl.base.arrays import Bools, Floats, Ints

EXACT = 1e-5
"""What is smaller than this is rounding."""
_FEW = 7


@dataclass(frozen=True)
class Equation:
    """A neighbour's gossip step: change = Σ weight·gap + what the neighbour itself added."""

    change: Floats
    """(steps, width)"""
    gaps: Floats
    """(rows, steps, width) how far each row of `Tracks` is from the neighbour's value."""
    usable: Bools
    """(steps,) whether both of its ends were heard."""
    guesses: list[Floats]
    """Candidate mixing weights: u hears everyone whom the curious hear, or only the curious."""

    def added(self, weights: Floats) -> Floats:
        added: Floats = self.change - np.tensordot(weights, self.gaps, 1)
        return added


class Tracks:
    """One channel's value in every round, as far as the curious agent knows it.

    The rows are the agent itself, the overheard neighbours (numbered by `link`), and its allies.
    """

    def __init__(self, view: View, channel: int) -> None:
        transcript = view.channels[channel]
        self._view = view
        self._conserving = transcript.heard.shape[2] > transcript.own.shape[1]
        agents = [view.agent, *view.earshot.tolist(), *(ally.agent for ally in view.allies)]
        self._rows = {agent: row for row, agent in enumerate(agents)}
        self.values = np.repeat(transcript.own[None], len(agents), axis=0)
        """(rows, T, width). Rounds that were not heard are interpolated."""
        self.masses = np.ones(self.values.shape[:2])
        self.seen = np.zeros((len(view.earshot), view.world.rounds), dtype=bool)
        """(links, T) whether a message told of the value."""
        self.exact = self.seen.copy()
        """(links, T) whether it told that round's value exactly, not blended with lost rounds."""
        self.heard_by = np.zeros(self.seen.shape, dtype=np.int64)
        """(links, T) the row of an agent that took that message in."""
        for member in view.pool:
            own, row = member.channels[channel], self._rows[member.agent]
            self.values[row], self.masses[row] = own.own, own.own_mass
            for place in np.flatnonzero(np.isin(member.neighbours, view.earshot)).tolist():
                self._follow(member, own.heard[place], place)
        for link in np.flatnonzero(self.seen.any(axis=1) & ~self.seen.all(axis=1)).tolist():
            # Interpolate its difference from the agent's own value, which varies more slowly.
            every, rounds = np.arange(view.world.rounds), np.flatnonzero(self.seen[link])
            leads = self.values[1 + link, rounds] - transcript.own[rounds]
            between = np.transpose([np.interp(every, rounds, lead) for lead in leads.T])
            self.values[1 + link] = transcript.own + between
        self._due = due_records(view, channel)

    def _follow(self, member: View, heard: Floats, place: int) -> None:
        link = self._rows[int(member.neighbours[place])] - 1
        rounds = np.flatnonzero(~np.isnan(heard[:, 0]))
        values, masses = heard[rounds], np.ones(len(rounds))
        exact = np.ones(len(rounds), dtype=bool)
        if self._conserving:
            moved = np.diff(values, axis=0, prepend=0)
            some = moved[:, -1] > 1e-9
            exact = (np.diff(rounds, prepend=-1) == 1)[some]
            rounds, moved = rounds[some], moved[some]
            values, masses = moved[:, :-1] / moved[:, -1:], moved[:, -1] / member.weights[place]
        new = ~self.exact[link, rounds]
        rounds = rounds[new]
        self.values[1 + link, rounds], self.masses[1 + link, rounds] = values[new], masses[new]
        self.seen[link, rounds], self.exact[link, rounds] = True, exact[new]
        self.heard_by[link, rounds] = self._rows[member.agent]

    def equation(self, link: int, rounds: Ints | None = None) -> Equation:
        """The equation of a neighbour over all rounds, or over `rounds` if it seldom sends."""
        view, known = self._view, self.exact if rounds is None else self.seen
        steps = np.arange(view.world.rounds) if rounds is None else rounds
        now, then = steps[:-1], steps[1:]
        value, mass = self.values[1 + link], self.masses[1 + link]
        # Mass that comes late to this agent is taken to come as late to the neighbour.
        sent = now - int(np.median(view.lags)) if self._conserving else now
        gaps = self.values.take(sent, axis=1, mode="clip") - value[now]
        gaps[1 + link] = 0
        if self._conserving:
            gaps *= np.where(sent >= 0, self.masses.take(sent, axis=1, mode="clip"), 0)[..., None]
        if view.mixing.way == "clipped":
            radius = view.mixing.radius * view.world.agents
            gaps = gaps.clip(-radius, radius)
        if view.mixing.changing:
            gaps[~self._present(link)[:, now]] = 0
        return Equation(
            change=mass[then, None] * (value[then] - value[now]) - self._due[now],
            gaps=gaps,
            usable=known[link, now] & known[link, then],
            guesses=self._guesses(link),
        )

    def _ears(self, link: int) -> list[tuple[View, int]]:
        """The curious agents that are adjacent to this neighbour, each with its link's index."""
        return [
            (member, int(place))
            for member in self._view.pool
            for place in np.flatnonzero(member.neighbours == self._view.earshot[link])
        ]

    def _guesses(self, link: int) -> list[Floats]:
        ears = self._ears(link)
        alone, alike = np.zeros((2, len(self.values)))
        for member, place in ears:
            alone[self._rows[member.agent]] = member.shares[place]
            heard = np.isin(member.neighbours, self._view.earshot)
            rows = 1 + self._view.earshot.searchsorted(member.neighbours[heard])
            alike[rows] = member.weights[heard]
        return [alone + alike, alone]

    def _present(self, link: int) -> Bools:
        """(rows, T) whose link to this neighbour was up. An unheard link is assumed to be down."""
        present = np.zeros(self.masses.shape, dtype=bool)
        present[1 : 1 + len(self.seen)] = self.seen
        for member, place in self._ears(link):
            spoke = [~np.isnan(channel.heard[place, :, 0]) for channel in member.channels]
            present[self._rows[member.agent]] = np.any(spoke, axis=0) | (member.weights[place] == 0)
        return present


def plainest(equation: Equation) -> Floats:
    """The neighbour's additions, under the candidate weights that make most 0 or unchanged."""

    def plainness(added: Floats) -> tuple[int, float]:
        still = np.minimum(np.abs(added[1:]), np.abs(np.diff(added, axis=0)))
        return int((still < EXACT).sum()), -float(still.sum())

    return max(map(equation.added, equation.guesses), key=plainness)


def due_records(view: View, channel: int) -> Floats:
    """(T, width) the records applied in each round. Neighbours are assumed to get them as we do."""
    due, records = np.zeros(view.channels[channel].own.shape), view.records
    wait = view.world.diameter + 1
    if records is None or records.channel != channel:
        return due
    if isinstance(records, RecordTotals):
        return earlier(np.diff(records.network, axis=0, prepend=0), wait)
    origins, made = records.weights.nonzero()
    at = np.maximum(made + wait, records.arrived[origins, made] - 1)
    cells = origins[at < len(due)], made[at < len(due)]
    np.add.at(due, (at[at < len(due)], records.columns[cells]), records.weights[cells])
    return due


def earlier(steps: Floats, lag: int) -> Floats:
    """Each step's entry of `lag` steps before, or 0."""
    return np.concatenate([np.zeros_like(steps[:lag]), steps[:-lag]])


def with_history(gaps: Floats) -> Floats:
    """Regression features: the gaps and, if they are few, proxies for agents that are not heard.

    The proxies are the gaps of the last two steps, and the other overheard agents' values one step
    later, which is still too soon for the neighbour's own addition to have reached them.
    """
    if len(gaps) > _FEW:
        return gaps
    past = [earlier(gap, lag) for lag in (1, 2) for gap in gaps]
    others = [np.roll(gap - gaps[0], -1, axis=0) for gap in gaps[1:] if gap.any()]
    return np.stack([*gaps, *past, *others])


def least_absolute(features: Floats, target: Floats, steps: int = 8) -> Floats:
    """Coefficients for (features, n) that large outliers do not sway, by reweighted squares."""
    weights = 1 / (np.abs(target) + np.abs(features).mean(axis=0) + EXACT)
    for _ in range(steps):
        scaled = features * weights
        fit: Floats = np.linalg.lstsq(scaled @ features.T, scaled @ target, rcond=1e-12)[0]
        weights = 1 / np.maximum(np.abs(target - fit @ features), EXACT * 1e-3)
    return fit


def surprise(features: Floats, target: Floats) -> Floats:
    """The residuals of a robust regression of (n,) `target` on (features, n), centred on 0."""
    if len(target) < 10 * (len(features) + 1):
        return target - np.median(target) if len(target) else target
    features = np.vstack([features, np.ones(len(target))])
    left: Floats = target - least_absolute(features, target, steps=5) @ features
    return left
