"""Makes a sweep's runs ready to be sent. Only the driver reads data files."""

from pathlib import Path
from typing import NamedTuple

from fedftrl.base.errors import InputError
from fedftrl.base.tables import stamp
from fedftrl.spec.document import Document
from fedftrl.spec.resolve import Setup, resolve
from fedftrl.spec.sections import parse
from fedftrl.sweeps.record import Job, Record

Ended = tuple[Job, str | None]
"""A run, and why it failed if it did."""


class Destination(NamedTuple):
    folder: Path
    inputs: dict[str, str]
    """The SHA-256 of each file that the run read."""


class JobContext:
    def __init__(self, folder: Path, record: Record) -> None:
        self.folder = folder.absolute()
        self._inputs = record.inputs
        self._stamps = {name: stamp(Path(name)) for name in record.inputs}

    def prepare(self, job: Job) -> Setup | str:
        """The run with its data and plug-ins inside it, or why it cannot start."""
        for name, before in self._stamps.items():
            if stamp(Path(name)) != before:
                raise InputError(f"{name}: this has changed since the sweep in {self.folder} began")
        try:
            setup = resolve(parse(Document.read(job.case.spec | {"seed": job.seed})))
            _ = setup.plan.environment  # cached, and so sent along
        except InputError as error:
            return str(error)
        return setup

    def destination(self, job: Job, setup: Setup | str) -> Destination:
        read = [] if isinstance(setup, str) else [str(file.absolute()) for file in setup.files]
        inputs = {name: digest for name, digest in self._inputs.items() if name in read}
        return Destination(self.folder / job.place, inputs)
