import pytest

from eefstream import InputError
from eefstream.quantities import parse_band, parse_duration


@pytest.mark.parametrize(("value", "expected"), [(2, 2), ("250ms", 0.25), ("1.5 min", 90)])
def test_a_duration_is_converted_to_seconds(value, expected):
    assert parse_duration(value, "idle") == expected


@pytest.mark.parametrize("value", [0, -1, float("nan"), "banana", "5 weeks"])
def test_an_invalid_duration_names_the_parameter(value):
    with pytest.raises(InputError, match="idle must be"):
        parse_duration(value, "idle")


@pytest.mark.parametrize(
    ("value", "expected"),
    [("1k-4k", (1000, 4000)), ("5e-05-0.001", (5e-5, 1e-3)), ((0, 2), (0, 2)), (None, None)],
)
def test_a_band_is_parsed_from_text_or_a_pair(value, expected):
    assert parse_band(value) == expected


@pytest.mark.parametrize("value", ["400-200", "200", "a-b", (1, 2, 3)])
def test_an_invalid_band_is_rejected(value):
    with pytest.raises(InputError, match="band must"):
        parse_band(value)
