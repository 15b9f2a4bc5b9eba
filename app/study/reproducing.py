"""Runs the study's sweeps, judges the claims, and writes the report."""

from dataclasses import asdict, dataclass
from pathlib import Path

from fedftrl.base.errors import InputError
from fedftrl.coordinator.barriers import Watcher
from fedftrl.environments.movielens import MovieLens
from fedftrl.reports.cases import gather
from fedftrl.runs.files import write_json
from fedftrl.runs.locking import locked
from fedftrl.runs.results import FORMAT
from fedftrl.study.claims import Finding, judge
from fedftrl.study.parts import FULL, Size, parts
from fedftrl.study.study_page import write_study
from fedftrl.sweeps.record import RECORD, read_as
from fedftrl.sweeps.sweeping import sweep

NO_MOVIELENS = (
    "MovieLens is skipped, so the verdicts rest on synthetic data alone. Get ml-latest-small.zip "
    "or ml-latest.zip from https://grouplens.org/datasets/movielens/ and pass --movielens PATH."
)


@dataclass(frozen=True)
class Study:
    """The contents of `study.json`."""

    size: Size
    movielens: str | None
    format: int = FORMAT


def stored_study(folder: Path) -> Study:
    return read_as(Study, folder / "study.json")


def reproduce(
    out: Path, size: Size, movielens: Path | None, jobs: int | None, watcher: Watcher
) -> list[Finding]:
    """A folder that holds part of this study is finished, and no run is made twice."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs: must be at least 1, not {jobs}")
    if (
        movielens is None
        and (out / "study.json").exists()
        and (before := stored_study(out).movielens)
    ):
        movielens = Path(before)
    notes = [] if movielens else [NO_MOVIELENS]
    for note in notes:
        watcher.note(note)
    if size != FULL:
        notes.append("This is the quick study: it has fewer seeds, so its intervals are wider.")
    if movielens:
        watcher.stage("Reading MovieLens")
        MovieLens(movielens.absolute()).sizes()  # bad data shows before any run
    specs = parts(size, movielens)
    with locked(out, watcher.note):
        _claim(out, Study(size, str(movielens.absolute()) if movielens else None))
        for number, (name, spec) in enumerate(specs.items(), 1):
            watcher.note(f"part {number} of {len(specs)}: {name}")
            sweep(spec, out / name, jobs=jobs, resume=True, watcher=watcher)
        watcher.stage("Writing the report")
        results = {name: gather([out / name])[0] for name in specs}
        findings = judge(results)
        write_study(out, results, findings, notes)
    return findings


def _claim(out: Path, study: Study) -> None:
    if (out / "study.json").exists():
        stored = stored_study(out)
        if stored.size != study.size:
            which = "the full study" if stored.size == FULL else "the quick study"
            raise InputError(f"{out}: this folder holds {which}; choose another")
        if stored.movielens not in (None, study.movielens):
            raise InputError(
                f"{out}: the study here uses {stored.movielens}; choose another folder"
            )
    else:
        for name in RECORD, "summary.json", "run.json", "report.html":
            if (out / name).exists():
                raise InputError(f"{out}: this folder already holds {name}; choose another")
    write_json(out / "study.json", asdict(study))
