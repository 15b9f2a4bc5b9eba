"""Choosing among some arms or for a user, arms that come and go, and each arm's status."""

import json

import networkx as nx
import numpy as np
import pytest
import tomli_w

from fedftrl import Agent, InputError, ManualClock
from fedftrl.live.arms import Arms
from fedftrl.live.policy import Distribution
from fedftrl.live.site_reader import read_site
from fedftrl.live.users import Salt
from live_sites import OPEN, SITE, Network, odds, play, site

MEANS = {"a": 0.3, "b": 0.5, "c": 0.7, "good": 0.1, "bad": 0.9}
NAMES = ["thompson", "adaptive", "fedftrl", "fedexp3", "independent"]


def serve(network, ticks, rates=(6, 2, 2), **options):
    for _ in range(ticks):
        for agent, rate in zip(network.agents.values(), rates, strict=False):
            for choice in [agent.choose(**options) for _ in range(rate)]:
                agent.report(choice.ticket, MEANS[choice.name] + network.random.uniform(-0.1, 0.1))
        network.tick()


def favourite(agent):
    return agent.arms[np.argmax(odds(agent))]


def test_with_the_best_arm_unavailable_it_takes_the_second_best():
    network = Network(**OPEN)
    agent = network.start(0, arms=["c", "a", "b"])
    serve(network, 30)
    choices = [agent.choose(arms=["B", 0]) for _ in range(2000)]
    assert {c.name for c in choices} == {"b", "c"}
    chance = next(c.probability for c in choices if c.name == "b")
    assert np.mean([c.name == "b" for c in choices]) == pytest.approx(chance, abs=0.01)
    assert chance > 0.95
    assert agent.choose(arms=iter(["c"]))[:3] == (0, "c", 1)


@pytest.mark.parametrize("privacy", [OPEN, {}], ids=["open", "private"])
def test_an_arm_that_is_seldom_available_does_not_seem_to_lose_little(privacy):
    network = Network(algorithm={"name": "fedftrl"}, **privacy)
    agent = network.start(0, arms=["a", "c"])
    for _ in range(40):
        serve(network, 4, [10], arms=["a"])
        serve(network, 1, [10])
    assert odds(agent)[0] > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arms": []}, "arms: list at least one"),
        ({"arms": "a"}, "arms: must be a list"),
        ({"arms": 1}, "arms: must be a list"),
        ({"arms": ["a", "bb"]}, "arms: there is no arm bb; did you mean b"),
        ({"arms": [3]}, "there is no arm 3"),
        ({"arms": [True]}, "there is no arm True"),
        ({"arms": [[0]]}, r"there is no arm \[0\]"),
        ({"user": ""}, "user: must be text"),
        ({"user": 0.5, "arms": [0]}, "user: must be text"),
    ],
)
def test_a_bad_request_is_refused_and_is_no_choice(options, message):
    agent = Agent(SITE, clock=ManualClock())
    agent.choose(arms=[1])
    with pytest.raises(InputError, match=message):
        agent.choose(**options)
    assert agent.status()["choices"] == 1
    assert agent._worker.policy.withheld().tolist() == [1, 0, 1]


def test_a_user_gets_one_arm_at_every_site_whatever_the_order_of_its_arms(tmp_path):
    network = Network()
    one = network.start(0, [1], arms=SITE["arms"], state=tmp_path)
    other = network.start(1, [0], arms=SITE["arms"][::-1])
    network.play(8, [], [0, 0])
    users = [f"user-{n}" for n in range(200)]
    names = [one.choose(user=user).name for user in users]
    assert names == [other.choose(user=user).name for user in users]
    assert set(names) == set(SITE["arms"])
    fewer = [one.choose(["a", "b"], user).name for user in users]
    assert all(new == old for new, old in zip(fewer, names, strict=True) if old in ("a", "b"))
    one.report(one.choose(user="user-7").ticket, 0.5)
    one.close()
    assert not any(b"user-" in path.read_bytes() for path in tmp_path.iterdir())


def test_users_follow_the_probabilities_and_few_move_when_those_do():
    def arms_of_users(x):
        distribution = Distribution(Arms("abcd"), np.array(x))
        return np.array([distribution.arm_of(salt.user(user)) for user in range(4000)])

    salt = Salt(read_site(SITE | {"salt": ""}), None)
    before, after = arms_of_users([0.4, 0.3, 0.3, 0]), arms_of_users([0.5, 0.25, 0.25, 0])
    assert np.bincount(before) / 4000 == pytest.approx([0.4, 0.3, 0.3], abs=0.025)
    assert set(after[after != before]) == {0}
    assert np.mean(after != before) == pytest.approx(0.1, abs=0.015)  # no rule could move fewer


class Files(Network):
    """Three sites on a path, whose files can be edited."""

    def __init__(self, folder, **keys):
        super().__init__()
        self.folder, self.keys = folder, keys
        for number in range(3):
            self.start_from(number, self.write(number, ["a", "b", "c"]))

    def write(self, number, arms):
        path = self.folder / f"{number}.toml"
        path.write_text(tomli_w.dumps(site(number, nx.path_graph(3)[number], arms, **self.keys)))
        return path


@pytest.mark.parametrize(
    "keys",
    [
        OPEN,
        OPEN | {"algorithm": {"name": "adaptive"}},
        *(
            pytest.param(OPEN | {"algorithm": {"name": n}}, marks=pytest.mark.long)
            for n in NAMES[2:]
        ),
        pytest.param({}, marks=pytest.mark.long),
    ],
    ids=str,
)
@pytest.mark.slow
def test_arms_are_added_and_removed_one_running_site_at_a_time(tmp_path, keys):
    network, slower = Files(tmp_path, **keys), 1 if keys else 4
    agents = network.agents.values()
    serve(network, 80 * slower)
    late = network.agents[0].choose(arms=["c"])
    for number in 2, 0, 1:
        network.write(number, ["bad", "b", "a"])
        serve(network, 40 * slower)
        assert network.agents[number].arms == ("bad", "b", "a")
        assert [favourite(agent) for agent in agents] == ["a"] * 3
        states = [n["state"] for agent in agents for n in agent.status()["neighbours"]]
        assert states == ["linked"] * 4
    network.agents[0].report(late.ticket, 0.7)
    for number in range(3):
        network.write(number, ["bad", "b", "a", "good"])
        serve(network, 20 * slower)
    assert [favourite(agent) for agent in agents] == ["good"] * 3
    assert [agent.status()["troubles"] for agent in agents] == [[]] * 3


@pytest.mark.parametrize("dead", [False, True])
def test_a_linked_site_goes_on_with_fewer_arms_whether_or_not_its_neighbour_answers(tmp_path, dead):
    network = Files(tmp_path, **OPEN)
    serve(network, 10)
    if dead:
        network.stop(1)
    network.write(0, ["c", "b"])
    serve(network, 30)
    agent = network.agents[0]
    assert (agent.arms, favourite(agent)) == (("c", "b"), "b")
    assert agent.status()["neighbours"][0]["state"] == ("silent" if dead else "linked")


@pytest.mark.parametrize("name", NAMES)
def test_what_was_learnt_of_the_other_arms_stays(tmp_path, name):
    network = Network(algorithm={"name": name}, state=tmp_path, **OPEN)
    agent = network.start(0, arms=["c", "a", "b"])
    serve(network, 40)
    before = {key: agent.choose(["a", "b"], key)[1:3] for key in range(300)}
    network.stop(0)
    agent = network.start(0, arms=["B", "good", "a"])
    for key, (name, probability) in before.items():
        choice = agent.choose(["a", "b"], key)
        assert choice.name.lower() != name or choice.probability == pytest.approx(
            probability, abs=0.05
        )
    assert agent.choose(["a", "b"], 0).name.lower() == before[0][0]
    assert 0.1 < odds(agent)[1] < 0.9


def test_a_site_without_reports_shows_the_networks_estimates():
    network = Network(arms=["b", "a"], **OPEN)
    _, idle = network.start_all(nx.path_graph(2))
    json.dumps(idle.status(), allow_nan=False)
    serve(network, 60, [10])
    status = idle.status()
    for arm in status["arms"]:
        low, high = arm["interval"]
        assert low - 0.02 < MEANS[arm["name"]] < high + 0.02 < low + 0.3
        assert (low < arm["estimate"] < high, arm["reports"]) == (True, 0)
    assert (status["estimates"], status["arms"][1]["chance_best"] > 0.99) == ("network", True)


def test_an_algorithm_without_beliefs_shows_the_sites_own_reports():
    clock = ManualClock()
    agent = Agent(SITE | {"algorithm": {"name": "fedftrl"}}, clock=clock)
    play(agent, clock, 3, 100)
    clock.advance(0.5)
    status = agent.status()
    assert [arm["estimate"] for arm in status["arms"]] == pytest.approx([0.2, 0.5, 0.8])
    assert [arm["reports"] for arm in status["arms"]] == [arm["choices"] for arm in status["arms"]]
    assert (status["estimates"], status["arms"][0]["chance_best"] > 0.9) == ("site", True)
