"""What a sweep or a search checks before it goes on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedftrl.migrations.specs import upgraded
from fedftrl.runs.folder import fingerprints
from fedftrl.runs.results import FORMAT
from fedftrl.runs.running import reopened
from fedftrl.workers.tasks import changed_input


def refuse_changed_inputs(folder: Path, inputs: Mapping[str, str]) -> None:
    for name, digest in fingerprints([Path(name) for name in inputs]).items():
        if inputs.get(name) != digest:
            raise changed_input(name, folder)


def resumed(
    spec: dict[str, Any], sets: list[str], record: Path, format: int = FORMAT
) -> dict[str, Any]:
    """A stored spec as it is written today, with these overrides."""
    document = reopened(spec, sets, record)
    return upgraded(document, format).refilled()
