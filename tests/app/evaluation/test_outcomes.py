import gzip
import json

import pytest

from fedftrl import InputError, read_decisions
from fedftrl.base.features import Features
from fedftrl.evaluation.outcomes import read_outcomes

OLD = "time,arm,name,probability,loss,id,available,context"
NEW = f"{OLD},reward,event,user,holdout,unit,low,high,silence"


def at(second):
    return f"2026-01-01T00:00:{second:02}.000000+00:00"


def row(second, name, **cells):
    usual = {"time": at(second), "arm": 0, "name": name, "probability": 0.5, "id": f"{second:016x}"}
    usual |= {"unit": "reward", "low": 0, "high": 200, "silence": 0}
    return ",".join(str((usual | cells).get(column, "")) for column in NEW.split(","))


@pytest.fixture
def save(tmp_path):
    def save(*lines, name="t.csv"):
        (path := tmp_path / name).write_text("\n".join(lines) + "\n")
        return path

    return save


def test_the_events_of_a_choice_add_up_and_count_once_where_files_overlap(save):
    click = row(1, "a", reward=1, event="click")
    first = save(NEW, row(1, "a", user="0e12", holdout="true"), row(2, "b"), click)
    second = save(NEW, click, row(1, "", arm="", reward=40, event="buy"), name="u.csv")
    assert read_decisions(first, second).select("name", "reward", "events", "user").rows() == [
        ("a", 41, ["click", "buy"], "0e12"),
        ("b", None, None, None),
    ]
    assert read_decisions(first)["holdout"].to_list() == [True, False]
    outcomes = read_outcomes(first, second)
    assert outcomes.rows.select("value", "reported").rows() == [(41, True), (0, False)]
    assert (outcomes.unit, outcomes.low, outcomes.high, outcomes.notes) == ("reward", 0, 200, ())


def test_logs_of_every_format_open_together_even_if_packed_or_empty(save, tmp_path):
    five = save(f"{at(1)},0,a,0.5,0.25", f"{at(1)},0,a,0.5,0.25", name="five.csv")
    eight = save(OLD, f'{at(2)},1,b,0.5,,02,"[""b""]",', OLD, name="eight.csv")
    new = save(NEW, row(3, "'=c", reward=1, loss=0, high=1))
    new.write_bytes(gzip.compress(new.read_bytes()))
    (empty := tmp_path / "empty.csv").touch()
    assert read_outcomes(new, eight, empty, five).rows.select(
        "name", "value", "available"
    ).rows() == [
        ("a", 0.75, None),
        ("a", 0.75, None),
        ("b", 0, ["b"]),
        ("=c", 1, None),
    ]


@pytest.mark.parametrize(
    ("logged", "asked", "values"),
    [
        (5000, None, [80, 5000]),
        ("", None, [80]),
        ("", "failure", [80, 5000]),
        (5000, "success", [80, 0]),
        (5000, "unknown", [80]),
    ],
)
def test_silence_counts_as_the_site_said_unless_overridden(save, logged, asked, values):
    scale = {"unit": "loss", "high": 5000, "silence": logged}
    path = save(NEW, row(1, "a", loss=80, **scale), row(2, "a", **scale))
    outcomes = read_outcomes(path, silence=asked)
    assert (outcomes.unit, outcomes.rows["value"].to_list()) == ("loss", values)


def test_old_rewards_among_declared_losses_keep_their_place_in_the_range(save):
    path = save(NEW, f"{at(1)},0,a,0.5,0.25", row(2, "a", loss=80, unit="loss", high=1000))
    outcomes = read_outcomes(path)
    assert outcomes.rows["value"].to_list() == [250, 80]
    assert "reward from 0 to 1, then loss from 0 to 1000" in outcomes.notes[0]


def test_a_table_is_read_as_a_spreadsheet_saved_it(save):
    path = save(
        "Spring test",
        "",
        "Timestamp;Action;Clicked;Propensity;User_ID;Available;Age;Device;Member",
        "2026-01-03;North;TRUE;0,25;7;north|south;30;phone;True",
        ";;;;;;;;",
        "2026-01-01;North;;0,5;;;50,5;desktop;False",
        "2026-01-02;south;False;1;7;['south'];70;phone;False",
    )
    outcomes = read_outcomes(path)
    assert outcomes.rows.drop("context").rows() == [
        ("North", 0.5, 0, False, None, None),
        ("south", 1, 0, True, "7", ["south"]),
        ("North", 0.25, 1, True, "7", ["North", "south"]),
    ]
    first = json.loads(outcomes.rows["context"][0])
    assert first == {"Age": 50.5, "Device": "desktop", "Member": False}
    features = Features({"age": [30, 70], "member": [False, True]})
    assert outcomes.contexts(features)[1:].tolist() == [[1, -1], [-1, 1]]


def test_partial_contexts_have_zeros_for_the_features_that_they_lack(save):
    outcomes = read_outcomes(save("arm,reward,p,zone", "a,1,1,y"))
    features = Features({"zone": ["x", "y"], "age": [0, 99]})
    assert outcomes.contexts(features, partial=True).tolist() == [[0, 0, 1]]
    assert not outcomes.timed
    assert read_outcomes(save(NEW, row(1, "a"))).timed


def test_a_second_column_of_outcomes_is_no_feature(save):
    rows = read_outcomes(save("arm,click,revenue,p,age", "a,1,20,1,30")).rows
    assert rows.select("value", "context").rows() == [(20, '{"age":30.0}')]


def test_without_probabilities_each_arm_has_its_share_and_blank_last_rows_stay(save):
    path = save("arm,reward", "a,12.5", "b,3", "a,", "a,")
    outcomes = read_outcomes(path, need_probability=False)
    assert outcomes.rows["probability"].to_list() == [0.75, 0.25, 0.75, 0.75]
    assert (outcomes.rows["value"].to_list(), outcomes.high) == ([12.5, 3, 0, 0], 12.5)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["arm,reward", "a,1"], "line 1: there is no column probability"),
        (["x,y,z", "a,1,1"], "line 1: expected a header with the columns arm and reward"),
        (["arm,reward,p", "a,1,1", "a,1,0"], "line 3: probability is '0'; it must be above 0"),
        (["arm,reward,p", "a,1,1", "a,1,"], "line 3: probability is empty"),
        (["arm,reward,p", "a,1,1", "a,Lots,1"], "line 3: reward is 'Lots', which is not a"),
        (["arm,reward,p", "a,1,1", ",1,1"], "line 3: the arm is empty"),
        (["arm,reward,p,available", "a,1,1,b|c"], "line 2: the arm 'a' is not among those"),
        ([NEW, row(1, "a"), row(2, "a", reward="x")], "line 3: reward cannot be 'x'"),
        ([NEW, row(1, "a", probability=0)], "line 2: probability cannot be '0'"),
        ([NEW.replace(",", ";"), row(1, "a").replace(",", ";")], "line 1: this decision log was"),
        ([NEW], "there are no choices"),
    ],
)
def test_bad_input_is_refused_with_its_place_and_cause(save, lines, message):
    with pytest.raises(InputError, match=rf"t\.csv[,:] {message}"):
        read_outcomes(save(*lines))
