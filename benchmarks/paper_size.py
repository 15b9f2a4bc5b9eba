"""The paper's size, V = 3963, K = 20, T = 3000, beside the release that had only the flood.

    python benchmarks/paper_size.py [message] [ray] [dense] [local]

That release takes a quarter of an hour over `ray` and `dense`.
"""

import sys
from functools import partial

from side_by_side import Ran, command, medians, release, verdict

PAPER = "topology.agents=3963"


def message(earlier: str) -> None:
    """What one more message costs in one process: graphs of degree 16 against degree 4."""
    common = "engine.kind=local", "engine.measure_traffic=true", "rounds=1000"
    common += "topology.kind=regular", "topology.agents=256"

    def microseconds(tree: str | None) -> float:
        few, many = (command(*common, f"topology.degree={d}", tree=tree).summary for d in (4, 16))
        rounds = many["timing"]["round_median_s"] - few["timing"]["round_median_s"]
        return float(1e6 * rounds / (256 * 12))

    took = medians({"then": partial(microseconds, earlier), "now": partial(microseconds, None)}, 3)
    print(f"a message: {took['now']:.2f} µs, and {took['then']:.2f} µs then")
    verdict("  times less", took["then"] / took["now"], least=10)


def ray(earlier: str) -> None:
    sets = PAPER, "engine.agents_per_actor=1982"
    now, local, then = (
        command(*sets),
        command(PAPER, "engine.kind=local"),
        command(*sets, tree=earlier),
    )
    show("grid, 2 actors", now)
    show("  then", then)
    traffic, computed = now.summary["traffic"], local.summary["traffic"]
    print(f"  {traffic}\n  {now.summary['wire']}")
    same = now.summary["actions_sha256"] == local.summary["actions_sha256"]
    print(f"  the local engine's actions: {same}")
    print(f"  and its traffic: {traffic == computed | {'measured': True}}")
    verdict("  GB of payload", traffic["payload_bytes"] / 1e9, most=15)
    verdict("  times faster", then.seconds / now.seconds, least=10)


def dense(earlier: str) -> None:
    sets = PAPER, "engine.kind=local", "topology.kind=rgg"
    now, then = command(*sets), command(*sets, tree=earlier)
    show("RGG-0.5, local", now)
    show("  then", then)
    verdict("  times faster", then.seconds / now.seconds, least=4)


def local(earlier: str) -> None:
    for kind in "complete", "grid":
        show(f"{kind}, local", ran := command(PAPER, "engine.kind=local", f"topology.kind={kind}"))
        verdict("  GB at the peak", ran.peak_gb, most=2)


def show(name: str, ran: Ran) -> None:
    regret, payload = ran.summary["regret"]["mean"], ran.summary["traffic"]["payload_bytes"]
    print(
        f"{name}: {ran.seconds:.0f} s, {ran.peak_gb:.2f} GB of memory, regret {regret:.4f}, "
        f"{payload / 1e9:.1f} GB of payload",
        flush=True,
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (message, ray, dense, local)}
    with release("cbcac29") as earlier:
        for name in sys.argv[1:] or parts:
            parts[name](earlier)
