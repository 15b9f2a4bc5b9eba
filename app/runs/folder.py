"""A run's folder: claiming it, and keeping it resumable.

`run.json` and `checkpoints/` exist only while the run is unfinished.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from fedftrl.base.contents import unreadable
from fedftrl.base.errors import InputError
from fedftrl.base.files import refuse_to_replace
from fedftrl.coordinator.barriers import Outcome, RecoveryLog
from fedftrl.coordinator.checkpoints import Checkpoint, CheckpointStore
from fedftrl.coordinator.engine import BlockLocation
from fedftrl.runs import contents
from fedftrl.runs.files import outputs, read_as, write_json, write_run, write_tables, write_toml
from fedftrl.runs.overwriting import claim
from fedftrl.runs.results import FORMAT, Result
from fedftrl.runs.summary import assemble
from fedftrl.spec.resolve import Setup


@dataclass
class Unfinished:
    """The contents of `run.json`."""

    spec: dict[str, Any]
    sigma2: float
    inputs: dict[str, str]
    """The SHA-256 of each file that the run reads."""
    recoveries: int = 0
    kills_fired: list[int] = field(default_factory=list)
    actors: list[dict[str, Any]] = field(default_factory=list)
    so_far: dict[str, Any] | None = None
    """The summary of the rounds that the folder's tables cover."""
    format: int = FORMAT


def fingerprints(files: list[Path]) -> dict[str, str]:
    digests = {}
    for file in files:
        try:
            with file.open("rb") as source:
                digests[str(file.absolute())] = hashlib.file_digest(source, "sha256").hexdigest()
        except OSError as error:
            raise unreadable(file, error) from None
    return digests


def refuse_changed(inputs: Mapping[str, str], work: str) -> None:
    """`work` names what read these inputs, as in "the run in DIR"."""
    for name, digest in fingerprints([Path(name) for name in inputs]).items():
        if inputs.get(name) != digest:
            raise InputError(f"{name}: this has changed since {work} began")


class RunFolder:
    """Use it while the folder is `locked`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = CheckpointStore(path / "checkpoints")

    @property
    def finished(self) -> bool:
        return (self.path / "summary.json").exists()

    def begin(self, setup: Setup, spec_file: Path | None, overwrite: bool) -> None:
        self._state = Unfinished(setup.filled, setup.plan.world.sigma2, fingerprints(setup.files))
        self._setup = setup
        if contents.record(self.path, "summary.json"):
            self.tidy()  # so that `claim` finds only one record of the old run
        claim(self.path, "run", self._writes(), [spec_file, *setup.files], overwrite)
        write_json(self.path / "run.json", asdict(self._state))
        write_toml(self.path / "spec.toml", setup.filled)

    def _writes(self) -> list[str]:
        saved = ["checkpoints/round-00000000.ckpt", *contents.checkpoints(self.path)]
        return ["summary.json", "run.json", *outputs(self._setup.filled), *saved]

    def abandon(self) -> None:
        """Remove the run, unless it has work worth resuming."""
        if not any(contents.progress(self.path)):
            contents.remove(self.path, contents.owned(self.path))

    def reopen(self) -> Unfinished:
        self._state = read_as(Unfinished, self.path / "run.json")
        refuse_changed(self.inputs, f"the run in {self.path}")
        return self._state

    def go_on(self, setup: Setup) -> None:
        self._setup = setup
        self._state.spec = setup.filled
        refuse_to_replace(self.path, self._writes(), ours=self._writes())

    @property
    def inputs(self) -> dict[str, str]:
        return self._state.inputs

    def store(self, checkpoint: Checkpoint) -> None:
        self.checkpoints.store(checkpoint)

    def record(self, recovery_log: RecoveryLog, locations: list[BlockLocation]) -> None:
        self._state.recoveries = recovery_log.recoveries
        self._state.kills_fired = recovery_log.kills_fired
        self._state.actors = [asdict(location) for location in locations]
        write_json(self.path / "run.json", asdict(self._state))

    def show(self, so_far: Outcome) -> None:
        result = assemble(self._setup, so_far)
        write_tables(self.path, result)
        played = {"rounds": len(result.curves), "inputs": self.inputs}
        self._state.so_far = result.summary | played
        write_json(self.path / "run.json", asdict(self._state))

    def finish(self, result: Result) -> Result:
        stored = write_run(self.path, result)
        self.tidy()
        return stored

    def tidy(self) -> None:
        if contents.record(self.path, "run.json"):
            contents.remove(self.path, [*contents.checkpoints(self.path), "run.json"])
