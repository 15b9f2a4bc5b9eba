"""How much longer a run takes with a plug-in world than with a built-in one, under traffic.

    python benchmarks/plugin_worlds.py

Each figure is a whole local run of `thompson`, or of `linear` where there are contexts. That
includes the counting of regret. Plug-in and built-in take turns.
"""

import time
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
from side_by_side import medians, verdict
from world_specs import SHARES

import fedftrl

EXAMPLES = Path(__file__).parents[1] / "examples/plugins"
TRAFFIC = {
    "8 sites, 40 requests a round": 40 * SHARES / SHARES.sum(),
    "8 sites, 400 requests a round": 400 * SHARES / SHARES.sum(),
    "16 equal sites, 1,600 requests a round": np.full(16, 100.0),
}


class OwnLaw(fedftrl.Environment):
    def means(self, t):
        return 0.3 + 0.3 * self.site.dice.fixed(self.site.arms) + 0.1 * np.sin(t / 100)

    def losses(self, t, arms):
        means = self.means(t)[np.arange(len(arms)), arms]
        return means + 0.4 * (self.site.dice.uniform(t, "noise") - 0.5)


class Weather(fedftrl.Environment):
    arms = 2
    features: ClassVar = {"rain": [0, 10]}

    def contexts(self, t):
        return {"rain": 10 * self.site.dice.uniform(t, "rain")}

    def means(self, t):
        wet = self.contexts(t)["rain"] / 10
        return np.stack([wet, 1 - wet], axis=1)


BERNOULLI = {"kind": "bernoulli"}
PAIRS = {
    "means": ({"kind": f"{EXAMPLES}/tides.py:Tides"}, BERNOULLI, "thompson"),
    "react": ({"kind": f"{EXAMPLES}/congestion.py:Congestion"}, BERNOULLI, "thompson"),
    "losses": ({"kind": OwnLaw}, BERNOULLI, "thompson"),
    "contexts": ({"kind": Weather}, {"kind": "linear", "arms": 2, "features": 1}, "linear"),
}


def seconds(environment, algorithm, rates, rounds=1000):
    spec = {
        "rounds": rounds,
        "topology": {"kind": "ring", "agents": len(rates)},
        "requests": {"rate": rates.tolist()},
        "environment": environment,
        "algorithm": {"name": algorithm},
        "engine": {"kind": "local"},
    }
    began = time.process_time()
    fedftrl.run(spec)
    return time.process_time() - began


if __name__ == "__main__":
    for method, (plugin, built_in, algorithm) in PAIRS.items():
        for traffic, rates in TRAFFIC.items():
            worlds = {"plug-in": plugin, "built-in": built_in}
            runs = {name: partial(seconds, keys, algorithm, rates) for name, keys in worlds.items()}
            for run in runs.values():
                run(rounds=100)  # loads the kernels
            took = medians(runs, 3)
            verdict(f"With {method}, {traffic}", took["plug-in"] / took["built-in"], most=3)
