import json
import multiprocessing
import subprocess
import sys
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


# It plays arm 0 in the first `share` of 40 rounds, and arm 1 after. So its regret is
# 8·(1 − share) on `first`, and 32·share on `second`.
SPLIT = """
from dataclasses import dataclass
import numpy as np
import fedftrl

class Split(fedftrl.Algorithm):
    @dataclass(frozen=True)
    class Parameters:
        share: float = 0.5

    def choose(self, t):
        if self.parameters.share > 1 and self.block.world.agents == 3:
            raise OverflowError("too far")
        return np.full(len(self.block.agents), int(t > 40 * self.parameters.share))

    def observe(self, t, arms, losses):
        pass
"""
FIRST = {"label": "first", "environment": {"kind": "bernoulli", "means": [[0.4, 0.6]] * 2}}
SECOND = {
    "label": "second",
    "environment": {"kind": "bernoulli", "means": [[0.9, 0.1]] * 3},
    "topology": {"agents": 3},
}


@pytest.fixture
def split(tmp_path):
    (tmp_path / "split.py").write_text(SPLIT)

    def spec(shares, *environments, **options):
        tune = {"trials": 10, "seeds": 1, "ranges": {"share": shares}} | options
        tune["environments"] = list(environments or (FIRST, SECOND))
        own = {"algorithm": {"name": "split.py:Split"}, "tune": tune}
        (tmp_path / "spec.toml").write_text(tomli_w.dumps(SMALL | own))
        return tmp_path / "spec.toml"

    return spec


def test_the_least_worst_ratio_wins_and_not_the_least_regret(split, tmp_path, cli, made):
    status, said, err = cli("tune", split([0.1, 0.2, 0.9]), "--out", out := tmp_path / "out")
    found, trials = fedftrl.load(out), pl.read_csv(out / "trials.csv")
    assert (status, found.constants) == (0, {"share": 0.5})
    assert found.ratio == pytest.approx(5)
    shares = trials["algorithm.share"].to_numpy()
    assert set(shares) == {0.1, 0.2, 0.5, 0.9}
    assert np.allclose(trials["regret.first"], 8 * (1 - shares))
    assert np.allclose(trials["ratio.first"], (1 - shares) / 0.1)
    assert np.allclose(trials["ratio.second"], shares / 0.1)
    assert np.allclose(trials["ratio"], np.maximum(shares, 1 - shares) / 0.1)
    assert "second 16 16 16 3.2 5.00" in " ".join(said.split())
    assert "worse than uniform" not in said + err


def test_the_proposals_move_towards_the_least_worst_ratio(split, tmp_path, made):
    spec = split({"low": 0.1, "high": 0.9}, trials=30, try_defaults=False)
    shares = fedftrl.tune(spec, tmp_path / "out").trials["algorithm.share"].to_numpy()
    assert np.median(abs(shares[12:] - 0.5)) < 0.12


def test_a_winner_that_is_worse_than_uniform_play_is_named(split, tmp_path, cli, made):
    _, said, err = cli("tune", split([0.9], try_defaults=False), "--out", tmp_path / "out")
    assert "Split is worse than uniform play on second\n" in err
    assert [line.split()[0] for line in said.splitlines() if "worse than" in line] == ["second"]
    assert fedftrl.load(tmp_path / "out").worse_than_uniform == ["second"]
    alone = split([0.1], try_defaults=False), "--set", "tune.environments=[]"
    assert "worse than uniform play on gaussian" in cli("tune", *alone, "--out", tmp_path / "1")[2]


def test_ratios_hold_where_regret_is_zero_or_negative(split, tmp_path, made):
    flat = {"label": "flat", "environment": {"means": [[0.3, 0.3]] * 2}}
    switching = {"environment": {"kind": "switching", "arms": 2}}
    found = fedftrl.tune(split([0.325, 0.5], flat, switching), tmp_path / "out")
    run = local(found.spec | {"environment": switching["environment"]})
    assert run.summary["regret"]["mean"] < 0
    assert (found.constants, found.ratio) == ({"share": 0.325}, 1)
    assert found.environments["regret"].to_list() == pytest.approx([0, 0], abs=1e-9)
    assert found.trials["ratio.flat"].to_list() == [1, 1]
    # Seven rounds on the wrong arm, against a thousandth of uniform play's twenty.
    assert found.trials["ratio.switching"].max() == pytest.approx(7 / 0.02)


def test_a_trial_that_fails_in_one_environment_sets_no_best_in_another(split, tmp_path, made):
    found = fedftrl.tune(split([0.5, 2.0]), tmp_path / "out")
    failed = found.trials.filter(pl.col("algorithm.share") == 2)
    assert failed["failure"].str.ends_with("(on second)").mean() == 1
    assert failed["ratio"].is_null().all()
    assert (found.constants, found.ratio) == ({"share": 0.5}, 1)


def test_a_search_over_environments_resumes_to_the_same_result(split, tmp_path, cli, made):
    spec = split({"low": 0.1, "high": 0.9}, trials=16)
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    fedftrl.tune(spec, whole)
    with pytest.raises(KeyboardInterrupt):
        fedftrl.tune(spec, cut, watcher=Interrupting())
    with pytest.raises(fedftrl.InputError, match="a different search"):
        fedftrl.tune(spec, cut, sets=["tune.environments.1.rounds=30"], resume=True)
    assert cli("resume", cut, "--set", "engine.timeout_s=77")[0] == 0
    assert (len(made), made[-1]["engine"]["timeout_s"]) == (64, 77)
    for name in "trials.csv", "best.toml":
        assert (cut / name).read_text() == (whole / name).read_text()


def test_a_search_that_was_stored_with_regrets_alone_resumes(spec, tmp_path, cli, made):
    whole = fedftrl.tune(spec, tmp_path / "whole").trials
    with pytest.raises(KeyboardInterrupt):
        fedftrl.tune(spec, cut := tmp_path / "cut", watcher=Interrupting())
    stored = json.loads((cut / "tune.json").read_text())
    del stored["environments"]
    for trial in stored["trials"]:
        del trial["uniform"]
        assert set(trial["regrets"]) <= {"1000000", "1000001"}
    (cut / "tune.json").write_text(json.dumps(stored))
    assert cli("resume", cut)[0] == 0
    assert fedftrl.load(cut).trials.equals(whole)


def test_a_kind_keeps_the_other_keys_and_a_table_replaces_them(tmp_path, cli, made):
    (tmp_path / "losses.csv").write_text("round,agent,a,b\n1,0,0,1\n1,1,0,1\n2,0,0,1\n2,1,0,1\n")
    own = {"environment": {"path": "losses.csv"}, "rounds": 2, "requests": {"rate": 3}}
    tune = {"trials": 1, "seeds": 1, "environments": ["phased", own]}
    spec = SMALL | {"environment": {"arms": 5}, "tune": tune}
    (tmp_path / "spec.toml").write_text(tomli_w.dumps(spec))
    out = tmp_path / "out"
    err = cli("tune", tmp_path / "spec.toml", "--out", out, "--set", "rounds=30")[2]
    assert "--set rounds does not reach the search's environment table," in err
    assert [
        (run["environment"]["arms"], run["rounds"], run["requests"].get("rate")) for run in made
    ] == [(2, 2, 3), (5, 30, None)]
    kind, table = fedftrl.load(out).spec["tuned"]["environments"]
    assert kind == {"label": "phased", "environment.kind": "phased"}
    assert table["environment"] == {"path": str(tmp_path / "losses.csv")}
    inheriting = {"topology": {"agents": 2}, "environment": table["environment"]}
    fedftrl.tune(inheriting | {"tune": tune | {"environments": [{}, "phased"]}}, tmp_path / "more")
    (tmp_path / "losses.csv").write_text("changed")
    assert "losses.csv: this has changed" in cli("resume", out)[2]


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ('"phased"', "tune.environments: must be a list"),
        ("[5]", "tune.environments.0: write a kind"),
        ('["phased", "bernouli"]', "did you mean bernoulli? (in tune.environments.1)"),
        ('["phased", "phased"]', "tune.environments.1: an earlier environment is called phased"),
        ('[{kind = "phased"}]', "tune.environments.0.kind: write this as environment.kind"),
        ("[{label = 3}]", "tune.environments.0.label: must be a name"),
        ("[{topolgy.agents = 3}]", "did you mean topology?"),
        ("[{algorithm.eta = 3}]", "tune.environments.0.algorithm: this is the same in every"),
        ("[{rounds = 0}]", "rounds: must be at least 1, not 0 (in tune.environments.0)"),
        ('[{environment = {kind = "phased", path = "a.csv"}}]', "phased does not read this file"),
    ],
)
def test_a_bad_environment_is_one_line_and_leaves_no_folder(listed, cause, tmp_path, cli):
    (spec := tmp_path / "bad.toml").write_text(f"tune.environments = {listed}")
    status, _, err = cli("tune", spec, "--out", tmp_path / "out")
    assert (status, err.count("\n")) == (2, 1)
    assert err.startswith(f"error: {spec}")
    assert cause in err
    assert not (tmp_path / "out").exists()


def test_a_sweep_tunes_over_the_environments_once_for_cases_that_they_replace(
    split, tmp_path, cli, made
):
    spec, out = split([0.1, 0.9], seeds=2), tmp_path / "out"
    sets = ["sweep.tune=every case", "sweep.environment.kind=['gaussian', 'bernoulli']"]
    with pytest.raises(KeyboardInterrupt):
        fedftrl.sweep(spec, out, sets=sets, watcher=Interrupting())
    assert cli("resume", out)[0] == 0
    results = fedftrl.sweep(spec, out, sets=sets, resume=True)
    assert (results["tuned"].to_list(), len(made)) == (['{"share": 0.5}'] * 2, 14)
    assert fedftrl.load(out / "tuning/case-0").ratio == pytest.approx(5)


def test_a_tuned_spec_knows_the_seeds_that_flatter_it(spec, tmp_path, cli, made):
    fedftrl.tune(spec, tmp_path / "out", sets=["tune.seeds=[1, 7]", "tune.trials=1"])
    best = tmp_path / "out/best.toml"
    assert not any("tuned" in note for note in fedftrl.run(best).summary["notes"])
    assert "were tuned on seed 7" in str(fedftrl.run(best, sets=["seed=7"]).summary["notes"])
    status, _, err = cli("sweep", best, "--set", "sweep.seeds=3", "--out", tmp_path / "sweep")
    assert (status, err.count("\n")) == (2, 1)
    assert f"{best}: tuned.seeds: these constants were tuned on seed 1" in err
    assert len(fedftrl.sweep(best, tmp_path / "sweep", sets=["sweep.seeds=[0, 2]"])) == 2
    sets = ["tune.seeds=[8]", "tune.trials=1", "tune.ranges.notch=[1, 2]"]
    again = fedftrl.tune(best, tmp_path / "again", sets=sets).spec["tuned"]
    own = {"label": "gaussian", "environment": SMALL["environment"]}
    assert again == {"seeds": [1, 7, 8], "environments": [own]}
    assert "tuned.seeds.0: must be" in cli("run", best, "--set", "tuned.seeds=['one']")[2]


@pytest.mark.parametrize(("dials", "count"), [([0.01, 1], 6), ([0.01, 0.1, 0.1], 7)])
def test_few_values_are_each_tried_once(spec, tmp_path, made, caplog, dials, count):
    sets = f"tune.ranges.dial={dials}", "tune.ranges.notch={low=0, high=2}", "tune.trials=30"
    found = fedftrl.tune(spec, tmp_path / "search", sets=sets)
    assert (
        found.trials["algorithm.dial", "algorithm.notch"].n_unique() == len(found.trials) == count
    )
    assert (found.constants["dial"], len(made)) == (0.01, 2 * count)
    assert f"only {count} trials" in caplog.text


def test_one_large_batch_still_learns_and_repeats_nothing(spec, tmp_path, made):
    sets = "tune.batch=40", "tune.trials=40", "tune.seeds=1", "algorithm.notch=0"
    dials = fedftrl.tune(spec, tmp_path / "search", sets=sets).trials["algorithm.dial"]
    assert dials.n_unique() == 40
    # Drawn at random, a third would be within a factor of ten of the best.
    assert (abs(dials[20:].log10() + 2) < 1).mean() >= 0.6


def test_a_daemonic_worker_makes_the_runs_itself(spec, tmp_path, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert fedftrl.tune(spec, tmp_path / "search").trials["regret"].count() > 3


FORKING = """
import multiprocessing, sys, fedftrl, fedftrl.runs.forks as forks

def search(out):
    return len(fedftrl.tune(sys.argv[1], out, sets=["tune.trials=1"]).trials)

for out in "before", "after":
    with multiprocessing.get_context("fork").Pool(1) as workers:
        try:
            print(workers.apply_async(search, [out]).get(100))
        except fedftrl.RunError as error:
            print(error)
    forks._PATIENCE_S = 0.3
    fedftrl.run(sys.argv[1], sets=["engine.kind=local"])
"""


def test_a_forked_worker_searches_or_says_why_it_would_hang(spec, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", FORKING, spec],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    before, after = done.stdout.splitlines()
    assert before == "1"
    assert 'get_context("spawn")' in after
