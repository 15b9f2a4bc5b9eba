import contextlib
import csv
import io
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedftrl.base.errors import InputError
from fedftrl.environments.table import Table
from support import ROOT, pulled, shared

AGENTS = ("site2", "site10", "Zürich, east")
ARMS = ("arm9", "arm10")
LOSSES = np.random.default_rng(0).random((11, 3, 2)).round(3)
WIDE = "round,agent,a,b\n1,x,0.1,0.2\n1,y,0.3,0.4\n2,x,0.5,0.6\n2,y,0.7,0.8\n"
LONG = "round,agent,arm,loss\n1,x,a,0.1\n1,x,b,0.2\n1,y,a,0.3\n1,y,b,0.4\n"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("losses"), itertools.count()

    def table(text):
        path = folder / f"{next(numbers)}.csv"
        path.write_bytes(text.encode())
        return Table(path)

    return table


def whole(source):
    sizes = source.sizes()
    return source.build(np.arange(sizes.agents), sizes.rounds, 0)


@given(
    separator=st.sampled_from(",;\t"),
    flags=st.sets(st.sampled_from(["long", "commas", "bom", "title", "gaps", "capitals", "index"])),
    shuffler=st.randoms(),
)
def test_a_table_reads_the_same_however_it_was_saved(table, separator, flags, shuffler):
    cells = np.char.replace(LOSSES.astype(str), ".", "," if "commas" in flags else ".")
    header = ["round", "agent", *(["arm", "loss"] if "long" in flags else ARMS)]
    if "long" in flags:
        rows = [[t + 1, AGENTS[v], ARMS[k], cells[t, v, k]] for t, v, k in np.ndindex(11, 3, 2)]
    else:
        rows = [[t + 1, AGENTS[v], *cells[t, v]] for t, v in np.ndindex(11, 3)]
    shuffler.shuffle(rows)
    if "capitals" in flags:
        header[:2] = "Round", " AGENT "
        rows[0][1] = f" {rows[0][1].upper()}"
    rows.insert(0, header)
    if "index" in flags:
        rows = [[number or "", *row] for number, row in enumerate(rows)]
    if "gaps" in flags:
        rows = [each for row in rows for each in ([], [*row, ""])]
    if "title" in flags:
        rows = [["Losses by round, agent; and arm"], *rows, ["Source: our logs"]]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    read = whole(table("\ufeff" * ("bom" in flags) + text.getvalue()))
    assert (read.agent_names, read.arm_names) == (AGENTS, ARMS)
    assert np.array_equal(read.losses, LOSSES)


@given(st.sampled_from([WIDE, LONG]), st.integers(0, 60), st.text('09,;."\n x-', max_size=3))
def test_a_damaged_table_gives_losses_or_an_input_error(table, text, at, damage):
    with contextlib.suppress(InputError):
        losses = whole(table(text[:at] + damage + text[at + 1 :])).losses
        assert 0 <= losses.min() <= losses.max() <= 1


def test_agents_that_are_numbers_go_by_value(table):
    rows = "".join(f"1,{agent},0,1\n" for agent in ("10", "b", "9", "0"))
    assert table(f"round,agent,z,a\n{rows}").sizes().agent_names == ("0", "9", "10", "b")


def test_a_run_takes_the_first_rounds_and_its_own_order_of_agents(table):
    environment = table(WIDE).build(np.array([1, 0]), 1, 0)
    assert environment.global_losses() == pytest.approx(np.array([[0.2, 0.3]]))
    packed = pickle.dumps(environment.stream(np.array([0])))
    assert pulled(pickle.loads(packed), 1, np.array([1])).tolist() == [0.4]
    assert b"environments.table" not in packed
    assert np.float64(0.2).tobytes() not in packed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE.replace("2,x,0.5,0.6\n", ""), "line 3: there is no row for round 2, agent 'x'"),
        (WIDE.replace("\n2,", "\n3,"), r"no row for round 2, .*\(2 rows are missing in all\)"),
        (LONG.replace("1,y,b,0.4\n", ""), "no row for round 1, agent 'y', arm 'b'"),
        (WIDE + "1,Y,0,0\n", "line 6: round 1, agent 'y' is already on line 3"),
        (WIDE.replace("0.6", "NaN"), "line 4: the loss of arm 'b' is 'NaN'"),
        (WIDE.replace("0.6", ""), "line 4: the loss of arm 'b' is empty"),
        (LONG.replace("0.3", "1.5"), r"line 4: the loss is 1.5; losses must lie in \[0, 1\]"),
        (WIDE.replace("\n1,", "\n0,"), "line 2: rounds count from 1"),
        (WIDE.replace("2,y", "2.5,y"), "line 5: the round '2.5' is not a whole number"),
        (WIDE.replace("2,y", "2,"), "line 5: the agent is empty"),
        (WIDE.replace("0.6", "0,6"), "line 4: '6' is in a column that has no heading"),
        (WIDE.replace("a,b", "a,A"), "line 1: the column 'A' appears twice"),
        (WIDE.replace("round", "time"), "line 1: expected a header with the columns round and"),
        (WIDE + "3\n", "line 6: the loss of arm .a. is empty"),
        ("round,agent,a,b\n", "no rows below the header"),
        ("round,agent,loss\n1,x,0\n", "a column for each of 2 to"),
        ("round,agent,arm,loss\n1,x,a,0\n", "a bandit needs two"),
    ],
)
def test_a_bad_table_is_refused_with_line_and_cause(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text).sizes()


def test_seattle_has_its_known_best_arm_in_both_layouts(table):
    path = shared("data/latency/seattle-losses.csv")
    wide = whole(Table(path))
    totals = wide.global_losses().sum(axis=0)
    assert wide.arm_names[totals.argmin()] == "server16"
    assert totals.mean() - totals.min() == pytest.approx(101.7827, abs=5e-5)
    header, *rows = csv.reader(path.read_text().splitlines())
    assert wide.agent_names == tuple(dict.fromkeys(row[1] for row in rows))
    lines = [f"{row[0]},{row[1]},{header[k]},{row[k]}" for row in rows for k in range(2, 10)]
    long = whole(table("\n".join(["round,agent,arm,loss", *reversed(lines)])))
    assert (long.agent_names, long.arm_names) == (wide.agent_names, wide.arm_names)
    assert np.array_equal(long.losses, wide.losses)


@pytest.mark.parametrize("file", ["losses.npy", "losses.parquet"])
def test_arrays_and_parquet_are_tables(file):
    losses = whole(Table(ROOT / "tests/inputs" / file)).losses
    assert losses.shape == (4, 2, 3)
    assert losses.sum(axis=(0, 1)).argmin() == 0


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(4), "must be rounds × agents × arms"),
        (np.full((1, 1, 2), np.nan), r"\[0, 0, 0\] is nan"),
        (np.array([None]), "Python objects"),
    ],
)
def test_a_bad_array_is_refused(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=message):
        Table(tmp_path / "a.npy").sizes()


@pytest.mark.parametrize(
    "headings", ["action,click", "action,loss", "arm,loss", "arm,reward", "k,Reward"]
)
def test_a_log_of_pulls_is_not_a_table(table, headings):
    log = (ROOT / "tests/inputs/pull-log.csv").read_text()
    with pytest.raises(InputError, match="a log of pulls"):
        table(log.replace("action,loss", headings)).sizes()


def with_a_column(*cells):
    return "".join(f"{row},{cell}\n" for row, cell in zip(WIDE.split(), cells, strict=True))


@pytest.mark.parametrize("cell", ["checked", "2024-05-01"])
def test_a_column_of_words_is_no_arm(table, cell):
    source = table(with_a_column("Remarks", cell, "", cell, cell))
    assert np.array_equal(whole(source).losses, whole(table(WIDE)).losses)
    assert "2 arms ('a', 'b')" in source.sizes().reading


@pytest.mark.parametrize("cell", ["50%", "0.5 ms", "n/a", "#REF!", "TRUE", "0.5"])
def test_a_column_that_was_meant_as_losses_is_never_left_out(table, cell):
    with pytest.raises(InputError, match="line 2: the loss of arm 'c'"):
        table(with_a_column("c", "oops", cell, cell, cell)).sizes()


def test_an_arm_may_have_cost_in_its_name(table):
    assert whole(table(WIDE.replace("a,b", "low_cost,premium"))).arm_names[0] == "low_cost"


@pytest.mark.parametrize(
    "text", ["item,click,chance\n1,a,x,1,0.5", "click,chance,arm\n1,a,1,0.5,x"]
)
def test_words_that_may_name_the_arm_played_are_not_left_out(table, text):
    with pytest.raises(InputError, match="a log of pulls"):
        table(f"round,agent,{text}").sizes()
