from dataclasses import dataclass, replace

import networkx as nx
import numpy as np
import polars as pl
import pytest

import fedftrl
from fedftrl.commands.terminal import closing_summary
from support import local

pytestmark = pytest.mark.slow

SMALL = {"rounds": 12, "topology": {"agents": 4}, "environment": {"arms": 3}}


class Stubborn(fedftrl.Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        arm: int = 0

    def choose(self, t):
        return np.full(len(self.block.rows), self.parameters.arm)

    def observe(self, t, arms, losses):
        pass


class Steady(fedftrl.Environment):
    def means(self, t):
        return np.tile([0.2, 0.5, 0.8], (len(self.site.agents), 1))


def test_a_run_takes_classes_and_a_graph_and_can_be_loaded(tmp_path):
    spec = {
        "rounds": 10,
        "topology": nx.path_graph("abc"),
        "algorithm": {"name": Stubborn, "arm": 2},
        "environment": {"kind": Steady, "arms": 3},
    }
    result, loaded = local(spec, tmp_path), fedftrl.load(tmp_path)
    assert result.summary["regret"]["mean"] == pytest.approx(6)
    assert (loaded.summary, loaded.spec) == (result.summary, result.spec)
    assert loaded.agents["name"].to_list() == ["a", "b", "c"]


def test_a_class_may_stand_for_its_whole_section():
    spec = SMALL | {"algorithm": Stubborn, "environment": Steady}
    result = fedftrl.run(spec, sets=["environment.arms=3", "engine.kind=local"])
    assert (result.summary["algorithm"], result.summary["environment"]) == ("Stubborn", "Steady")


def test_a_plugins_key_is_swept_beside_a_built_in_algorithm(tmp_path, caplog):
    lists = {"algorithm.name": ["fedexp3", Stubborn], "algorithm.arm": [0, 2]}
    spec = SMALL | {"environment": {"kind": Steady, "arms": 3}}
    results = fedftrl.sweep(spec | {"sweep": lists}, tmp_path, jobs=1)
    first, second, best, worst = results["regret_mean"]
    assert (first, best, worst) == (second, 0, pytest.approx(7.2))
    assert results["label"][-1] == "Stubborn, arm = 2"
    assert "algorithm.arm has no effect on fedexp3" in caplog.text
    assert fedftrl.load(tmp_path).equals(results)
    with pytest.raises(fedftrl.InputError, match=r"algorithm\.amr: unknown key"):
        fedftrl.sweep(spec | {"sweep": lists | {"algorithm.amr": [1]}}, tmp_path / "typo")


def test_results_are_reported_without_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = [local(SMALL), local(SMALL)]
    page = fedftrl.report(results)
    table = pl.read_csv(page.parent / "tables/regret.csv")
    assert page.parts[0] == "runs"
    assert table["case"].to_list() == ["result 1", "result 2"]
    assert table["regret_mean"][0] == pytest.approx(results[0].summary["regret"]["mean"])


def test_load_says_what_is_wrong_with_a_folder(tmp_path):
    with pytest.raises(fedftrl.InputError, match="there is no such folder"):
        fedftrl.load(tmp_path / "nowhere")
    assert not list(tmp_path.iterdir())


def test_escape_sequences_never_reach_the_terminal(tmp_path, cli):
    table, out = tmp_path / "t\x1b[2J.csv", tmp_path / "o\x1b[2J"
    table.write_text("round,agent,\x1b]0;title\x07,\x9b31m\n1,x,0,1\n1,y,0,1\n")
    words = "--set", f"environment.path={table}", "--set", "engine.kind=local", "--out", out
    said = [cli("run", *words), cli("run", *words), cli("audit", "--no-compare", *words)]
    assert [status for status, *_ in said] == [0, 2, 0]
    assert r"\x1b]0;title\x07 is best" in said[0][1]
    assert not set("\x1b\x07\x9b") & set("".join(text for _, *both in said for text in both))


def test_the_closing_summary_has_what_only_some_runs_know():
    result = local(SMALL | {"algorithm": {"rates": "paper"}})
    summary = result.summary | {"records": "tree", "privacy": {"statement": "Nothing is hidden."}}
    summary["traffic"]["largest_message"], summary["timing"]["predicted_s"] = 1500, 2.5
    text = closing_summary(replace(result, summary=summary))
    for part in "(tree)", "Privacy   Nothing is hidden.", "largest 1.5 kB", "Predicted 2.50 s":
        assert part in text


class Shaped(fedftrl.Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        turns: tuple[int, int] = (0, 1)
        spans: list[tuple[float, ...]] | None = None

    def choose(self, t):
        assert type(self.parameters.turns) is type(self.parameters.spans[0]) is tuple
        return np.full(len(self.block.agents), self.parameters.turns[t % 2])

    def observe(self, t, arms, losses):
        pass


def test_a_list_is_taken_for_a_tuple(tmp_path):
    def run(turns, out=None):
        own = {"name": Shaped, "turns": turns, "spans": [[1, 2.5]]}
        return fedftrl.run({"rounds": 2, "algorithm": own, "engine": {"kind": "local"}}, out)

    assert run([3, 4], tmp_path).actions[:, 0].tolist() == [4, 3]
    assert fedftrl.load(tmp_path).spec["algorithm"]["turns"] == [3, 4]
    for bad, cause in (
        ([3, "a"], r"turns\.1: must be a whole number, not 'a'"),
        (3, "be a list, not 3"),
    ):
        with pytest.raises(fedftrl.InputError, match=cause):
            run(bad)
