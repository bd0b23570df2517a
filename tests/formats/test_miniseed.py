import numpy as np
import pymseed
import pytest

from eefstream.formats.registry import read_file_blocks
from eefstream.setting_groups import InputSettings
from tests.formats.files import read_samples, read_timeline
from tests.support.commands import run_for_records
from tests.support.signals import generate_white_noise


@pytest.mark.parametrize("version", [2, 3])
def test_miniseed_has_station_names_utc_and_gaps(tmp_path, version):
    counts, record = (generate_white_noise(9000) * 500).astype(np.int32), pymseed.MS3Record()
    record.samprate, record.formatversion, record.reclen = 100.0, version, 512
    with (tmp_path / "a.mseed").open("wb") as file:
        segments = (
            ("Z", 0, 3000),
            ("N", 0, 900),
            ("Z", 0, 3000),
            ("Z", 2990, 4000),
            ("Z", 5000, 9000),
        )
        for axis, start, end in segments:
            record.sourceid = f"FDSN:XX_STA__H_H_{axis}"
            record.starttime = 1_767_225_600 * 10**9 + start * 10**7
            file.writelines(record.generate(counts[start:end], "i"))
    records = run_for_records("track", tmp_path / "a.mseed", "--column", "hhz")
    (gap,) = (r for r in records if r["type"] == "gap")
    assert (gap["start"], gap["end"], gap["time"]) == (40, 50, "2026-01-01T00:00:40.000000Z")
    assert {r["stream"] for r in records} == {"a.mseed/XX.STA..HHZ"}
    expected = np.delete(counts, range(4000, 5000))
    np.testing.assert_array_equal(
        read_samples(tmp_path / "a.mseed", column=["HHZ"])[:, 0], expected
    )


COUNTS = np.arange(1000, dtype=np.int32)
START_SECONDS = 1_767_225_600


def encode_records(source_id="FDSN:XX_STA__H_H_Z", interval_seconds=1.0, version=2):
    """Return `COUNTS` at 100 Hz as 10 records that start `interval_seconds` apart."""
    record, records = pymseed.MS3Record(), []
    record.samprate, record.formatversion, record.reclen = 100.0, version, 512
    record.sourceid = source_id
    for number, samples in enumerate(np.split(COUNTS, 10)):
        record.starttime = START_SECONDS * 10**9 + round(number * interval_seconds * 1e9)
        records += record.generate(samples, "i")
    return records


def read_blocks(path, records, **options):
    path.write_bytes(b"".join(records))
    return list(read_file_blocks(path, "a", InputSettings(**options)))


@pytest.mark.parametrize(
    ("position", "content", "exclusion"),
    [
        (3, bytes(512), "blank records"),
        (3, b"000004".ljust(512), "blank records"),
        (0, b"000001V 0100044 2.412".ljust(4096), "SEED control headers"),
    ],
    ids=["zeros", "noise record", "full SEED"],
)
def test_records_without_samples_are_listed(tmp_path, position, content, exclusion, caplog):
    records = encode_records()
    records.insert(position, content)
    (block,) = read_blocks(tmp_path / "a", records)
    np.testing.assert_array_equal(block.samples[:, 0], COUNTS)
    assert block.exclusions == (f"{exclusion}: no samples",)
    assert not caplog.text


@pytest.mark.parametrize("version", [2, 3])
def test_damaged_record_is_a_gap_and_a_warning(tmp_path, version, caplog):
    records = encode_records(version=version)
    records[3] = b"garbage!" + records[3][8:]
    assert "damaged records" in read_blocks(tmp_path / "a", records)[-1].exclusions[0]
    expected = np.where(COUNTS // 100 == 3, np.nan, COUNTS)
    np.testing.assert_array_equal(read_timeline(tmp_path / "a")[:, 0], expected)
    assert "corrupt" in caplog.text


@pytest.mark.parametrize("first_record", [0, 3])
def test_record_with_a_fraction_of_10000_is_read(tmp_path, first_record):
    records = encode_records()
    records[3] = records[3][:26] + b"\x02\0" + (10_000).to_bytes(2, "big") + records[3][30:]
    (block,) = read_blocks(tmp_path / "a", records[first_record:])
    np.testing.assert_array_equal(block.samples[:, 0], COUNTS[100 * first_record :])
    assert block.epoch == START_SECONDS + first_record


def test_record_with_an_invalid_fraction_continues_its_trace(tmp_path):
    records = encode_records(interval_seconds=1.0001)
    records[3] = records[3][:28] + (10_000).to_bytes(2, "big") + records[3][30:]
    (block,) = read_blocks(tmp_path / "a", records[:5])
    np.testing.assert_array_equal(block.samples[:, 0], COUNTS[:500])


@pytest.mark.parametrize("interval_seconds", [0.996, 1.004])
def test_epoch_follows_drifting_record_times(tmp_path, interval_seconds):
    blocks = read_blocks(tmp_path / "a", encode_records(interval_seconds=interval_seconds))
    assert [block.index for block in blocks] == list(range(0, 1000, 100))
    times = [block.epoch + block.index / block.rate - START_SECONDS for block in blocks]
    np.testing.assert_allclose(times, np.arange(10) * interval_seconds, atol=1e-4)


@pytest.mark.parametrize(("column", "station"), [("1002", "1002"), ("0", "1001")])
def test_digits_select_a_station_or_a_channel_number(tmp_path, column, station):
    records = encode_records("FDSN:XX_1001__H_H_Z") + encode_records("FDSN:XX_1002__H_H_Z")
    (block,) = read_blocks(tmp_path / "a", records, column=[column])
    assert block.stream == f"a/XX.{station}..HHZ"


def test_incomplete_source_id_is_the_channel_name(tmp_path):
    (block,) = read_blocks(tmp_path / "a", encode_records("FDSN:XX_STA", version=3))
    assert block.stream == "a/XX_STA"
