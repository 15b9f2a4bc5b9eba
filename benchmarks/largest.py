"""100,000 agents on a random 4-regular graph, for 300 rounds: on Ray, beside the local engine."""

from paper_size import show
from side_by_side import command, verdict

SETS = "topology.kind=regular", "topology.agents=100000", "rounds=300"

if __name__ == "__main__":
    show("local", local := command(*SETS, "engine.kind=local"))
    show("2 actors", real := command(*SETS, "engine.agents_per_actor=50000"))
    print(f"  {real.summary['traffic']}\n  {real.summary['timing']}")
    same = real.summary["actions_sha256"] == local.summary["actions_sha256"]
    print(f"  the local engine's actions: {same}")
    verdict("  GB at the peak", real.peak_gb, most=8)
