"""Reads `tune.environments`: the problems on which one choice of constants is to do well."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedftrl.base.errors import InputError
from fedftrl.runs.files import is_under
from fedftrl.runs.folder import fingerprints
from fedftrl.spec import fields
from fedftrl.spec.document import Document, anchored
from fedftrl.spec.resolve import Setup, resolve
from fedftrl.spec.sections import Spec, parse
from fedftrl.tuning.record import Problem, Search
from fedftrl.workers.tasks import memory_needed

_MAY_DIFFER = (
    "environment",
    "topology",
    "rounds",
    "aim",
    "requests",
    "feedback",
    "messages",
    "privacy",
    "faults",
    "engine",
)


def over_environments(search: Search, entries: list[Any], spec: Spec) -> tuple[Search, list[str]]:
    """The search with these environments in it, each checked, and what there is to note of them."""
    document = spec.document
    file = None if is_overridden(document, "tune.environments") else document.path
    origin, base = (f"{file}: [tune]", file.parent) if file else ("[tune]", Path())
    problems: dict[str, Problem] = {}
    notes, inputs, memory = [], dict(search.inputs), search.memory_bytes
    for number, entry in enumerate(entries):
        place = f"tune.environments.{number}"
        with document.blamed():
            label, changes = _read(place, entry)
        try:
            setup = _resolved(parse(document.with_values(changes, origin, base)), spec)
        except InputError as error:
            raise InputError(f"{error} (in {place})") from None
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


def _read(place: str, entry: Any) -> tuple[str | None, dict[str, Any]]:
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


def dotted(table: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a dotted key without quotes as nested tables. This joins it up again."""
    for step, value in table.items():
        key = above + step
        if isinstance(value, dict) and value and key != "engine.placement":
            yield from dotted(value, f"{key}.")
        else:
            yield key, value


def is_overridden(document: Document, key: str) -> bool:
    typed = (own.replace('"', "").replace("'", "") for own in document.overridden)
    return any(is_under(key, own) for own in typed)
