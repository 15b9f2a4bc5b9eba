import math
import random
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import beta

import fedftrl
from fedftrl.agents.algorithm import Block, Feedback, World
from fedftrl.agents.privacy import local as privacy
from fedftrl.agents.privacy.local import LocalNoise
from fedftrl.base.packing import pack, restore, unpack
from fedftrl.coordinator.barriers import Watcher
from support import local, on

SPEC = {
    "rounds": 60,
    "topology": {"kind": "path", "agents": 2},
    "environment": {"arms": 3},
    "privacy": {"epsilon": 1.0},
}
LOSSES = np.array([0, 0.25, 0.5, 0.75, 1])
ROWS, ROUNDS = 500, 400


def local_noise(rows, epsilon):
    world = World(rows, len(LOSSES), ROUNDS, 1, 0.0)
    return LocalNoise(Block(world, np.arange(rows), None), epsilon)


@pytest.fixture
def secrets(monkeypatch):
    """Seeded secrets, in this process only, so that the statistics are the same in every run."""
    monkeypatch.setattr(privacy, "os", SimpleNamespace(urandom=random.Random(0).randbytes))


def outputs(stream, arm, rounds=ROUNDS):
    arms = np.full(ROWS, arm)
    feedback = Feedback(np.arange(ROWS), arms, np.ones(ROWS), LOSSES[arms])
    return np.array([stream.hide(t, feedback).losses for t in range(1, rounds + 1)])


def test_each_of_an_agents_many_outcomes_has_its_own_noise(secrets):
    noise, same = local_noise(2, 1e-9), np.zeros(20_000, dtype=np.int64)
    feedback = Feedback(np.arange(20_000) % 2, same, same + 1.0, same + 0.5)
    first, second = (2 * noise.hide(1, feedback).losses - 1 for _ in range(2))
    assert max(abs((first * second).mean()), abs((first[2:] * first[:-2]).mean())) < 0.03


def privacy_loss(stream):
    """Bounds on the largest log ratio of an output's chances under two losses.

    They come from Clopper–Pearson intervals, each wrong with probability 10⁻⁶ at most.
    """
    n = ROWS * ROUNDS
    ones = np.array([outputs(stream, arm).sum() for arm in range(len(LOSSES))])
    counts = np.array([ones, n - ones])
    low = beta.ppf(1e-6, counts.clip(1e-9), n - counts + 1).clip(1e-300)
    high = beta.ppf(1 - 1e-6, counts + 1, (n - counts).clip(1e-9))
    return np.log(low.max(1) / high.min(1)).max(), np.log(high.max(1) / low.min(1)).max()


@pytest.mark.parametrize("epsilon", [0.25, 1.0, 3.0])
def test_an_output_is_at_most_e_to_the_epsilon_times_likelier_under_another_loss(secrets, epsilon):
    least, most = privacy_loss(local_noise(ROWS, epsilon))
    assert epsilon - 0.1 < least <= epsilon <= most < epsilon + 0.1


@pytest.mark.parametrize("spent", [1.05, 2.0])
def test_those_statistics_catch_a_mechanism_that_spends_too_much(secrets, spent):
    assert privacy_loss(local_noise(ROWS, spent))[0] > 1.0


def test_outputs_are_bits_whose_means_keep_the_order_of_the_losses(secrets):
    stream = local_noise(ROWS, 1.0)
    drawn = np.array([outputs(stream, arm, 100) for arm in range(len(LOSSES))])
    assert set(np.unique(drawn)) == {0, 1}
    assert drawn.mean(axis=(1, 2)) == pytest.approx(0.5 + math.tanh(0.5) * (LOSSES - 0.5), abs=0.01)


def test_noise_is_independent_between_rounds_agents_and_arms(secrets):
    stream = local_noise(ROWS, 1e-9)
    signs = 2 * outputs(stream, 0, 600) - 1
    pairs = [
        (signs[1:], signs[:-1]),
        (signs[256:], signs[:-256]),
        (signs[:, 1:], signs[:, :-1]),
        (signs, 2 * outputs(stream, 1, 600) - 1),
    ]
    assert all(abs((one * other).mean()) < 0.01 for one, other in pairs)


@pytest.mark.parametrize("epsilon", [50.0, 1e300])
def test_no_epsilon_makes_an_output_impossible(epsilon):
    flip = local_noise(1, epsilon)._flip
    assert 0 < flip < 1 - flip < 1


def test_a_checkpoint_brings_back_the_noise(secrets):
    first, second = local_noise(ROWS, 1.0), local_noise(ROWS, 1.0)
    assert (outputs(first, 2, 5) != outputs(second, 2, 5)).any()
    restore(second.memory(), unpack(pack(first.memory())))
    assert (outputs(first, 2, 5) == outputs(second, 2, 5)).all()


def test_the_noise_comes_from_the_system_and_not_from_the_seed(monkeypatch):
    assert (local(SPEC).actions != local(SPEC).actions).any()
    monkeypatch.setattr(privacy, "os", SimpleNamespace(urandom=bytes))
    assert (local(SPEC).actions == local(SPEC).actions).all()


ECHO = """
import fedftrl

class Echo(fedftrl.Algorithm):
    '''Plays the bit that it saw last, and writes down each one, replayed rounds included.'''

    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.bit = block.state(dtype=int)

    def choose(self, t):
        return self.bit.copy()

    def observe(self, t, arms, losses):
        self.bit[:] = losses
        with open(__file__ + ".log", "a") as log:
            log.writelines(f"{v} {t} {loss}\\n" for v, loss in zip(self.block.agents, losses))
"""


@pytest.fixture
def echo(tmp_path):
    (tmp_path / "echo.py").write_text(ECHO)
    spec = SPEC | {"algorithm": {"name": f"{tmp_path}/echo.py:Echo"}}
    return spec, lambda: np.loadtxt(tmp_path / "echo.py.log")


def assert_replayed_alike(seen):
    assert set(seen[:, 2]) == {0, 1}
    assert len(seen) >= 2 * (60 + 39)
    assert len(np.unique(seen, axis=0)) == 2 * 60


def test_the_seed_changes_no_noise(echo, monkeypatch):
    monkeypatch.setattr(privacy, "os", SimpleNamespace(urandom=bytes))
    spec = echo[0] | {"environment": {"means": [[0.5, 0.5]] * 2, "noise": 0}}
    assert (local(spec).actions == local(spec | {"seed": 1}).actions).all()


@pytest.mark.ray
def test_a_recovered_agent_repeats_its_noise(shared_ray, echo):
    spec, seen = echo
    kill = {"faults": [{"kind": "kill", "agents": [1], "round": 40}]}
    result = fedftrl.run(on("ray", spec | kill, checkpoint_every_s=1e6))
    assert result.summary["recoveries"] == 1
    assert_replayed_alike(seen())


def test_a_resumed_run_repeats_its_noise(echo, tmp_path):
    class Interrupts(Watcher):
        def advance(self, done, total, on_best_arm):
            raise KeyboardInterrupt

    spec, seen = echo
    with pytest.raises(KeyboardInterrupt):
        fedftrl.run(on("local", spec, barrier_every=40), tmp_path / "run", watcher=Interrupts())
    fedftrl.resume(tmp_path / "run")
    assert_replayed_alike(seen())
    assert not (tmp_path / "run/checkpoints").exists()


@pytest.mark.parametrize("epsilon", ["0", "-1", "nan", "inf"])
def test_an_epsilon_that_is_not_a_positive_number_is_refused(cli, tmp_path, epsilon):
    status, _, error = cli("run", "--set", f"privacy.epsilon={epsilon}", "--out", tmp_path)
    assert status == 2
    assert error.startswith("error: --set privacy.epsilon: must be ")
    assert error.count("\n") == 1
