import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedftrl.agents.wire.code import Code, add_decoded, encode

ONE = np.ones(1, dtype=bool)
bits = st.sampled_from([4, 8, 16, 32, 64])
rows = arrays(np.float64, st.integers(1, 300), elements=st.floats(-1e12, 1e12))


def decoded(code, data):
    row = np.zeros((1, code.width))
    add_decoded(code, data, ONE, row)
    return row[0]


def coded(code, row):
    data = np.zeros((1, code.size), dtype=np.uint8)
    encode(code, np.array([row], dtype=np.float64), ONE, data)
    return data


@given(rows, bits)
def test_a_number_comes_back_as_near_as_its_bits_allow(row, bits):
    code = Code.of(len(row), bits, None)
    error = {4: 1 / 14, 8: 2**-7, 16: 2**-15, 32: 2**-23, 64: 0}[bits]
    assert abs(decoded(code, coded(code, row)) - row).max() <= error * abs(row).max() + 1e-37


@given(rows, st.integers(1, 30))
def test_top_sends_the_largest_and_nothing_else(row, top):
    code = Code.of(len(row), 64, top)
    expected = row.copy()
    expected[np.argsort(-abs(row), kind="stable")[code.kept :]] = 0
    assert (decoded(code, coded(code, row)) == expected).all()
    assert code.size <= 8 * len(row)


@given(st.integers(1, 300), bits, st.none() | st.integers(1, 30), st.data())
def test_any_bytes_decode_to_finite_numbers(width, bits, top, data):
    code = Code.of(width, min(bits, 32), top)
    assert np.isfinite(decoded(code, data.draw(arrays(np.uint8, (1, code.size))))).all()


@pytest.mark.parametrize(
    ("row", "bits", "top", "expected"),
    [
        ([1, 16, 2, 3, 4], 4, None, "803f 8041 f0 21 03"),
        ([1], 8, None, "803f"),
        ([0, -2, 0, 1, 0], 32, 2, "01 03 000000c0 0000803f"),
    ],
)
def test_the_bytes_are_those_of_the_wire_format(row, bits, top, expected):
    assert coded(Code.of(len(row), bits, top), row).tobytes() == bytes.fromhex(expected)
