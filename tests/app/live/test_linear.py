"""`linear` at live sites: it locks no arm out, whatever the scale of the rewards."""

import random

import networkx as nx
import numpy as np
import pytest
from live_contexts import FEATURES

from live_sites import OPEN, Network


def serve(network, requests, reward, each=30):
    """The arms that were chosen. `reward` takes the arm."""
    chosen = []
    for _ in range(requests // each):
        for n in range(each):
            agent = network.agents[n % len(network.agents)]
            device = network.random.choice(FEATURES["device"])
            context = {"age": network.random.uniform(18, 80), "device": device}
            choice = agent.choose(context=context)
            agent.report(choice.ticket, reward=reward(choice.arm))
            chosen.append(choice.arm)
        network.tick()
    return np.array(chosen)


def late_share(chosen, arm):
    return np.mean(chosen[-len(chosen) // 5 :] == arm)


def after_adding_an_arm(folder, network, sites, reward, requests, each=30):
    """The third arm's share of the last choices."""
    graph = nx.path_graph(sites)
    for arms, count in (2, requests // 3), (3, requests):
        for n in graph:
            network.start(n, graph[n], arms=arms, features=FEATURES, state=str(folder / str(n)))
        chosen = serve(network, count, reward, each)
        for n in graph:
            network.stop(n)
    return late_share(chosen, 2)


@pytest.mark.parametrize("sites", [1, pytest.param(3, marks=pytest.mark.long)])
def test_a_better_arm_is_found_although_its_first_outcomes_are_bad(tmp_path, sites):
    dice, failures = random.Random(0), iter(range(8))

    def reward(arm):
        unlucky = arm == 2 and next(failures, None) is not None
        return float(not unlucky and dice.random() < (0.3, 0.5, 0.7)[arm])

    assert after_adding_an_arm(tmp_path, Network(**OPEN), sites, reward, 3000) > 0.8


@pytest.mark.parametrize("least", [0, 0.99])
@pytest.mark.parametrize("unit", [1e-3, 1e-6])
def test_it_learns_from_rewards_that_use_a_tiny_part_of_the_range(least, unit):
    network = Network(features=FEATURES, **OPEN)
    network.start_all(nx.path_graph(2))

    def reward(arm):
        return least + unit * (3, 6, 5)[arm] * network.random.uniform(0.5, 1.5)

    assert late_share(serve(network, 2400, reward), 1) > 0.9


def test_steady_small_rewards_do_not_hide_an_arm_with_rare_large_ones(tmp_path):
    network, tries = Network(**OPEN), iter(range(1, 10_000))

    def reward(arm):
        return float(next(tries) % 10 == 0) if arm == 2 else 0.02 + network.random.random() / 1000

    assert after_adding_an_arm(tmp_path, network, 1, reward, 1500) > 0.8


@pytest.mark.long
@pytest.mark.parametrize(
    ("sites", "privacy", "pays", "requests", "each"),
    [
        (1, OPEN, (0.3, 0.5, 0.6), 6000, 20),
        (3, OPEN, (0.3, 0.5, 0.6), 6000, 30),
        (1, OPEN, (0.02, 0.03, 0.06), 12_000, 100),
        (3, {}, (0.3, 0.5, 0.7), 15_000, 100),
    ],
    ids=["alone", "linked", "rare", "private"],
)
def test_a_better_arm_is_found_in_every_run(tmp_path, sites, privacy, pays, requests, each):
    dice = random.Random(0)

    def reward(arm):
        return float(dice.random() < pays[arm])

    for seed in range(50):
        network, folder = Network(seed, **privacy), tmp_path / str(seed)
        assert after_adding_an_arm(folder, network, sites, reward, requests, each) > 0.5, seed


@pytest.mark.parametrize(("aim", "best"), [("requests", 0), ("agents", 1)])
def test_the_aim_decides_whether_a_busy_site_outweighs_two_quiet_ones(aim, best):
    network = Network(features=FEATURES, arms=2, aim=aim, algorithm={"personal": False}, **OPEN)
    agents, chosen = network.start_all(nx.path_graph(3)), []
    for _ in range(300):
        for site in [0] * 10 + [1, 2]:
            choice = agents[site].choose(context={"age": 40, "device": "phone"})
            rewards = (0.1, 0.6) if site else (0.9, 0.5)
            agents[site].report(choice.ticket, reward=rewards[choice.arm])
            chosen.append(choice.arm)
        network.tick()
    assert late_share(np.array(chosen), best) > 0.8
