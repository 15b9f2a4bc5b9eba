"""Sends each run where its `[engine]` says, and keeps the workers from one batch to the next."""

import os
import re
import signal
import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from multiprocessing import current_process, resource_tracker
from pathlib import Path

from loky import ProcessPoolExecutor, cpu_count

from fedftrl.base.errors import InputError
from fedftrl.base.system import WINDOWS, free_memory
from fedftrl.workers.tasks import (
    Ended,
    Prepare,
    Ready,
    Regrets,
    Task,
    cause,
    in_turn,
    make,
    preparer,
)

_Engine = tuple[str, str | None]
_PROCESS_BYTES = 300e6
_ENVIRONMENT = {"PYTHONSAFEPATH": "1"} | dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"), "1"
)


def check_jobs(jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs: must be at least 1, not {jobs}")


class Pool(ExitStack):
    """At most `most` runs go at once. Leaving the `with` block ends them all."""

    _make: Callable[[list[Task], Prepare], Generator[Ended]]

    def __init__(self, folder: Path, inputs: Mapping[str, str], most: int | None) -> None:
        super().__init__()
        self._prepare, self._most = preparer(folder, inputs), most
        self._engine: _Engine | None = None

    def run(self, tasks: list[Task]) -> Iterator[Ended]:
        by_engine: dict[_Engine, list[Task]] = defaultdict(list)
        for task in tasks:
            by_engine[task.spec["engine"]["kind"], task.spec["engine"].get("address")].append(task)
        for engine, group in by_engine.items():
            if engine != self._engine:
                self._start(engine, group)
            yield from self.enter_context(closing(self._make(group, self._prepare)))

    def _start(self, engine: _Engine, tasks: list[Task]) -> None:
        self.close()
        self._engine = engine
        if engine == ("local", None) and current_process().daemon:  # it may have no children
            self._make = in_turn
        elif engine == ("local", None):
            self._make = partial(self.enter_context(closing(Processes())).run, most=self._most)
        else:
            from fedftrl.workers.on_ray import on_ray  # Ray takes a while to load

            self._make = self.enter_context(on_ray(tasks, self._most))


def pool_size(tasks: list[Task], most: int | None) -> int:
    """As many as there are cores, unless that many of the largest run would not fit in memory."""
    largest = max(task.memory_bytes for task in tasks) + _PROCESS_BYTES
    return max(1, min(most or cpu_count(), len(tasks), int(free_memory() // largest)))


class Processes:
    """Makes runs in parallel on this machine, with loky, which never imports the caller's script.

    An executor loses all its work when one of its processes dies, so each executor has one process.
    """

    def __init__(self) -> None:
        self._idle: list[ProcessPoolExecutor] = []
        self._busy: dict[Future[Regrets | str], tuple[Task, ProcessPoolExecutor]] = {}

    def run(self, tasks: list[Task], prepare: Prepare, most: int | None) -> Generator[Ended]:
        """A run whose process dies gets one more try, in a new process."""
        waiting, size = deque(tasks), pool_size(tasks, most)
        retried: set[Task] = set()
        while waiting or self._busy:
            if waiting and len(self._busy) < size:
                if isinstance(ready := prepare(task := waiting.popleft()), str):
                    yield task, ready
                else:
                    self._submit(task, ready)
                continue
            # Once Polars is loaded, Ctrl-C cannot break a wait that has no limit.
            if not (done := wait(self._busy, 0.2, FIRST_COMPLETED).done):
                continue
            task, executor = self._busy.pop(future := done.pop())
            error = future.exception()
            if not isinstance(error, BrokenExecutor):
                self._idle.append(executor)
                yield task, cause(error) if error else future.result()
            elif task in retried:
                yield task, _cause_of_death(error)
            else:
                retried.add(task)
                waiting.appendleft(task)

    def close(self) -> None:
        for executor in [*self._idle, *(executor for _, executor in self._busy.values())]:
            executor.shutdown(kill_workers=True)

    def _submit(self, task: Task, ready: Ready) -> None:
        start = partial(ProcessPoolExecutor, 1, initializer=_begin, initargs=[os.getpid()])
        executor = self._idle.pop() if self._idle else start(env=_ENVIRONMENT)
        try:
            with _deaf_to_interrupts():
                self._busy[executor.submit(make, ready, task.folder)] = task, executor
        except BrokenExecutor:  # it died while it was idle
            self._submit(task, ready)


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """A process started here inherits that, so Ctrl-C reaches only the driver, which ends it."""
    if WINDOWS:  # which has no signal masks
        yield
        return
    resource_tracker.ensure_running()  # starting it later would unblock SIGINT
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _cause_of_death(error: BaseException) -> str:
    how = re.search(r"\{(.*)\}", str(error))  # as in {SIGKILL(-9)}
    hint = ", perhaps for lack of memory" if "SIGKILL" in str(error) else ""
    return f"its process ended with {how[1]}{hint}" if how else cause(error)


def _begin(driver: int) -> None:
    os.dup2(2, 1)  # what a plug-in prints is no part of the command's output
    sys.stdout = sys.stderr
    threading.Thread(target=_end_with, args=[driver], daemon=True).start()


def _end_with(driver: int) -> None:
    while os.getppid() == driver:
        time.sleep(0.1)
    os._exit(1)
