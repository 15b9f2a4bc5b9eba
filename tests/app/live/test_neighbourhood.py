import msgpack
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedftrl.live import protocol
from fedftrl.live.protocol import SiteCounter
from live_sites import ADAPTIVE, NO_WAIT, OPEN, Network, odds

MEANS = [[0.3, 0.4, 0.8], [0.8, 0.2, 0.7], [0.5, 0.5, 0.1], [0.1, 0.9, 0.4]]


def masses(network):
    return [agent._worker.host.gossip[0] for agent in network.agents.values()]


def held(network):
    return sum(np.append(mass.sums, mass.weights[0]) for mass in masses(network))


def total_mass(network):
    """What is held, and what is on the way in open sessions."""
    total = held(network)
    for agent in network.agents.values():
        for name, link in agent._worker.neighbourhood.links.items():
            if link.session and link.session.t:
                far = network.agents[int(name[1:])]._worker.neighbourhood.links[agent.name].session
                away = link.session.lanes[0].carrier.sent[0] - far.lanes[0].carrier.received[0]
                total += away + away[-1] * np.append(link.session.lanes[0].origin, 0)
    return total


def links(agent):
    return {n["name"]: n["state"] for n in agent.status()["neighbours"]}


@pytest.mark.slow
@given(st.integers(0, 2**32), st.sampled_from([{}, {"bits": 4}, {"every": 2}]))
def test_mixing_conserves_mass_whatever_happens_to_frames(seed, messages):
    network = Network(seed, **ADAPTIVE)
    network.start_all(nx.star_graph(2), messages=messages, timeout_s=1e6)
    for _ in range(5):
        network.tick()
    for mass in masses(network):
        mass.sums += [network.random.uniform(0, 100) for _ in range(3)]
    before = total_mass(network)
    fates = [[], [0], [0], [3], [0, 5]]
    network.harm = lambda *_: network.random.choice(fates)
    for _ in range(25):
        network.tick()
        assert total_mass(network) == pytest.approx(before, rel=1e-9)
    assert before[-1] == pytest.approx(3)


def test_values_meet_at_the_mean():
    network = Network(**ADAPTIVE)
    network.start_all(nx.lollipop_graph(3, 2))
    for number, mass in enumerate(masses(network)):
        mass.sums[0] = number
    for _ in range(300):
        network.tick()
    assert [mass.value[0] for mass in masses(network)] == pytest.approx([2] * 5)


def test_mass_sent_into_a_cut_is_taken_back_and_the_link_heals():
    network = Network(**ADAPTIVE)
    first, _ = network.start_all(nx.path_graph(2), timeout_s=1.0)
    masses(network)[0].sums[0] = 10
    network.play(30, MEANS, [0, 0])
    network.harm = lambda *_: []
    network.play(20, MEANS, [0, 0])
    assert links(first) == {"s1": "silent"}
    assert held(network)[[0, -1]] == pytest.approx([10, 2])
    network.harm = lambda *_: [0]
    network.play(10, MEANS, [0, 0])
    assert links(first) == {"s1": "linked"}


@pytest.mark.long
def test_a_neighbour_that_keeps_restarting_from_nothing_neither_drains_nor_dilutes():
    network = Network(**ADAPTIVE)
    graph = nx.complete_graph(3)
    network.start_all(graph)
    network.play(100, MEANS)
    network.play(1100, MEANS, [0] * 3)
    before = masses(network)[0].value
    network.harm = lambda *_: network.random.choice([[0], [0], [0, 9]])
    for _ in range(60):
        network.stop(2)
        network.start(2, graph[2])
        network.play(network.random.randint(1, 12), MEANS, [0] * 3)
    network.harm = lambda *_: [0]
    network.play(40, MEANS, [0] * 3)
    for mass in masses(network):
        assert mass.value == pytest.approx(before)
    assert 1.5 < total_mass(network)[-1] < 6


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"arms": ["a", "b"]}, "it has arms = ['a', 'b'], and this site has ['0', '1'"),
        ({"aim": "requests"}, "it has aim = requests, and this site has agents"),
        ({"algorithm": {"name": "fedftrl"}}, "it has algorithm.name = fedftrl"),
        ({"algorithm": {"name": "adaptive", "onset": 9}}, "it has algorithm.onset = 9.0"),
        ({"tick_ms": 50}, "it has tick_ms = 50.0"),
        ({"messages": {"bits": 8}}, "it has messages.bits = 8"),
        ({"privacy": {"noise": "local"}}, "it has privacy.epsilon = 1.0, and this site has none"),
    ],
)
def test_a_neighbour_on_other_terms_is_refused_by_name_until_it_agrees(keys, reason, caplog):
    network = Network(**ADAPTIVE)
    agent = network.start(0, [1])
    network.start(1, [0], **keys)
    network.play(20, MEANS)
    (neighbour,) = agent.status()["neighbours"]
    assert neighbour["state"] == "refused"
    assert caplog.text.count(f"s0 refuses s1: {reason}") == 1
    network.stop(1)
    network.start(1, [0])
    network.play(6, MEANS)
    assert links(agent) == {"s1": "linked"}


def test_names_that_differ_only_in_case_are_the_same():
    network = Network(**ADAPTIVE)
    agent = network.start(0, [1], arms=["Zürich", "Bern"])
    network.start(1, [0], name="S1", arms=["zu\u0308rich", "bern"])
    network.inboxes["s1"] = network.inboxes["S1"]
    network.play(6, MEANS)
    assert links(agent) == {"s1": "linked"}


def test_a_site_that_is_not_listed_is_refused_by_name(caplog):
    network = Network(**ADAPTIVE)
    agent = network.start(0, [1])
    network.start(2, [0])
    network.play(10, MEANS)
    assert caplog.text.count("s0 refuses s2: it is not listed") == 1
    assert agent.status()["rejected_frames"] > 1


def offers_are_the_mean(network):
    hosts = [agent._worker.host for agent in network.agents.values()]
    for channel in range(len(hosts[0].gossip)):
        mean = np.mean([host.gossip[channel]._own for host in hosts], axis=0)
        for host in hosts:
            assert host.gossip[channel].shown == pytest.approx(mean, rel=1e-4)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, 30))]
)
def test_whatever_happens_to_sites_and_frames_the_offers_of_those_left_count_exactly(seed):
    network, graph = Network(seed, timeout_s=1.0, **OPEN), nx.complete_graph(4)
    network.start_all(graph)
    network.harm = lambda *_: network.random.choice([[], [0], [0], [0], [3], [0, 5]])
    for number in network.random.choices(range(4), k=8):
        network.play(network.random.randint(1, 20), MEANS)
        network.stop(number)
        network.play(network.random.randint(0, 20), MEANS)
        network.start(number, graph[number])
    network.play(20, MEANS)
    network.stop(3)
    network.harm = lambda *_: [0]
    network.play(30, MEANS)
    for agent in network.agents.values():  # says would go on moving with t
        agent._worker.host.learn = lambda *_: None
    network.play(45, MEANS, [0] * 4)
    offers_are_the_mean(network)


def test_a_recount_does_not_send_a_site_back_to_its_own_best_arm():
    network = Network(**OPEN)
    agents = network.start_all(nx.path_graph(3))
    means = [[0.2, 0.3, 0.9], [0.9, 0.3, 0.2], [0.5, 0.3, 0.5]]
    network.play(100, means, [3] * 3)
    network.stop(2)
    for _ in range(100):
        network.play(1, means, [3] * 3)
        assert min(odds(agent)[1] for agent in agents[:2]) > 0.9
    assert agents[0]._worker.neighbourhood._recount == 1


def test_a_second_site_under_one_name_is_a_trouble_and_the_link_holds():
    network = Network(**ADAPTIVE)
    agent, _ = network.start_all(nx.path_graph(2))
    twin = network.start(2, [0], name="twin")
    twin._worker.neighbourhood._site = network.agents[
        1
    ]._worker.site  # it speaks as s1, and hears nothing
    network.play(60, MEANS)
    assert agent.status()["troubles"] == [
        "two sites run under the name s1; give each a name of its own"
    ]
    session = agent._worker.neighbourhood.links["s1"].session
    network.play(20, MEANS)
    assert agent._worker.neighbourhood.links["s1"].session is session is not None
    network.stop(2)
    network.play(60, MEANS)
    assert agent.status()["troubles"] == []


def test_a_budget_cuts_the_bytes():
    def sent(messages):
        network = Network(**ADAPTIVE)
        agent, _ = network.start_all(nx.path_graph(2), arms=50, messages=messages)
        network.play(200, [[0.5] * 50] * 2)
        return agent.status()["neighbours"][0]["bytes_sent"]

    whole = sent({})
    assert sent({"every": 5}) < whole / 4
    assert sent({"bits": 4}) < whole / 4
    assert sent({"top": 3}) < whole / 3


_VALUES = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.binary() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.integers(0, 9), inner),
    max_leaves=4,
)


@pytest.mark.slow
@given(st.integers(0, 9), _VALUES | st.binary(min_size=32, max_size=32), st.integers(1, 5))
def test_a_damaged_frame_never_stops_an_agent(field, value, tick):
    network = Network(**OPEN)
    agent, _ = network.start_all(nx.path_graph(2))
    network.play(tick, MEANS)
    for i, (due, name, frame) in enumerate(network.flying):
        fields = msgpack.unpackb(frame, strict_map_key=False)
        fields[field] = value
        network.flying[i] = due, name, msgpack.packb(fields)
    network.inboxes["s0"].append((value if isinstance(value, bytes) else b"", None))
    network.play(10, MEANS)
    assert sum(arm["probability"] for arm in agent.status()["arms"]) == pytest.approx(1)
    assert agent.status()["rejected_frames"] >= 1


def test_absurd_numbers_end_the_session_and_are_not_taken_in():
    network = Network(**ADAPTIVE)
    agent, _ = network.start_all(nx.path_graph(2))
    network.play(10, MEANS)
    network.agents[1]._worker.neighbourhood.links["s0"].session.lanes[0].carrier.sent[0, 0] = 1e300
    network.play(10, MEANS)
    assert agent.status()["rejected_frames"] == 1
    assert masses(network)[0].value.max() < 100


def test_no_frame_holds_a_raw_loss_under_local_noise():
    def values(keys, seed=0):
        network = Network(seed, **ADAPTIVE)
        network.start_all(nx.path_graph(2), algorithm={"name": "fedftrl"}, **NO_WAIT | keys)
        choice = network.agents[0].choose()
        network.agents[0].report(choice.ticket, 0.37)
        network.play(2, MEANS, [0, 0])
        frames = [protocol.read(frame) for _, name, frame in network.flying if name == "s1"]
        return np.frombuffer(frames[0].values).sum() * choice.probability

    assert values({}) == pytest.approx(0.37)
    noisy = [
        round(values({"privacy": {"epsilon": 0.5, "noise": "local"}}, n), 9) for n in range(40)
    ]
    assert set(noisy) == {0, 1}


@pytest.mark.parametrize("sites", [1, 5, 31, 400])
def test_sites_are_counted_and_those_that_leave_are_forgotten(sites):
    own = SiteCounter("own")
    for number in range(sites - 1):
        own.hear(SiteCounter(str(number)).ages)
    assert own.count == pytest.approx(sites, rel=0.4 * (sites > 32))
    other = SiteCounter("0")
    for _ in range(700):
        for one, two in (own, other), (other, own):
            one.grow_older()
            two.hear(one.ages)
    assert own.count == 2
