from dataclasses import replace

import pytest

from fedftrl.coordinator.barriers import Watcher
from fedftrl.reports.cases import gather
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


@pytest.fixture
def made_up(stored):
    """`made_up(values, regrets)` is a case with these swept values, and a seed for each regret."""
    (real,), _ = gather([stored("real")])
    first = real.first

    def make(values, regrets):
        summaries = (
            replace(first, seed=seed, regret=replace(first.regret, mean=float(regret)))
            for seed, regret in enumerate(regrets)
        )
        runs = [replace(real.runs[0], summary=summary) for summary in summaries]
        return replace(
            real, values=values, spec=Document(real.spec).with_values(values, "").values, runs=runs
        )

    return make
