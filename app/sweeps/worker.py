"""What a process of the pool, or a Ray task, does with a run."""

import os
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from fedftrl.base.errors import InputError, RunError
from fedftrl.coordinator.barriers import Watcher
from fedftrl.runs.files import write_run
from fedftrl.runs.results import Result
from fedftrl.runs.running import execute, with_inputs
from fedftrl.spec.resolve import Setup
from fedftrl.sweeps.jobs import Destination


def attempt(setup: Setup) -> Result | str:
    """The result, or why there is none."""
    try:
        return execute(setup, Watcher())
    except Exception as error:  # whatever one run raises, the others must go on
        return cause(error)


def store(outcome: Result | str, to: Destination) -> str | None:
    """Why the run is not in its folder, if it is not."""
    if isinstance(outcome, str):
        return outcome
    try:
        write_run(to.folder, with_inputs(outcome, to.inputs), plot=False)
    except RunError as error:
        return cause(error)
    return None


def cause(error: BaseException) -> str:
    text = " ".join(str(error).split())
    return text if isinstance(error, InputError | RunError) else f"{type(error).__name__}: {text}"


def _end_with_driver(lifeline: int) -> None:
    """Nothing is ever written to this pipe, so the read returns when the driver is gone."""
    os.read(lifeline, 1)
    os._exit(1)


def _serve(driver: "Connection[str | None, tuple[Setup, Destination]]") -> None:
    with suppress(EOFError, ConnectionError):
        while True:
            setup, destination = driver.recv()
            driver.send(store(attempt(setup), destination))
            del setup


if __name__ == "__main__":
    threading.Thread(target=_end_with_driver, args=[int(sys.argv[2])], daemon=True).start()
    _serve(Connection(int(sys.argv[1])))
