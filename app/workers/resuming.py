"""What a sweep or a search checks before it goes on."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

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
