"""Records one channel's waves (exact sums on a tree), and gives each agent what it saw of them."""

import numpy as np

from fedftrl.agents.channels import Channel, Sum
from fedftrl.agents.gossip.carriers.exact import Waves
from fedftrl.agents.privacy.masks import Handshake
from fedftrl.audits.view import Timetable, WavesHeard
from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.links import Links
from fedftrl.topology.tree import Tree


class WaveLog:
    def __init__(self, channel: Channel, waves: Waves, rounds: int, trees: tuple[Tree, ...]):
        self._channel, self._waves, self._trees = channel, waves, trees
        self._firsts = np.array([tree.first for tree in trees])
        agents, width = channel.value.shape
        self._said = waves.part.said[:-1].reshape(2, agents, -1)[..., : 1 + width]
        self._parts: dict[int, Ints] = {}
        """By wave, what each agent sent up and down. An unsent message has the wave number 0."""
        self._numbers = np.zeros((2, agents), dtype=np.int64)
        self._asked, self._answered = np.zeros((2, agents), dtype=np.int64)
        self._waiting = np.ones((rounds, agents), dtype=bool)
        """Whether a round's additions are yet to go into a wave, or into a sum that is asked."""
        self._in_ask = np.zeros_like(self._waiting)
        self._carried = np.zeros((2, rounds, agents), dtype=np.int64)
        self._values: list[Floats] = [channel.value[0].copy()]
        self._held = np.zeros((rounds + 1, agents), dtype=np.int64)
        self._noise = np.zeros(rounds)

    def close(self, t: int) -> None:
        numbers, channel = self._said[..., 0].copy(), self._channel
        for way, agent in np.argwhere(numbers != self._numbers).tolist():
            parts = self._parts.setdefault(numbers[way, agent], np.zeros_like(self._said))
            parts[way, agent] = self._said[way, agent]
        joined = numbers.max(axis=0) > self._numbers.max(axis=0)
        told, self._numbers = numbers[1] != self._numbers[1], numbers
        opening = np.isin(numbers.max(axis=0), self._firsts[1:])
        if isinstance(channel, Sum):
            for agent in np.flatnonzero(channel.asked > self._asked).tolist():
                self._in_ask[:t, agent], self._waiting[:t, agent] = self._waiting[:t, agent], False
            self._enter(self._in_ask[:t], joined & ~opening)
            told, self._noise[t - 1] = channel.answered > self._answered, channel.noise_variance
            self._asked[:], self._answered[:] = channel.asked, channel.answered
        else:
            self._enter(self._waiting[:t], joined)
            self._take_back(t, told & opening)
        self._held[t] = self._held[t - 1]
        if told.any():
            values, places = np.unique(channel.value[told], axis=0, return_inverse=True)
            known = len(values) == 1 and np.array_equal(values[0], self._values[-1])
            if not known or isinstance(channel, Sum):
                self._values.extend(values)
            self._held[t, told] = len(self._values) - len(values) + places.ravel()

    def _enter(self, due: Bools, joined: Bools) -> None:
        for agent in np.flatnonzero(joined):
            rounds, (first, last) = np.flatnonzero(due[:, agent]), self._carried[..., agent]
            last[rounds], due[rounds, agent] = self._numbers[:, agent].max(), False
            first[rounds] = np.where(first[rounds], first[rounds], last[rounds])

    def _take_back(self, t: int, settled: Bools) -> None:
        """Additions that were in an abandoned wave wait for the next one."""
        for agent in np.flatnonzero(settled):
            assert self._waves.history is not None
            waves, counted = self._carried[1, :t, agent], self._waves.history.held[agent]
            trees = self._firsts.searchsorted(waves, side="right") - 1
            self._waiting[:t, agent] |= waves > counted[-len(self._firsts) :][trees]

    def timetable(self, up: Bools) -> Timetable:
        numbers = np.array(sorted(self._parts), dtype=np.int64)
        trees = self._firsts.searchsorted(numbers, side="right") - 1
        first, last = np.where(up & (self._carried > 0), numbers.searchsorted(self._carried), -1)
        values, held = np.array(self._values), self._held[:-1]
        return Timetable(numbers, trees, first, last, values, held, self._noise)

    def heard_by(
        self, agent: int, timetable: Timetable, links: Links, handshake: Handshake | None
    ) -> WavesHeard:
        """A part that a child sent counts as heard, even if it was lost."""
        numbers, width = timetable.numbers, self._channel.value.shape[1]

        def table(way: int, sender: int, heard: Bools | bool = True) -> Ints:
            parts = np.array([self._parts[n][way, sender] for n in numbers], dtype=np.int64)
            parts = parts.reshape(-1, 1 + width)
            missing = ~((parts[:, 0] > 0) & heard)
            return np.ma.array(parts[:, 1:], mask=missing[:, None].repeat(width, axis=1))

        subtrees, masks = {agent: table(0, agent)}, {}
        for other in links.neighbours[links.owners == agent].tolist():
            is_child = np.array([tree.parents[other] == agent for tree in self._trees])
            if is_child.any():
                subtrees[other] = table(0, other, is_child[timetable.trees])
        if handshake is not None and (own := self._waves.masks) is not None:
            for key in np.flatnonzero(handshake.rows == agent).tolist():
                runs = range(numbers.max(initial=0) // len(own.of_key(key, 0)) + 1)
                other = int(links.neighbours[handshake.keyed[key]])
                masks[other] = np.concatenate([own.of_key(key, run) for run in runs])[numbers]
        return WavesHeard(self._waves.resolution, timetable, subtrees, table(1, agent), masks)
