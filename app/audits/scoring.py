"""Compares guesses with the truth. Nothing else in an audit reads the truth."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedftrl.audits.guessing import TOLERANCE, Guess
from fedftrl.audits.recording import Truth
from fedftrl.audits.view import View
from fedftrl.base.arrays import Ints

PLACES = ("neighbour", "non_neighbour", "blind")


@dataclass
class _Best:
    """For each agent, the most that any one curious agent got right. −1: nobody tried."""

    losses: Ints
    arms: Ints
    by: Ints


class Scoreboard:
    def __init__(self, truth: Truth, spared: Iterable[int] = (), near: Ints | None = None) -> None:
        """The `spared` agents are not scored. `near` are the neighbours of a coalition, if any."""
        self._near = near
        self._arms, self._losses = truth.arms.T.copy(), truth.losses.T.copy()
        self._losses[self._arms < 0] = np.nan
        self._pulls = (self._arms >= 0).sum(axis=1)
        self._pulls[list(spared)] = 0
        self._best = {place: _Best(*np.full((3, len(self._pulls)), -1)) for place in PLACES}
        self._curious: set[int] = set()

    def enter(self, view: View, attacks: list[dict[int, Guess]], blind: Guess) -> None:
        self._curious.add(view.agent)
        near = set((view.neighbours if self._near is None else self._near).tolist())
        for agent in np.flatnonzero(self._pulls).tolist():
            if agent != view.agent:
                place = "neighbour" if agent in near else "non_neighbour"
                # Messages can be a worse guide than none.
                for guess in [*(own[agent] for own in attacks if agent in own), blind]:
                    self._mark(self._best[place], view.agent, agent, guess)
                self._mark(self._best["blind"], view.agent, agent, blind)

    def _mark(self, best: _Best, curious: int, agent: int, guess: Guess) -> None:
        losses = np.count_nonzero(np.abs(guess.losses - self._losses[agent]) <= TOLERANCE)
        if losses > best.losses[agent]:
            best.losses[agent], best.by[agent] = losses, curious
        best.arms[agent] = max(best.arms[agent], np.count_nonzero(guess.arms == self._arms[agent]))

    def result(self, exposed: Iterable[int] = ()) -> dict[str, Any]:
        """`exposed` are those whose own sums some curious agent sees."""
        near, far, blind = (self._best[place] for place in PLACES)
        by = np.where(near.losses >= far.losses, near.by, far.by)
        anyone = _Best(np.maximum(near.losses, far.losses), np.maximum(near.arms, far.arms), by)
        found = {place: self._shares(best) for place, best in self._best.items()}
        found |= {"anyone": self._shares(anyone), "exposed": None}
        if exposed := [agent for agent in exposed if self._pulls[agent]]:
            pulls = self._pulls[exposed].sum()
            found["exposed"] = {
                "agents": exposed,
                "losses": float(anyone.losses[exposed].sum() / pulls),
                "blind": float(blind.losses[exposed].sum() / pulls),
            }
        return {"curious_agents": len(self._curious)} | found

    def _shares(self, best: _Best) -> dict[str, Any] | None:
        """The shares recovered, or None if there is no such agent, as on a complete graph."""
        agents = np.flatnonzero(best.by >= 0)
        if not len(agents):
            return None
        pulls = self._pulls[agents]
        worst = agents[(best.losses[agents] / pulls).argmax()]
        return {
            "losses": float(best.losses[agents].sum() / pulls.sum()),
            "arms": float(best.arms[agents].sum() / pulls.sum()),
            "agents": len(agents),
            "most_exposed": {
                "agent": int(worst),
                "to": int(best.by[worst]),
                "losses": float(best.losses[worst] / self._pulls[worst]),
            },
        }
