"""A toy run, which compiles an algorithm's kernels or loads them from numba's disk cache.

It is played once on each machine, or all its actors would compile the same kernels at the same
time. Then each actor plays it, so that loading does not fall into round 1 and miss a deadline.
"""

from dataclasses import replace

import numpy as np

from fedftrl.agents.algorithm import World
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.recipe import Recipe
from fedftrl.base.draws import agent_keys
from fedftrl.environments.linear import Linear
from fedftrl.environments.streams import GaussianStream
from fedftrl.environments.traffic import FeedbackOptions, RequestOptions, Traffic
from fedftrl.simulation.rounds import Briefing, Rounds
from fedftrl.simulation.transport.transport import InProcess
from fedftrl.topology.graph import Graph
from fedftrl.topology.links import draw_pairing, split_links
from fedftrl.topology.network import Network

_TOY = World(agents=2, arms=2, rounds=4, diameter=1, sigma2=0.0)


def warm_up(name: str | None, mixing: Mixing) -> None:
    """`name` is None for a plug-in, whose code must run only for real."""
    algorithm = name or "fedftrl"
    mixing = replace(mixing, masks=False, every=1)
    agents, network = np.arange(2), Network(Graph(2, None), None, 1, 0.0)
    (links,) = split_links(
        network, draw_pairing(network.graph, _TOY.rounds, 0), [agents], mixing.needs_tree
    )
    keys = agent_keys(0, "warm-up", agents)
    stream = GaussianStream(np.full((2, 2), 0.5), 0.1, keys)
    recipe = Recipe(algorithm, {"rates": "paper"} if algorithm == "fedftrl" else {})  # has records
    traffic = Traffic(RequestOptions(), FeedbackOptions(), None, agents, 2, 0)
    briefing = Briefing(_TOY, agents, keys, recipe, stream, links, [], mixing, None, False, traffic)
    if recipe.kind.takes_contexts:
        linear = Linear(arms=2, features=1).build(agents, _TOY.rounds, 0).stream(agents)
        briefing = replace(briefing, world=replace(briefing.world, features=1), stream=linear)
    Rounds.with_messages(briefing, InProcess(links)).play(1, _TOY.rounds)
