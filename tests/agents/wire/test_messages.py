from contextlib import suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedftrl.agents.wire.messages import Malformed, MessageCodec, decode_frame, encode_frame
from support import local

counts = st.integers(0, 2**32 - 1)
parts = st.none() | st.binary(max_size=400)
anything = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 2**40) | st.floats() | st.binary() | st.text(),
    lambda inner: st.lists(inner, max_size=7) | st.dictionaries(st.text(), inner),
)


@given(counts, counts, counts, st.lists(parts, max_size=4), parts)
def test_a_message_comes_back_as_it_was_sent(sender, t, acknowledges, channels, records):
    fields = (sender, t, acknowledges, *channels, *[records] * (records is not None))
    codec = MessageCodec(len(fields) - 3, floods=records is not None)
    encoded = codec.encode(fields)
    assert codec.decode(encoded) == list(fields) == msgpack.unpackb(encoded)


@given(counts, counts, counts, st.binary(min_size=8, max_size=8), st.lists(parts, max_size=20))
def test_a_frame_comes_back_as_it_was_sent(run, epoch, t, token, messages):
    frame = encode_frame(run, epoch, t, token, messages)
    assert decode_frame(frame) == (run, epoch, t, token, messages)


@given(st.binary(max_size=60) | anything.map(msgpack.packb))
def test_other_bytes_are_malformed_or_well_typed(data):
    with suppress(Malformed):
        assert [type(field) for field in decode_frame(data)] == [int, int, int, bytes, list]
    with suppress(Malformed):
        assert [type(field) for field in MessageCodec(2, True).decode(data)[:3]] == [int] * 3


def test_a_frame_cut_short_anywhere_is_malformed():
    frame = encode_frame(7, 1, 300, b"12345678", [b"abc", None])
    for length in range(len(frame)):
        with pytest.raises(Malformed):
            decode_frame(frame[:length])


@pytest.mark.parametrize("arms", [2, 20, 1000])
@pytest.mark.parametrize("mixing", ["plain", "conserving"])
def test_a_message_without_records_has_at_most_8k_plus_64_bytes(arms, mixing):
    spec = {
        "rounds": 5,
        "environment": {"arms": arms, "means": [[0.0] * arms] * 2, "noise": 0},
        "algorithm": {"mixing": mixing},
    }
    result = local(spec, measure_traffic=True)
    assert result.summary["traffic"]["records"] == 0
    sizes = np.diff(result.curves["payload_bytes"], prepend=0) / 2
    assert 8 * arms < sizes.min() <= sizes.max() <= 8 * arms + 64
