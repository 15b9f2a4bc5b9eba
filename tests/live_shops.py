"""A shop on a test clock: visitors come at a steady rate, and only their rewards are reported."""

import heapq

import networkx as nx
import numpy as np

from live_sites import Network

HOUR = 3600


class Shop(Network):
    """Each step is one tick of `step_s` seconds, or as many of the sites' ticks as fit in it."""

    def __init__(self, seed, sites=1, step_s=360, **keys):
        super().__init__(seed, **keys)
        self.step_s, self.dice, self.due = step_s, np.random.default_rng(seed), []
        self.sites = self.start_all(nx.path_graph(sites))
        self.chosen = []

    def step(self, visitors, reward, delay_s=lambda arm: 0, user=lambda: None):
        """`reward` and `delay_s` give a draw for an arm. A reward of 0 is not reported."""
        now = self.clock.now
        for number in range(visitors):
            place = number % len(self.sites)
            choice = self.sites[place].choose(user=user())
            self.chosen.append(choice.arm)
            if paid := reward(choice.arm):
                heapq.heappush(self.due, (now + delay_s(choice.arm), place, choice.ticket, paid))
        while self.due and self.due[0][0] <= now:
            _, place, ticket, paid = heapq.heappop(self.due)
            self.sites[place].report(ticket, reward=paid)
        self.tick(self.step_s)

    def converts(self, rates):
        return lambda arm: float(self.random.random() < rates[arm])


def two_days(seed, step_s=15, **keys):
    """20 requests a minute. A converts 3% after 3 minutes on average, and B 5% after 4 hours.
    Returns B's share of the last hour."""
    shop = Shop(seed, step_s=step_s, arms=["A", "B"], **keys)

    def delay_s(arm):
        return shop.random.expovariate(1 / [180, 4 * HOUR][arm])

    for _ in range(48 * HOUR // step_s):
        shop.step(step_s // 3, shop.converts([0.03, 0.05]), delay_s)
    return np.mean(shop.chosen[-1200:])
