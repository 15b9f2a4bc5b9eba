"""The study's sweeps. Each runs in two *columns*: with the papers' constants, and tuned."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

Keys = dict[str, Any]
"""Keys of `[algorithm]`."""

COLUMNS = {"paper": "papers' constants", "tuned": "all tuned"}
FEDFTRL, ON_A_TREE = "FedFTRL", "FedFTRL, our tree"
INDEPENDENT, WIDE_DRRB = "IND-FTRL", "DRRB, Q = √V"
BASELINES = {
    "fedexp3": "FedExp3",
    "gossip-ucb": "Gossip UCB",
    "drrb": "DRRB",
    "independent": INDEPENDENT,
}
OURS = {"adaptive": "Adaptive (ours, unproven)", "thompson": "Thompson (ours, unproven)"}
GRAPHS = {"complete": "complete", "grid": "grid", "rgg": "RGG-0.5"}
DATA = {"synthetic": "synthetic", "movielens": "MovieLens"}
DELAY_SCALES = [0.1, 0.5, 1, 5, 10]
ARMS = [5, 10, 20, 40]
AGENTS = [9, 16, 36, 64]
WORLDS = {
    "growth-steady": "steady",
    "growth-phased": "phased",
    "growth-shrinking": "phased, shrinking gap",
}
GAP = 0.1
"""By how much the best arm leads in those worlds. A shrinking gap has this at the shortest T."""

_LABELS = {"fedftrl": FEDFTRL} | BASELINES | OURS
_RIVALS: dict[str, Keys] = {label: {"name": name} for name, label in BASELINES.items()}
AS_PUBLISHED = (
    {FEDFTRL: {"name": "fedftrl", "records": "flood", "rates": "paper"}}
    | _RIVALS
    | {WIDE_DRRB: {"name": "drrb", "q": "sqrt"}}
)
"""Our own algorithms have no paper, and their defaults were tuned, so they are not among these."""


@dataclass(frozen=True)
class Size:
    seeds: int
    movielens_seeds: int
    traffic_seeds: int
    traffic_rounds: int
    rounds: int = 3000

    @property
    def horizons(self) -> list[int]:
        """The numbers of rounds over which growth is measured."""
        return [round(self.rounds * n) for n in ((0.5, 1, 2) if self == QUICK else (1, 4, 16))]

    def with_seeds(self, seeds: int) -> "Size":
        return replace(self, seeds=seeds, movielens_seeds=max(3, seeds // 5))


FULL = Size(seeds=50, movielens_seeds=10, traffic_seeds=3, traffic_rounds=3000)
QUICK = Size(seeds=10, movielens_seeds=3, traffic_seeds=3, traffic_rounds=500)


def searches(size: Size) -> dict[str, dict[str, Any]]:
    """The spec that tunes each algorithm, by its label: one budget, on the synthetic grid.

    No search tries the defaults, since ours were tuned before and would have a head start.
    """
    budget = {"trials": 16, "seeds": 2} if size == QUICK else {"trials": 40, "seeds": 8}
    return {
        label: {
            "rounds": size.rounds,
            "algorithm": {"name": name} | ({"records": "flood"} if label == FEDFTRL else {}),
            "tune": budget | {"try_defaults": False},
        }
        for name, label in _LABELS.items()
    }


def parts(size: Size, movielens: Path | None, column: Mapping[str, Keys]) -> dict[str, Any]:
    """The spec of each of a column's sweeps, by name. `column` has each algorithm's keys."""

    def spec(seeds: int, own: Mapping[str, Keys], lists: dict[str, Any], **rest: Any) -> Any:
        variants = [{"label": label, "set": {"algorithm": keys}} for label, keys in own.items()]
        return {
            "rounds": size.rounds,
            "sweep": {"seeds": seeds, "variants": variants} | lists,
        } | rest

    fedftrl, graphs = column[FEDFTRL], {"topology.kind": list(GRAPHS)}
    scaled = {
        f"ε = {scale}": fedftrl | {"delay_scale": scale * fedftrl.get("delay_scale", 1)}
        for scale in DELAY_SCALES
    }
    routes = {FEDFTRL: fedftrl, ON_A_TREE: fedftrl | {"records": "tree"}}
    measured = {"rounds": size.traffic_rounds, "engine": {"measure_traffic": True}}
    specs = {
        "synthetic": spec(size.seeds, column, graphs),
        "synthetic-ablation": spec(size.seeds, scaled, graphs),
        "adversarial": spec(size.seeds, column, {"environment.kind": ["switching", "phased"]}),
        "bytes-by-arms": spec(size.traffic_seeds, routes, {"environment.arms": ARMS}, **measured),
        "bytes-by-agents": spec(
            size.traffic_seeds, routes, {"topology.agents": AGENTS}, **measured
        ),
    }
    alone, horizons = {FEDFTRL: fedftrl}, size.horizons
    for name, kind in ("growth-steady", "bernoulli"), ("growth-phased", "phased"):
        world = {"kind": kind, "gap": GAP}
        specs[name] = spec(size.seeds, alone, {"rounds": horizons}, environment=world)
    gaps = {t: GAP * (horizons[0] / t) ** 0.5 for t in horizons}
    shrinking = [
        {"label": f"T = {t}", "set": {"rounds": t, "environment.gap": gaps[t]}} for t in horizons
    ]
    specs["growth-shrinking"] = spec(
        size.seeds, {}, {"variants": shrinking}, algorithm=fedftrl, environment={"kind": "phased"}
    )
    if movielens is not None:
        ratings = {"kind": "movielens", "path": str(movielens.absolute())}
        for name, own in ("movielens", column), ("movielens-ablation", scaled):
            specs[name] = spec(size.movielens_seeds, own, graphs, environment=ratings)
    return specs
