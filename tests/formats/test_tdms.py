import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter

from eefstream.formats import named_arrays
from tests.formats.files import SAMPLES, read_blocks, read_samples
from tests.support.commands import run_command, run_for_records

START_TIME = np.datetime64("2026-03-14T05:00:00", "us")
WAVEFORM = {"wf_increment": 1 / 25_600, "wf_start_time": START_TIME, "unit_string": "g"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tdms"


def write_segments(path, *segments):
    with TdmsWriter(path) as writer:
        for segment in segments:
            writer.write_segment([ChannelObject(*arguments) for arguments in segment])


def write_waveforms(path):
    parts = np.array_split(SAMPLES, 7)
    write_segments(
        path, *([("g", "x", p[:, 0], WAVEFORM), ("g", "y", p[:, 1], WAVEFORM)] for p in parts)
    )


def test_waveform_properties_give_rate_start_time_and_unit(path, monkeypatch):
    monkeypatch.setattr(named_arrays, "BLOCK_SAMPLES", 10_000)
    write_waveforms(path)
    block = read_blocks(path)[0]
    assert (block.rate, block.epoch, block.units) == (25_600, 1_773_464_400, ("g", "g"))
    np.testing.assert_array_equal(read_samples(path), SAMPLES)


def test_truncated_file_is_read_to_its_end_with_a_warning(path, caplog):
    write_waveforms(path)
    path.write_bytes(path.read_bytes()[:-800])
    expected = SAMPLES.copy()
    expected[-100:, 1] = np.nan
    np.testing.assert_array_equal(read_samples(path), expected)
    assert "truncated" in caplog.text


def test_each_rate_is_a_stream_and_a_relative_start_time_is_no_date(path):
    relative = {"wf_increment": 0.1, "wf_start_time": np.datetime64("1904-01-01", "us")}
    write_segments(
        path, [("g", "x", SAMPLES[:, 0], WAVEFORM), ("g", "T", SAMPLES[:99, 1], relative)]
    )
    fast, slow = read_blocks(path)
    assert (fast.stream, slow.stream, slow.rate, slow.epoch) == ("a/x", "a/T", 10, None)
    assert [block.names for block in read_blocks(path, column=["1"])] == [("T",)]


def test_timestamp_channel_gives_rate_and_start_time(path):
    times = START_TIME + np.arange(500) * np.timedelta64(2, "s")
    write_segments(path, [("g", "stamp", times), ("g", "x", SAMPLES[:500, 0])])
    block = read_blocks(path)[0]
    assert (block.names, block.rate, block.epoch) == (("x",), 0.5, 1_773_464_400)


def test_inspect_lists_unit_start_time_and_exclusions(path):
    write_segments(path, [("g", "x", SAMPLES[:, 0], WAVEFORM), ("g", "note", ["a", "b"])])
    channel, exclusion = run_for_records("inspect", path, "--json")
    assert (channel["unit"], channel["time"]) == ("g", "2026-03-14T05:00:00.000000Z")
    assert (exclusion["type"], exclusion["name"], exclusion["reason"]) == (
        "exclusion",
        "note",
        "text",
    )
    text = run_command("inspect", path).stdout.decode()
    assert ", unit g, " in text
    assert "a.tdms excludes note: text" in text
