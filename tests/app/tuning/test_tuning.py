import json
import tomllib

import numpy as np
import polars as pl
import pytest
import tomli_w

import fedftrl
from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.spec.document import Document
from fedftrl.spec.resolve import resolve
from fedftrl.spec.sections import parse
from fedftrl.tuning.design import design_search, read_tune
from fedftrl.workers import pool, tasks
from support import local

# Its regret grows with the distance of `dial` from 0.01, so the right answer is known.
DIAL = """
from dataclasses import dataclass
from typing import Annotated
import numpy as np
import fedftrl

class Dial(fedftrl.Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        dial: Annotated[float, fedftrl.Range(1e-4, 100)] = 1.0
        notch: Annotated[int, fedftrl.Range(0, 5)] = 0
        breaks_above: float = 10.0

    def choose(self, t):
        if self.parameters.dial > self.parameters.breaks_above:
            raise OverflowError("too far")
        wrong = t <= 8 * abs(np.log10(self.parameters.dial) + 2)
        return np.full(len(self.block.agents), int(wrong))

    def observe(self, t, arms, losses):
        pass
"""
SMALL = {
    "rounds": 40,
    "topology": {"agents": 2},
    "environment": {"means": [[0.2, 0.8], [0.2, 0.8]]},
}


@pytest.fixture
def made(monkeypatch):
    """The spec of each run that is made. They are made in this process, and last first."""
    specs = []

    def run(_, own, prepare, most):
        for task in reversed(own):
            specs.append(task.spec)
            yield task, tasks.store(tasks.attempt(prepare(task)), task.folder)

    monkeypatch.setattr(pool.Processes, "run", run)
    return specs


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "dial.py").write_text(DIAL)
    own = {"algorithm": {"name": "dial.py:Dial"}, "tune": {"trials": 6, "seeds": 2, "batch": 3}}
    (tmp_path / "spec.toml").write_text(tomli_w.dumps(SMALL | own))
    return tmp_path / "spec.toml"


class Interrupting(fedftrl.Watcher):
    def ended(self, done, total, failed):
        if done == 9:
            raise KeyboardInterrupt


def test_a_search_finds_a_plugins_best_constant_and_writes_it_as_a_spec(spec, tmp_path, cli, made):
    out = tmp_path / "out"
    status, said, err = cli("tune", spec, "--out", out, "--set", "tune.trials=24")
    trials, best = pl.read_csv(out / "trials.csv"), fedftrl.run(out / "best.toml")
    assert (status, len(trials), len(made)) == (0, 24, 48)
    assert 0.006 < best.spec["algorithm"]["dial"] < 0.016
    assert f"dial = {best.spec['algorithm']['dial']}" in said
    assert best.summary["regret"]["mean"] == pytest.approx(trials["regret"].min())
    assert trials.row(0)[:3] == (0, 1.0, 0)
    assert trials["algorithm.notch"].dtype == pl.Int64
    assert {run["seed"] for run in made} == {1_000_000, 1_000_001}
    failed = trials["failure"].is_not_null()
    assert failed.any()
    assert failed.equals(trials["algorithm.dial"] > 10)
    assert "OverflowError" in err
    assert fedftrl.load(out).spec == tomllib.loads((out / "best.toml").read_text())


def test_an_interrupted_search_goes_on_to_the_same_trials(spec, tmp_path, cli, made):
    whole = fedftrl.tune(spec, tmp_path / "whole").trials
    with pytest.raises(KeyboardInterrupt):
        fedftrl.tune(spec, tmp_path / "cut", watcher=Interrupting())
    assert not (tmp_path / "cut/best.toml").exists()
    assert cli("resume", tmp_path / "cut")[0] == 0
    assert len(made) == 24
    assert fedftrl.load(tmp_path / "cut").trials.equals(whole)
    other = fedftrl.tune(spec, tmp_path / "other", sets=["tune.search_seed=1"])
    assert not other.trials.equals(whole)


@pytest.mark.parametrize(("aim", "measure"), [("requests", "total"), ("agents", "mean")])
def test_under_traffic_a_search_lowers_the_regret_of_the_aim(aim, measure, tmp_path, made):
    spec = SMALL | {"aim": aim, "requests": {"rate": [5, 1]}, "tune": {"trials": 1, "seeds": [3]}}
    found = fedftrl.tune(spec, tmp_path)
    assert found.regret == local(found.spec | {"seed": 3}).summary["regret"][measure]


def test_a_folder_keeps_its_search_until_it_is_overwritten(spec, tmp_path, cli, made):
    out = tmp_path / "out"
    first = fedftrl.tune(spec, out).trials
    assert "already holds a search" in cli("tune", spec, "--out", out)[2]
    with pytest.raises(fedftrl.InputError, match="a different search"):
        fedftrl.tune(spec, out, sets=["rounds=30"], resume=True)
    with pytest.raises(fedftrl.RunError, match=r"every trial.*too far"):
        fedftrl.tune(spec, out, sets=["algorithm.breaks_above=0"], overwrite=True)
    assert fedftrl.tune(spec, out, resume=True).trials.equals(first)
    assert len(fedftrl.tune(spec, out, sets=["tune.trials=2"], overwrite=True).trials) == 2
    assert {path.name for path in out.iterdir()} <= {
        "best.toml",
        "trials.csv",
        "tune.json",
        ".lock",
    }


def test_a_key_that_is_set_is_kept_and_a_range_can_be_given(spec, tmp_path, made):
    sets = ["algorithm.notch=3", "tune.ranges.dial=[0.1, 0.01]", "tune.try_defaults=false"]
    assert fedftrl.tune(spec, tmp_path / "out", sets=sets).constants == {"dial": 0.01}
    assert {(run["algorithm"]["notch"], run["algorithm"]["dial"]) for run in made} == {
        (3, 0.1),
        (3, 0.01),
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tune = 5", "tune: must be a table"),
        ("tune.trails = 5", "did you mean trials?"),
        ("tune.trials = 1_000_000", "tune.trials: must be at most 1,000"),
        ("tune.seeds = [4, 4]", "tune.seeds: a seed is listed twice"),
        ("tune.ranges.etta = [1]", "did you mean eta?"),
        ("tune.ranges.eta = 5", "tune.ranges.eta: write {low"),
        ("tune.ranges.eta = {low = 2, high = 1}", "tune.ranges.eta.high: must be more than low"),
        ("tune.ranges.eta = {low = 0, high = 1, log = true}", "more than 0 on a log scale"),
        ("tune.ranges.gamma = {low = 0, high = 2}", "tune.ranges.gamma: must be at most 1"),
        ("tune.ranges.diameter = {low = 0.5, high = 2}", "must be a whole number"),
        ("algorithm = {eta = 1, gamma = 0.1, gamma_decay = 0}", "nothing to tune: the spec fixes"),
    ],
)
def test_a_bad_search_is_one_line_and_leaves_no_folder(line, cause, tmp_path, cli):
    (spec := tmp_path / "bad.toml").write_text(line)
    status, _, err = cli("tune", spec, "--set", "algorithm.name=fedexp3", "--out", tmp_path / "out")
    assert (status, err.count("\n")) == (2, 1)
    assert err.startswith(f"error: {spec}")
    assert cause in err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_algorithm_declares_ranges_that_hold_its_defaults(name):
    spec = parse(Document.read({"algorithm": {"name": name}}))
    setup = resolve(parse(Document.read(SMALL)))
    for key, space in design_search(read_tune(spec.document), spec, setup).ranges.items():
        assert space.low <= getattr(spec.learner.parameters, key) <= space.high


@pytest.fixture
def sweep(spec):
    dial = {"algorithm.name": f"{spec.parent}/dial.py:Dial"}
    variants = [
        {"label": "tuned", "set": dial},
        {"label": "as it is", "set": dial, "tune": False},
        {"label": "rival", "set": {"algorithm.name": "gossip-ucb"}},
    ]
    lists = {"seeds": 2, "rounds": [40, 30], "variants": variants}
    return SMALL | {"tune": {"trials": 5, "seeds": 1}, "sweep": lists}


def test_a_sweep_tunes_each_algorithm_once_and_keeps_its_constants(sweep, tmp_path, cli, made):
    out = tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        fedftrl.sweep(sweep | {"tune": {"trials": 5, "seeds": 2}}, out, watcher=Interrupting())
    assert cli("resume", out)[0] == 0
    tuning = [run for run in made if run["seed"] > 1]
    assert [run["algorithm"]["name"] == "gossip-ucb" for run in tuning] == [False] * 10 + [
        True
    ] * 10
    assert {run["rounds"] for run in tuning} == {40}
    found = {"tuned": "case-0", "rival": "case-4"}
    for row in fedftrl.load(out).rows(named=True):
        ran = fedftrl.load(out / row["folder"]).spec["algorithm"]
        if row["label"] in found:
            best = fedftrl.load(out / "tuning" / found[row["label"]]).constants
            assert best == json.loads(row["tuned"]) == {key: ran[key] for key in best}
        else:
            assert (row["tuned"], ran["dial"]) == (None, 1.0)
    assert len(fedftrl.sweep(sweep, out, sets=["tune.seeds=2"], resume=True)) == 12
    assert len(made) == 32
    fedftrl.sweep(sweep, out, sets=["sweep.tune=false"], overwrite=True)
    assert not (out / "tuning").exists()


def test_a_case_counts_as_tuned_even_if_its_key_is_best_left_unset(tmp_path, made):
    tune = {"trials": 1, "seeds": 1, "ranges": {"diameter": [2, 3]}}
    held = {"delay_scale": 1, "rate_scale": 1}
    spec = SMALL | {"algorithm": held, "tune": tune, "sweep": {"seeds": 1}}
    assert fedftrl.sweep(spec, tmp_path)["tuned"].to_list() == ["{}"]


def test_a_sweep_can_tune_every_case(sweep, tmp_path, made):
    fedftrl.sweep(sweep, tmp_path / "out", sets=["sweep.tune=every case", "tune.trials=1"])
    assert [run["rounds"] for run in made if run["seed"] > 1] == [40, 30, 40, 30]


def test_a_sweep_refuses_to_report_a_seed_that_it_tunes_on(sweep, tmp_path):
    with pytest.raises(fedftrl.InputError, match="seed 1 would be both tuned on and reported"):
        fedftrl.sweep(sweep, tmp_path / "out", sets=["tune.seeds=[7, 1]"])
    assert not (tmp_path / "out").exists()


def test_cases_that_differ_in_a_key_that_they_never_read_run_once(tmp_path, made):
    names = ["fedexp3", "drrb"]
    lists = {"algorithm.name": names, "algorithm.eta": [0.1, 9], "algorithm.diameter": [1, 2]}
    results = fedftrl.sweep(SMALL | {"sweep": lists}, tmp_path)
    assert len(made) == results["folder"].n_unique() == 4
    assert len(results) == 8
    for row in results.rows(named=True):
        alone = local(SMALL | {"algorithm": {k.partition(".")[2]: row[k] for k in lists}})
        assert row["actions_sha256"] == alone.summary["actions_sha256"]


@pytest.mark.ray
@pytest.mark.usefixtures("shared_ray")
@pytest.mark.long
def test_a_cluster_makes_the_same_trials(spec, tmp_path, made):
    on_ray = fedftrl.tune(spec, tmp_path / "ray", sets=["engine.address=auto"])
    assert not made
    assert on_ray.trials.equals(fedftrl.tune(spec, tmp_path / "here").trials)


@pytest.mark.long
def test_the_defaults_tune_gossip_ucb_for_seeds_that_they_never_met(tmp_path):
    best = fedftrl.tune(None, tmp_path, sets=["algorithm.name=gossip-ucb"]).spec
    assert np.mean([local(best | {"seed": n}).summary["regret"]["mean"] for n in range(30)]) <= 15
