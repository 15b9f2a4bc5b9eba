"""What a sweep or a search checks before it goes on."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedftrl.agents.algorithms.thompson import Thompson
from fedftrl.base.errors import InputError
from fedftrl.runs.folder import fingerprints
from fedftrl.runs.results import FORMAT
from fedftrl.runs.running import FREE_ON_RESUME
from fedftrl.runs.upgrades import refilled, upgraded
from fedftrl.spec.document import Document
from fedftrl.spec.sections import parse
from fedftrl.workers.tasks import changed_input


def refuse_changed_inputs(folder: Path, inputs: Mapping[str, str]) -> None:
    for name, digest in fingerprints([Path(name) for name in inputs]).items():
        if inputs.get(name) != digest:
            raise changed_input(name, folder)


def as_asked_then(spec: dict[str, Any], format: int) -> dict[str, Any]:
    """A spec that is asked for today, with the defaults that `thompson` had up to format 3."""
    keys = spec["algorithm"]
    if format > 3 or keys["name"] != "thompson":
        return spec
    caution = 0.75 if keys["caution"] == Thompson.Parameters.caution else keys["caution"]
    floor = keys["floor"] or 0.005
    return spec | {"algorithm": keys | {"floor": floor, "caution": caution}}


def note_changed_rules(
    specs: Iterable[dict[str, Any]], format: int, note: Callable[[str], None]
) -> None:
    if format <= 3 and any(spec["algorithm"]["name"] == "thompson" for spec in specs):
        note(
            "thompson has changed since this began, so runs that had finished followed its old "
            "rules and the rest will not; to compare like with like, start again with --overwrite"
        )


def resumed(
    spec: dict[str, Any], sets: list[str], record: Path, format: int = FORMAT
) -> dict[str, Any]:
    """A stored spec as it is written today, with these overrides."""
    document = replace(Document.read(spec, sets), path=record)
    for key in document.overridden:
        if key not in (f"engine.{free}" for free in FREE_ON_RESUME):
            raise InputError(
                f"--set {key}: runs that have begun can change only these keys of [engine]: "
                + ", ".join(FREE_ON_RESUME)
            )
    return refilled(upgraded(parse(document), format))
