"""The values of `environment.kind`."""

from fedftrl.environments.adversarial import Outage, Phased, Switching
from fedftrl.environments.clicks import Clicks
from fedftrl.environments.environment import Source
from fedftrl.environments.labelled import Labelled
from fedftrl.environments.linear import Linear
from fedftrl.environments.movielens import MovieLens
from fedftrl.environments.reactive import Reactive
from fedftrl.environments.stochastic import Bernoulli, Gaussian
from fedftrl.environments.table import Table

KINDS: dict[str, type[Source]] = {
    "gaussian": Gaussian,
    "bernoulli": Bernoulli,
    "switching": Switching,
    "phased": Phased,
    "outage": Outage,
    "reactive": Reactive,
    "table": Table,
    "clicks": Clicks,
    "labelled": Labelled,
    "linear": Linear,
    "movielens": MovieLens,
}
