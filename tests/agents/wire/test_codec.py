"""The compiled codec, held to the `msgpack` package in both directions."""

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedftrl.agents.wire.codec import Codec, bare_sizes, fields, part_size, select, spoken
from fedftrl.agents.wire.parts import NOTHING, Batch, Part, Receipts, RecordsPart, Routes
from support import local

counts = st.sampled_from([0, 1, 127, 128, 255, 256, 65_535, 65_536, 2**32 - 1]) | st.integers(
    0, 999
)
widths = st.lists(st.sampled_from([1, 2, 31, 32, 8191, 8192]), max_size=3) | st.just([1] * 14)
anything = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 2**40) | st.floats() | st.binary() | st.text(),
    lambda inner: st.lists(inner, max_size=7) | st.dictionaries(st.text(), inner),
)


def end(senders, neighbours, widths, floods):
    parts = [Part.by_link(len(senders), width, np.float64) for width in widths]
    records, receipts = RecordsPart(len(senders)) if floods else None, Receipts(len(senders))
    codec = Codec(np.array(senders), np.array(neighbours), parts, records, receipts)
    return codec, parts, records, receipts


def batch(*messages):
    return Batch.of(b"".join(map(msgpack.packb, messages)), np.arange(len(messages)))


@given(st.lists(counts, min_size=1, max_size=5), counts.filter(bool), widths, st.booleans(), counts)
def test_messages_are_what_msgpack_writes_and_come_back_as_sent(senders, t, widths, floods, seed):
    luck, links = np.random.default_rng(seed), np.arange(len(senders))
    codec, parts, records, receipts = end(senders, senders, widths, floods)
    receipts.heard[:] = luck.integers(t + 1, size=len(links))
    for part in parts:
        part.said[:] = luck.normal(size=part.said.shape)
        part.sources[luck.random(len(links)) < 0.2] = NOTHING
        part.speaks[:] = luck.random(len(links)) < 0.7
    if floods:
        records.said.array = luck.integers(2**62, size=(30, 2))
        records.spans[:] = np.sort(luck.integers(30, size=(len(links), 2)))
        records.going = int(np.diff(records.spans).sum())
    live = luck.random(len(links)) < 0.8

    expected = {}
    for link in links[live].tolist():
        on = [p.speaks[link] and p.sources[link] >= 0 for p in parts]
        said = [p.said[link].tobytes() if yes else None for p, yes in zip(parts, on, strict=True)]
        said += [records.said.array[slice(*records.spans[link])].tobytes()] if floods else []
        if any(part is not None for part in said):
            expected[link] = [senders[link], t, int(receipts.heard[link]), *said]
    (data,) = codec.encode(t, live, Routes.of([links]))
    sent = Batch.of(data, links)
    assert dict(fields(sent)) == expected
    assert np.flatnonzero(spoken(sent)).tolist() == list(expected)
    assert dict(fields(select(sent, links % 2 == 0))) == {
        n: m for n, m in expected.items() if n % 2 == 0
    }
    entries = msgpack.unpackb(msgpack.Packer().pack_array_header(len(links)) + data)
    assert codec.payload_bytes.tolist() == [len(entry or b"") for entry in entries]
    assert codec.largest == codec.payload_bytes.max()
    for link, message in expected.items():
        assert floods or entries[link] == msgpack.packb(message)
        size = bare_sizes(np.array([t]), np.array([senders[link]]), len(parts), floods).item()
        size += sum(part_size(len(part) // 8) for part in message[3 : 3 + len(parts)] if part)
        size += len(msgpack.packb(message[2])) - 1 + (len(message[-1]) if floods else 0)
        assert size == len(entries[link])

    by_msgpack = batch(*(msgpack.packb(expected[n]) if n in expected else None for n in links))
    for incoming in sent, by_msgpack:
        other, heard, flooded, noted = end(senders, senders, widths, floods)
        other.decode(t, incoming)
        assert other.malformed == 0
        assert np.flatnonzero(noted.heard).tolist() == list(expected)
        for link, (_, _, acknowledges, *said) in expected.items():
            got = [p.heard[link].tobytes() if p.fresh[link] else None for p in heard]
            if floods:
                places = [(h.data, h.starts[link], h.sizes[link]) for h in flooded.heard]
                got.append(b"".join(data[at : at + size] for data, at, size in places))
            assert (got, noted.acknowledged[link]) == (said, acknowledges)


VALUE = np.ones(2).tobytes()
GOOD = [7, 3, 2, VALUE, bytes(16)]


def is_sound(data):
    """The format's rules, for a message from agent 7 in round 3, by way of `msgpack`."""
    try:
        message = msgpack.unpackb(data)
    except (ValueError, TypeError):
        return False
    if type(message) is not list or [type(field) for field in message[:3]] != [int] * 3:
        return False
    sender, sent, acknowledges, *parts = message
    if len(parts) != 2 or type(parts[1]) is not bytes or len(parts[1]) % 16:
        return False
    whole = type(parts[0]) is bytes and len(parts[0]) == 16
    value = parts[0] is None or (whole and np.isfinite(np.frombuffer(parts[0])).all())
    return value and sender == 7 and 0 < sent <= 3 and 0 <= acknowledges <= 3


def changed(place, value):
    return msgpack.packb([*GOOD[:place], value, *GOOD[place + 1 :]])


def spliced(at, length, junk):
    return msgpack.packb(GOOD)[:at] + junk + msgpack.packb(GOOD)[at + length :]


odd_values = st.floats().map(lambda number: np.full(2, number).tobytes())


@given(
    anything.map(msgpack.packb)
    | st.builds(changed, st.integers(0, 5), anything | odd_values | st.integers(0, 8))
    | st.builds(spliced, st.integers(0, 42), st.integers(0, 3), st.binary(max_size=2))
)
def test_a_message_is_counted_as_malformed_just_when_it_breaks_the_format(data):
    codec, (part,), _, receipts = end([0, 0], [7, 7], [2], floods=True)
    codec.decode(3, batch(data, msgpack.packb(GOOD)))
    assert codec.malformed == (not is_sound(data))
    assert bool(receipts.heard[0]) == is_sound(data)
    assert is_sound(data) or not part.fresh[0]
    assert part.heard[1].tobytes() == VALUE


def test_a_batch_cut_short_anywhere_loses_only_its_last_message():
    whole = batch(*[msgpack.packb(GOOD)] * 2)
    for length in range(len(whole.data) // 2, len(whole.data)):
        codec, (part,), _, _ = end([0, 0], [7, 7], [2], floods=True)
        codec.decode(3, Batch.of(bytes(whole.data[:length]), whole.links))
        assert (codec.malformed, part.fresh.tolist()) == (1, [True, False])


@pytest.mark.parametrize("arms", [2, 20, 1000])
@pytest.mark.parametrize("mixing", ["plain", "conserving"])
def test_a_message_without_records_has_at_most_8k_plus_64_bytes(arms, mixing):
    spec = {
        "rounds": 5,
        "environment": {"arms": arms, "means": [[0.0] * arms] * 2, "noise": 0},
        "algorithm": {"mixing": mixing},
    }
    traffic = local(spec, measure_traffic=True).summary["traffic"]
    assert traffic["records"] == 0
    assert 8 * arms < traffic["largest_message"] <= 8 * arms + 64
