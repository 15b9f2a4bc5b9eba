"""Runs on Ray: side by side as tasks, or one at a time with an actor for each agent."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

from fedftrl.base.errors import InputError, RunError
from fedftrl.coordinator.nodes import Node, listed_nodes, survey
from fedftrl.coordinator.ray_session import ray, ray_session
from fedftrl.sweeps.jobs import Destination, Ended, JobContext
from fedftrl.sweeps.record import Job
from fedftrl.sweeps.worker import attempt, store

_SURVEY_S = 25
_POLL_S = 5


def as_tasks(
    jobs: list[Job], context: JobContext, address: str, most: int | None
) -> Iterator[Ended]:
    """Nodes share no disk, so a task is sent its data and the driver writes its result."""
    waiting, largest = deque(jobs), max(job.case.memory_bytes for job in jobs)
    running: dict[Any, tuple[Job, Destination]] = {}
    with ray_session(address):
        cores = _cores(survey(listed_nodes(), _SURVEY_S), largest)
        if not cores:
            raise InputError(
                f"engine.address: no node of {address} offers a CPU and the "
                f"{largest / 1e9:.1f} GB of memory that a run needs"
            )
        task = ray.remote(num_cpus=1, max_retries=2)(attempt)
        try:
            while waiting or running:
                # A few more than fit, so that no core waits for the driver and a cluster can grow.
                if waiting and len(running) < (most or 2 * cores):
                    setup = context.prepare(job := waiting.popleft())
                    if isinstance(setup, str):
                        yield job, setup
                    else:
                        reference = task.options(memory=job.case.memory_bytes).remote(setup)
                        running[reference] = job, context.destination(job, setup)
                    continue
                ready, _ = ray.wait(list(running), timeout=_POLL_S)
                if ready:
                    job, destination = running.pop(ready[0])
                    yield job, store(_fetch(ready[0]), destination)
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


def on_actors(jobs: list[Job], context: JobContext, address: str | None) -> Iterator[Ended]:
    """These runs are timed, so none shares the machine with another. Ray starts once for all."""
    specs = [job.case.spec for job in jobs]
    actors = max(s["topology"]["agents"] / s["engine"]["agents_per_actor"] for s in specs)
    with ray_session(address, math.ceil(actors)):
        for job in jobs:
            setup = context.prepare(job)
            outcome = setup if isinstance(setup, str) else attempt(setup)
            yield job, store(outcome, context.destination(job, setup))
