import numpy as np
import pytest

import fedftrl
from fedftrl.coordinator.local_engine import local_host
from strategies import plan_of
from support import ROOT, local, on

CONGESTION = f"{ROOT}/examples/plugins/congestion.py:Congestion"
SPEC = {
    "rounds": 60,
    "topology": {"kind": "ring", "agents": 3},
    "algorithm": {"name": "adaptive"},
    "faults": [{"kind": "crash", "agents": [1], "rounds": [10, 14]}],
}
BUILT_IN = {"kind": "reactive", "arms": 3, "memory": 5, "tide": 0.1}
BUSY = {"requests": {"rate": [6, 1, 0.3]}}


class Grudge(fedftrl.Environment):
    """The arms that an agent played in the last round lose 1, and the others 0."""

    def __init__(self, site, parameters):
        super().__init__(site, parameters)
        self.last = site.state(site.arms)

    def means(self, t):
        return self.last

    def react(self, t, pulls):
        self.last[:] = pulls > 0


class GrudgeWithItsOwnLaw(Grudge):
    def losses(self, t, arms):
        return self.last[np.arange(len(arms)), arms]


class ReactsInLosses(Grudge):
    react = fedftrl.Environment.react

    def losses(self, t, arms):
        self.last[:] = np.eye(self.site.arms)[arms]
        return np.zeros(len(arms))


class Undeclared(Grudge):
    def react(self, t, pulls):
        self.last = 1.0 * (pulls > 0)


class Spies(Grudge):
    def react(self, t, pulls):
        self.last[:] = pulls.sum(axis=0) > 1


class Payer(fedftrl.Algorithm):
    """It plays at random, and adds up the losses that it sees."""

    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.paid = block.metric("paid")

    def decide(self, t, requests):
        return np.full((len(requests.rows), 3), 1 / 3)

    def learn(self, t, feedback):
        np.add.at(self.paid, feedback.rows, feedback.losses)


class Stop(fedftrl.Watcher):
    def advance(self, done, total, on_best_arm):
        if done == 40:
            raise KeyboardInterrupt


def test_the_adversary_raises_an_arm_by_its_share_of_the_recent_choices():
    environment = {"kind": "reactive", "arms": 3, "memory": 4, "best": 1}
    result = local({"rounds": 30, "topology": {"agents": 1}, "environment": environment})
    recent = np.zeros(3)
    for losses, (arm,) in zip(result.expected_losses, result.actions, strict=True):
        assert losses == pytest.approx(np.array([0.5, 0.3, 0.5]) + 0.3 * recent)
        recent += (np.eye(3)[arm] - recent) / 4
    paid = np.take_along_axis(result.expected_losses, result.actions.astype(int), axis=1)
    best = result.expected_losses.sum(axis=0).min()
    assert result.summary["regret"]["mean"] == pytest.approx(paid.sum() - best)
    assert result.summary["played_mean"] == pytest.approx(paid.mean())


@pytest.mark.parametrize("traffic", [{}, {"requests": {"rate": 1.5}}], ids=["one pull", "traffic"])
@pytest.mark.parametrize("kind", [Grudge, GrudgeWithItsOwnLaw])
def test_the_coordinator_counts_the_losses_that_the_agent_met(kind, traffic):
    spec = {"rounds": 50, "topology": {"agents": 1}, "algorithm": {"name": Payer}} | traffic
    summary = local(spec | {"environment": {"kind": kind, "arms": 3}}).summary
    assert summary["reacts"]
    assert summary["played_mean"] * summary["requests"] == pytest.approx(summary["metrics"]["paid"])
    assert summary["regret"]["dynamic"] > 5


@pytest.mark.parametrize("environment", [BUILT_IN, {"kind": CONGESTION}], ids=["own", "plug-in"])
def test_a_resumed_run_meets_the_same_adversary(environment, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    spec = SPEC | BUSY | {"environment": environment}
    spec = on("local", spec, barrier_every=20, checkpoint_every_s=0)
    with pytest.raises(KeyboardInterrupt):
        fedftrl.run(spec, tmp_path, watcher=Stop())
    resumed, whole = fedftrl.resume(tmp_path), local(spec)
    np.testing.assert_array_equal(resumed.actions, whole.actions)
    assert resumed.summary["regret"] == whole.summary["regret"]


@pytest.mark.ray
@pytest.mark.parametrize(
    "world",
    [
        {"environment": BUILT_IN},
        pytest.param({"environment": {"kind": CONGESTION}} | BUSY, marks=pytest.mark.long),
    ],
    ids=["own", "plug-in"],
)
def test_actors_meet_the_same_adversary_through_a_recovery(shared_ray, world):
    spec = (
        SPEC | world | {"faults": [*SPEC["faults"], {"kind": "kill", "agents": [0], "round": 35}]}
    )
    real = fedftrl.run(on("ray", spec, barrier_every=20, checkpoint_every_s=0, agents_per_actor=2))
    assert real.summary["recoveries"] == 1
    np.testing.assert_array_equal(real.actions, local(spec).actions)


def test_an_agent_that_is_down_shows_the_adversary_no_choice():
    host = local_host(plan_of(on("local", SPEC | {"environment": {"kind": Grudge}})))
    host.play(1, 10)
    assert host.memory["environment"]["0"].sum(axis=1).tolist() == [1, 0, 1]


def test_a_plugin_that_remembers_choices_in_its_losses_is_refused():
    with pytest.raises(fedftrl.InputError, match=r"losses remembers the arms .* react"):
        local(SPEC | {"environment": {"kind": ReactsInLosses}})


def test_the_closing_lines_say_that_the_world_reacted(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    sets = ["environment.kind=reactive", "engine.kind=local", "rounds=20"]
    status, out, err = cli("run", "--out", tmp_path, *(f"--set={each}" for each in sets))
    assert (status, "Reacting  the mean loss was 0." in out, "nan" in err) == (0, True, False)


@pytest.mark.parametrize("kind", [CONGESTION, GrudgeWithItsOwnLaw])
def test_an_adversary_can_conform(kind):
    fedftrl.check_environment(kind, rounds=20)


@pytest.mark.parametrize(
    ("planted", "verdict"),
    [
        (ReactsInLosses, "changes a site.state outside react"),
        (Undeclared, "state that is not declared"),
        (Spies, "a row that reads another row"),
    ],
)
def test_a_planted_fault_in_an_adversary_is_named(planted, verdict):
    with pytest.raises(fedftrl.ConformanceError, match=verdict):
        fedftrl.check_environment(planted, rounds=20)
