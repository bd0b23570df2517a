import pytest

from eefstream import formatting
from tests.support.records import create_detection


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(0, "0 s"), (0.128, "128 ms"), (0.9999, "1 s"), (119, "119 s"), (7200, "2 h")],
)
def test_a_duration_has_a_suitable_unit(seconds, expected):
    assert formatting.format_duration(seconds) == expected


@pytest.mark.parametrize(
    ("hz", "expected"), [(0.05, "50 mHz"), (2750, "2750 Hz"), (48e3, "48 kHz"), (2.4e6, "2.4 MHz")]
)
def test_a_frequency_has_a_suitable_unit(hz, expected):
    assert formatting.format_frequency(hz) == expected


def test_a_rounded_offset_carries_into_minutes_and_hours():
    assert formatting.format_offset(3599.999, 2) == "1:00:00.00"


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (60.012, 95.004, ("60", "95")),
        (101325.001, 101325.004, ("101325.001", "101325.004")),
        (32767.0, -0.0, ("32767", "0")),
        (1.2341e-9, 1.2349e-9, ("1.2341e-09", "1.2349e-09")),
        (-1e308, 1e308, ("-1e+308", "1e+308")),
        (0.123456, 0.123456, ("0.123", "0.123")),
    ],
)
def test_two_values_have_enough_digits_to_differ(before, after, expected):
    assert formatting.format_value_pair(before, after) == expected


@pytest.mark.parametrize(
    ("kind", "fields", "expected"),
    [
        ("mean_up", {"value_before": 60, "value_after": 95}, "mean up|60 to 95"),
        ("mean_down", {"value_after": -3}, "mean down|to -3"),
        ("mean_down", {}, "mean down"),
        ("flatline", {"value_before": 5.2, "value_after": 0}, "flatline|at 0"),
        ("flatline", {"value_after": 1013.25}, "flatline|at 1013.25"),
        ("impulse", {"value_before": 20, "value_after": 85}, "impulse|20 to 85"),
        ("shape", {"peak_hz": 789}, "shape|789 Hz"),
        (
            "level_down",
            {"snr_db": -3, "low_hz": 500, "high_hz": 2e4},
            "level down|-3.0 dB|500 Hz-20 kHz",
        ),
        ("tone", {"snr_db": 9, "peak_hz": 50, "low_hz": 48, "high_hz": 52}, "tone|+9.0 dB|50 Hz"),
        (
            "level_up",
            {"snr_db": 6.1, "peak_hz": 50, "low_hz": 0, "high_hz": 400},
            "level up|+6.1 dB|0-400 Hz|peak 50 Hz",
        ),
    ],
)
def test_a_change_is_described_by_the_fields_that_it_has(kind, fields, expected):
    assert formatting.format_change(create_detection(kind, **fields)) == expected.split("|")


def test_channels_are_escaped_names_or_else_numbers():
    detection = create_detection("shape", channels=[1, 4, 5], channel_names=["a\n", ""])
    assert formatting.format_channels(detection, True) == "a\\n, channel 4 and 1 more"
    assert formatting.format_channels(create_detection("shape"), False) == ""


@pytest.mark.parametrize(
    ("kind", "fields", "expected"),
    [
        ("mean_up", {"value_before": 60, "value_after": 95, "unit": "°C"}, "mean up|60 to 95 °C"),
        ("flatline", {"value_after": 0, "unit": "bar"}, "flatline|at 0 bar"),
        ("shape", {"level_db": 112.04, "unit": "µPa"}, "shape|112.0 dB re 1 µPa"),
        ("shape", {"level_db": -40}, "shape"),
    ],
)
def test_values_and_levels_are_shown_with_their_unit(kind, fields, expected):
    assert formatting.format_change(create_detection(kind, **fields)) == expected.split("|")
