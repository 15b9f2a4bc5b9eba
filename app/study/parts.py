"""The study's experiments. Each is an ordinary sweep."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

RATES = {"paper": "FedFTRL, paper rates", "tuned": "FedFTRL, tuned rates"}
ON_A_TREE = "FedFTRL, paper rates, our tree"
INDEPENDENT = "IND-FTRL"
BASELINES = {
    "fedexp3": "FedExp3",
    "gossip-ucb": "Gossip UCB",
    "drrb": "DRRB",
    "independent": INDEPENDENT,
}
WIDE_DRRB = "DRRB, Q = √V"
ADAPTIVE = "Adaptive (ours, unproven)"
GRAPHS = {"complete": "complete", "grid": "grid", "rgg": "RGG-0.5"}
DATA = {"synthetic": "synthetic", "movielens": "MovieLens"}
DELAY_SCALES = [0.1, 0.5, 1, 5, 10]
ARMS = [5, 10, 20, 40]
AGENTS = [9, 16, 36, 64]


@dataclass(frozen=True)
class Size:
    seeds: int
    movielens_seeds: int
    traffic_seeds: int
    traffic_rounds: int
    rounds: int = 3000


FULL = Size(seeds=50, movielens_seeds=10, traffic_seeds=3, traffic_rounds=3000)
QUICK = Size(seeds=10, movielens_seeds=3, traffic_seeds=3, traffic_rounds=500)

_AS_IN_THE_PAPER = {"algorithm.name": "fedftrl", "algorithm.records": "flood"}
_FEDFTRL = [
    {"label": RATES[rates], "set": _AS_IN_THE_PAPER | {"algorithm.rates": rates}}
    for rates in ("tuned", "paper")
]
_ON_A_TREE = [
    {"label": ON_A_TREE, "set": {"algorithm.rates": "paper", "algorithm.records": "tree"}}
]
_WIDE_DRRB = [{"label": WIDE_DRRB, "set": {"algorithm.name": "drrb", "algorithm.q": "sqrt"}}]
_EVERYONE = _FEDFTRL + [
    {"label": label, "set": {"algorithm.name": name}}
    for name, label in (BASELINES | {"adaptive": ADAPTIVE}).items()
]


def parts(size: Size, movielens: Path | None) -> dict[str, dict[str, Any]]:
    """The spec of each sweep, by the name of its folder."""

    def spec(seeds: int, variants: list[Any], lists: dict[str, Any], **rest: Any) -> dict[str, Any]:
        sweep = {"seeds": seeds, "variants": variants} | lists
        return {"rounds": size.rounds, "sweep": sweep} | rest

    graphs: dict[str, Any] = {"topology.kind": list(GRAPHS)}
    ablation = graphs | {"algorithm.delay_scale": DELAY_SCALES}
    adversaries = {"environment.kind": ["switching", "phased"]}
    measured: dict[str, Any] = {"rounds": size.traffic_rounds, "engine": {"measure_traffic": True}}
    specs = {
        "synthetic": spec(size.seeds, _EVERYONE, graphs),
        "synthetic-drrb": spec(size.seeds, _WIDE_DRRB, graphs),
        "synthetic-ablation": spec(size.seeds, _FEDFTRL, ablation),
        "adversarial": spec(size.seeds, _EVERYONE, adversaries),
    }
    for name, key, sizes in (
        ("arms", "environment.arms", ARMS),
        ("agents", "topology.agents", AGENTS),
    ):
        for ending, variants in ("", _FEDFTRL), ("-tree", _ON_A_TREE):
            specs[f"bytes-by-{name}{ending}"] = spec(
                size.traffic_seeds, variants, {key: sizes}, **measured
            )
    if movielens is not None:
        ratings = {"kind": "movielens", "path": str(movielens.absolute())}
        seeds = size.movielens_seeds
        specs["movielens"] = spec(seeds, _EVERYONE, graphs, environment=ratings)
        specs["movielens-drrb"] = spec(seeds, _WIDE_DRRB, graphs, environment=ratings)
        specs["movielens-ablation"] = spec(seeds, _FEDFTRL, ablation, environment=ratings)
    return specs
