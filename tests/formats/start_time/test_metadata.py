import struct

import pytest

from eefstream.formats.start_time.metadata import read_recorder_metadata
from tests.support.recordings import RATE, append_chunk, append_guano, write_recording


@pytest.fixture
def path(tmp_path):
    return write_recording(tmp_path / "a.wav")


@pytest.mark.parametrize("timestamp", ["2026-03-14T05:00:00", "2026-03-14T05:00:00.123000+04:00"])
def test_guano_after_the_samples_gives_its_timestamp_and_serial(path, timestamp):
    metadata = read_recorder_metadata(append_guano(path, timestamp, "S4U1"))
    assert (metadata.start.isoformat(), metadata.serial) == (timestamp, "S4U1")


@pytest.mark.parametrize(
    ("zone", "expected_offset"), [("", "+00:00"), ("+10", "+10:00"), ("-3:30", "-03:30")]
)
def test_an_audiomoth_comment_gives_its_time_zone_and_serial(path, zone, expected_offset):
    text = f"Recorded at 05:00:00 04/03/2026 (UTC{zone}) by AudioMoth 24F3 at low gain\0".encode()
    append_chunk(path, b"LIST", b"INFOICMT" + struct.pack("<I", len(text)) + text)
    metadata = read_recorder_metadata(path)
    assert metadata.start.isoformat() == f"2026-03-04T05:00:00{expected_offset}"
    assert metadata.serial == "24F3"


@pytest.mark.parametrize(
    ("reference_seconds", "expected_time"), [(18_000.25, "05:00:00.250000"), (3600, "05:00:00")]
)
def test_a_bwf_time_reference_is_used_only_if_it_is_the_time_of_day(
    path, reference_seconds, expected_time
):
    fields = b"2026:03:14", b"05-00-00", round(reference_seconds * RATE)
    append_chunk(path, b"bext", struct.pack("<320x10s8sQ256x", *fields))
    assert read_recorder_metadata(path).start.isoformat() == f"2026-03-14T{expected_time}"


def test_blank_or_invalid_metadata_is_no_time(path):
    append_chunk(append_guano(path, "yesterday"), b"bext", bytes(602))
    assert read_recorder_metadata(path) is None
