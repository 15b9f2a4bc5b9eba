"""Reads `[tune]`, and works out which of an algorithm's keys are searched, where, and on what."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, get_args

from annotated_types import Ge, Le, Len

from fedftrl.base.errors import InputError, reworded
from fedftrl.base.limits import Range, Seed
from fedftrl.runs.files import is_under
from fedftrl.runs.folder import fingerprints
from fedftrl.spec import fields
from fedftrl.spec.document import SECTIONS, Document, anchored, dotted
from fedftrl.spec.learner import AnyAlgorithm
from fedftrl.spec.resolve import Setup, resolve
from fedftrl.spec.sections import Spec, parse
from fedftrl.tuning.record import Problem, Search, Space, with_constants
from fedftrl.workers.tasks import memory_needed

FIRST_SEED = 1_000_000
"""Tuning seeds start here, far above those on which a sweep reports."""
MAX_TRIALS = MAX_SEEDS = 1000
MAX_ENVIRONMENTS = 100
_ONCE_A_SEARCH = {"algorithm", "output", "report", "sweep", "tune", "tuned"}
_MAY_DIFFER = {"rounds", "aim", *SECTIONS} - _ONCE_A_SEARCH


@dataclass(frozen=True)
class Tune:
    trials: Annotated[int, Ge(1), Le(MAX_TRIALS)] = 40
    seeds: Annotated[int, Ge(1), Le(MAX_SEEDS)] | Annotated[list[Seed], Len(1, MAX_SEEDS)] = 8
    batch: Annotated[int, Ge(1), Le(MAX_TRIALS)] = 4
    search_seed: Seed = 0
    try_defaults: bool = True
    ranges: dict[str, Any] = field(default_factory=dict)
    environments: Annotated[list[Any], Len(0, MAX_ENVIRONMENTS)] = field(default_factory=list)

    @property
    def seed_list(self) -> list[int]:
        seeds = self.seeds
        return seeds if isinstance(seeds, list) else list(range(FIRST_SEED, FIRST_SEED + seeds))


def read_tune(document: Document) -> Tune:
    with document.blamed():
        tune = fields.read("tune", Tune, document.values.get("tune", {}))
        if len(set(tune.seed_list)) < len(tune.seed_list):
            raise InputError("tune.seeds: a seed is listed twice")
        return tune


def tunable(spec: Spec) -> dict[str, Any]:
    """The type of each key that a range may be given for."""
    own: type = type(spec.learner.parameters)
    return fields.keys_of(AnyAlgorithm) | fields.keys_of(own)


def refuse_stray_ranges(tune: Tune, document: Document, keys: Iterable[str]) -> None:
    with document.blamed():
        fields.refuse_unknown("tune.ranges", tune.ranges, keys)


def plan_search(tune: Tune, spec: Spec, setup: Setup) -> tuple[Search | None, list[str]]:
    """The search over all of `tune.environments`, if there is one, and what there is to note."""
    if (search := design_search(tune, spec, setup)) is None:
        return None, []
    search, notes = _over_environments(search, tune.environments, spec)
    held = [f"algorithm.{key}" for key in _declared(spec) if key not in search.ranges]
    notes += [f"{key} is set, so the search for {search.label} keeps it" for key in held]
    return search, notes


def design_search(tune: Tune, spec: Spec, setup: Setup) -> Search | None:
    """Plan the search, or return None if there is nothing to search.

    A key that the spec sets is held fixed, unless `[tune.ranges]` names it. A key that `--set` or a
    sweep sets is always held fixed.
    """
    document, hints = spec.document, tunable(spec)
    ranges: dict[str, Space] = {
        key: Range(float(found.low), float(found.high), found.log)
        for key, found in _declared(spec).items()
        if key not in document.values.get("algorithm", {})
    }
    with document.blamed():
        for key, given in tune.ranges.items():
            if key in hints and f"algorithm.{key}" not in document.overridden:
                ranges[key] = _space(f"tune.ranges.{key}", given)
    whole = [key for key in ranges if _is_whole(hints[key])]
    for key, space in ranges.items():
        _check(document, key, space, key in whole)
    typed = {key: value for key, value in document.values.items() if key not in ("sweep", "tune")}
    search = Search(
        spec=setup.filled,
        typed=anchored("", typed, Path.cwd()),
        label=spec.learner.label,
        ranges=ranges,
        whole=whole,
        budget=tune.trials,
        batch=tune.batch,
        seeds=tune.seed_list,
        search_seed=tune.search_seed,
        try_defaults=tune.try_defaults,
        memory_bytes=memory_needed(setup),
    )
    return search if ranges else None


def why_no_search(spec: Spec) -> str:
    if declared := _declared(spec):
        return f"the spec fixes all that {spec.learner.label} would search: {', '.join(declared)}"
    return f"{spec.learner.label} declares no ranges, and [tune.ranges] gives it none"


def _declared(spec: Spec) -> dict[str, Range]:
    hints = tunable(spec).items()
    return {key: each for key, hint in hints for each in get_args(hint) if isinstance(each, Range)}


def _space(place: str, given: Any) -> Space:
    if isinstance(given, dict):
        return fields.read(place, Range, given)
    if not (isinstance(given, list) and given) or any(isinstance(v, list | dict) for v in given):
        raise InputError(f"{place}: write {{low = 0.01, high = 10}}, or a list of values to try")
    return given


def _is_whole(hint: Any) -> bool:
    return hint is int or (float not in get_args(hint) and any(map(_is_whole, get_args(hint))))


def _check(document: Document, key: str, space: Space, whole: bool) -> None:
    """Each end of a range, and each of a list's values, must be one that the key takes."""
    ends = space if isinstance(space, list) else [space.low, space.high]
    for end in ends:
        value = int(end) if whole and isinstance(end, float) and end.is_integer() else end
        try:
            parse(Document(with_constants(document.values, {key: value})))
        except InputError as error:
            with document.blamed():
                raise InputError(f"tune.ranges.{key}: {str(error).partition(': ')[2]}") from None


def _over_environments(search: Search, entries: list[Any], spec: Spec) -> tuple[Search, list[str]]:
    """The search with these environments in it, each checked, and what there is to note of them."""
    document = spec.document
    file = None if is_overridden(document, "tune.environments") else document.path
    origin, base = (f"{file}: [tune]", file.parent) if file else ("[tune]", Path())
    problems: dict[str, Problem] = {}
    notes, inputs, memory = [], dict(search.inputs), search.memory_bytes
    for number, entry in enumerate(entries):
        place = f"tune.environments.{number}"
        with document.blamed():
            label, changes = _read_environment(place, entry)
        with reworded(after=f" (in {place})"):
            setup = _resolved(parse(document.with_values(changes, origin, base)), spec)
        label = label or setup.labels["environment"]
        if label in problems:
            with document.blamed():
                raise InputError(
                    f"{place}: an earlier environment is called {label} too; give this one a "
                    'name of its own, as in label = "on a ring"'
                )
        typed = {key: anchored(key, value, base.absolute()) for key, value in changes.items()}
        problems[label] = Problem(
            label, setup.filled | {"algorithm": search.spec["algorithm"]}, typed
        )
        inputs |= fingerprints(setup.files)
        memory = max(memory, memory_needed(setup))
        notes += setup.notes + [
            f"--set {key} does not reach the search's environment {label}, which sets that itself"
            for key, by in document.overridden.items()
            if by == "--set" and any(is_under(key, other) for other in changes)
        ]
    listed = list(problems.values())
    return replace(search, environments=listed, inputs=inputs, memory_bytes=memory), notes


def _resolved(own: Spec, spec: Spec) -> Setup:
    """An environment need not read a file that it only inherits from the spec."""
    inherited = [*spec.files(), *spec.unread]
    unread = {
        path: why
        for path, why in own.unread.items()
        if not any(file.is_relative_to(path) for file in inherited)  # MovieLens may be a folder
    }
    return resolve(replace(own, unread=unread))


def _read_environment(place: str, entry: Any) -> tuple[str | None, dict[str, Any]]:
    """An entry's label, and the dotted keys that it changes in the spec."""
    if isinstance(entry, str):
        return None, {"environment.kind": entry}
    if not isinstance(entry, dict):
        raise InputError(f'{place}: write a kind, such as "bernoulli", or a table of keys')
    changes = dict(entry)
    label = changes.pop("label", None)
    if label is not None and not (isinstance(label, str) and label):
        raise InputError(f"{place}.label: must be a name in quotes")
    if "kind" in changes:
        raise InputError(f"{place}.kind: write this as environment.kind")
    sections = dict.fromkeys(key.partition(".")[0] for key in changes)
    for shared in "algorithm", "seed":
        if shared in sections:
            raise InputError(f"{place}.{shared}: this is the same in every environment of a search")
    fields.refuse_unknown(place, sections, ["label", *_MAY_DIFFER])
    whole = {"environment": changes.pop("environment")} if "environment" in changes else {}
    return label, whole | dict(dotted(changes))


def is_overridden(document: Document, key: str) -> bool:
    typed = (own.replace('"', "").replace("'", "") for own in document.overridden)
    return any(is_under(key, own) for own in typed)
