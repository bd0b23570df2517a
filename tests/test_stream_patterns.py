import pytest

from eefstream.stream_patterns import can_match_filter, is_file_match, is_topic_match


@pytest.mark.parametrize(
    ("pattern", "stream", "expected"),
    [
        ("plant/+/process", "plant/3/process", True),
        ("plant/+/process", "plant/3/process/series", True),
        ("plant/+/process", "broker:1883/plant/3/process", True),
        ("plant/+/process", "plant/3/processor", False),
        ("plant/+/process", "site/plant/3/process", False),
        ("broker:1883/plant/#", "other:1883/plant/3", False),
        ("plant/3", "plant/30", False),
        ("plant/#", "plant", True),
        ("plant/pump*", "plant/pump7/vibration", True),
        ("#", "stdin", True),
    ],
)
def test_topic_pattern_matches_whole_levels_from_the_start(pattern, stream, expected):
    assert is_topic_match(pattern, stream) is expected


@pytest.mark.parametrize(
    ("pattern", "sub_stream", "expected"),
    [
        ("*.csv", "", True),
        ("*.csv", "sensor", True),
        ("north/*.csv", "", True),
        ("pumps/", "", True),
        ("/pumps/**/a[1].csv", "", True),
        ("*.csv/sensor", "sensor", True),
        ("*.csv/sensor", "other", False),
        ("pumps/*.csv", "", False),
        ("pump*", "", False),
    ],
)
def test_file_pattern_matches_the_end_of_a_path(pattern, sub_stream, expected):
    assert is_file_match(pattern, "/pumps/north/a[1].csv", sub_stream) is expected


@pytest.mark.parametrize(
    ("pattern", "topic_filter", "expected"),
    [
        ("plant/+/process", "plant/#", True),
        ("plant/3/process/series", "plant/+/process", True),
        ("plnat/+/process", "plant/#", False),
        ("plant/3/a/b", "plant/+", False),
    ],
)
def test_pattern_can_match_only_an_overlapping_filter(pattern, topic_filter, expected):
    assert can_match_filter(pattern, topic_filter) is expected
