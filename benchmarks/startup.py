"""Start-up of the default spec, beside that of 16 empty Ray actors. Each starts a new Ray.

Ours ends when round 1 has been played, so that no loading is left out. The empty actors are started
as Ray itself starts them, each in a new interpreter; ours are forked. CPU time is that of all of a
contestant's processes.
"""

import statistics
import subprocess
import sys
import time

import psutil
from side_by_side import verdict

TURNS = 5


def report() -> None:
    now, driver = time.monotonic(), psutil.Process()
    print(now, sum(sum(each.cpu_times()[:4]) for each in [driver, *driver.children(True)]))


def empty() -> None:
    from fedftrl.coordinator.ray_session import ray, ray_session

    class Empty:
        def ready(self) -> None:
            pass

    with ray_session(None, actors=16, prepare=None):
        actor = ray.remote(num_cpus=0, enable_task_events=False)(Empty)
        actors = [actor.remote() for _ in range(16)]
        ray.get([each.ready.remote() for each in actors])
        report()


def ours() -> None:
    import fedftrl
    from fedftrl.coordinator.barriers import Watcher

    class Ready(Watcher):
        def advance(self, done: int, total: int, on_best_arm: float) -> None:
            report()

    fedftrl.run({"rounds": 1}, watcher=Ready())


def from_a_new_process(which: str) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    began = time.monotonic()
    ended, cpu = map(float, subprocess.check_output([sys.executable, __file__, which]).split())
    return ended - began, cpu


def compare() -> None:
    turns = [(*from_a_new_process("ours"), *from_a_new_process("empty")) for _ in range(TURNS)]
    ours_s, ours_cpu, empty_s, empty_cpu = map(statistics.median, zip(*turns, strict=True))
    print(f"ours {ours_s:.2f} s, empty actors {empty_s:.2f} s")
    verdict("  times as long", ours_s / empty_s, most=1.4)
    print(
        f"CPU: ours {ours_cpu:.2f} s, empty actors {empty_cpu:.2f} s ({ours_cpu / empty_cpu:.2f})"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        {"empty": empty, "ours": ours}[sys.argv[1]]()
    else:
        compare()
