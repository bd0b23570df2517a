import io
import json

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from eefstream import InputError
from eefstream.mqtt.payload_parser import PayloadParser
from eefstream.mqtt.sequencer import Sequencer
from eefstream.setting_groups import InputSettings
from eefstream.streams import Block


def encode_wav(samples):
    file = io.BytesIO()
    soundfile.write(file, samples, 8000, "PCM_16", format="WAV")
    return file.getvalue()


def parse_payload(payload, **settings):
    payload = payload if isinstance(payload, bytes) else payload.encode()
    messages = PayloadParser(InputSettings(**settings)).parse_payload(payload)
    return messages[0] if messages else None


@pytest.mark.parametrize(
    ("payload", "settings", "samples", "rate"),
    [
        (b"\0\x40\0\xc0", {"format": "s16le", "rate": 16e3}, [[0.5], [-0.5]], 16e3),
        (encode_wav([0.5, -0.5]), {"format": "s16le"}, [[0.5], [-0.5]], 8000),
        ('{"rate": 8000, "index": 4096, "samples": [1, 2]}', {"rate": 5}, [[1], [2]], 8000),
        ('{"samplingInterval":0.0005,"value":[0.9,0.8]}', {}, [[0.9], [0.8]], 2000),
        ('{"fs":800,"z":[5,6],"x":[1,2],"y":[3,4],"id":7}', {}, [[1, 3, 5], [2, 4, 6]], 800),
        ('{"fs":"800","data":{"x":[1],"y":["3"]},"t":[0]}', {}, [[1, 3]], 800),
        ("[[1,2,3],[4,5,6]]", {"rate": 9}, [[1, 2, 3], [4, 5, 6]], 9),
        ("[1, NaN, null]", {}, [[1], [np.nan], [np.nan]], None),
        ("9.81", {}, [[9.81]], None),
        ('"9.81"', {}, [[9.81]], None),
        ("+.5\r\n", {}, [[0.5]], None),
        ('{"temperature": 21.5, "unit": "C"}', {}, [[21.5]], None),
        ('{"M":{"Z":"16300.0","X":1}}', {"field": ["M.Z"]}, [[16300]], None),
        ('{"value": 20.13}\0', {}, [[20.13]], None),
        ('{"power": 5, "linkquality": 50}', {}, [[5]], None),
        ('{"battery": 80}', {}, [[80]], None),
        ('[{"x":1,"y":2},{"y":4,"x":3}]', {}, [[1, 2], [3, 4]], None),
        ('{"fs":5,"data":[{"a":1,"b":2},{"a":3,"b":4}]}', {"field": ["b"]}, [[2], [4]], 5),
        ('{"data":[{"a":1},{"a":3}]}', {"field": ["data.1.a"]}, [[3]], None),
        ("1.2,3.4,5.6", {}, [[1.2, 3.4, 5.6]], None),
        ("1.2,3.4,5.6", {"channels": 1}, [[1.2], [3.4], [5.6]], None),
        ("1;;3\r\n4;5;6\r\n", {}, [[1, np.nan, 3], [4, 5, 6]], None),
        ("1,5;2,5", {}, [[1.5, 2.5]], None),
        ('{"x":[1,2],"params":{"gain":4}}', {}, [[1], [2]], None),
        ('{"src":"a","params":{"ts":1.7e9,"switch:0":{"id":0,"apower":7}}}', {}, [[7]], None),
        ('{"metrics":[{"fields":{"v":1},"name":"m","tags":{"id":"2"}}]}', {}, [[1]], None),
        ("21,5", {"decimal": ","}, [[21.5]], None),
        ("1773446400123,1.5,2", {}, [[1.5, 2]], None),
        ("21.5 °C", {}, [[21.5]], None),
        ('m,a=b\\ c v=3i,note="x, y=1",ok=t 1773446400000000000', {}, [[3]], None),
        ("m a=1,b=2", {"field": ["b"]}, [[2]], None),
    ],
)
def test_each_supported_payload_layout_is_parsed(payload, settings, samples, rate):
    message = parse_payload(payload, **settings)
    np.testing.assert_array_equal(message.samples, samples)
    assert message.rate == rate


@pytest.mark.parametrize(
    ("payload", "expected_error"),
    [
        ('{"x":[1,2,3],"y":[1,2]}', "differ in length"),
        ("[[1,2],[3]]", "rows of equal length"),
        ('{"a":1,"b":{"c":2}}', "--field from a, b.c"),
        ('{"rate":-1,"samples":[1]}', "rate"),
        ('{"rate":1,"index":1.5,"samples":[1]}', "index"),
        ("[]", "no samples"),
        ("21,5", "--decimal , or --channels 2"),
        ("m a=1,b=2", "--field from a, b"),
        ('[{"a":1},{"b":1}]', "differ in their fields"),
        ('[{"a":1},2]', "mix objects and numbers"),
        ("Online", "not JSON"),
        ("true", "must be numbers"),
        (b"\xff\xfe\0\1", "--format"),
        (b"[" * 100_000, "not JSON"),
        (b"EEFS\x02" + bytes(60), "version must be 1, got 2"),
        (b" " * (2**23 + 1), "8 MB"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_an_invalid_payload_raises_an_error_that_names_the_cause(payload, expected_error):
    with pytest.raises(InputError, match=expected_error):
        parse_payload(payload)


KEYS = st.sampled_from(["rate", "dt", "index", "time", "samples", "x", "y", "data"])


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
)


PREFIXES = st.sampled_from([b"", b"m a=", b"1,", b"EEFS\x01", encode_wav([0.1])[:20]])


@given(
    st.lists(
        JSON.map(lambda v: json.dumps(v).encode()) | st.builds(bytes.__add__, PREFIXES, st.binary())
    )
)
def test_arbitrary_payloads_raise_only_input_error(payloads):
    items = []
    sequencer = Sequencer("topic", items.append, 0.0)
    for payload in payloads:
        try:
            if message := parse_payload(payload, rate=10.0):
                sequencer.add_message(message, payload, 0.0)
        except InputError:
            pass
    assert all(item.index >= 0 for item in items if isinstance(item, Block))
