import json
import sys

import numpy as np
import polars as pl
import pytest

from fedftrl import InputError, evaluate
from fedftrl.cli import main


@pytest.fixture
def save(tmp_path):
    def save(name="t.csv", **columns):
        pl.DataFrame(columns).write_csv(tmp_path / name)
        return tmp_path / name

    return save


def by_policy(table):
    return {policy: rest for policy, *rest in table.rows()}


def test_an_arm_is_judged_on_the_requests_for_which_it_was_available(save):
    arms = np.tile(["a", "a", "a", "=b"], 1000)
    path = save(
        arm=arms,
        reward=np.arange(4000) // 4 % 10 < 3,
        probability=np.tile([1, 1, 0.5, 0.5], 1000),
        available=np.tile(["a", "a", "", "a|=b|c"], 1000),
    )
    table = evaluate(path)
    assert table.columns == ["policy", "estimate", "low", "high"]
    assert by_policy(table)["=b"] == pytest.approx([0.3, 0.27, 0.33], abs=0.005)
    assert by_policy(table)["c"] == [None, 0, 1]


def test_arms_that_come_and_go_are_judged_while_they_were_there(save):
    arms = ["old", "stays"] * 1000 + ["new", "stays"] * 1000
    path = save(arm=arms, reward=[1, 0, 0, 0] * 500 + [1, 0] * 1000, probability=[0.5] * 4000)
    found = by_policy(evaluate(path))
    assert found["old"] == pytest.approx([0.5, 0.467, 0.533], abs=0.005)
    assert found["new"] == pytest.approx([1, 1, 1], abs=0.005)


def test_an_arm_that_is_merely_unlikely_for_half_the_requests_has_a_wide_interval(save):
    path = save(arm=["a", "b"] * 500, reward=[1, 0] * 500, probability=[0.9995] * 1000)
    _, low, high = by_policy(evaluate(path))["a"]
    assert low < 0.52 < 0.99 < high


def test_the_order_of_rows_and_files_does_not_move_a_fixed_arm(save):
    dice = np.random.default_rng(0)
    log = pl.DataFrame({"arm": dice.integers(3, size=900), "reward": dice.random(900), "p": 1 / 3})
    whole, ordered = save(**log.to_dict()), log.sort("arm")
    halves = save("1.csv", **ordered[:400].to_dict()), save("2.csv", **ordered[400:].to_dict())
    expected = evaluate(whole).drop("policy").to_numpy()
    assert evaluate(*halves).drop("policy").to_numpy() == pytest.approx(expected, abs=1e-3)
    assert evaluate(list(halves)).equals(evaluate(*halves, halves[0]))


def test_a_users_rows_count_as_one_observation(save):
    once = {"arm": ["a", "b"] * 100, "reward": [1, 1, 0, 0] * 50, "p": [0.5] * 200}
    repeated = {name: column * 10 for name, column in (once | {"user": [*range(200)]}).items()}
    expected = evaluate(save(**once)).drop("policy").to_numpy()
    assert evaluate(save(**repeated)).drop("policy").to_numpy() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("rewards", [[0], [1], [0] * 50, [7.5] * 50, [-3.0, 1e9] * 25])
def test_tiny_constant_and_extreme_tables_have_an_interval_around_their_mean(save, rewards):
    path = save(arm=["a"] * len(rewards), reward=rewards, p=[1] * len(rewards))
    for _, estimate, low, high in evaluate(path, spec={}).rows():
        assert estimate == pytest.approx(np.mean(rewards), abs=1e-6)
        assert low <= estimate <= high
        assert low < high


@pytest.fixture
def by_device(save):
    """Uniform play, where phones lose less with a and desktops with b."""
    dice = np.random.default_rng(1)
    arms, phones = dice.integers(2, size=600), dice.integers(2, size=600)
    contexts = [json.dumps({"device": ["desktop", "phone"][p]}) for p in phones]
    losses = np.where(arms == phones, 300, 100)
    return save(arm=np.array(["a", "b"])[arms], loss=losses, p=[0.5] * 600, context=contexts)


def test_a_replayed_algorithm_learns_from_contexts_in_the_tables_units(by_device):
    found = by_policy(evaluate(by_device, spec={"algorithm": {"name": "linear"}}))
    assert found["logged policy"][0] == pytest.approx(200, abs=10)
    assert found["replayed linear"][0] == pytest.approx(100, abs=10)


def test_a_sites_file_names_the_algorithm_and_the_features(by_device):
    site = {"name": "shop", "arms": 2, "features": {"device": ["phone", "desktop"]}}
    assert by_policy(evaluate(by_device, spec=site))["replayed linear"][2] < 120
    with pytest.raises(InputError, match=r"t\.csv: context\.age: this feature is missing"):
        evaluate(by_device, spec=site | {"features": {"age": [0, 99]}})


def test_an_algorithm_that_needs_every_outcome_is_refused(by_device):
    with pytest.raises(InputError, match="drrb needs the outcome of every choice"):
        evaluate(by_device, spec={"algorithm": {"name": "drrb"}})


def command(monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", ["fedftrl", "evaluate", *map(str, arguments)])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with pytest.raises(SystemExit) as ending:
        main()
    return ending.value.code, *capsys.readouterr()


def test_the_command_prints_a_table_or_one_line(save, monkeypatch, capsys):
    path = save(arm=["a", "b"] * 50, reward=[1, 0, None, 1] * 25, p=[0.5] * 100)
    for options, row in ([], "a 0.5000"), (["--silence", "unknown"], "a 1.0000"):
        code, out, _ = command(monkeypatch, capsys, path, *options)
        assert code == 0
        assert f"Mean reward 95% interval Requests {row}" in " ".join(out.split())
    code, out, error = command(monkeypatch, capsys, path.with_name("gone.csv"))
    assert (code, out) == (2, "")
    assert error.endswith("gone.csv: cannot read: No such file or directory\n")
