"""What ten times the rounds cost on a ring of 1,000 that is redrawn every 10 rounds.

Each run has a process of its own. Its time is that of `fedftrl.run` once the kernels are loaded,
and its memory the process's peak. A ring that stays shows what rounds cost in any case.
"""

import multiprocessing
import resource
import statistics
import time

from side_by_side import verdict

import fedftrl

SHORT, LONG, TURNS = 300, 3000, 3


def measure(rounds: int, redrawn: bool) -> tuple[float, float, int]:
    topology = {"kind": "ring", "agents": 1000} | ({"redraw_every": 10} if redrawn else {})
    spec = {
        "topology": topology,
        "algorithm": {"records": "averaged"},
        "engine": {"kind": "local", "measure_traffic": True},
    }
    fedftrl.run(spec | {"rounds": 20})
    began = time.perf_counter()
    edges = fedftrl.run(spec | {"rounds": rounds}).summary["edges"]
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return time.perf_counter() - began, peak_mb, edges


if __name__ == "__main__":
    cases = [(SHORT, True), (LONG, True), (LONG, False)]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        turns = [[pool.apply(measure, case) for case in cases] for _ in range(TURNS)]
    short, long, fixed = found = [
        [statistics.median(figure) for figure in zip(*case, strict=True)]
        for case in zip(*turns, strict=True)
    ]
    for (rounds, redrawn), (seconds, peak_mb, edges) in zip(cases, found, strict=True):
        ring = "redrawn" if redrawn else "fixed"
        print(f"{rounds:,} rounds, {ring}: {edges:,} edges, {seconds:.2f} s, {peak_mb:.0f} MB")
    verdict("Time for ten times the rounds", long[0] / short[0], most=12)
    print(f"Edges in all: {long[2] / short[2]:.3g}; peak memory: {long[1] / short[1]:.3g}")
    print(f"Against the fixed ring: time {long[0] / fixed[0]:.3g}, memory {long[1] / fixed[1]:.3g}")
