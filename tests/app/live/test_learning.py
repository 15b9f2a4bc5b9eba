"""Sites on a test clock. Three of the five would prefer arm 0 alone, and arm 1 is best for all."""

import heapq

import networkx as nx
import numpy as np
import pytest
from scipy import stats

from fedftrl.environments.traffic import Traffic
from live_sites import ADAPTIVE, EACH_ALGORITHM, OPEN, Network, odds, share
from strategies import plan_of
from support import ROOT, local

pytestmark = pytest.mark.slow

MEANS = [[0.3, 0.4, 0.8]] * 3 + [[0.8, 0.2, 0.7]] * 2 + [[0.5, 0.5, 0.5]]
CHANGED = [[first, last, middle] for first, middle, last in MEANS]
RATES = [3, 3, 3, 0.3, 0.3, 1]
SAMPLE = {"tickets": {"silence": "unknown"}}
RING = nx.cycle_graph(5)


class Careless(Network):
    """Reports come up to 30 ticks late, and a tenth never come."""

    def __init__(self, seed, **keys):
        super().__init__(seed, **keys)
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


@pytest.mark.long
@pytest.mark.parametrize(
    "keys",
    [
        OPEN,
        ADAPTIVE,
        OPEN | SAMPLE | {"algorithm": {"name": "fedftrl"}},
        ADAPTIVE | {"messages": {"every": 4, "bits": 8}},
        OPEN | {"messages": {"every": 4, "bits": 8}},
        ADAPTIVE | SAMPLE | {"privacy": {"epsilon": 4.0, "noise": "local"}},
        SAMPLE | {"privacy": {"epsilon": 4.0, "noise": "local"}},
    ],
    ids=str,
)
def test_quiet_sites_count_equally_and_all_follow_a_change(keys):
    """A report that never comes counts as the worst loss, unless the site reports a `SAMPLE`.
    `fedftrl` divides that loss by a small probability, and would need 300 ticks more."""
    network = Careless(1, aim="agents")
    network.start_all(RING, memory_ticks=1500, **keys)
    network.play(900, MEANS, RATES)
    assert least_share(network, 1, MEANS) >= 0.9
    network.play(1500, CHANGED, RATES)
    assert least_share(network, 2, CHANGED) >= 0.9


@pytest.mark.parametrize(
    ("keys", "arms"),
    [({}, [0, 0]), ({"aim": "agents"}, [1, 1]), ({"algorithm": {"mixing": "none"}}, [0, 1])],
    ids=str,
)
def test_the_aim_says_whether_the_busy_site_prevails_and_without_mixing_each_is_alone(keys, arms):
    network = Network(**OPEN | keys)
    agents = network.start_all(nx.path_graph(2))
    network.play(100, MEANS[2:4], [10, 0.5])
    assert [np.argmax(odds(agent)) for agent in agents] == arms


@pytest.mark.parametrize(
    "keys",
    [{}, OPEN, ADAPTIVE, pytest.param({"algorithm": {"name": "fedftrl"}}, marks=pytest.mark.long)],
    ids=str,
)
def test_timeouts_that_are_reported_in_bunches_count_in_full(keys):
    """Arm 1 loses 0.1, but 30% of its requests time out, and are reported together every 5 s."""
    network, timed_out, chosen = Network(arms=2, **keys), [], []
    agent = network.start(0)
    for tick in range(1, 1601):
        for choice in [agent.choose() for _ in range(5)]:
            chosen.append(choice.arm)
            if choice.arm and network.random.random() < 0.3:
                timed_out.append(choice.ticket)
            else:
                agent.report(choice.ticket, [0.2, 0.1][choice.arm])
        while timed_out and tick % 50 == 0:
            agent.report(timed_out.pop(), 1)
        network.tick()
    assert share(chosen[2000:], 0) > 0.8


@pytest.mark.parametrize(("keys", "ticks"), [({}, 20), (OPEN, 3)], ids=["private", "open"])
def test_sites_leave_an_arm_that_fails_though_a_busy_site_has_died(keys, ticks):
    network = Network(timeout_s=0.5, **keys)
    network.start_all(nx.complete_graph(3))
    network.play(80, [[0.1, 0.3, 0.4]] * 3, [10, 10, 40])
    network.stop(2)
    network.play(40, [[0.1, 0.3, 0.4]] * 3, [10, 10])
    assert min(odds(agent)[0] for agent in network.agents.values()) > 0.5
    network.play(ticks, [[1, 0.3, 0.4]] * 3, [10, 10])
    assert max(odds(agent)[0] for agent in network.agents.values()) < 0.5


def test_a_site_whose_traffic_has_gone_does_not_keep_the_others_on_a_failed_arm():
    network = Network(arms=2, **OPEN)
    left, drained = network.start_all(nx.path_graph(2))
    network.play(100, [[0.1, 0.3]] * 2, [3, 30])
    network.play(120, [[0.1, 0.3]] * 2, [3, 0])
    assert odds(left)[0] > 0.9
    network.play(5, [[1, 0.3]] * 2, [3, 0])
    assert odds(left)[0] < 0.5
    network.play(10, [[1, 0.3]] * 2, [3, 30])
    assert max(odds(left)[0], odds(drained)[0]) < 0.5


@pytest.mark.parametrize("name", ["adaptive", "fedftrl", "fedexp3", "independent"])
def test_a_lower_memory_takes_effect_at_once(tmp_path, name):
    def ticks_to_leave(memory):
        network = Network(arms=2, algorithm={"name": name}, state=tmp_path / str(memory), **OPEN)
        network.start(0, memory_ticks=memory)
        network.play(600, [[0.1, 0.5]])
        network.stop(0)
        agent = network.start(0, memory_ticks=100)
        return next(t for t in range(999) if network.play(1, [[1, 0.5]]) and odds(agent)[0] < 0.5)

    assert ticks_to_leave(10_000) <= 1.5 * ticks_to_leave(100)


@pytest.mark.long
@EACH_ALGORITHM
def test_sites_agree_through_a_restart_a_departure_and_an_arrival(tmp_path, keys):
    network = Careless(2, memory_ticks=1000, **keys)
    graph = nx.wheel_graph(6)
    for n in range(5):
        network.start(n, graph[n], state=tmp_path / str(n))
    network.play(400, MEANS, RATES)
    network.stop(3)
    network.stop(2)
    network.play(100, MEANS, RATES)
    network.start(3, graph[3], state=tmp_path / "3")
    network.start(5, graph[5])
    assert least_share(network, 1, MEANS) >= 0.9
    network.play(900, CHANGED, RATES)
    assert least_share(network, 2, CHANGED) >= 0.9
    assert [agent.status()["sites"] for agent in network.agents.values()] == [5] * 5


@pytest.mark.parametrize(
    "keys",
    [OPEN, *(ADAPTIVE | {"messages": m} for m in ({}, {"bits": 4}, {"top": 2, "bits": 32}))],
    ids=str,
)
def test_a_newcomer_knows_the_best_arm_before_its_first_choice_and_upsets_nobody(keys):
    """Under `thompson`, the newcomer then spends some of its choices on trying each arm itself."""
    network, means = Network(arms=8, **keys), [[0.6] * 7 + [0.3]] * 3
    old = network.start(0, [1]), network.start(1, [0, 2])
    network.play(500, means)
    newcomer = network.start(2, [1])
    for _ in range(4):
        network.tick()
    assert odds(newcomer)[7] > 0.93
    for _ in range(100):
        assert min(odds(agent)[7] for agent in old) > 0.93
        assert odds(newcomer)[7] > (0.75 if keys == OPEN else 0.93)
        network.play(1, means)


@EACH_ALGORITHM
def test_a_site_without_reports_follows_the_others_and_an_idle_network_forgets_nothing(keys):
    network = Network(**keys)
    busy, idle = network.start_all(nx.path_graph(2), memory_ticks=200)
    network.play(300, MEANS, [1, 0])
    assert (busy.status()["counts"], idle.status()["counts"]) == (True, False)
    network.play(60, MEANS, [0, 0])
    before = idle.status()
    network.play(1000, MEANS, [0, 0])
    assert idle.status()["age"] == before["age"]
    assert idle.status()["arms"][0]["probability"] > 0.9


@EACH_ALGORITHM
def test_a_site_that_misses_ticks_counts_in_full(keys):
    """It wakes for one tick in five, and its neighbour for all. Their losses cancel."""
    network = Network(arms=2, **keys)
    quick, slow = network.start_all(nx.path_graph(2))
    work = network.clock.agents.pop()
    network.clock.agents.append(lambda: network.ticks % 5 or work())
    network.play(600, [[0.1, 0.5], [0.9, 0.3]], [3, 3])
    assert slow.status()["age"] >= quick.status()["age"] - 5
    assert min(odds(quick)[1], odds(slow)[1]) > 0.8


def test_a_report_is_weighted_by_the_probability_at_the_time_of_its_choice():
    network = Network(**ADAPTIVE)
    agent = network.start(0, arms=2, algorithm={"name": "fedftrl"}, **SAMPLE)
    early = agent.choose()
    network.play(200, [[0.9, 0.1]])
    (mass,) = agent._worker.host.gossip
    before = mass.value
    agent.report(early.ticket, 0.25)
    network.tick()
    assert early.probability == 0.5
    assert (mass.value - before)[early.arm] == pytest.approx(0.25 / 0.5)


@pytest.mark.long
@pytest.mark.parametrize("name", ["thompson", "adaptive", "fedftrl"])
def test_after_a_hundred_million_ticks_sums_are_bounded_and_a_change_is_followed(name):
    """The clock jumps, and the sessions' totals and counts are put where they end."""
    network = Network(**ADAPTIVE)
    agents = network.start_all(nx.path_graph(2), memory_ticks=500, algorithm={"name": name})
    means = [[0.3, 0.4, 0.8], [0.8, 0.2, 0.7]]
    network.play(1500, means)
    host = agents[0]._worker.host
    size = host.gossip[0].value.max()
    network.clock.now += 1e8 * 0.1
    for agent in agents:
        agent._worker.host.age += 10**8
    network.play(20, means)
    sessions = [link.session for a in agents for link in a._worker.neighbourhood.links.values()]
    network.flying.clear()
    for session in sessions:
        session.t = 2**24 - 700
        for lane in session.lanes:
            for totals in lane.carrier.sent, lane.carrier.received:
                totals += np.append(np.full(totals.size - 1, size), 1) * 2**23
    network.play(900, [[m[0], m[2], m[1]] for m in means])
    assert host.ticks > 10**8
    assert agents[0]._worker.neighbourhood.links["s1"].session.t < 300
    assert host.gossip[0].value.max() < 2 * size
    assert agents[0].status()["arms"][2]["probability"] > 0.9


_PEAK = """
import numpy as np, fedftrl
class Worst(fedftrl.Algorithm):
    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.worst = block.maximum(block.world.arms)
    def decide(self, t, requests):
        return requests.among(np.eye(3)[self.worst.value.argmin(axis=1)])
    def learn(self, t, feedback):
        np.maximum.at(self.worst.pending, (feedback.rows, feedback.arms), feedback.losses)
"""


@pytest.mark.parametrize("messages", [{}, {"bits": 8}], ids=str)
def test_a_plug_in_shares_a_maximum(tmp_path, messages):
    (tmp_path / "worst.py").write_text(_PEAK)
    network = Network(algorithm={"name": f"{tmp_path}/worst.py:Worst"}, messages=messages, **OPEN)
    agents = network.start_all(nx.path_graph(3))
    network.play(20, [[0.1, 0.4, 0.9], [0.9, 0.4, 0.1], []], [1, 1, 0], noise=0)
    assert [odds(agent) for agent in agents] == [[0, 1, 0]] * 3


UNEVEN, DELAY = [4, 1, 0.5, 0.25], 5


def regrets(name, rounds, seed):
    """In all: of an experiment, and of sites that meet the same requests and losses."""
    spec = {
        "rounds": rounds,
        "seed": seed,
        "topology": {"agents": 4},
        "environment": {"arms": 5},
        "algorithm": {"name": name},
        "requests": {"rate": UNEVEN},
        "feedback": {"delay": DELAY},
    }
    plan, network = plan_of(spec), Network(seed, **OPEN)
    graph, losses = plan.network.graph, plan.global_losses
    algorithm = {"name": name, "diameter": plan.world.diameter, "sigma2": plan.world.sigma2}
    neighbours = dict(enumerate(np.split(graph.neighbours, graph.starts[1:-1])))
    sites = network.start_all(neighbours, arms=5, algorithm=algorithm)
    stream, regret, due = plan.environment.stream(plan.everyone), 0, {}
    for t in range(1, rounds + 1):
        arrivals = Traffic.arrivals(t, plan.demand.counts[t - 1 : t])
        rows = arrivals.rows
        choices = [sites[row].choose() for row in rows]
        chosen = np.array([choice.arm for choice in choices], dtype=np.int64)
        due[t + DELAY] = zip(rows, choices, stream.observe(t, chosen, arrivals), strict=True)
        for row, choice, loss in due.pop(t, []):
            sites[row].report(choice.ticket, loss)
        regret += (losses[t - 1, chosen] - losses[t - 1, plan.best_arm]).sum()
        network.tick()
    return local(spec).summary["regret"]["total"], regret


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    "name",
    [
        *("thompson", "adaptive", "fedftrl", "fedexp3", "independent"),
        pytest.param(f"{ROOT}/examples/plugins/pooled_greedy.py:PooledGreedy", id="plug-in"),
    ],
)
def test_under_uneven_traffic_and_late_feedback_regret_is_that_of_the_experiment(name):
    engine, live = np.array([regrets(name, 300, seed) for seed in range(30)]).T
    half = stats.t.ppf(0.975, 29) * stats.sem([engine, live], axis=1)
    print(f"engine {engine.mean():.1f} ± {half[0]:.1f}, live {live.mean():.1f} ± {half[1]:.1f}")
    assert abs(live.mean() - engine.mean()) <= half[0]
