"""The searches with which a sweep tunes its algorithms before it compares them."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from fedftrl.base.errors import InputError
from fedftrl.coordinator.barriers import Watcher
from fedftrl.runs.files import read_as, write_json
from fedftrl.spec.resolve import Setup
from fedftrl.spec.sections import Spec, tuned_seeds
from fedftrl.sweeps.design import Combination, Design
from fedftrl.sweeps.record import RECORD as SWEEP
from fedftrl.sweeps.record import Record
from fedftrl.tuning import design as tuning
from fedftrl.tuning.record import RECORD, Search, with_constants
from fedftrl.tuning.tuning import carry_out
from fedftrl.workers.pool import Pool


class Searches:
    def __init__(self, design: Design) -> None:
        self.planned: dict[str, Search] = {}
        """The searches, by their folder within the sweep's."""
        self.notes: dict[str, None] = {}
        self._base, self._tune = design.base, tuning.read_tune(design.base)
        self._places: dict[str | None, str | None] = {None: None}
        self._distinct: dict[str, str] = {}
        self._keys: set[str] = set()

    def place(self, number: int, case: Combination, spec: Spec, setup: Setup) -> str | None:
        """The folder of the search whose constants this case gets, if there is one."""
        if case.tuned_as not in self._places:
            self._keys |= tuning.tunable(spec).keys()
            place = None
            search, notes = tuning.plan_search(self._tune, spec, setup)
            if search:
                place = self._distinct.setdefault(search.identity(), f"tuning/case-{number}")
                self.planned.setdefault(place, search)
                self.notes |= dict.fromkeys(notes)
            else:
                why = tuning.why_no_search(spec)
                self.notes[f"{case.variant or 'a case'} is not tuned: {why}"] = None
            self._places[case.tuned_as] = place
        return self._places[case.tuned_as]

    def check(self, reported: list[int]) -> None:
        if self._keys:
            tuning.refuse_stray_ranges(self._tune, self._base, self._keys)
        if self.planned and (both := sorted(set(reported) & set(self._tune.seed_list))):
            with self._base.blamed():
                raise InputError(
                    f"tune.seeds: seed {both[0]} would be both tuned on and reported, which "
                    "flatters the result; give [tune] and [sweep] different seeds"
                )
        if both := sorted(set(reported) & set(tuned_seeds(self._base.values))):
            with self._base.blamed():
                raise InputError(
                    f"tuned.seeds: these constants were tuned on seed {both[0]}, so reporting it "
                    "flatters them; give [sweep] other seeds, or remove [tuned] to run it anyway"
                )


def tuned(record: Record, folder: Path, pool: Pool, watcher: Watcher) -> Record:
    """The sweep with the constants that its searches find."""
    found = {}
    for place, search in record.searches.items():
        if (folder / place / RECORD).exists():
            search = replace(search, trials=read_as(Search, folder / place / RECORD).trials)
        found[place] = carry_out(search, folder / place, pool, watcher).constants
    stored = read_as(Record, folder / SWEEP)  # it lacks what a resume has overridden
    if (settled := _with(found, stored)) != stored:
        write_json(folder / SWEEP, asdict(settled))
    return _with(found, record)


def _with(found: dict[str, dict[str, Any]], record: Record) -> Record:
    cases = [
        replace(case, spec=with_constants(case.spec, own), tuned=own)
        if (own := found.get(case.search or "")) is not None
        else case
        for case in record.cases
    ]
    return replace(record, cases=cases)
