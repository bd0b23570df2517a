import json

import pytest

from eefstream.mqtt.payload_parser import PayloadParser
from eefstream.setting_groups import InputSettings


def parse_start_time(timestamp, key="time", **settings):
    payload = json.dumps({key: timestamp, "value": 1}).encode()
    return PayloadParser(InputSettings(**settings)).parse_payload(payload)[0].start_time


@pytest.mark.parametrize(
    ("timestamp", "expected"),
    [
        (1_700_000_000, 1.7e9),
        ("1700000000000", 1.7e9),
        (1_700_000_000 * 10**9, 1.7e9),
        (4_000_000_000, 4e9),
        ("2023-11-14T23:13:20+01:00", 1.7e9),
        (950_000_000, None),
        (12_345, None),
        ("yesterday", None),
        (True, None),
        ([1.7e9], None),
    ],
)
def test_only_absolute_timestamps_give_a_start_time(timestamp, expected):
    assert parse_start_time(timestamp) == expected


def test_a_timestamp_without_a_zone_is_utc_unless_a_timezone_is_set():
    assert parse_start_time("2023-11-14T22:13:20") == 1.7e9
    assert parse_start_time("2023-11-14T23:13:20", timezone="Europe/Berlin") == 1.7e9


def test_last_seen_is_a_timestamp():
    assert parse_start_time(1_700_000_000_000, key="last_seen") == 1.7e9
