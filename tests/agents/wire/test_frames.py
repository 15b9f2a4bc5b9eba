import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedftrl.agents.wire.frames import Framing, Malformed

counts = st.sampled_from([127, 128, 255, 256, 65_535, 65_536]) | st.integers(0, 2**32 - 1)
messages = st.lists(st.none() | st.binary(max_size=400), max_size=20)
TOKEN = b"12345678"


@given(counts, counts, counts, st.binary(min_size=8, max_size=8), messages)
def test_a_frame_is_what_msgpack_writes_and_comes_back_as_sent(run, epoch, t, token, messages):
    framing = Framing(run, epoch, *[[(token, len(messages))]] * 2)
    entries = memoryview(b"".join(map(msgpack.packb, messages)))
    (frame,) = framing.wrap(t, [entries])
    assert frame == msgpack.packb([1, run, epoch, t, token, messages])
    assert framing.unwrap(frame) == (0, t, entries)


@given(st.integers(0, 5), st.none() | st.integers(-9, -1) | st.text() | st.floats() | st.just([]))
def test_a_frame_with_any_field_of_another_kind_is_malformed(place, value):
    fields = [1, 7, 2, 300, TOKEN, [None]]
    fields[place] = value
    with pytest.raises(Malformed):
        Framing(7, 2, [], [(TOKEN, 1)]).unwrap(msgpack.packb(fields))


def test_a_frame_cut_short_before_its_entries_is_malformed():
    frame = msgpack.packb([1, 7, 2, 300, TOKEN, [None]])
    for length in range(len(frame) - 1):
        with pytest.raises(Malformed):
            Framing(7, 2, [], [(TOKEN, 1)]).unwrap(frame[:length])
