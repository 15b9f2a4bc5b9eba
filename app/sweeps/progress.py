"""How a sweep or a search says how far it is."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from fedftrl.base.printable import printable
from fedftrl.coordinator.barriers import Watcher

_LINE_EVERY_S = 30


class _Bar(Watcher):
    """Where standard error is not a terminal, it prints a line now and then instead."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("", total=None)
        self._start: tuple[float, int] | None = None
        self._printed = 0.0, 0
        self._stage = ""

    def stage(self, text: str) -> None:
        self._start = None
        self._stage = f"{printable(text)}: " if text.startswith("Tuning") else ""
        self._progress.update(self._task, description=printable(text))

    def ended(self, done: int, total: int, failed: int) -> None:
        now, tenths = time.monotonic(), 10 * done // total
        if self._start is None:
            self._start, self._printed = (now, done), (now, tenths)
        began, before = self._start
        text = f"{self._stage}Run {done:,} of {total:,}" + f", {failed:,} failed" * bool(failed)
        if before < done < total:
            text += f", about {_duration((now - began) / (done - before) * (total - done))} left"
        self._progress.update(self._task, description=text, completed=done, total=total)
        due = tenths > self._printed[1] or now > self._printed[0] + _LINE_EVERY_S
        if due and not self._progress.console.is_terminal:
            self._printed = now, tenths
            print(text, file=sys.stderr, flush=True)

    def note(self, text: str) -> None:
        self._progress.console.print(
            f"note: {printable(text)}", markup=False, highlight=False, soft_wrap=True
        )


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@contextmanager
def sweep_bar() -> Iterator[Watcher]:
    console = Console(stderr=True, emoji=False)
    columns = SpinnerColumn(), BarColumn(24), TextColumn("{task.description}", markup=False)
    quiet = not console.is_terminal
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=4, disable=quiet
    ) as bar:
        yield _Bar(bar)
