"""Runs the study's sweeps, judges the claims, and writes the report."""

from dataclasses import asdict, dataclass
from pathlib import Path

from fedftrl.base.errors import InputError
from fedftrl.coordinator.barriers import Watcher
from fedftrl.environments.movielens import MovieLens
from fedftrl.reports.cases import Case, gather
from fedftrl.runs.files import read_as, write_json
from fedftrl.runs.locking import locked
from fedftrl.runs.overwriting import claim
from fedftrl.runs.results import FORMAT
from fedftrl.study.claims import Finding, judge
from fedftrl.study.parts import AS_PUBLISHED, COLUMNS, FULL, QUICK, Size, parts, searches
from fedftrl.study.study_page import write_study
from fedftrl.sweeps.sweeping import sweep
from fedftrl.tuning.tuning import tune
from fedftrl.workers.pool import check_jobs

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
    check_jobs(jobs)
    if movielens is None and (out / "study.json").exists():
        before = stored_study(out).movielens
        movielens = Path(before) if before else None
    notes = [] if movielens else [NO_MOVIELENS]
    for note in notes:
        watcher.note(note)
    if size == QUICK:
        notes.append("This is the quick study: it has fewer seeds, and tunes with fewer trials.")
    if movielens:
        watcher.stage("Reading MovieLens")
        MovieLens(movielens.absolute()).sizes()  # bad data shows before any run
    with locked(out, watcher.note):
        _claim(out, Study(size, str(movielens.absolute()) if movielens else None))
        found = {}
        for label, spec in searches(size).items():
            watcher.note(f"tuning {label}")
            folder = out / "tuning" / spec["algorithm"]["name"]
            found[label] = tune(spec, folder, jobs=jobs, resume=True, watcher=watcher)
        keys = {"paper": AS_PUBLISHED, "tuned": {k: v.spec["algorithm"] for k, v in found.items()}}
        columns: dict[str, dict[str, list[Case]]] = {column: {} for column in keys}
        for column, results in columns.items():
            specs = parts(size, movielens, keys[column])
            for number, (name, spec) in enumerate(specs.items(), 1):
                watcher.note(f"{COLUMNS[column]}, part {number} of {len(specs)}: {name}")
                sweep(spec, out / column / name, jobs=jobs, resume=True, watcher=watcher)
                results[name] = gather([out / column / name])[0]
        watcher.stage("Writing the report")
        findings = judge(columns)
        write_study(out, columns, found, findings, notes)
    return findings


def _claim(out: Path, study: Study) -> None:
    if (out / "study.json").exists():
        stored = stored_study(out)
        if stored.size != study.size:
            which = {FULL: "the full study", QUICK: "the quick study"}.get(
                stored.size, f"a study of {stored.size.seeds} seeds"
            )
            raise InputError(f"{out}: this folder holds {which}; choose another")
        if stored.movielens not in (None, study.movielens):
            raise InputError(
                f"{out}: the study here uses {stored.movielens}; choose another folder"
            )
    else:
        claim(out, "study", ["study.json", "report.html", "tuning", *COLUMNS], [], overwrite=False)
    write_json(out / "study.json", asdict(study))
