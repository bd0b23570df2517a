import numpy as np
import pytest

from eefstream.formats.tables import reader
from tests.formats.tables.exports import SAMPLES, format_dated_rows


def assert_one_stream_per_signal(streams, names):
    assert list(streams) == names
    np.testing.assert_array_equal(np.hstack([samples for samples, _ in streams.values()]), SAMPLES)


@pytest.mark.parametrize(
    ("heading", "keys"), [("Tag", ["flow", "level"]), ("what", ["x", "y"]), ("node", ["7", "12"])]
)
@pytest.mark.parametrize("is_grouped", [False, True])
def test_long_table_is_a_stream_for_each_sensor(read_streams, heading, keys, is_grouped):
    header = f"Timestamp,{heading},Value,Unit\n"
    templates = [f"{{d}},{keys[0]},{{a}},V\n", f"{{d}},{keys[1]},{{b}},bar\n"]
    if is_grouped:
        text = header + "".join(format_dated_rows("", template) for template in templates)
    else:
        text = format_dated_rows(header, "".join(templates))
    streams = read_streams(text)
    assert_one_stream_per_signal(streams, [f"a/{key}" for key in keys])
    assert [block.units for _, block in streams.values()] == [("V",), ("bar",)]


@pytest.mark.parametrize("heading", ["sensor", "what"])
def test_sensor_that_starts_after_the_first_chunk_is_its_own_stream(
    read_streams, monkeypatch, heading
):
    monkeypatch.setattr(reader, "_CHUNK_CHARACTERS", 4000)
    text = format_dated_rows(f"time,{heading},value\n", "{d},x,{a}\n")
    assert_one_stream_per_signal(
        read_streams(text + format_dated_rows("", "{d},y,{b}\n")), ["a", "a/y"]
    )


def test_status_column_does_not_split_a_stream(read_csv):
    rows = (f"{n},{'ok' if b > 0 else 'high'},{a}\n" for n, (a, b) in enumerate(SAMPLES))
    samples, block = read_csv("time,status,a\n" + "".join(rows))
    np.testing.assert_array_equal(samples, SAMPLES[:, :1])
    assert "status: text" in block.exclusions
