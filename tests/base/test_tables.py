import csv
import gzip
import io
import resource

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedftrl.base import contents, tables
from fedftrl.base.errors import InputError
from fedftrl.topology.matrices import read_matrix
from support import shared


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "m.csv"

    def read(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_matrix(path)

    return read


@given(
    values=st.integers(2, 5).flatmap(lambda n: arrays(float, (n, n), elements=st.floats(0, 1))),
    separator=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    flags=st.sets(st.sampled_from(["header", "labels", "commas", "bom", "title", "gaps", "pad"])),
)
def test_a_matrix_reads_the_same_however_it_was_saved(
    read, values, separator, ending, quoting, flags
):
    names = [f"site {n}" for n in range(len(values))]
    mark = "," if "commas" in flags else "."
    rows = [[repr(value).replace(".", mark) for value in row] for row in values.tolist()]
    if "labels" in flags:
        rows = [[name, *row] for name, row in zip(names, rows, strict=True)]
    if "header" in flags:
        rows.insert(0, ["from"] * ("labels" in flags) + names)
    if "pad" in flags:
        rows = [[f" {cell} " for cell in row] for row in rows]
    if "gaps" in flags:
        rows = [each for row in rows for each in (["", *row, ""], [], ["", ""])]
    if "title" in flags:
        rows.insert(0, ["Weights; of March, 2024"])
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(rows)
    matrix = read("\ufeff" * ("bom" in flags) + text.getvalue())
    assert np.array_equal(matrix.values, values)
    assert matrix.names == (tuple(names) if flags & {"header", "labels"} else None)


@given(st.text('01.,;\t \n"a#-|', max_size=30))
def test_any_text_gives_a_square_matrix_or_one_line(read, text):
    try:
        values = read(text).values
    except InputError as error:
        message = str(error)
    else:
        message = "m.csv"
        assert values.shape[0] == values.shape[1]
        assert np.isfinite(values).all()
    assert "m.csv" in message
    assert "\n" not in message


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1.0e+00 2.0e+00\n3.0e+00   4.0e+00\n", None),
        ("1,0 2,0\n3,0 4,0\n", None),
        ('"1" , "2"\n"3" , "4"\nSource: a survey\n', None),
        (",0,1\n0,1,2\n1,3,4\n", ("0", "1")),
        ("0,1\n1,2\n3,4\n", ("0", "1")),
        ('"a" "b"\n"a" 1 2\n"b" 3 4\n', ("a", "b")),
        ("Latency, in ms\nto,a,b\nB,3,4\nA,1,2\n", ("a", "b")),
        (",a,b\n0,1,2\n1,3,4\n", ("a", "b")),
        ('"","V1","V2"\n"1",1,2\n"2",3,4\n', ("V1", "V2")),
    ],
)
def test_what_numpy_pandas_and_r_write_is_understood(read, text, names):
    matrix = read(text)
    assert matrix.values.tolist() == [[1, 2], [3, 4]]
    assert matrix.names == names


@pytest.mark.parametrize(
    "text",
    [
        "b,a,from\n2,1,a\n4,3,b\n",
        "from,a,b,Remarks\na,1,2,checked\nb,3,4,\n",
        "Seen,a,,b\n2024-05-01,1,A,2\n2024-05-02,3,B,4\n",
    ],
)
def test_labels_may_stand_in_any_column_and_remarks_are_left_out(read, text):
    matrix = read(text)
    assert (matrix.names, matrix.values.tolist()) == (("a", "b"), [[1, 2], [3, 4]])


def test_a_single_number_is_a_matrix(read):
    assert read("1\n").values.tolist() == [[1]]


def test_other_cells_settle_whether_a_comma_is_decimal(read):
    assert read("0,5;1,234\n1,234;0\n").values[0, 1] == 1.234


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("1,2,3\n4,5,6\n", "2 × 3; it must be square"),
        ("1,2\n\n3,\n", "line 3: column 2 is empty"),
        ("1,nan\n3,4\n", "line 1: column 2 is 'nan'"),
        ('"two\nlines"\n1,2\n3,x\n', "line 4: column 2 is 'x'"),
        ("0;1,234\n1,234;0\n", "line 2: '1,234' may mean 1234 or 1.234"),
        ("0,5;1.234\n7;0\n", "line 1: '1.234' may mean 1234 or 1.234"),
        (",a,b,Total\na,1,2,3\nb,1,2,3\n", "the column 'Total' has no row"),
        (",a,b\na,1,x\nb,1,y\n", "line 2: column b is 'x'"),
        (",a,b\na,1,2\n", "the column 'b' has no row"),
        (",a,b\na,1,2\nb,1,2\nc,1,2\n", "line 4: the row 'c' has no column"),
        (",a,b\na,1,2\nA,1,2\n", "line 3: the label 'A' appears twice"),
        ('1,2\n"3,4\n', "line 2: a quotation mark"),
        (b"a,b\n\xe9,1\n", "line 2: this is not UTF-8"),
    ],
)
def test_a_bad_matrix_is_refused_with_place_and_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"none\.csv: no such file"):
        read_matrix(tmp_path / "none.csv")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(2 * contents.MAX_FILE_BYTES)
    with pytest.raises(InputError, match="the limit is 250"):
        read_matrix(tmp_path / "big.csv")


def test_one_very_long_row_is_refused_before_the_others_are_padded(read):
    with pytest.raises(InputError, match="the limit is 60,000,000"):
        read("1," * 10_000 + "\n1,2" * 10_000)


def test_the_aws_round_trips_are_read_with_their_regions():
    matrix = read_matrix(shared("data/latency/aws-rtt-ms.csv"))
    assert matrix.values.shape == (19, 19)
    assert matrix.names[1] == "ap-east-1"
    assert matrix.values[0, 1] == 382.868


@pytest.mark.parametrize(
    "text",
    [
        "from,a,b,c\na,,12,30\nb,12,-,21\nc,30,21,\n",
        "from,a,b,c\nc,30,21,N/A\na,0,12,30\nb,12,,21\n",
        ",12,30\n12,,21\n30,21,\n",
        "- 12 30\n12 - 21\n30 21 -\n",
        ",0,1,2\n0,,12,30\n1,12,,21\n2,30,21,\n",
    ],
)
def test_a_blank_diagonal_is_zero(read, text):
    assert read(text).values.tolist() == [[0, 12, 30], [12, 0, 21], [30, 21, 0]]


@pytest.mark.parametrize(
    "text",
    [
        ",,\n12,,\n30,21,\n",
        ",12,30\n,,21\n,,\n",
        "0\n12 0\n30 21 0\n",
        "- - -\n12 - -\n30 21 -\n",
        ",a,b,c\na,,,\nb,12,,\nc,30,21,\n",
        ",a,b,c\na,,12,30\nb,,,21\nc,,,\n",
        "from,a,b,c\n,ms,ms,ms\na,0,12,30\nb,12,0,21\nc,30,21,0\nTotal,42,33,51\n",
        "a,b,c\nms,ms,ms\n0,12,30\n12,0,21\n30,21,0\n",
    ],
)
def test_a_blank_half_mirrors_the_other_and_units_and_totals_are_left_out(read, text):
    assert read(text).values.tolist() == [[0, 12, 30], [12, 0, 21], [30, 21, 0]]


def test_a_triangle_that_does_not_show_its_diagonal_is_refused(read):
    with pytest.raises(InputError, match="unclear which cells are its diagonal"):
        read("41\n44,39\n97,92,40\n")


def test_a_workbook_is_named(tmp_path):
    (tmp_path / "m.xlsx").write_bytes(b"PK\x03\x04")
    with pytest.raises(InputError, match=r"an Excel workbook \(\.xlsx\); save it as CSV"):
        read_matrix(tmp_path / "m.xlsx")


def test_the_limit_holds_for_what_gzip_unpacks(tmp_path):
    (tmp_path / "m.gz").write_bytes(gzip.compress(b"0" * 2000))
    with pytest.raises(InputError, match="unpacks to more than"):
        contents.read_text(tmp_path / "m.gz", 1000)


def test_too_many_columns_are_refused_unsplit(read, monkeypatch):
    monkeypatch.delattr(tables, "_split")
    with pytest.raises(InputError, match="300,001 cells; the limit is 20,000 columns"):
        read("1," * 300_000)


def test_a_table_that_would_pass_a_cap_on_address_space_is_refused(read, monkeypatch):
    cap = psutil.Process().memory_info().vms + 200_000_000
    monkeypatch.setattr(resource, "getrlimit", lambda _: (cap, cap))
    with pytest.raises(InputError, match=r"about 0\.6 GB of address space"):
        read(("1," * 2999 + "1\n") * 2800)
