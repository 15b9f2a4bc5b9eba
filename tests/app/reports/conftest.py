import pytest

from fedftrl.coordinator.barriers import Watcher
from fedftrl.runs.files import write_run
from fedftrl.runs.running import execute
from fedftrl.spec.document import Document
from fedftrl.spec.resolve import resolve
from fedftrl.spec.sections import parse

SMALL = {"rounds": 30, "topology": {"agents": 4}, "engine": {"kind": "local"}}


@pytest.fixture
def stored(tmp_path):
    """`stored("name", "seed=1", …)` is the folder of a small run."""

    def make(name, *sets):
        result = execute(resolve(parse(Document.read(SMALL, sets))), Watcher())
        write_run(tmp_path / name, result, plot=False)
        return tmp_path / name

    return make
