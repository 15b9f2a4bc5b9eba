import polars as pl
import pytest
from hypothesis import given, settings

import fedftrl
from strategies import reproducible, specs
from support import on

pytestmark = pytest.mark.slow

SPEC = {
    "rounds": 30,
    "topology": {"agents": 4},
    "faults": [{"kind": "drop", "probability": 0.3, "rounds": [5, 25]}],
    "engine": {"barrier_every": 10, "checkpoint_every_s": 0},
}


class Looking(fedftrl.Watcher):
    """Looks into the folder at one barrier."""

    def __init__(self, at, look):
        self.at, self.look = at, look

    def advance(self, done, total, on_best_arm):
        if done == self.at:
            self.seen = self.look()


@pytest.mark.parametrize("engine", ["local", pytest.param("ray", marks=pytest.mark.ray)])
def test_the_tables_are_there_while_a_run_goes(tmp_path, engine, request):
    if engine == "ray":
        request.getfixturevalue("shared_ray")
    watcher = Looking(30, lambda: [pl.read_csv(tmp_path / f"{n}.csv") for n in ("curves", "links")])
    result = fedftrl.run(on(engine, SPEC), tmp_path, watcher=watcher)
    curves, links = watcher.seen
    assert curves.equals(result.curves.head(20))
    assert links["messages"].to_list() == [20] * 8
    assert links["payload_bytes"].sum() == curves["payload_bytes"][-1]


@settings(max_examples=max(10, settings().max_examples // 6))
@given(specs(30))
def test_watching_changes_no_result(tmp_path_factory, spec):
    spec = on("local", spec, barrier_every=7, checkpoint_every_s=0)
    with reproducible(spec):
        watched, alone = fedftrl.run(spec, tmp_path_factory.mktemp("run")), fedftrl.run(spec)
    assert watched.curves.equals(alone.curves)
    assert watched.links.equals(alone.links)


def test_a_run_in_progress_is_reported(tmp_path):
    watcher = Looking(30, lambda: fedftrl.report(tmp_path).read_text())
    result = fedftrl.run(on("local", SPEC), tmp_path, watcher=watcher)
    assert "is still going. It is drawn up to round 20 of 30" in watcher.seen
    assert "resume" not in watcher.seen
    drawn = pl.read_csv(tmp_path / "tables/regret.csv")["regret_mean"].item()
    assert drawn == pytest.approx(result.curves["regret_mean"][19])


def test_only_a_run_that_has_stopped_is_to_be_resumed(tmp_path, cli):
    def look():
        assert "still going" in cli("report", tmp_path)[2]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fedftrl.run(on("local", SPEC), tmp_path, watcher=Looking(10, look))
    assert f"`fedftrl resume {tmp_path}` finishes it" in cli("report", tmp_path)[2]
