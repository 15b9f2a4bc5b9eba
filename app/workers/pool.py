"""Sends each run where its `[engine]` says, and keeps the workers from one batch to the next."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from fedftrl.base.errors import InputError
from fedftrl.workers.processes import Processes
from fedftrl.workers.tasks import Ended, Prepare, Task, preparer

_Engine = tuple[str, str | None]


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
        if engine == ("local", None):
            self._make = partial(self.enter_context(closing(Processes())).run, most=self._most)
        else:
            from fedftrl.workers.on_ray import on_ray  # Ray takes a while to load

            self._make = self.enter_context(on_ray(tasks, self._most))
