"""Runs on Ray: side by side as tasks, or one at a time with an actor for each agent."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from fedftrl.base.errors import InputError, RunError
from fedftrl.coordinator.nodes import Node, listed_nodes, survey
from fedftrl.coordinator.ray_session import ray, ray_session
from fedftrl.workers.tasks import Ended, Prepare, Task, attempt, in_turn, store

_SURVEY_S = 25
_POLL_S = 5


@contextmanager
def on_ray(
    like: list[Task], most: int | None
) -> Iterator[Callable[[list[Task], Prepare], Generator[Ended]]]:
    """Start or join Ray once, and yield a function that makes runs with these tasks' engine."""
    specs = [task.spec for task in like]
    kind, address = specs[0]["engine"]["kind"], specs[0]["engine"].get("address")
    actors = max(s["topology"]["agents"] / s["engine"]["agents_per_actor"] for s in specs)
    with ray_session(address, math.ceil(actors) if kind == "ray" else 0):
        if kind == "ray":
            yield in_turn  # these runs are timed, so none shares the machine with another
        else:
            yield partial(_as_tasks, survey(listed_nodes(), _SURVEY_S), address, most)


def _as_tasks(
    nodes: list[Node], address: str, most: int | None, tasks: list[Task], prepare: Prepare
) -> Generator[Ended]:
    """Nodes share no disk, so a task is sent its data and the driver writes its result."""
    waiting, largest = deque(tasks), max(task.memory_bytes for task in tasks)
    running: dict[Any, Task] = {}
    if not (cores := _cores(nodes, largest)):
        raise InputError(
            f"engine.address: no node of {address} offers a CPU and the "
            f"{largest / 1e9:.1f} GB of memory that a run needs"
        )
    remote = ray.remote(num_cpus=1, max_retries=2)(attempt)
    try:
        while waiting or running:
            # A few more than fit, so that no core waits for the driver and a cluster can grow.
            if waiting and len(running) < (most or 2 * cores):
                task = waiting.popleft()
                running[remote.options(memory=task.memory_bytes).remote(prepare(task))] = task
                continue
            ready, _ = ray.wait(list(running), timeout=_POLL_S)
            if ready:
                task = running.pop(ready[0])
                yield task, store(_fetch(ready[0]), task.folder)
            elif not (cores := _cores(listed_nodes(), largest)):
                raise RunError(f"{address} has lost every node that could take a run")
    finally:
        for reference in running:
            ray.cancel(reference, force=True)


def _cores(nodes: list[Node], memory: int) -> int:
    roomy = [node for node in nodes if node.resources.get("memory", 0) >= memory]
    return sum(int(node.resources.get("CPU", 0)) for node in roomy)


def _fetch(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayError as error:
        return f"Ray lost its task: {type(error).__name__}"
