import time

import pytest

from eefstream import InputError
from eefstream.formats.timestamps import parse_timestamp, parse_timezone

UNIX_TIME = 1_767_225_600  # 2026-01-01T00:00:00Z


@pytest.mark.parametrize("ticks_per_second", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize("value_type", [int, float, str])
def test_epoch_timestamp_unit_is_inferred(ticks_per_second, value_type):
    assert parse_timestamp(value_type(UNIX_TIME * ticks_per_second)) == UNIX_TIME


@pytest.mark.parametrize(
    "text", ["2026-01-01T00:00:00Z", "2026-01-01T05:30:00+05:30", "2026-01-01 00:00:00"]
)
def test_iso_timestamp_is_independent_of_the_local_zone(text, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        actual = parse_timestamp(text)
    time.tzset()
    assert actual == UNIX_TIME


@pytest.mark.parametrize("value", [None, True, 12_345, 4 * 10**9, 10**400, "nan", "noon", [1], {}])
def test_uptime_and_invalid_values_give_none(value):
    assert parse_timestamp(value) is None


@pytest.mark.parametrize(
    ("name", "offset_hours"),
    [(None, 0), ("Europe/Berlin", 1), ("PST", -8), ("GMT-6", -6), ("-03:30", -3.5)],
)
def test_time_without_a_zone_is_in_the_given_zone(name, offset_hours):
    actual = parse_timestamp("2026-01-01 00:00:00", parse_timezone(name))
    assert actual == UNIX_TIME - 3600 * offset_hours


@pytest.mark.parametrize("name", ["Mars/Base", "", "Europe", "../x", "CST"])
def test_unknown_zone_is_refused(name):
    with pytest.raises(InputError, match="timezone must be"):
        parse_timezone(name)
