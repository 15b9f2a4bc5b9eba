"""An algorithm goes through a log in order, as one learner without privacy noise.

It gives its chances for each request before it sees the outcome, so those chances can be judged
like any other policy's (Dudík, Erhan, Langford and Li 2012). It then learns from the row if it
would have chosen the same arm, under the coupling that makes the two agree most often.
"""

from typing import Any

import numpy as np

from fedftrl.agents.algorithm import Block, Feedback, Requests, World
from fedftrl.agents.host import Host
from fedftrl.agents.maths.ridge import refuse_too_wide
from fedftrl.agents.recipe import Recipe
from fedftrl.base.arrays import Floats
from fedftrl.base.draws import Dice, agent_keys, generator
from fedftrl.base.errors import InputError, reworded
from fedftrl.base.features import Features
from fedftrl.evaluation.outcomes import Outcomes
from fedftrl.evaluation.record import Record
from fedftrl.live.site_reader import read_site
from fedftrl.simulation.gossip.alone import Alone
from fedftrl.spec.document import Document, SpecLike
from fedftrl.spec.sections import parse

_ROUNDS = 1000
"""The rows are dealt into at most this many rounds, and the algorithm learns after each."""


class Replay:
    def __init__(self, spec: SpecLike) -> None:
        """`spec` is an experiment's spec or a site's file, of which only the algorithm counts."""
        document = Document.read(spec)
        self._recipe: Recipe
        if spec is not None and "arms" in document.values:
            site = read_site(spec)
            self.name, self._recipe, self._features = site.algorithm, site.recipe, site.features
        else:
            parsed = parse(document)
            self.name, self._recipe = parsed.learner.label, parsed.recipe
            self._features = Features({})
        if not self._recipe.kind.takes_traffic():
            cause = f"{self.name} needs the outcome of every choice, so it cannot be replayed"
            with document.blamed():
                raise InputError(f"algorithm.name: {cause}")

    def chances(self, outcomes: Outcomes, record: Record) -> Floats:
        """For each row, the chance that the algorithm would have given to the logged arm."""
        count, arms = len(record.arms), len(record.names)
        if arms == 1:
            return np.ones(count)
        contexts = self._contexts(outcomes, arms)
        width = 0 if contexts is None else contexts.shape[1]
        world = World(1, arms, min(count, _ROUNDS), 1, 0.0, features=width)
        agents = np.zeros(1, dtype=np.int64)
        block = Block(world, agents, Dice(agent_keys(0, "replay", agents)))
        host = Host(block, self._recipe, None, Alone)
        places = (record.values - outcomes.low) / (outcomes.high - outcomes.low)
        losses = places if outcomes.unit == "loss" else 1 - places
        chances, draws = np.empty(count), generator(0, "replay").random(count)
        for t, rows in enumerate(np.array_split(np.arange(count), world.rounds), 1):
            own, chosen, logged = np.zeros_like(rows), record.arms[rows], record.probabilities[rows]
            asked = None if contexts is None else contexts[rows]
            available = record.available(rows)
            decided = host.decide(t, Requests(own, available, asked))
            block.availability.count(np.full(1, len(rows)), (~available).sum(axis=0))
            chances[rows] = decided[np.arange(len(rows)), chosen]
            agreeing = np.minimum(chances[rows], logged)
            feedback = Feedback(own, chosen, agreeing, losses[rows], asked, available)
            host.learn(t, feedback.where(draws[rows] * logged < agreeing))
            host.gossip.finish(t, None)
        return chances

    def _contexts(self, outcomes: Outcomes, arms: int) -> Floats | None:
        if not self._recipe.kind.takes_contexts:
            return None
        advice = "give a site's file whose [features] lists those to use"
        with reworded(f"{outcomes.source}: ", f"; {advice}"):
            features = self._features or _features_seen(outcomes)
            refuse_too_wide("features", arms, features.width)
        return outcomes.contexts(features) if features else None


def _features_seen(outcomes: Outcomes) -> Features:
    """A feature that is always a number has the range that was seen. Any other has categories."""
    seen: dict[str, list[Any]] = {}
    for context in outcomes.distinct_contexts():
        for name, value in context.items():
            seen.setdefault(name, []).append(value)
    declared = {}
    for name, values in seen.items():
        values = [value for value in values if value is not None]
        numeric = values and {*map(type, values)} <= {int, float, bool}
        declared[name] = [min(values), max(values)] if numeric else [*{*map(str, values)}]
    return Features(declared)
