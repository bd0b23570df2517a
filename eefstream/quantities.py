"""Parsers of the quantities that users type: durations, integers and ranges."""

import re
from numbers import Real
from typing import Any

from eefstream.errors import InputError, check_input

SECONDS_PER_UNIT: dict[str, float] = {
    "ns": 1e-9,
    "us": 1e-6,
    "µs": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "min": 60,
    "h": 3600,
    "d": 86400,
}

_MAX_DURATION_SECONDS = 1e12
_RANGE_SEPARATOR = re.compile(r"(?<![eE])-")  # not the sign of an exponent, as in 5e-05


def parse_time_text(text: str, name: str) -> float:
    """Return `text`, such as 250ms, 2s or 5min, in seconds. `name` is the parameter, for errors."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([a-zµ]+)\s*", text)
    if not match or match[2] not in SECONDS_PER_UNIT:
        raise InputError(
            f"{name} must be a number or a time such as 250ms, 2s or 5min, got {text!r}"
        )
    return float(match[1]) * SECONDS_PER_UNIT[match[2]]


def parse_duration(value: float | str, name: str) -> float:
    """Return `value` (seconds, or text with a unit) in seconds. `name` is the parameter."""
    seconds = parse_time_text(value, name) if isinstance(value, str) else value
    check_input(
        0 < seconds < _MAX_DURATION_SECONDS,
        f"{name} must be above 0 and below {_MAX_DURATION_SECONDS:g} s, got {value}",
    )
    return seconds


def to_integer(value: object, name: str) -> int:
    """Return `value` as an int if it has no fractional part. `name` is the parameter."""
    if type(value) is int:  # the check against an abstract class costs a microsecond
        return value
    if isinstance(value, Real) and float(value).is_integer():
        return int(float(value))
    raise InputError(f"{name} must be a whole number, got {value!r}")


def parse_range(value: Any, name: str, example: str) -> tuple[float, float]:
    """Return `value`, a pair or text such as 80-250 or 1k-4k, as (low, high).

    For errors, `name` is the parameter and `example` describes a valid value.
    """
    try:
        is_text = isinstance(value, str)
        bounds = _RANGE_SEPARATOR.split(value.replace("k", "e3")) if is_text else value
        low, high = map(float, bounds)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be {example}, got {value!r}") from None
    check_input(0 <= low < high, f"{name} must have 0 <= LOW < HIGH, got {low:g}-{high:g}")
    return low, high


def parse_band(band: tuple[float, float] | str | None) -> tuple[float, float] | None:
    """Return `band` as (low, high) in Hz, or None if it is None."""
    return None if band is None else parse_range(band, "band", "LOW-HIGH in Hz, such as 80-250")
