import contextlib
import json

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardhost import PluginContract
from rewardhost.host import wire
from rewardhost.host.reply import decode

texts = st.text(st.characters() | st.characters(categories=["Cs"]))
scalars = st.none() | st.booleans() | st.integers() | st.integers(-(2**200), 2**200) | st.floats(allow_nan=False)
values = st.recursive(
    scalars | texts | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(texts | st.integers() | st.tuples(st.integers()), inner),
    max_leaves=12,
)


def frame(message):
    return wire.prefix(len(message)) + message


@given(st.lists(values, max_size=4))
def test_values_survive(sent):
    encoder = wire.Encoder()
    for value in sent:
        with encoder.encode(value) as packed:
            assert packed == wire.pack(value)
            assert wire.unpack(packed) == value


@given(st.lists(scalars | texts, max_size=4))
def test_scalars_pack_the_same_by_either_library(values):
    encoder = wire.Encoder()
    for _ in range(2):
        with encoder.encode({"column": values}, scalars=True) as packed:
            assert packed == wire.pack({"column": values})


def test_a_view_that_was_never_released_does_not_jam_the_encoder():
    encoder = wire.Encoder()
    first = encoder.encode("one")
    assert [wire.unpack(view) for view in (encoder.encode("two"), first)] == ["two", "one"]


@given(st.lists(values, max_size=4), st.data())
def test_frames_survive_any_chunking(payloads, data):
    messages = [wire.pack({"payload": payload}) for payload in payloads]
    stream = b"".join(map(frame, messages))
    reader, found = wire.FrameReader(), []
    while stream:
        size = data.draw(st.sampled_from([1, 2, 5, 40, len(stream)]))
        found += reader.feed(stream[:size])
        stream = stream[size:]
    assert (found, reader.unfinished) == (messages, 0)


@given(values, st.data())
def test_cut_or_padded_bytes_are_a_breach(value, data):
    packed = wire.pack(value)
    for broken in (packed[: data.draw(st.integers(0, len(packed) - 1))], packed + data.draw(st.binary(min_size=1))):
        with pytest.raises(PluginContract):
            wire.unpack(broken)


@given(st.binary(max_size=60))
def test_random_bytes_are_a_value_or_a_breach(noise):
    with contextlib.suppress(PluginContract):
        assert all(isinstance(wire.unpack(message), dict) for message in wire.FrameReader().feed(frame(noise)))


@given(st.fixed_dictionaries({"rewards": st.lists(values | st.floats(), max_size=3)}, optional={"faults": values}))
def test_only_finite_floats_get_through_the_decoder(result):
    with contextlib.suppress(PluginContract):
        scores = decode(wire.copy(result), 2)
        assert len(scores.rewards) == 2
        for reward, sent in zip(scores.rewards, result["rewards"], strict=True):
            assert reward is None or (type(reward) is float and reward - reward == 0 and reward == float(sent))


def test_a_long_frame_is_refused_from_its_length_alone():
    with pytest.raises(PluginContract, match="a length of 1001"):
        wire.FrameReader(1000).feed(wire.prefix(1001))


@given(st.integers(0, 2**40), st.sampled_from(["score", "payload", "id"]), values)
def test_a_payload_passes_through_still_packed(request_id, method, payload):
    request = wire.pack({"id": request_id, "method": method, "payload": payload})
    found_id, found_method, packed = wire.split_request(request)
    assert (found_id, found_method) == (request_id, method)
    assert wire.unpack(wire.result_head({"id": request_id}) + packed) == {"id": request_id, "result": payload}


def test_every_standard_encoding_is_read(data):
    suite = json.loads((data / "msgpack-test-suite.json").read_text())
    cases = [case for group, cases in suite.items() for case in cases if "ext" not in group]
    encodings = [bytes.fromhex(text.replace("-", "")) for case in cases for text in case["msgpack"]]
    assert len(encodings) > 200
    for encoding in encodings:
        assert wire.unpack(encoding) == msgpack.unpackb(encoding)
