"""Runs on this machine's cores.

The standard pools do not fit: they import the caller's script again in each process, give up all
their work when one process dies, and outlive a driver that is killed.
"""

import math
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Pipe, wait
from pathlib import Path

from fedftrl.coordinator.footprint import free_memory
from fedftrl.sweeps.jobs import Ended, JobContext
from fedftrl.sweeps.record import Job

_PROCESS_BYTES = 300e6
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"), "1"
)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no container, or one without a limit
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def pool_size(jobs: list[Job], most: int | None) -> int:
    """As many as there are cores, unless that many of the largest run would not fit in memory."""
    largest = max(job.case.memory_bytes for job in jobs) + _PROCESS_BYTES
    return max(1, min(most or usable_cores(), len(jobs), int(free_memory() // largest)))


class _Worker:
    def __init__(self) -> None:
        self.pipe, theirs = Pipe()
        lifeline, self._lifeline = Pipe(duplex=False)
        ends = theirs.fileno(), lifeline.fileno()
        with theirs, lifeline:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "fedftrl.sweeps.worker", *map(str, ends)],
                stdin=subprocess.DEVNULL,
                stdout=2,  # what a plug-in prints is no part of the command's output
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                pass_fds=ends,
                start_new_session=True,  # Ctrl-C reaches only the driver, which ends the rest
            )

    def exit_reason(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self.close()
        status = self._process.returncode
        if status >= 0:
            return f"its process exited with status {status}"
        hint = ", perhaps for lack of memory" * (status == -signal.SIGKILL)
        return f"its process was ended by signal {-status}{hint}"

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.pipe.close()
        self._lifeline.close()


def in_processes(jobs: list[Job], context: JobContext, most: int | None) -> Iterator[Ended]:
    """A run whose process dies gets one more try, in a new process."""
    waiting, size = deque(jobs), pool_size(jobs, most)
    retried: set[str] = set()
    busy: dict[_Worker, Job] = {}
    with ExitStack() as stack:

        def start() -> _Worker:
            return stack.enter_context(closing(_Worker()))

        idle = [start() for _ in range(size)]
        while waiting or busy:
            if waiting and len(busy) < size:
                setup = context.prepare(job := waiting.popleft())
                if isinstance(setup, str):
                    yield job, setup
                    continue
                busy[worker := idle.pop() if idle else start()] = job
                with suppress(ConnectionError):  # a dead worker shows below, as the end of its pipe
                    worker.pipe.send((setup, context.destination(job, setup)))
                continue
            ready = wait([worker.pipe for worker in busy])
            for worker in [worker for worker in busy if worker.pipe in ready]:
                job = busy.pop(worker)
                try:
                    failure = worker.pipe.recv()
                    idle.append(worker)
                except (EOFError, ConnectionError):
                    failure = worker.exit_reason()
                    if job.place not in retried:
                        retried.add(job.place)
                        waiting.appendleft(job)
                        continue
                yield job, failure
