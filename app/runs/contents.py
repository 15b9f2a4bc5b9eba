"""Lists the files in a folder that fedftrl wrote. No other file is ever changed.

A *record* is a JSON file, such as `run.json`, from which that list follows. Names are relative to
the folder. A record is listed after its files, so an interrupted removal can be finished later.
"""

import re
import tomllib
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fedftrl.base.errors import InputError
from fedftrl.base.files import partial_of, through_a_link, trying_to
from fedftrl.runs.files import outputs, read_json

PAGE = "report.html"
# For each record: the kind of work, and a field that tells it from a user's file of the same name.
RECORDS = {
    "run.json": ("run", "sigma2"),
    "summary.json": ("run", "actions_sha256"),
    "sweep.json": ("sweep", "cases"),
    "tune.json": ("search", "budget"),
    "study.json": ("study", "size"),
}
_CHECKPOINT = re.compile(r"\.?(round-\d{8}\.ckpt)(\.partial)?")


def record(folder: Path, name: str, field: str | None = None) -> dict[str, Any] | None:
    """Read a record. None if it is missing, damaged, or not written by fedftrl."""
    with suppress(InputError):
        if (field or RECORDS[name][1]) in (found := read_json(folder / name)):
            return found
    return None


def has_record(folder: Path) -> bool:
    return any(record(folder, name) for name in RECORDS)


def run_place(case: int, seed: int) -> str:
    """The folder of one of a sweep's runs."""
    return f"runs/case-{case}/seed-{seed}"


def owned(folder: Path) -> list[str]:
    """The files of the run, sweep or search in this folder, and of any report on it."""
    names: list[str] = []
    if unfinished := record(folder, "run.json"):
        names += [*checkpoints(folder), *outputs(unfinished.get("spec")), "run.json"]
    if summary := record(folder, "summary.json"):
        names += [*outputs(stored_spec(folder), summary), "summary.json"]
    if sweep := record(folder, "sweep.json"):
        for place, spec in sweep_runs(sweep):
            written = [*outputs(spec, plot=False), "summary.json"]
            names += [f"{place}/{name}" for name in owned(folder / place) or written]
        names += [f"{at}/{name}" for at in sweep_searches(sweep) for name in owned(folder / at)]
        names += ["results.csv", "failures.csv", "sweep.json"]
    if record(folder, "tune.json"):
        names += ["trials.csv", "best.toml", "tune.json"]
    return _present(folder, report_files(folder) + names if names else [])


def progress(folder: Path) -> list[bool]:
    """Whether each step of the folder's work is done. If none is, starting anew loses nothing."""
    if sweep := record(folder, "sweep.json"):
        runs = [(folder / place / "summary.json").exists() for place, _ in sweep_runs(sweep)]
        return runs + [any(progress(folder / place)) for place in sweep_searches(sweep)]
    if search := record(folder, "tune.json"):
        regrets = (each for trial in search["trials"] for each in trial["regrets"].values())
        return [any(isinstance(each, float) for each in regrets), (folder / "best.toml").exists()]
    if record(folder, "summary.json"):
        return [True]
    whole = (name for name in checkpoints(folder) if name.endswith(".ckpt"))
    return [any(not name.endswith("-00000000.ckpt") for name in whole), False]


def sweep_runs(sweep: dict[str, Any]) -> list[tuple[str, Any]]:
    """Each run's place and spec."""
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        cases, seeds = enumerate(sweep["cases"]), [int(seed) for seed in sweep["seeds"]]
        own = [(number, case) for number, case in cases if case.get("same_as") is None]
        return [(run_place(number, seed), case["spec"]) for number, case in own for seed in seeds]
    return []


def sweep_searches(sweep: dict[str, Any]) -> list[str]:
    return [at for at in sweep.get("searches") or () if re.fullmatch(r"tuning/case-\d+", str(at))]


def stored_spec(folder: Path) -> dict[str, Any]:
    """A run's spec, or nothing if it cannot be read."""
    with suppress(OSError, ValueError):
        return tomllib.loads((folder / "spec.toml").read_text(encoding="utf-8"))
    return {}


def checkpoints(folder: Path) -> list[str]:
    """The checkpoint files, including any that a killed process left half written."""
    found = (_CHECKPOINT.fullmatch(path.name) for path in (folder / "checkpoints").glob("*"))
    return sorted(f"checkpoints/{match[0]}" for match in found if match)


def report_files(folder: Path) -> list[str]:
    """The report's page, if fedftrl wrote it, and the figures and tables that it links to."""
    with suppress(OSError):
        if b"<footer>Made by fedftrl " in (page := (folder / PAGE).read_bytes()):
            linked = re.findall(rb'href="((?:figures|tables)/[\w-]+\.\w+)"', page)
            return _present(folder, [*map(bytes.decode, linked), "tables/all.tex", PAGE])
    return []


def _present(folder: Path, names: Iterable[str]) -> list[str]:
    files = (name for name in dict.fromkeys(names) if (folder / name).is_file())
    return [name for name in files if not through_a_link(folder, name)]


def remove(folder: Path, names: Collection[str]) -> None:
    for name in _present(folder, names):
        with trying_to("remove", folder / name):
            partial_of(folder / name).unlink(missing_ok=True)
            (folder / name).unlink()
    prune(folder, names)


def prune(folder: Path, names: Iterable[str]) -> None:
    """Remove the subfolders that these files have left empty."""
    above = {up for name in names for up in Path(name).parents[:-1]}
    for up in sorted(above, reverse=True):
        with suppress(OSError):
            (folder / up).rmdir()
