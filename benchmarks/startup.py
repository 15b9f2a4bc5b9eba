"""Start-up of the default spec, beside that of 16 empty Ray actors. Each starts a new Ray.

Ours ends when round 1 has been played, so that no loading is left out.
"""

import subprocess
import sys
import time

from side_by_side import medians, verdict


def empty() -> None:
    from fedftrl.coordinator.ray_session import ray, ray_session

    class Empty:
        def ready(self) -> None:
            pass

    with ray_session(None, actors=16, prepare=None):
        actor = ray.remote(num_cpus=0, enable_task_events=False)(Empty)
        actors = [actor.remote() for _ in range(16)]
        ray.get([each.ready.remote() for each in actors])
        print(time.monotonic())


def ours() -> None:
    import fedftrl
    from fedftrl.coordinator.barriers import Watcher

    class Ready(Watcher):
        def advance(self, done: int, total: int, on_best_arm: float) -> None:
            print(time.monotonic())

    fedftrl.run({"rounds": 1}, watcher=Ready())


def from_a_new_process(which: str) -> float:
    began = time.monotonic()
    return float(subprocess.check_output([sys.executable, __file__, which])) - began


if __name__ == "__main__":
    if sys.argv[1:]:
        {"empty": empty, "ours": ours}[sys.argv[1]]()
    else:
        took = medians(
            {name: lambda n=name: from_a_new_process(n) for name in ("ours", "empty")}, 5
        )
        print(f"ours {took['ours']:.2f} s, empty actors {took['empty']:.2f} s")
        verdict("  times as long", took["ours"] / took["empty"], most=1.5)
