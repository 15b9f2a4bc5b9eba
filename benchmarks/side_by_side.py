"""Taking turns, so that a machine's moods fall on every contestant alike."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import psutil

if TYPE_CHECKING:
    from fedftrl.coordinator.plan import Plan


def medians(contestants: Mapping[str, Callable[[], float]], turns: int) -> dict[str, float]:
    """Each contestant returns its own measurement."""
    taken: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(turns):
        for name, measure in contestants.items():
            taken[name].append(measure())
    return {name: statistics.median(values) for name, values in taken.items()}


def verdict(what: str, ratio: float, *, least: float = 0, most: float = float("inf")) -> None:
    target = f"at least {least:g}" if least else f"at most {most:g}"
    print(f"{what}: {ratio:.3g} (target {target}: {'met' if least <= ratio <= most else 'MISSED'})")


def plan_of(spec: dict[str, Any]) -> "Plan":
    from fedftrl.spec.document import Document  # late, or empty actors' driver would load them too
    from fedftrl.spec.resolve import resolve
    from fedftrl.spec.sections import parse

    return resolve(parse(Document.read(spec))).plan


class Ran(NamedTuple):
    summary: dict[str, Any]
    seconds: float
    peak_gb: float
    """The PSS of the command and all that it started, looked at once a second."""


def command(*sets: str, tree: str | None = None) -> Ran:
    """A whole `fedftrl run`; with `tree`, that of an earlier `release`."""
    environment = os.environ | ({"PYTHONPATH": tree} if tree else {})
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, "-m", "fedftrl", "run", "--out", folder]
        words += [f"--set={setting}" for setting in sets]
        began, peak = time.monotonic(), 0
        process = psutil.Popen(words, env=environment, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            with suppress(psutil.TimeoutExpired):
                process.wait(1)
        took = time.monotonic() - began
        return Ran(json.loads(Path(folder, "summary.json").read_text()), took, peak / 1e9)


@contextmanager
def release(commit: str) -> Iterator[str]:
    """A folder with that commit laid out as its wheel is, and its kernels compiled."""
    with tempfile.TemporaryDirectory() as tree:
        package = Path(tree, "fedftrl")
        package.mkdir()
        others = "agents", "base", "coordinator", "environments", "topology"
        for what in (f"{commit}:app",), (commit, *others):
            files = subprocess.check_output(
                ["git", "archive", *what], cwd=Path(__file__).parents[1]
            )
            subprocess.run(["tar", "x"], input=files, cwd=package, check=True)
        for measured in "false", "true":
            sets = "engine.kind=local", f"engine.measure_traffic={measured}", "topology.agents=25"
            command(*sets, tree=tree), command(*sets)
        yield tree
