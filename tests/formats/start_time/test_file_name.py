import pytest

from eefstream.formats.start_time.file_name import parse_name_time


@pytest.mark.parametrize(
    ("name", "expected_start", "expected_pattern"),
    [
        ("20200404_102500.WAV", "2020-04-04T10:25:00", "*.WAV"),
        ("67416073.210610033655.flac", "2021-06-10T03:36:55", "67416073.*.flac"),
        ("20120304.210610033655.wav", "2021-06-10T03:36:55", "20120304.*.wav"),
        ("S4A01234_20200404_102500.wav", "2020-04-04T10:25:00", "S4A01234_*.wav"),
        ("SM3_0+1_20200404$102500.wav", "2020-04-04T10:25:00", "SM3_0+1_*.wav"),
        ("AMAR1.20200404T102500.250Z.wav", "2020-04-04T10:25:00.250000+00:00", "AMAR1.*.wav"),
        ("a 2020-04-04T10-25-00-0500.wav", "2020-04-04T10:25:00-05:00", "a *.wav"),
        ("a_20200404_102500+0530.wav", "2020-04-04T10:25:00+05:30", "a_*.wav"),
        ("a_20200404_102500-0100.wav", "2020-04-04T10:25:00", "a_*-0100.wav"),
        ("2003.10.22.12.06.24", "2003-10-22T12:06:24", "*"),
    ],
)
def test_recorder_names_give_their_time_and_pattern(name, expected_start, expected_pattern):
    start, pattern, has_time_of_day = parse_name_time(name)
    assert (start.isoformat(), pattern, has_time_of_day) == (expected_start, expected_pattern, True)


@pytest.mark.parametrize("name", ["bearing_1.wav", "20200231_102500.wav", "123456789012.wav"])
def test_other_digits_are_no_time(name):
    assert parse_name_time(name) is None


def test_a_date_alone_has_no_time_of_day():
    assert not parse_name_time("log_2026-03-14.csv").has_time_of_day
