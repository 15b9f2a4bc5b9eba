import numpy as np
import pytest

from fedftrl import InputError
from fedftrl.commands.terminal import closing_summary
from fedftrl.migrations.specs import upgraded
from fedftrl.spec.document import Document
from fedftrl.spec.sections import parse
from fedftrl.topology.matrices import read_matrix
from support import ROOT, local

INPUTS = ROOT / "tests/inputs"
NUMBERS = np.random.default_rng(0).integers(0, 9, (40, 3, 3)) * [0.125, 0.0625, 0.125]


def run(file, topology=None, **keys):
    return local({"environment": {"path": str(INPUTS / file)} | keys, "topology": topology or {}})


def saved(path, numbers, header="round,agent,a,b,c"):
    rows = [[t + 1, v, *numbers[t, v]] for t, v in np.ndindex(40, 3)]
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


@pytest.mark.parametrize(
    ("file", "keys", "best"),
    [
        ("rewards-wide.csv", {}, "reward_0"),
        ("rewards-wide.csv", {"values": "losses"}, "reward_2"),
        ("rewards-long.csv", {}, "left"),
        ("ad-clicks.csv", {"values": "rewards"}, "Ad 3"),
        ("seed-column.csv", {"columns": ["Harbour", "hills", "central"]}, "central"),
    ],
)
def test_the_best_arm_is_the_one_that_the_table_means(file, keys, best):
    assert run(file, **keys).summary["best_arm_name"] == best


@pytest.mark.parametrize(
    ("file", "keys", "message"),
    [
        ("ad-clicks.csv", {}, "environment.values"),
        ("seed-column.csv", {}, "'seed' does not look like an arm; .* environment.columns"),
        ("seed-column.csv", {"columns": ["hills", "hill"]}, "there is no column 'hill'"),
        ("rewards-wide.csv", {"range": [0, 0.5]}, r"line 2: .* rewards must lie in \[0, 0.5\]"),
        ("rewards-wide.csv", {"range": [1, 1]}, r"environment.range: give \[least, most\]"),
    ],
)
def test_what_a_table_leaves_open_is_refused_with_its_key(file, keys, message):
    with pytest.raises(InputError, match=message):
        run(file, **keys)


@pytest.mark.parametrize(
    ("name", "header", "message"),
    [
        ("rewards.csv", "round,agent,a,b,c", "environment.values"),
        ("t.csv", "Conversions by day\nround,agent,a,b,c", "environment.values"),
        ("t.csv", "round,agent,clicks_a,clicks_b,clicks_c", "environment.values"),
        ("t.csv", "round,agent,ClicksA,ClicksB,ClicksC", "environment.values"),
        ("t.csv", "round,agent,success_a,success_b,success_c", "environment.values"),
        ("t.csv", "round,agent,neg_reward_a,neg_reward_b,neg_reward_c", "environment.values"),
        ("t.csv", "Our test\nRewards by day\nround,agent,a,b,c", "environment.values"),
        ("t.csv", "round,agent,a,b,c\n,,reward,reward,reward", "environment.values"),
        ("t.csv", "round,agent,action,click,chance", "a log of pulls"),
    ],
)
def test_a_hint_of_rewards_or_of_a_log_stops_the_run(tmp_path, name, header, message):
    with pytest.raises(InputError, match=message):
        run(saved(tmp_path / name, NUMBERS, header))


@pytest.mark.parametrize("values", ["losses", "rewards"])
def test_of_a_loss_and_a_reward_on_each_row_the_one_that_the_key_names_is_read(tmp_path, values):
    (tmp_path / "t.csv").write_text("round,agent,arm,loss,reward\n1,x,good,0,1\n1,x,bad,1,0\n")
    assert run(tmp_path / "t.csv", values=values).summary["best_arm_name"] == "good"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("day,a,b\n1,300,200\n1,310,190\n2,305,180\n3,300,170\n", "'day' does not look like"),
        ("round,agent,ad,converted\n1,x,0,1\n2,x,1,0\n", "a log of pulls"),
    ],
)
def test_a_count_of_days_and_an_outcome_are_no_arms(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        run(tmp_path / "t.csv", values="losses", range=[0, 500])


def test_rewards_in_any_range_are_played_as_losses_and_told_in_their_own_units(tmp_path):
    losses = run(saved(tmp_path / "l.csv", NUMBERS))
    path = saved(tmp_path / "r.csv", 30 - 40 * NUMBERS)
    rewards = run(path, values="rewards", range=[-10, 30])
    assert np.array_equal(rewards.actions, losses.actions)
    for key, value in losses.summary["regret"].items():
        assert rewards.summary["regret"][key] == pytest.approx(40 * np.array(value))
    np.testing.assert_allclose(rewards.curves["regret_mean"], 40 * losses.curves["regret_mean"])
    assert (rewards.summary["values"], rewards.summary["range"]) == ("rewards", [-10, 30])
    assert rewards.summary["best_arm_mean"] == pytest.approx(30 - 40 * NUMBERS[..., 1].mean())
    assert "reward missed" in closing_summary(rewards)
    assert "extra loss" in closing_summary(losses)


def test_rows_without_round_and_agent_are_dealt_in_turn(tmp_path):
    rows = [",".join(map(str, row)) for row in NUMBERS.reshape(-1, 3)]
    (tmp_path / "d.csv").write_text("\n".join(["a,b,c", "ms,ms,ms", *rows, "0,0,0", "Total,1,1"]))
    dealt = run(tmp_path / "d.csv", {"agents": 3}, values="losses")
    assert np.array_equal(dealt.actions, run(saved(tmp_path / "l.csv", NUMBERS)).actions)
    with pytest.raises(InputError, match="121 rows, too few for 200 agents"):
        run(tmp_path / "d.csv", {"agents": 200}, values="losses")


@pytest.mark.parametrize(("file", "arms"), [("rewards-wide.csv", 3), ("seed-column.csv", 4)])
def test_a_run_stored_when_all_columns_were_losses_goes_on_as_it_began(file, arms):
    spec = parse(Document.read({"environment": {"path": str(INPUTS / file)}}))
    sizes = upgraded(spec.document, 2).source.sizes()
    assert (sizes.scale.values, sizes.arms) == ("losses", arms)


def test_a_misspelt_agent_is_refused_with_both_spellings():
    with pytest.raises(InputError, match=r"'wset'.*'west'"):
        run(ROOT / "examples/own-data/losses.csv", {"path": str(INPUTS / "one-slip.edges")})


def test_a_triangle_of_round_trips_is_a_symmetric_matrix():
    expected = [[0, 41, 44, 97], [41, 0, 39, 92], [44, 39, 0, 40], [97, 92, 40, 0]]
    assert read_matrix(INPUTS / "triangle.csv").values.tolist() == expected
