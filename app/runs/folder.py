"""A run's folder: claiming it, and keeping it resumable.

`run.json` and `checkpoints/` exist only while the run is unfinished.
"""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import filelock

from fedftrl.base.errors import InputError
from fedftrl.base.tables import unreadable
from fedftrl.coordinator.barriers import RecoveryLog
from fedftrl.coordinator.checkpoints import Checkpoint, CheckpointStore
from fedftrl.coordinator.engine import BlockLocation
from fedftrl.runs.files import read_json, write_json, write_run, write_toml
from fedftrl.runs.results import FORMAT, Result
from fedftrl.spec.resolve import Setup

_CONTENTS = (
    "summary.json",
    "run.json",
    "spec.toml",
    "actions.npy",
    "curves.csv",
    "links.csv",
    "agents.csv",
    "times.csv",
    "journal.csv",
    "replay.toml",
    "trace.npz",
    "regret.png",
    "checkpoints",
)
_SET_ASIDE = ".replaced"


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
    format: int = FORMAT


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps other commands out of it. A process that dies lets go."""
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder}: another fedftrl command is working in this folder") from None
    except FileExistsError:
        raise InputError(f"{folder}: this is a file, not a folder") from None
    except OSError as error:
        raise unreadable(folder, error) from None
    try:
        yield
    finally:
        lock.release()


def fingerprints(files: list[Path]) -> dict[str, str]:
    digests = {}
    for path in files:
        for file in [path / "movies.csv", path / "ratings.csv"] if path.is_dir() else [path]:
            try:
                with file.open("rb") as source:
                    digests[str(file.absolute())] = hashlib.file_digest(
                        source, "sha256"
                    ).hexdigest()
            except OSError as error:
                raise unreadable(file, error) from None
    return digests


class RunFolder:
    """Use it while the folder is `locked`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = CheckpointStore(path / "checkpoints")

    @property
    def finished(self) -> bool:
        return (self.path / "summary.json").exists()

    def begin(self, setup: Setup, spec_file: Path | None, overwrite: bool) -> None:
        for other in "sweep", "study":
            if (self.path / f"{other}.json").exists():
                raise InputError(f"{self.path}: this folder holds a {other}; choose another")
        taken = self._contents()
        if taken and not overwrite:
            held = {"summary.json": "a run", "run.json": "an unfinished run (see `fedftrl resume`)"}
            raise InputError(
                f"{self.path}: this folder already holds {held.get(taken[0], taken[0])}; "
                "choose another, or pass --overwrite"
            )
        inputs = fingerprints(setup.files)
        for file in filter(None, [spec_file, *setup.files]):
            if file.name in taken and file.parent.samefile(self.path):
                raise InputError(
                    f"{file}: the run reads this and would replace it; choose another folder"
                )
        self._state = Unfinished(setup.filled, setup.plan.world.sigma2, inputs)
        self.take_back()  # an earlier overwrite whose driver was killed
        _remove(self.path / _SET_ASIDE)
        for name in self._contents():
            (self.path / _SET_ASIDE).mkdir(exist_ok=True)
            (self.path / name).replace(self.path / _SET_ASIDE / name)
        write_json(self.path / "run.json", asdict(self._state))
        write_toml(self.path / "spec.toml", setup.filled)

    def _contents(self) -> list[str]:
        return [name for name in _CONTENTS if (self.path / name).exists()]

    def take_back(self) -> None:
        """Restore the run that this one was to replace, if there is one."""
        if (self.path / _SET_ASIDE).exists() and not self.finished:
            self.abandon()

    def abandon(self) -> None:
        """Leave the folder as it was found, unless the run has work worth resuming."""
        if len(self.checkpoints.paths()) <= 1:
            for name in _CONTENTS:
                _remove(self.path / name)
            for old in list((self.path / _SET_ASIDE).glob("*")):
                old.replace(self.path / old.name)
            _remove(self.path / _SET_ASIDE)

    def reopen(self) -> Unfinished:
        path = self.path / "run.json"
        try:
            self._state = Unfinished(**read_json(path))
            stored = dict(self._state.inputs)
        except (TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{path}: damaged: its fields are not those of a run") from None
        for name, digest in fingerprints([Path(name) for name in stored]).items():
            if stored.get(name) != digest:
                raise InputError(f"{name}: this has changed since the run in {self.path} began")
        return self._state

    def store(self, checkpoint: Checkpoint) -> None:
        self.checkpoints.store(checkpoint)
        if checkpoint.round:
            _remove(self.path / _SET_ASIDE)

    def record(self, recovery_log: RecoveryLog, locations: list[BlockLocation]) -> None:
        self._state.recoveries, self._state.kills_fired = (
            recovery_log.recoveries,
            recovery_log.kills_fired,
        )
        self._state.actors = [asdict(location) for location in locations]
        write_json(self.path / "run.json", asdict(self._state))

    def finish(self, result: Result) -> None:
        write_run(self.path, result)
        self.tidy()

    def tidy(self) -> None:
        for name in "checkpoints", _SET_ASIDE, "run.json":
            _remove(self.path / name)


def _remove(path: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
