"""A search, from its spec to `best.toml`."""

import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from fedftrl.base.errors import InputError
from fedftrl.coordinator.barriers import Watcher
from fedftrl.runs.files import write_json
from fedftrl.runs.folder import fingerprints
from fedftrl.runs.locking import locked
from fedftrl.runs.overwriting import claim
from fedftrl.runs.running import Logged
from fedftrl.runs.typed_json import read_as
from fedftrl.spec.document import Document, SpecLike
from fedftrl.spec.resolve import resolve
from fedftrl.spec.sections import parse
from fedftrl.tuning import design
from fedftrl.tuning.environments import over_environments
from fedftrl.tuning.record import FILES, RECORD, Search, Tuned
from fedftrl.tuning.searching import carry_out
from fedftrl.workers.pool import Pool, check_jobs
from fedftrl.workers.resuming import refuse_changed_inputs, resumed
from fedftrl.workers.tasks import local_by_default


def tune(
    spec: SpecLike,
    out: str | os.PathLike[str],
    *,
    sets: Iterable[str] = (),
    jobs: int | None = None,
    overwrite: bool = False,
    resume: bool = False,
    watcher: Watcher | None = None,
) -> Tuned:
    """Search the constants of the spec's algorithm, and write `best.toml` into the folder `out`.

    The options are those of `sweep`. Raises `InputError` for bad input, and `RunError` if no
    trial can be run.
    """
    watcher, folder = watcher or Logged(), Path(out)
    check_jobs(jobs)
    document = local_by_default(Document.read(spec, sets))
    search = _checked(document, watcher)
    with locked(folder, watcher.note):
        if resume and not overwrite and (folder / RECORD).exists():
            asked, search = search, _reopen(folder, [])
            if search.identity() != asked.as_asked_then(search).identity():
                raise InputError(f"{folder}: this folder holds a different search; choose another")
        else:
            reads = [document.path, *map(Path, search.inputs)]
            claim(folder, "search", FILES, reads, overwrite)
            write_json(folder / RECORD, asdict(search))
        with Pool(folder, search.inputs, jobs) as pool:
            return carry_out(search, folder, pool, watcher)


def resume_search(folder: Path, sets: list[str], watcher: Watcher) -> Tuned:
    with locked(folder, watcher.note, resuming=True):
        search = _reopen(folder, sets)
        with Pool(folder, search.inputs, None) as pool:
            return carry_out(search, folder, pool, watcher)


def _checked(document: Document, watcher: Watcher) -> Search:
    watcher.stage("Reading the spec")
    options, spec = design.read_tune(document), parse(document)
    design.refuse_stray_ranges(options, document, design.tunable(spec))
    setup = resolve(spec)
    if (search := design.design_search(options, spec, setup)) is None:
        with document.blamed():
            raise InputError(f"tune.ranges: there is nothing to tune: {design.why_no_search(spec)}")
    search = replace(search, inputs=fingerprints(setup.files))
    search, notes = over_environments(search, options.environments, spec)
    notes = setup.notes + notes + design.notes_on_held_keys(spec, search)
    if "sweep" in document.values:
        notes.append("[sweep] is left aside; `fedftrl sweep` runs it")
    for note in dict.fromkeys(notes):
        watcher.note(note)
    return search


def _reopen(folder: Path, sets: list[str]) -> Search:
    search = read_as(Search, folder / RECORD)
    refuse_changed_inputs(folder, search.inputs)
    return search.with_specs(lambda spec: resumed(spec, sets, folder / RECORD))
