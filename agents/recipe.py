"""How an algorithm is named to a block, and the checks around a user's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import is_not
from typing import Any

import numpy as np

from fedftrl.agents.algorithm import Algorithm, Block, Feedback, Requests
from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.agents.channels import Channel, Sum
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.errors import whose
from fedftrl.base.plugins import Plugin


@dataclass(frozen=True)
class Recipe:
    name: str | Plugin
    values: dict[str, Any]
    """The fields of its `Parameters`."""

    @property
    def built_in(self) -> str | None:
        return self.name if isinstance(self.name, str) else None

    @property
    def kind(self) -> type[Algorithm]:
        return ALGORITHMS[self.name] if isinstance(self.name, str) else self.name.load(Algorithm)

    def build(self, block: Block) -> Algorithm:
        if isinstance(self.name, str):
            algorithm = self.kind(block, self.kind.Parameters(**self.values))
            block.take_names(algorithm)
            return algorithm
        return CheckedAlgorithm(self.kind, block, self.name, self.values)


def _arrays_of(channel: Channel) -> list[Any]:
    return [channel.pending, *channel.memory().values()]


class CheckedAlgorithm(Algorithm):
    """A user's algorithm. Its mistakes are reported with their line, or their agent and round."""

    def __init__(
        self, kind: type[Algorithm], block: Block, plugin: Plugin, values: dict[str, Any]
    ) -> None:
        super().__init__(block, None)
        self._plugin, self.takes_batches = plugin, kind.takes_batches
        self.takes_contexts, self._takes_traffic = kind.takes_contexts, kind.takes_traffic()
        pair = ("decide", "learn") if kind.takes_traffic() else ("choose", "observe")
        for method, partner in pair, pair[::-1]:
            if getattr(kind, method) is getattr(Algorithm, method):
                raise plugin.fault(f" has no {method}, which goes with {partner}")
        with plugin.blamed("while starting"):
            self.inner = kind(block, kind.Parameters(**values))
        block.take_names(self.inner)
        if any(not np.isfinite(channel.value).all() for channel in block.channels):
            raise plugin.fault(" started a channel at NaN or infinity, which no message can carry")
        for state in block.states:
            if state.dtype.kind not in "biuf":
                raise plugin.fault(f" declared state of {state.dtype}; use floats, ints or bools")
        self._declared = self._declarations()
        self._arrays = [_arrays_of(channel) for channel in block.channels]
        self._whose = whose(block.agents)

    def _declarations(self) -> tuple[int, int, bool]:
        return len(self.block.states), len(self.block.channels), self.block.flood is None

    def decide(self, t: int, requests: Requests) -> Floats:
        if not self._takes_traffic:
            return super().decide(t, requests)
        shape = len(requests.rows), self.block.world.arms
        with self._watched(t) as when:
            chances = np.array(self.inner.decide(t, requests), dtype=np.float64, order="C")
        if chances.shape != shape:
            raise self._plugin.fault(
                f".decide returned shape {chances.shape} {when}, not (requests, arms) = {shape}"
            )
        unsound = ~(chances >= 0).all(axis=1) | ~(abs(chances.sum(axis=1) - 1) < 1e-6)
        self._refuse(t, unsound, "gave chances that are not a distribution", requests.rows)
        if requests.available is not None:
            barred = (chances > 0) & ~requests.available
            self._refuse(t, barred, "gave a chance to an unavailable arm", requests.rows)
        self._take_x(t, when)
        return chances

    def learn(self, t: int, feedback: Feedback) -> None:
        with self._watched(t):
            self.inner.learn(t, feedback._replace(arms=feedback.arms.copy()))
        self._refuse_odd_numbers(t)

    def forget(self, t: int, to: int) -> list[float]:
        with self._plugin.blamed("while forgetting"):
            return self.inner.forget(t, to)

    def beliefs(self) -> tuple[Floats, Floats] | None:
        with self._plugin.blamed("while giving its beliefs"):
            return self.inner.beliefs()

    def choose(self, t: int) -> Ints:
        agents, count = self.block.agents, self.block.world.arms
        with self._watched(t) as when:
            answer = self.inner.choose(t)
            arms = np.asarray(answer)
        if answer is None:
            raise self._plugin.fault(f".choose returned nothing {when}; return one arm a row")
        if arms.shape != agents.shape:
            raise self._plugin.fault(
                f".choose returned shape {arms.shape} {when}, not {agents.shape}: one arm a row"
            )
        if arms.dtype.kind == "f":
            self._refuse(t, np.isnan(arms), "chose NaN")
        if arms.dtype.kind not in "iu":
            raise self._plugin.fault(f".choose returned {arms.dtype} {when}; arms are integers")
        for row in np.flatnonzero((arms < 0) | (arms >= count))[:1]:
            raise self._plugin.fault(
                f".choose returned arm {arms[row]} for agent {agents[row]} in round {t}; "
                f"arms are 0 to {count - 1}"
            )
        self._take_x(t, when)
        return arms.astype(np.int64)

    def _take_x(self, t: int, when: str) -> None:
        with self._plugin.blamed(when):
            self.x = None if self.inner.x is None else np.asarray(self.inner.x, dtype=np.float64)
        if self.x is not None and self.x.shape != (len(self.block.agents), self.block.world.arms):
            raise self._plugin.fault(f".x has shape {self.x.shape} {when}, not (rows, arms)")
        if self.x is not None:
            self._refuse(t, ~np.isfinite(self.x), "put a NaN or infinity in x")

    @contextmanager
    def _watched(self, t: int) -> Iterator[str]:
        """Around a call of the plug-in, which must leave channels alone. Yields words for when."""
        channels, when = self.block.channels, f"for {self._whose} in round {t}"
        values = [channel.value.copy() for channel in channels]
        answered = {c: c.answered.copy() for c in channels if isinstance(c, Sum)}
        for value in values:
            self._refuse(t, ~np.isfinite(value), "let a channel overflow")
        with self._plugin.blamed(when):
            yield when
        if self._declarations() != self._declared:
            raise self._plugin.fault(f" declared state or a channel {when}; do that in __init__")
        for channel, arrays, before in zip(channels, self._arrays, values, strict=True):
            if any(map(is_not, arrays, _arrays_of(channel))):
                raise self._plugin.fault(
                    f" replaced an array of a channel {when}; use add, offer and open[:] = …"
                )
            # Conserving gossip would overwrite it, so that it would work only until a fault.
            written = (channel.value != before) & channel.mixed
            self._refuse(t, written, "wrote to a channel's value, not by add or offer,")
            odd = ~np.isfinite(channel.pending) & (channel.pending != channel.neutral)
            odd |= ~np.isfinite(channel.value)
            self._refuse(t, odd, "put a NaN or infinity in a channel")
        for total, before_call in answered.items():
            self._refuse(t, total.answered != before_call, "wrote to a sum's answered")

    def _refuse_odd_numbers(self, t: int) -> None:
        for state in self.block.states:
            self._refuse(t, np.isnan(state), "put a NaN in its state")
        if (flood := self.block.flood) is not None:
            outside = (flood.columns < 0) | (flood.columns >= flood.into.value.shape[1])
            self._refuse(t, outside, "made a record for a column that its channel lacks")
            self._refuse(t, ~np.isfinite(flood.weights), "made a record of NaN or infinity")

    def _refuse(self, t: int, wrong: Any, what: str, rows: Ints | None = None) -> None:
        if wrong.any():
            place = np.argwhere(wrong)[0][0]
            agent = self.block.agents[place if rows is None else rows[place]]
            raise self._plugin.fault(f" {what} for agent {agent} in round {t}")
