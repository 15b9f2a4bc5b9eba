"""The values of `algorithm.name`, one file each."""

from fedftrl.agents.algorithm import Algorithm
from fedftrl.agents.algorithms.adaptive import Adaptive
from fedftrl.agents.algorithms.batched import Batched
from fedftrl.agents.algorithms.dislinucb import DisLinUCB
from fedftrl.agents.algorithms.drrb import DRRB
from fedftrl.agents.algorithms.fedexp3 import FedExp3
from fedftrl.agents.algorithms.fedftrl import FedFTRL
from fedftrl.agents.algorithms.gossip_ucb import GossipUCB
from fedftrl.agents.algorithms.independent import Independent
from fedftrl.agents.algorithms.linear import Linear
from fedftrl.agents.algorithms.thompson import Thompson

ALGORITHMS: dict[str, type[Algorithm]] = {
    "fedftrl": FedFTRL,
    "independent": Independent,
    "fedexp3": FedExp3,
    "gossip-ucb": GossipUCB,
    "drrb": DRRB,
    "adaptive": Adaptive,
    "batched": Batched,
    "thompson": Thompson,
    "linear": Linear,
    "dislinucb": DisLinUCB,
}
