"""Sites on a test clock. Three of the five would prefer arm 0 alone, and arm 1 is best for all."""

import heapq

import networkx as nx
import numpy as np
import pytest
from scipy import stats

from live_sites import Network, share
from strategies import plan_of
from support import local

pytestmark = pytest.mark.slow

MEANS = [[0.3, 0.4, 0.8]] * 3 + [[0.8, 0.2, 0.7]] * 2 + [[0.5, 0.5, 0.5]]
CHANGED = [[first, last, middle] for first, middle, last in MEANS]
RATES = [3, 3, 3, 0.3, 0.3, 1]
RING = nx.cycle_graph(5)


class Careless(Network):
    """Reports come up to 30 ticks late, and a tenth never come."""

    def __init__(self, seed):
        super().__init__(seed)
        self.due = []

    def report(self, number, ticket, loss):
        if self.random.random() >= 0.1:
            heapq.heappush(
                self.due, (self.ticks + self.random.randint(0, 30), number, ticket, loss)
            )

    def tick(self):
        while self.due and self.due[0][0] <= self.ticks:
            _, number, ticket, loss = heapq.heappop(self.due)
            if number in self.agents:
                self.agents[number].report(ticket, loss)
        super().tick()


def least_share(network, arm, means, ticks=300):
    return min(share(arms, arm) for arms in network.play(ticks, means, RATES).values())


@pytest.mark.parametrize(
    "keys",
    [
        {},
        pytest.param({"algorithm": {"name": "fedftrl"}}, marks=pytest.mark.long),
        pytest.param({"messages": {"every": 4, "bits": 8}}, marks=pytest.mark.long),
        pytest.param({"privacy": {"epsilon": 4.0}}, marks=pytest.mark.long),
    ],
    ids=str,
)
def test_quiet_sites_count_equally_and_all_follow_a_change(keys):
    network = Careless(1)
    network.start_all(RING, memory_ticks=1500, **keys)
    network.play(900, MEANS, RATES)
    assert least_share(network, 1, MEANS) >= 0.9
    network.play(1500, CHANGED, RATES)
    assert least_share(network, 2, CHANGED) >= 0.9


def test_an_agent_alone_learns_its_own_best_arm():
    network = Network()
    network.start(0, [1, 4])
    network.play(300, MEANS)
    assert share(network.play(100, MEANS)[0], 0) >= 0.9


def test_sites_agree_through_a_restart_a_departure_and_an_arrival(tmp_path):
    network = Careless(2)
    keys = {"memory_ticks": 1000}
    graph = nx.wheel_graph(6)
    for n in range(5):
        network.start(n, graph[n], state=tmp_path / str(n), **keys)
    network.play(400, MEANS, RATES)
    network.stop(3)
    network.stop(2)
    network.play(100, MEANS, RATES)
    network.start(3, graph[3], state=tmp_path / "3", **keys)
    network.start(5, graph[5], **keys)
    assert least_share(network, 1, MEANS) >= 0.9
    network.play(900, CHANGED, RATES)
    assert least_share(network, 2, CHANGED) >= 0.9
    assert [agent.status()["sites"] for agent in network.agents.values()] == [5] * 5


@pytest.mark.parametrize("messages", [{}, {"bits": 4}, {"top": 2, "bits": 32}], ids=str)
def test_a_newcomer_knows_the_best_arm_before_its_first_choice_and_upsets_nobody(messages):
    network, means = Network(), [[0.6] * 7 + [0.3]] * 3
    keys = {"arms": 8, "messages": messages}
    old = network.start(0, [1], **keys), network.start(1, [0, 2], **keys)
    network.play(500, means)
    agents = *old, network.start(2, [1], **keys)
    for _ in range(4):
        network.tick()
    for _ in range(100):
        assert min(agent.status()["arms"][7]["probability"] for agent in agents) > 0.93
        network.play(1, means)


def test_a_site_without_reports_follows_the_others_and_an_idle_network_forgets_nothing():
    network = Network()
    busy, idle = network.start_all(nx.path_graph(2), memory_ticks=200)
    network.play(300, MEANS, [1, 0])
    assert (busy.status()["counts"], idle.status()["counts"]) == (True, False)
    network.play(50, MEANS, [0, 0])
    before = idle.status()
    network.play(1000, MEANS, [0, 0])
    assert idle.status()["age"] == before["age"]
    assert idle.status()["arms"][0]["probability"] > 0.9


def test_a_site_that_misses_ticks_counts_in_full():
    network = Network()
    agent = network.start(0)
    for _ in range(50):
        agent.report(agent.choose().ticket, 0.5)
        network.clock.advance(0.5)
    assert agent.status()["age"] == 1 + 49 * 5


def test_a_report_is_weighted_by_the_probability_at_the_time_of_its_choice():
    network = Network()
    agent = network.start(0, arms=2, algorithm={"name": "fedftrl"})
    early = agent.choose()
    network.play(200, [[0.9, 0.1]])
    (mass,) = agent._worker.learner.masses
    before = mass.value
    agent.report(early.ticket, 0.25)
    network.tick()
    assert early.probability == 0.5
    assert (mass.value - before)[early.arm] == pytest.approx(0.25 / 0.5)


@pytest.mark.parametrize("name", ["adaptive", "fedftrl"])
def test_after_a_hundred_million_ticks_sums_are_bounded_and_a_change_is_followed(name):
    """The clock jumps, and the sessions' totals and counts are put where they end."""
    network = Network()
    agents = network.start_all(nx.path_graph(2), memory_ticks=500, algorithm={"name": name})
    means = [[0.3, 0.4, 0.8], [0.8, 0.2, 0.7]]
    network.play(1500, means)
    learner = agents[0]._worker.learner
    size = learner.masses[0].value.max()
    network.clock.now += 1e8 * 0.1
    for agent in agents:
        agent._worker.learner.age += 10**8
    network.play(20, means)
    sessions = [link.session for a in agents for link in a._worker.neighbourhood.links.values()]
    network.flying.clear()
    for session in sessions:
        session.t = 2**24 - 700
        for carrier in session._carriers:
            for totals in carrier.sent, carrier.received:
                totals += np.append(np.full(totals.size - 1, size), 1) * 2**23
    network.play(900, [[m[0], m[2], m[1]] for m in means])
    assert learner.ticks > 10**8
    assert agents[0]._worker.neighbourhood.links["s1"].session.t < 300
    assert learner.masses[0].value.max() < 2 * size
    assert agents[0].status()["arms"][2]["probability"] > 0.9


def regrets(name, agents, arms, rounds, seed):
    """Of the engine, and of live agents that meet the same losses."""
    spec = {
        "rounds": rounds,
        "seed": seed,
        "topology": {"agents": agents},
        "environment": {"arms": arms},
        "algorithm": {"name": name} | ({"records": "averaged"} if name == "fedftrl" else {}),
    }
    plan, network = plan_of(spec), Network(seed)
    graph, losses = plan.network.graph, plan.global_losses
    algorithm = {"name": name, "diameter": plan.world.diameter, "sigma2": plan.world.sigma2}
    neighbours = dict(enumerate(np.split(graph.neighbours, graph.starts[1:-1])))
    sites = network.start_all(neighbours, arms=arms, algorithm=algorithm)
    stream, regret = plan.environment.stream(plan.everyone), 0
    for t in range(1, rounds + 1):
        choices = [site.choose() for site in sites]
        chosen = np.array([choice.arm for choice in choices])
        for site, choice, loss in zip(sites, choices, stream.observe(t, chosen), strict=True):
            site.report(choice.ticket, loss)
        regret += losses[t - 1, chosen].mean() - losses[t - 1, plan.best_arm]
        network.tick()
    return local(spec).summary["regret"]["mean"], regret


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("adaptive", (4, 5, 120)),
        pytest.param("adaptive", (9, 10, 1000), marks=pytest.mark.long),
        pytest.param("fedftrl", (9, 10, 1000), marks=pytest.mark.long),
    ],
    ids=str,
)
def test_with_one_choice_a_tick_regret_is_that_of_the_engine(name, sizes):
    engine, live = np.array([regrets(name, *sizes, seed) for seed in range(30)]).T
    half = stats.t.ppf(0.975, 29) * stats.sem([engine, live], axis=1)
    print(f"engine {engine.mean():.2f} ± {half[0]:.2f}, live {live.mean():.2f} ± {half[1]:.2f}")
    assert abs(live.mean() - engine.mean()) <= half[0]
