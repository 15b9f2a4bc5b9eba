import itertools
import os
import random
import time
from dataclasses import dataclass, make_dataclass

import numpy as np
import pytest

import fedftrl
from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.conformance import ConformanceError
from support import ROOT

pytestmark = pytest.mark.slow

ROW = "has a row that reads another row"
RANDOM = "has randomness that is not keyed"
STATE = "has state that is not declared"

CALLS = []


class Sound(fedftrl.Algorithm):
    """Each planted fault replaces `nudge`, which is added to the scores."""

    @dataclass(frozen=True)
    class Parameters:
        rate: float = 0.1

    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.pulls = block.state(block.world.arms)
        self.total = block.average(block.world.arms)
        self.begin()

    def begin(self):
        pass

    def nudge(self, t):
        return 0

    def choose(self, t):
        scores = self.total.value + self.nudge(t)
        weights = np.exp(-self.parameters.rate * (scores - scores.min(axis=1, keepdims=True)))
        self.x = weights / weights.sum(axis=1, keepdims=True)
        return self.block.sample(t, self.x)

    def observe(self, t, arms, losses):
        self.pulls[self.block.rows, arms] += 1
        self.total.add_at(arms, losses)


class MeanOverAgents(Sound):
    def nudge(self, t):
        return self.pulls.mean(axis=0)


class ForgottenAxis(Sound):
    """The shift cancels, but for rounding."""

    def nudge(self, t):
        return -self.total.value.max()


class AnyAgent(Sound):
    def nudge(self, t):
        return self.pulls * (self.pulls > 20).any()


class FirstRowsDice(Sound):
    def nudge(self, t):
        return self.pulls * self.block.dice.uniform(t, "nudge")[0]


class RowForAgent(Sound):
    def nudge(self, t):
        return self.pulls * self.block.rows[:, None]


class BlockSizeForAgents(Sound):
    def nudge(self, t):
        return self.pulls / len(self.block.agents)


class AgentForRow(Sound):
    def nudge(self, t):
        return self.pulls[self.block.agents]


class RecordOfOthers(Sound):
    def begin(self):
        self.flood = self.block.records(into=self.total)

    def observe(self, t, arms, losses):
        self.flood.make(arms, np.roll(losses, 1))


class GlobalNumPy(Sound):
    def nudge(self, t):
        return np.random.random(self.pulls.shape)


class ReseededGlobal(Sound):
    def nudge(self, t):
        np.random.seed(t)
        return np.random.random(self.pulls.shape)


class RareDraw(Sound):
    def nudge(self, t):
        return self.pulls * (random.random() < 1e-9)


class SeededGenerator(Sound):
    def begin(self):
        self.rng = np.random.default_rng(0)

    def nudge(self, t):
        return self.rng.random(self.pulls.shape)


class FreshGenerator(Sound):
    def nudge(self, t):
        return np.random.default_rng().random(self.pulls.shape)


class SeededByRound(Sound):
    def nudge(self, t):
        return np.random.default_rng(t).random(self.pulls.shape)


class DeafToTheSeed(Sound):
    def choose(self, t):
        return np.array([np.random.default_rng([t, v]).integers(4) for v in self.block.agents])


class SystemEntropy(Sound):
    def begin(self):
        self.taste = np.frombuffer(os.urandom(4), np.uint8)

    def nudge(self, t):
        return self.taste


class Clock(Sound):
    def nudge(self, t):
        return self.pulls * (time.time_ns() % 10**9 / 10**9)


class OwnArray(Sound):
    def begin(self):
        self.seen = np.zeros(self.pulls.shape)

    def nudge(self, t):
        self.seen += self.pulls / 100
        return self.seen


class Rebound(Sound):
    def observe(self, t, arms, losses):
        self.pulls = self.pulls + np.eye(4)[arms]


class CounterForLater(Sound):
    def begin(self):
        self.steps = 0

    def nudge(self, t):
        self.steps += 1
        return self.pulls * (self.steps > 5000)


class LastRoundsArms(Sound):
    def nudge(self, t):
        return np.eye(4)[self.last] if t > 1 else 0

    def observe(self, t, arms, losses):
        self.last = arms


class OpaqueCounter(Sound):
    def begin(self):
        self.ticks = itertools.count()

    def nudge(self, t):
        return self.pulls * (next(self.ticks) % 2)


class ClassAttribute(Sound):
    shared = np.zeros(4)

    def nudge(self, t):
        self.shared[t % 4] += 1
        return self.shared


class ModuleList(Sound):
    def nudge(self, t):
        CALLS.append(t)
        return self.pulls * (len(CALLS) % 3)


class MutableDefault(Sound):
    def nudge(self, t, rounds=[]):  # noqa: B006
        rounds.append(t)
        return self.pulls / len(rounds)


@pytest.mark.parametrize(
    ("planted", "verdict", "clue"),
    [
        (MeanOverAgents, ROW, "other agents' inputs"),
        (ForgottenAxis, ROW, "x changes"),
        (AnyAgent, ROW, "other agents' inputs"),
        (FirstRowsDice, ROW, "other agents' inputs"),
        (RowForAgent, ROW, "alone in its block"),
        (BlockSizeForAgents, ROW, "alone in its block"),
        (AgentForRow, ROW, "IndexError"),
        (RecordOfOthers, ROW, "the record changes"),
        (GlobalNumPy, RANDOM, "np.random"),
        (ReseededGlobal, RANDOM, "np.random"),
        (RareDraw, RANDOM, "the global random"),
        (SeededGenerator, RANDOM, "self.rng"),
        (FreshGenerator, RANDOM, "played twice"),
        (SeededByRound, RANDOM, "alone in its block"),
        (DeafToTheSeed, RANDOM, "the seed does not reach"),
        (SystemEntropy, RANDOM, "played twice"),
        (Clock, RANDOM, "played twice"),
        (OwnArray, STATE, "self.seen"),
        (Rebound, STATE, "self.pulls"),
        (CounterForLater, STATE, "self.steps"),
        (LastRoundsArms, STATE, "self.last"),
        (OpaqueCounter, STATE, "after a recovery"),
        (ClassAttribute, STATE, "ClassAttribute.shared"),
        (ModuleList, STATE, "CALLS"),
        (MutableDefault, STATE, "a default of MutableDefault.nudge"),
    ],
)
def test_a_planted_fault_in_an_algorithm_is_named(planted, verdict, clue):
    with pytest.raises(ConformanceError) as failure:
        fedftrl.check_algorithm(planted)
    assert f"test_conformance.py: {planted.__name__} {verdict}: " in str(failure.value)
    assert clue in str(failure.value)


class Scratch(Sound):
    def nudge(self, t):
        self.latest = self.pulls / t
        return self.latest


class ViewOfState(Sound):
    def begin(self):
        self.first_arm = self.pulls[:, :1]
        self.taste = self.block.dice.fixed(4)

    def nudge(self, t):
        return self.first_arm * self.taste + self.block.agents[:, None]


class GeneratorFromTheDice(Sound):
    def nudge(self, t):
        seeds = (self.block.dice.uniform(t, "beta") * 2**52).astype(int)
        return np.array([np.random.default_rng(seed).beta(1, 2, 4) for seed in seeds])


class MatrixProduct(Sound):
    def nudge(self, t):
        return self.total.value @ np.cos(np.arange(16).reshape(4, 4)) / 100


@pytest.mark.parametrize(
    "sound", [Sound, Scratch, ViewOfState, GeneratorFromTheDice, MatrixProduct]
)
def test_what_only_looks_like_a_fault_passes(sound):
    fedftrl.check_algorithm(sound, rounds=30)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [*((name, {}) for name in ALGORITHMS), ("fedftrl", {"rates": "paper"})],
)
@pytest.mark.parametrize("rounds", [12, pytest.param(100, marks=pytest.mark.long)])
def test_every_built_in_algorithm_conforms(name, parameters, rounds):
    fedftrl.check_algorithm(ALGORITHMS[name], parameters, rounds=rounds)


def test_the_tutorials_files_conform():
    fedftrl.check_algorithm(f"{ROOT}/examples/plugins/gossip_greedy.py:GossipGreedy")
    fedftrl.check_environment(f"{ROOT}/examples/plugins/tides.py:Tides", {"period": 7})


class Centred(fedftrl.Environment):
    def means(self, t):
        tastes = self.site.dice.fixed(self.site.arms)
        return 0.5 + (tastes - tastes.mean(axis=0)) / 2


class NoisyLosses(fedftrl.Environment):
    def means(self, t):
        return np.full((len(self.site.agents), self.site.arms), 0.5)

    def losses(self, t, arms):
        return np.random.default_rng().random(len(arms))


class Drifting(fedftrl.Environment):
    level = 0.9

    def means(self, t):
        self.level *= 0.99
        return np.full((len(self.site.agents), self.site.arms), self.level)


@pytest.mark.parametrize(
    ("planted", "verdict"), [(Centred, ROW), (NoisyLosses, RANDOM), (Drifting, STATE)]
)
def test_a_planted_fault_in_an_environment_is_named(planted, verdict):
    with pytest.raises(ConformanceError, match=verdict):
        fedftrl.check_environment(planted)


def test_a_fault_is_found_in_a_file_too(tmp_path):
    source = (ROOT / "examples/plugins/gossip_greedy.py").read_text()
    planted = tmp_path / "mine.py"
    planted.write_text(source.replace("block.state(arms)", "np.zeros((len(block.rows), arms))", 1))
    with pytest.raises(ConformanceError, match=rf"mine\.py: GossipGreedy {STATE}: .*self\.pulls"):
        fedftrl.check_algorithm(f"{planted}:GossipGreedy")


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (dict, {}, "give a class that extends fedftrl.Algorithm"),
        (Sound, {"parameters": {"rat": 1}}, "parameters.rat: unknown key; did you mean rate?"),
        (Sound, {"parameters": {"rate": "high"}}, "parameters.rate: must be a number"),
        (Sound, {"agents": 1}, "agents: must be a whole number, at least 2"),
    ],
)
def test_a_check_that_cannot_be_made_is_refused(given, options, message):
    with pytest.raises(fedftrl.InputError, match=message):
        fedftrl.check_algorithm(given, **options)


def test_a_parameter_that_the_spec_already_has_is_refused():
    class Clash(Sound):
        Parameters = make_dataclass("Parameters", [("diameter", int, 1)])

    with pytest.raises(fedftrl.InputError, match="cannot have a field diameter"):
        fedftrl.check_algorithm(Clash)
